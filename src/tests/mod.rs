//! Tests that reach across the core's modules, which are private to the crate.

mod cases;
#[path = "../../tests/fixtures/mod.rs"]
mod fixtures;
mod forecast;
mod rules;
mod support;
