//! What keeps the server running: its policy, lease, health, metrics and shutdown.

pub mod api_error;
pub mod policy_file;
