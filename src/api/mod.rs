//! The custom resources, and the reasons and conditions of their status.

pub mod condition;
pub mod gke;
pub mod guardrail;
mod reason;
mod registration;

pub use reason::{Problem, Reason};
pub use registration::{
    ClusterRegistration, InvitationStatus, JoinSource, Named, ObjectSource, SecretSource,
    SourceSpec, Spec, Status, inbox_name,
};
