//! All that talks to a workload cluster.
//!
//! Whoever controls a source chooses the server, so it is treated as hostile: every call has a
//! deadline, answers are bounded, and nothing that it says is repeated.

pub mod access;
mod client;
mod failure;
mod footprint;
pub mod probe;
mod rights;
mod token;

pub use client::{connect, within_deadline};
pub use failure::Failure;
pub use footprint::Footprint;
