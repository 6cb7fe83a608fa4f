//! The policy file as users write it. The comments on fields become the JSON Schema's.
//!
//! Users store these files: add optional fields, and never rename one or change its default.

mod checks;
pub mod document;
mod guardrail;
mod lenient;
pub mod pattern;
pub mod policy_test;
mod presets;
pub mod read;
mod registration;
pub mod scalar;
mod sources;

use schemars::JsonSchema;
use serde::Deserialize;

pub use checks::*;
pub use guardrail::*;
pub use presets::Preset;
pub use registration::*;
pub use sources::*;

use self::scalar::{HumanDuration, Version};
use crate::cluster::selector::Selector;
use crate::forecast::ControllerSettings;

/// A clusterwarden policy.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(title = "Policy")]
pub struct File {
    pub api_version: Option<ApiVersion>,
    pub kind: Option<PolicyKind>,
    /// Not read. Allowed for tools that expect every manifest to have it.
    pub metadata: Option<serde_json::Value>,
    pub spec: Option<Spec>,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub enum ApiVersion {
    #[serde(rename = "clusterwarden.io/v1alpha1")]
    V1Alpha1,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(rename = "Kind")]
pub enum PolicyKind {
    Policy,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Spec {
    /// Rules added in a later version only warn until this is raised. Default 1.
    pub version: Option<u32>,
    pub profile: Profile,
    pub mode: Mode,
    /// The Argo CD installations on this hub. Default: one, in `argocd`.
    pub instances: Vec<Instance>,
    /// What each named rule does, in place of the profile's choice.
    pub rules: RuleActions,
    pub labels: MetadataRules,
    pub annotations: MetadataRules,
    pub managed_by: ManagedBy,
    pub servers: Servers,
    pub exec: ExecRules,
    /// Named expressions that the custom rules share.
    pub variables: Vec<Variable>,
    /// Your own rules, in CEL.
    pub custom: Vec<CustomRule>,
    pub exemptions: Vec<Exemption>,
    pub protected: Protected,
    pub mutation: Mutation,
    /// Who restores backups. Their creates get warnings where others would be denied.
    pub restore: Identities,
    pub audit: Audit,
    pub probe: Probe,
    pub registration: Registration,
    /// Other settings for some clusters. The first that matches applies.
    pub overrides: Vec<Override>,
    pub sources: Sources,
    pub join: Join,
    /// Who may register clusters. Once there is a tenant, unlisted namespaces may not.
    pub tenants: Vec<Tenant>,
}

/// One Argo CD installation. A setting given here replaces the general one, except that `rules`
/// are merged.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Instance {
    /// Default `argocd`.
    pub namespace: Option<String>,
    /// Argo CD's version, which decides the fields it reads and how it expands ApplicationSets. Default 3.4.
    pub version: Option<Version>,
    /// Decides whether an ApplicationSet's applicationsSync counts. Default: read from the hub.
    pub application_set_controller: Option<ControllerSettings>,
    /// The number of application controller replicas. Default 1.
    pub shards: Option<std::num::NonZeroU32>,
    pub profile: Option<Profile>,
    pub mode: Option<Mode>,
    pub rules: RuleActions,
    pub labels: Option<MetadataRules>,
    pub annotations: Option<MetadataRules>,
    pub managed_by: Option<ManagedBy>,
    pub servers: Option<Servers>,
    pub exec: Option<ExecRules>,
}

/// Clusters that may not be deleted, retargeted or lose Applications.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Protected {
    /// Protects the Secrets that match any of these, except those annotated
    /// `clusterwarden.io/protected: "false"`.
    pub selectors: Vec<Selector>,
}

/// The server's own checks of stored Secrets.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Audit {
    /// How often every Secret is read again. Default 10m.
    pub interval: Option<HumanDuration>,
    /// Whether to keep the findings in reports, where their CRD is installed. Default true.
    pub reports: Option<bool>,
}
