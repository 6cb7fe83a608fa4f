//! The admission webhook: a TLS server, and AdmissionReviews in and out.

mod admit;
pub mod claims;
mod connections;
mod respond;
pub mod review;
pub mod self_test;
mod server;

pub use admit::Admission;
pub use server::Server;
