//! Tests that reach across the core's modules, which are private to the crate.

mod cases;
mod custom;
mod decisions;
#[path = "../../tests/fixtures/mod.rs"]
mod fixtures;
mod forecast;
mod keypairs;
mod loading;
mod mutation;
mod ratchet;
mod rules;
mod support;
