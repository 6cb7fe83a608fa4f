//! The part of the policy file that says what a cluster Secret must be like.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::selector::Selector;
use crate::cluster::{Metadata, Requester};
use crate::config::pattern::{Day, Glob, ServerPattern, any_matches};

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// Denies what is broken and warns of what is risky.
    #[default]
    Baseline,
    /// Also denies what is risky.
    Restricted,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Never denies.
    Warn,
    /// The webhook neither warns nor mutates; findings reach only metrics, Events and audit logs.
    Audit,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleAction {
    Deny,
    Warn,
    // Helm and other YAML 1.1 tools turn a bare `off` into `false` on the way here.
    #[serde(alias = "false")]
    Off,
}

pub type RuleActions = BTreeMap<String, RuleAction>;

/// Keys, each with the values it may have. An empty list allows any value.
pub type AllowedValues = BTreeMap<String, Vec<Glob>>;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MetadataRules {
    /// Keys that must be set, each with the values it may have. An empty list allows any value.
    pub required: AllowedValues,
    /// Added where absent.
    pub defaults: Metadata,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ManagedBy {
    /// Values that `clusterwarden.io/managed-by` may have. This is not authorisation.
    pub allowed: Option<Vec<Glob>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Servers {
    /// Patterns such as `https://*.example.com:6443`.
    pub allowed: Option<Vec<ServerPattern>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ExecRules {
    /// Setting this makes `exec-not-allowed` deny. Default: `argocd-k8s-auth` alone.
    pub allowed: Option<Vec<AllowedExec>>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AllowedExec {
    /// The exact command.
    pub command: String,
    /// A pattern for each argument, in order. Default: any arguments.
    pub args: Option<Vec<Glob>>,
    /// The variables that may be set, each with a pattern for its value. Default: any but those
    /// that change which code runs, such as `LD_PRELOAD`.
    pub env: Option<BTreeMap<String, Glob>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomRule {
    /// Findings are named `custom/<id>`.
    pub id: String,
    /// CEL over `cluster`, `previous` and `requester`. True means the Secret is fine.
    pub expression: String,
    pub message: Option<String>,
    pub fix: Option<String>,
    /// Default `deny`.
    pub action: Option<RuleAction>,
}

/// Drops findings. Every condition given must hold; `users` and `groups` count as one.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Exemption {
    pub rules: Vec<Glob>,
    /// Patterns for `namespace/name`.
    #[serde(deserialize_with = "given")]
    pub secrets: Option<Vec<Glob>>,
    #[serde(deserialize_with = "given")]
    pub users: Option<Vec<Glob>>,
    #[serde(deserialize_with = "given")]
    pub groups: Option<Vec<Glob>>,
    /// The last day, in UTC, on which it applies.
    pub until: Option<Day>,
    pub reason: Option<String>,
}

/// Commenting out a list's last entry must leave an exemption for nobody, not one for everybody.
fn given<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Vec<Glob>>, D::Error> {
    Vec::deserialize(from).map(Some)
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Identities {
    pub users: Vec<Glob>,
    pub groups: Vec<Glob>,
}

impl Identities {
    pub fn include(&self, requester: &Requester) -> bool {
        is_among(requester, &self.users, &self.groups)
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Mutation {
    /// Writes that get no default metadata and no `managed-by` stamp.
    pub skip: MutationSkip,
}

/// Any one match is enough.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MutationSkip {
    pub users: Vec<Glob>,
    pub groups: Vec<Glob>,
    /// Selects Secrets by their labels.
    pub selector: Option<Selector>,
}

pub fn permits(values: &[Glob], value: &str) -> bool {
    values.is_empty() || any_matches(values, value)
}

pub fn is_among(requester: &Requester, users: &[Glob], groups: &[Glob]) -> bool {
    any_matches(users, &requester.username)
        || requester.groups.iter().any(|group| any_matches(groups, group))
}
