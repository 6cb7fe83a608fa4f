//! What keeps the server running: its policy, lease, health, metrics and shutdown.

pub mod api_error;
pub mod events;
pub mod health;
mod identity;
pub mod lease;
pub mod logging;
pub mod metrics;
pub mod policy_file;
pub mod reload;
pub mod server;
