//! The part of the policy file that says where clusters come from: discovery and invitations.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Computed, Preset};
use crate::cluster::Metadata;
use crate::cluster::selector::Selector;
use crate::config::pattern::{Glob, allows};
use crate::config::scalar::HumanDuration;

/// The group and the kind of each source that is built in.
pub const SECRET: (&str, &str) = ("", "Secret");
pub const CAPI_CLUSTER: (&str, &str) = ("cluster.x-k8s.io", "Cluster");
pub const CLUSTER_PROFILE: (&str, &str) = ("multicluster.x-k8s.io", "ClusterProfile");
pub const GARDENER_SHOOT: (&str, &str) = ("core.gardener.cloud", "Shoot");
pub const GKE_CLUSTER: (&str, &str) = ("clusterwarden.io", "GKECluster");

/// The names that no definition can take, each with any group and kind that is its alone.
pub const BUILT_IN_SOURCES: [(&str, Option<(&str, &str)>); 6] = [
    ("capi", Some(CAPI_CLUSTER)),
    ("clusterprofile", Some(CLUSTER_PROFILE)),
    ("secret", None),
    ("gardener", Some(GARDENER_SHOOT)),
    ("gke", Some(GKE_CLUSTER)),
    ("crossplane", None),
];

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Sources {
    pub capi: Discovery,
    pub cluster_profile: ClusterProfile,
    pub crossplane: Crossplane,
    pub secret: LabelledSecrets,
    pub gardener: Gardener,
    pub gke: Discovery,
    /// Definitions that ship with clusterwarden. `clusterwarden presets` prints them. Default: none.
    pub presets: Vec<Preset>,
    /// Your own kinds of source. One that has a preset's name replaces it.
    pub custom: Vec<CustomSource>,
}

/// A kind of source. The fields from `namespace` on are CEL over `object`, the source.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomSource {
    /// Its registrations are named `<name>-<object's name>`.
    pub name: String,
    /// The API group, or empty for the core group.
    #[serde(default)]
    pub group: String,
    pub kind: String,
    /// The version to read, if it is served. Default: the one that the server lists first.
    pub version: Option<String>,
    /// Where to discover. Default: everywhere. For a cluster-scoped kind, where its Secrets may be.
    pub namespaces: Option<Vec<Glob>>,
    /// Which objects to discover, by their labels.
    #[serde(default)]
    pub selector: Selector,
    /// The credential was issued for Argo CD, so by default it is copied and no token is minted.
    #[serde(default)]
    pub copy_credential: bool,
    /// For a cluster-scoped kind: the namespace of its Secrets and its registration. Default: the
    /// only one in `namespaces`.
    pub namespace: Option<String>,
    /// Whether to discover the object. Default true.
    pub discover: Option<String>,
    /// Whether it can be registered. Once it is, this no longer matters. Default true.
    pub ready: Option<String>,
    /// Whether deleting the object would leave its cluster running. Its removal is then held.
    pub paused: Option<String>,
    /// The Secret with its kubeconfig. If this names none, `server` and the fields after it apply.
    pub kubeconfig: Option<SecretKey>,
    /// The API server. Beside a kubeconfig, it replaces that one's address.
    pub server: Option<String>,
    /// The CA, as PEM or as that in base64.
    pub ca: Option<String>,
    /// The Secret with the CA. The default key is `ca.crt`.
    pub ca_from: Option<SecretKey>,
    #[serde(rename = "proxyURL")]
    pub proxy_url: Option<String>,
    /// The Secret with a bearer token. The default key is `token`.
    pub token: Option<SecretKey>,
    /// `aws`, `azure` or `gcp`: the cloud whose identity the cluster accepts.
    pub cloud: Option<String>,
    /// The cluster's name in EKS. Default: the object's.
    pub cluster_name: Option<String>,
    /// Applies where `registration.computed` is silent.
    #[serde(default)]
    pub computed: Computed,
}

/// A key of a Secret in the registration's namespace. Both fields are CEL.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    pub secret: String,
    pub key: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Gardener {
    /// The project namespaces whose Shoots may be registered, and are discovered. Default: none.
    pub namespaces: Vec<Glob>,
    pub selector: Selector,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Discovery {
    /// Where to discover. Default: everywhere. An empty list turns discovery off.
    pub namespaces: Option<Vec<Glob>>,
    pub selector: Selector,
}

impl Discovery {
    pub fn selects(&self, namespace: &str, labels: &Metadata) -> bool {
        allows(self.namespaces.as_deref(), namespace) && self.selector.matches(labels)
    }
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
