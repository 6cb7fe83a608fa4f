//! Guards and generates the Secrets that register clusters with Argo CD.
//!
//! This crate is the `clusterwarden` program; its interface is the command line.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod api;
mod app;
mod cel;
mod cli;
mod cluster;
mod config;
mod controllers;
mod forecast;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod index;
mod k8s;
mod manifest;
mod net;
mod policy;
mod source;
mod telemetry;
#[cfg(test)]
mod tests;
mod webhook;
mod workload;

pub use cli::run;
