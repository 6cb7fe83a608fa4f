//! What keeps the server running: its wiring, policy and shutdown.

mod identity;
pub mod policy_file;
pub mod reload;
pub mod server;
