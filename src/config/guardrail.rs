//! A Guardrail as users write it. The comments on fields become those of `kubectl explain`.
//!
//! Users store these: add optional fields, and never rename one or change its default.

use schemars::JsonSchema;
use serde::Deserialize;

use super::checks::given;
use super::pattern::Glob;
use super::{
    AllowedValues, ApiVersion, CustomRule, ExecRules, Exemption, ManagedBy, Mode, Profile,
    Protected, RuleActions, Servers, Variable,
};
use crate::cluster::selector::Selector;

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GuardrailFile {
    pub api_version: Option<ApiVersion>,
    pub kind: String,
    pub metadata: NameOnly,
    pub spec: GuardrailSpec,
    /// Not read. Allowed so that what `kubectl get` prints can be used as it is.
    pub status: serde::de::IgnoredAny,
}

/// Metadata, of which only the name is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NameOnly {
    pub name: String,
}

/// What the selected cluster Secrets must be like. It adds to the Policy and to other Guardrails,
/// and can loosen none of them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct GuardrailSpec {
    /// Selects cluster Secrets by their labels. An update is judged if the Secret matches before or
    /// after it. Default: every cluster Secret.
    pub selector: Selector,
    /// Patterns for the namespaces of the Argo CD instances that it applies to. Default: all.
    #[serde(deserialize_with = "given")]
    pub instances: Option<Vec<Glob>>,
    /// enforce denies, warn only warns, and audit only records. It is never stricter than the
    /// Policy's mode. Default enforce.
    pub mode: Mode,
    /// restricted also denies what the built-in rules call risky. Default baseline.
    pub profile: Profile,
    /// deny, warn or off for each rule named. deny tightens a built-in rule for these Secrets. warn
    /// and off reach only this Guardrail's own findings.
    pub rules: RuleActions,
    /// The labels that a Secret must have.
    pub labels: RequiredMetadata,
    /// The annotations that a Secret must have.
    pub annotations: RequiredMetadata,
    /// Who may be named as a Secret's manager.
    pub managed_by: ManagedBy,
    /// The servers that may be registered.
    pub servers: Servers,
    /// The credential plugins that Argo CD may be asked to run.
    pub exec: ExecRules,
    /// Clusters that may not be deleted, retargeted or lose Applications.
    pub protected: Protected,
    /// Named expressions that the custom rules share.
    pub variables: Vec<Variable>,
    /// Your own rules, in CEL.
    pub custom: Vec<CustomRule>,
    /// Exempts findings of this Guardrail, and of nothing else.
    pub exemptions: Vec<Exemption>,
}

// It has no defaults, since a label that one Guardrail added could satisfy or evade another.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RequiredMetadata {
    /// Keys that must be set, each with patterns for its value. An empty list allows any value.
    pub required: AllowedValues,
}
