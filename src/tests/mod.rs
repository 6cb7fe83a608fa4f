//! Tests that reach across the core's modules, which are private to the crate.

mod canary;
mod cases;
mod computed;
mod custom;
mod decisions;
mod differential;
mod examples;
#[path = "../../tests/fixtures/mod.rs"]
mod fixtures;
mod forecast;
mod guardrails;
mod keypairs;
mod layers;
mod loading;
mod manual;
mod mutation;
mod properties;
mod ratchet;
mod rules;
mod source_metadata;
pub mod support;
