//! Tests that reach across the core's modules, which are private to the crate.
