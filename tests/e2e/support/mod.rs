//! What several stories use. No story imports from another.

pub mod applications;
pub mod desk;
pub mod guardrails;
pub mod kinds;
pub mod peers;
pub mod registrations;
pub mod remedies;
pub mod removals;
pub mod rights;
pub mod stage;
pub mod traffic;
pub mod wire;
