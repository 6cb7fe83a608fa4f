//! Kubernetes plumbing that knows nothing of clusters or policy.

pub mod api_error;
pub mod backoff;
pub mod client;
pub mod decode;
pub mod events;
mod key;
pub mod kinds;
pub mod lease;
pub mod list;
pub mod mirror;
pub mod objects;
pub mod reload;
mod secret;
pub mod shares;
mod term;
pub mod tls;
pub mod watch;
pub mod weight;

pub use key::{Key, Scope};
pub use secret::StoredSecret;
