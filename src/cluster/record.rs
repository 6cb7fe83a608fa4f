//! What a generated Secret notes about itself, in the annotation `clusterwarden.io/record`.
//!
//! The record outlives the source, the registration and our process, so removal depends on
//! nothing else. It is stored JSON: add fields with defaults, and never rename one.

use std::collections::BTreeSet;
use std::fmt;

use compact_str::CompactString;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::grant::Grant;
use super::keys;

#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    #[serde_with(skip_apply)]
    pub source: SourceRef,
    /// What reads the source: `capi`, or a definition's name. Format version 1 had none.
    pub source_kind: CompactString,
    /// Discovery made the registration, so only the source's absence means anything.
    pub discovered: bool,
    #[serde_with(skip_apply)]
    pub reclaim: ReclaimPolicy,
    /// The registration chose it, so a later change of the policy has no say.
    pub reclaim_in_spec: bool,
    /// The source was labelled to be ignored when last seen, so nothing would put the Secret back.
    pub ignored: bool,
    /// When last seen, the source was paused or set to keep its cluster, or the registration was
    /// suspended.
    pub paused: bool,
    /// The Secret's UID when its source was last seen. A restored copy has another.
    pub uid: String,
    /// A CRD younger than these was reinstalled, and says nothing by lacking the object.
    pub source_created: Option<Timestamp>,
    pub registration_created: Option<Timestamp>,
    /// The keys that we set. All others belong to someone else.
    #[serde_with(skip_apply)]
    pub owns: Owned,
    /// The cluster's name, which is chosen once.
    pub name: String,
    /// The source's labels, as `key=value`, that the Secret did not have when we took it over.
    #[serde(rename = "yields")]
    pub withheld_labels: BTreeSet<String>,
    /// What we made in the workload cluster.
    pub grant: Option<Grant>,
    /// The inventory member ID, which is the same in every profile of one cluster.
    pub member: String,
    /// The policy override whose budget the removal counts against.
    pub overridden_by: String,
    /// The registration no longer lists this Argo CD instance.
    pub unlisted: bool,
    pub gone_since: Option<Timestamp>,
    pub draining_since: Option<Timestamp>,
    pub held: Option<Hold>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Record {
    pub fn parse(annotation: &str) -> Option<Self> {
        serde_json::from_str(annotation).ok().filter(|record: &Self| !record.source.name.is_empty())
    }

    /// Whether the Secret with this UID is not known to be the one that we wrote: a restored copy,
    /// or a forgery. Whoever creates a Secret cannot know its UID beforehand.
    pub fn is_restored(&self, uid: &str) -> bool {
        self.uid != uid
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// Names a source without a version, which can change while the object stays.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceRef {
    pub group: CompactString,
    pub kind: CompactString,
    /// The registration's namespace, even for a cluster-scoped source.
    pub namespace: CompactString,
    pub name: CompactString,
}

impl SourceRef {
    pub fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.group == group && self.kind == kind
    }
}

impl fmt::Display for SourceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// What becomes of the Secret when its source goes. The cluster itself is never affected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ReclaimPolicy {
    #[default]
    Delete,
    Retain,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owned {
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: BTreeSet<String>,
    pub data: BTreeSet<String>,
}

/// Why a Secret, or a change to it, waits for a person.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
pub enum Hold {
    Budget,
    Paused,
    CrdGone,
    Restored,
    Protected,
}

impl Hold {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Budget => "more clusters are due to go than the removal budget allows",
            Self::Paused => {
                "it or its source was paused, or set to keep its cluster, when last seen"
            }
            Self::CrdGone => "a CRD that it depends on is missing, terminating or reinstalled",
            Self::Restored => "it is a restored copy, and its source has not been seen since",
            Self::Protected => "it is protected",
        }
    }

    /// The command that ends this hold on a generated Secret.
    pub fn remedy(self, namespace: &str, name: &str) -> String {
        match self {
            Self::Protected => annotate_command(namespace, name, keys::PROTECTED, "false"),
            _ => format!("`clusterwarden release -n {namespace} {name}`"),
        }
    }
}

pub fn annotate_command(namespace: &str, secret: &str, key: &str, value: &str) -> String {
    format!("`kubectl -n {namespace} annotate --overwrite secret {secret} {key}={value}`")
}
