//! The admission webhook: a TLS server, and AdmissionReviews in and out.

mod admission;
pub mod claims;
pub mod guardrail_review;
mod hub;
pub mod pki;
pub mod policy_review;
mod record;
mod respond;
pub mod review;
pub mod self_test;
mod server;
mod validate;

pub use admission::Admission;
pub use hub::LiveHub;
pub use record::Recorder;
pub use server::Server;
