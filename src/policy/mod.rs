//! The validation core, shared by the webhook, the reconciler and the command line.
//!
//! Everything here is pure. The time, the requester and neighbouring clusters arrive as
//! [`Facts`]; rules detect, and the [`Policy`] decides what a finding leads to.

mod custom;
pub mod defaults;
mod evaluate;
mod facts;
mod finding;
mod instance;
mod load;
mod protection;
mod resolve;
pub mod rules;
mod uniqueness;

pub use evaluate::{evaluate, evaluate_deletion, evaluate_stored, report_unlabelled};
pub use facts::{Facts, Neighbour};
pub use finding::{Action, Finding};
pub use instance::{InstanceView, Write};
pub use protection::is_protected;
pub use resolve::{Policy, RegistrationSettings, Settings};
pub use uniqueness::{Identity, UniquenessIndex};
