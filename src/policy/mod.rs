//! The validation core, shared by the webhook, the reconciler and the command line.
//!
//! Everything here is pure. The time, the requester and neighbouring clusters arrive as
//! [`Facts`]; rules detect, and the [`Policy`] decides what a finding leads to.

mod computed;
mod custom;
pub mod defaults;
mod detect;
mod evaluate;
mod facts;
mod files;
mod finding;
mod guardrail;
mod instance;
mod load;
mod protection;
mod registration;
mod resolve;
pub mod rules;
mod source_definition;
mod source_metadata;
mod uniqueness;
mod validate;

pub use evaluate::{Judgement, evaluate, evaluate_deletion, evaluate_stored, report_unlabelled};
pub use facts::{Facts, Neighbour};
pub use finding::{Action, Exempted, Finding};
pub use guardrail::{Guardrail, MAX_GUARDRAILS};
pub use instance::{InstanceView, Write};
pub use protection::is_protected;
pub use registration::RegistrationSettings;
pub use resolve::{Policy, Settings};
pub use source_definition::{Access, DirectAccess, SecretRef, SourceDefinition};
pub use source_metadata::{
    ComputedMap, ComputedMetadata, ComputedName, MetadataExpressions, Unset,
};
pub use uniqueness::{Identity, UniquenessIndex};
