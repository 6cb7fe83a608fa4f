//! The cluster Secret as Argo CD reads it.
//!
//! Everything here is pure: no I/O and no clock. No type prints a credential, and no error
//! quotes its input.

pub mod address;
pub mod config;
mod endpoint;
pub mod field;
pub mod form;
pub mod grant;
pub mod keypair;
pub mod keys;
pub mod kubeconfig;
pub mod last_applied;
pub mod pem;
pub mod record;
mod redacted;
mod requester;
mod secret;
pub mod selector;
pub mod text;
pub mod token;
pub mod validity;

pub use endpoint::Endpoint;
pub use redacted::{Fingerprint, Redacted};
pub use requester::Requester;
pub use secret::{ClusterSecret, Metadata, RawSecret};
