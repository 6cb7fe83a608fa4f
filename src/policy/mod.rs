//! The validation core, shared by the webhook, the reconciler and the command line.
//!
//! Everything here is pure. The time, the requester and neighbouring clusters arrive as
//! [`Facts`]; rules detect, and the [`Policy`] decides what a finding leads to.

pub(crate) mod custom;
pub mod defaults;
mod evaluate;
mod facts;
pub mod file;
mod finding;
pub mod impact;
mod lenient;
mod load;
pub mod pattern;
mod protection;
mod resolve;
mod roster;
pub mod rules;
pub mod selector;

pub use evaluate::{evaluate, evaluate_deletion, evaluate_stored, report_unlabelled};
pub use facts::{Facts, Neighbour, Requester};
pub use finding::{Action, Finding};
pub use protection::is_protected;
pub use resolve::{Policy, RegistrationSettings, Settings};
pub use roster::{Identity, Roster};
