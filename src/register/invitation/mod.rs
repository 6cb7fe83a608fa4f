//! The objects behind an invitation: an inbox Secret, and an account that may write only that.
//!
//! An invitation has one inbox in its life, which the status pins by UID. A submission makes the
//! inbox immutable, so the first is final, and an inbox that is gone is never made again.

mod objects;
mod phase;
mod sweep;

pub use objects::Objects;
pub use phase::{Phase, Terms};
pub use sweep::sweep;
