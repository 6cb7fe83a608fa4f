//! The part of the policy file that says where clusters come from: discovery and invitations.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::selector::Selector;
use crate::config::pattern::{Glob, HumanDuration};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Sources {
    pub capi: Capi,
    pub cluster_profile: ClusterProfile,
    pub crossplane: Crossplane,
    pub secret: LabelledSecrets,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Capi {
    /// Where to discover. Default: everywhere. An empty list turns discovery off.
    pub namespaces: Option<Vec<Glob>>,
    pub selector: Selector,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClusterProfile {
    /// Where to discover. Default: everywhere. An empty list turns discovery off.
    pub namespaces: Option<Vec<Glob>>,
    pub selector: Selector,
    /// Where a profile's credential Secret may be, besides its own namespace. Any profile can
    /// then have a Secret from there sent to the server it names.
    pub secret_namespaces: Vec<String>,
    /// Open Cluster Management keeps a cluster's token in Secret `<cluster>-<this>`. Default
    /// `argocd`.
    pub managed_service_account: Option<String>,
    /// Patterns for the properties that become `property.clusterwarden.io/<name>` labels.
    pub properties: Vec<Glob>,
    /// Put the profile's version in the label `property.clusterwarden.io/kubernetes-version`.
    pub version_label: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Crossplane {
    /// The managed resources to discover. Default: none.
    pub kinds: Vec<GroupKind>,
    /// Where their connection Secrets may be. Default: anywhere.
    pub namespaces: Option<Vec<Glob>>,
    pub selector: Selector,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LabelledSecrets {
    /// Where kubeconfig Secrets labelled `clusterwarden.io/register: "true"` are discovered.
    /// Default: nowhere.
    pub namespaces: Vec<Glob>,
}

/// Invitations, by which a cluster registers itself.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Join {
    /// The hub's API server, as a joining cluster's admin reaches it.
    #[serde(rename = "hubURL")]
    pub hub_url: Option<String>,
    /// How long an invitation stays open unless it says otherwise. Default 1h.
    pub ttl: Option<HumanDuration>,
    /// Holds every submission until it is approved, whatever its invitation says.
    pub require_approval: bool,
}
