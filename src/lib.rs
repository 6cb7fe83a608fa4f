//! Guards and generates the Secrets that register clusters with Argo CD.
//!
//! This crate is the `clusterwarden` program; its interface is the command line.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod cli;
mod cluster;
mod fleet;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod manifest;
mod pki;
mod policy;
mod register;
mod remote;
mod runtime;
mod source;
#[cfg(test)]
mod tests;
mod webhook;

pub use cli::run;
