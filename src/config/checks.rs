//! The part of the policy file that says what a cluster Secret must be like.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::selector::Selector;
use crate::cluster::{Metadata, Requester};
use crate::config::pattern::{Cidr, Glob, ServerPattern, any_matches};
use crate::config::scalar::Day;

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// Denies what is broken and warns of what is risky.
    #[default]
    Baseline,
    /// Also denies what is risky.
    Restricted,
}

// Ordered from the strictest to the most lenient.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Never denies.
    Warn,
    /// The webhook neither warns nor mutates; findings reach only metrics, Events and audit logs.
    Audit,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleAction {
    Deny,
    Warn,
    // Helm and other YAML 1.1 tools turn a bare `off` into `false` on the way here.
    #[serde(alias = "false")]
    Off,
}

impl JsonSchema for RuleAction {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "RuleAction".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": ["string", "boolean"], "enum": ["deny", "warn", "off", false] })
    }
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
    /// Added where absent, each from a CEL expression over `cluster`. An empty result adds nothing.
    pub computed: Metadata,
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
    /// Ranges such as `10.20.0.0/14`. A server whose host is an address in one is allowed too.
    pub cidrs: Option<Vec<Cidr>>,
}

impl Servers {
    pub fn is_limited(&self) -> bool {
        self.allowed.is_some() || self.cidrs.is_some()
    }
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
pub struct Variable {
    /// Rules and later variables read it as `variables.<name>`.
    pub name: String,
    /// CEL over the same inputs as a rule.
    pub expression: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomRule {
    /// Findings are named `custom/<id>`.
    pub id: String,
    /// CEL over `cluster`, `previous`, `requester`, `operation`, `now` and `variables`. True means
    /// the Secret is fine.
    pub expression: String,
    /// Says what is wrong.
    pub message: Option<String>,
    /// CEL that gives the message. If it fails or is empty, `message` is used.
    pub message_expression: Option<String>,
    /// Says what to do about it.
    pub fix: Option<String>,
    /// deny, warn or off. Default deny.
    pub action: Option<RuleAction>,
    /// The writes that it judges. Default CREATE and UPDATE. DELETE also covers removing the type
    /// label.
    pub operations: Option<Vec<Operation>>,
}

/// To Argo CD, gaining the type label is a creation and losing it a deletion.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

/// Exempts findings, which then neither deny nor warn. Every condition given must hold; `users` and `groups` count as one.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Exemption {
    /// Patterns for the ids of the rules.
    pub rules: Vec<Glob>,
    /// Patterns for `namespace/name`.
    #[serde(deserialize_with = "given")]
    pub secrets: Option<Vec<Glob>>,
    /// Patterns for the user who writes.
    #[serde(deserialize_with = "given")]
    pub users: Option<Vec<Glob>>,
    /// Patterns for a group of that user.
    #[serde(deserialize_with = "given")]
    pub groups: Option<Vec<Glob>>,
    /// The last day, in UTC, on which it applies.
    pub until: Option<Day>,
    /// Shown in reports and by `audit`.
    pub reason: Option<String>,
}

/// Commenting out a list's last entry must leave an exemption for nobody, not one for everybody.
pub(super) fn given<'de, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<Vec<Glob>>, D::Error> {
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
    /// Writes that get no default metadata and no `managed-by` annotation.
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
