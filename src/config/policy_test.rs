//! A test of a policy, as users write it.
//!
//! Users store these: add optional fields, and never rename one or change its default.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;

use super::{ApiVersion, Mode, NameOnly, Operation};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PolicyTest {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: String,
    #[serde(default)]
    pub metadata: NameOnly,
    pub spec: PolicyTestSpec,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyTestSpec {
    /// Files and folders, relative to the test's own file. Default: the built-in policy.
    #[serde(default)]
    pub policy: Vec<String>,
    /// Replaces the mode of the Policy and of every Guardrail.
    pub mode: Option<Mode>,
    pub cases: Vec<Case>,
}

/// A manifest is a path, or the object itself.
pub type ManifestOrPath = serde_json::Value;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    pub secret: Option<ManifestOrPath>,
    pub previous: Option<ManifestOrPath>,
    #[serde(default)]
    pub others: Vec<ManifestOrPath>,
    pub operation: Option<Operation>,
    pub requester: Option<CaseRequester>,
    pub now: Option<Timestamp>,
    pub expect: Expectation,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CaseRequester {
    pub username: String,
    pub groups: Vec<String>,
    pub is_reconciler: bool,
}

/// Each is the exact set of rules. A rule may be named with its Guardrail, as `guardrail:rule`.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Expectation {
    pub deny: BTreeSet<String>,
    pub warn: Option<BTreeSet<String>>,
    pub would_deny: Option<BTreeSet<String>>,
}
