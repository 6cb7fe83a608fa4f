//! What the leader does: register clusters, remove them, and look after the stored Secrets.
//!
//! Watches only say when to look. Every decision rests on live reads, so no cache can make us
//! write from stale data.

pub mod audit;
mod discovery;
pub mod gke;
mod join;
mod locks;
pub mod probe;
mod queue;
mod reconciler;
mod registration;
mod removal;
mod revocation;
mod secrets;
#[cfg(test)]
mod tests;
mod triggers;
mod watches;

pub use reconciler::{Handles, run};
pub use registration::preview;
