//! All that talks to a workload cluster.
//!
//! Whoever controls a source chooses the server, so it is treated as hostile: every call has a
//! deadline, answers are bounded, and nothing that it says is repeated.

mod account;
mod client;
pub mod connectivity;
mod failure;
pub mod probe;
mod proxy;
mod response;
pub mod rights;
pub mod token;

pub use account::Request;
pub use client::{Dial, Network, within_deadline};
pub use failure::Failure;
pub use response::on_behalf_of;
