//! The part of the policy file that says how Secrets are generated and removed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AllowedValues;
use crate::cluster::Metadata;
use crate::cluster::record::ReclaimPolicy;
use crate::cluster::selector::Selector;
use crate::config::pattern::{Glob, ServerPattern, Template, allows};
use crate::config::scalar::HumanDuration;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Registration {
    /// Default `apply`, or `observe` when the policy's mode is `audit`.
    pub mode: Option<RegistrationMode>,
    /// The default for sources that hold a credential. Default `ServiceAccount`.
    pub credentials: Option<Credentials>,
    /// Makes minted tokens expire and rotate. At least 10m. Default: they never expire.
    #[serde(rename = "tokenTTL")]
    pub token_ttl: Option<HumanDuration>,
    /// The namespace of each workload cluster that holds a minted account and its token. Default
    /// `kube-system`.
    pub system_namespace: Option<String>,
    /// Let a source register the hub's in-cluster address, which Argo CD reaches with its own
    /// account. Default false.
    pub allow_in_cluster: Option<bool>,
    /// The namespaces of the Argo CD instances to register with. Default: the first instance.
    pub instances: Option<Vec<String>>,
    /// Default `Delete`.
    pub reclaim_policy: Option<ReclaimPolicy>,
    /// Take over Secrets that another tool made from the same source. Default false.
    pub adopt: Option<bool>,
    /// Names for new clusters. Existing ones are never renamed.
    pub names: Option<Names>,
    /// The source's labels that reach the Secret. Default: all.
    pub labels: Option<Propagation>,
    /// The source's annotations that reach the Secret. Default: none.
    pub annotations: Option<Propagation>,
    /// Labels, annotations, a name and a project that are computed from the source.
    pub computed: Computed,
    /// The AppProject of a cluster that has none from its spec or from `computed`.
    pub project: Option<String>,
    /// The shard of a cluster whose spec gives none.
    pub shard: Option<u16>,
    /// Limits Argo CD, and a minted account, to these namespaces, unless the spec gives others.
    pub namespaces: Option<Vec<String>>,
    pub cloud: Option<Cloud>,
    pub removal: Removal,
}

/// Each value is CEL over `object`, the source. An empty optional sets nothing.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Computed {
    /// These can also read `kubernetesVersion`, which the probe finds.
    pub labels: Metadata,
    /// These can also read `kubernetesVersion`, which the probe finds.
    pub annotations: Metadata,
    /// The name of a new cluster. An existing one is never renamed.
    pub name: Option<String>,
    pub project: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RegistrationMode {
    Apply,
    /// Plans in the status; writes no Secret and contacts no cluster.
    Observe,
}

/// How Argo CD authenticates: `ServiceAccount` mints a token in the cluster, `Copy` uses the
/// source's own credential, and `Cloud` uses Argo CD's cloud identity.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Credentials {
    ServiceAccount,
    Copy,
    Cloud,
}

/// Templates in which `{name}` and `{namespace}` stand for those of the source.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Names {
    /// The cluster's name in Argo CD.
    pub cluster: Option<Template>,
    /// The Secret's name. Default: `cluster-` and the cluster's name.
    pub secret: Option<Template>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Propagation {
    /// Patterns for keys.
    pub include: Option<Vec<Glob>>,
    /// Patterns for keys. These win over `include`.
    pub exclude: Vec<Glob>,
}

/// Argo CD's cloud identity. No source can set any of this.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Cloud {
    /// Servers that may be sent that identity. Default: the hosts of the Connect Gateway, GKE's
    /// DNS endpoints, EKS and AKS.
    pub servers: Option<Vec<ServerPattern>>,
    pub aws: AwsIdentity,
    pub azure: PluginIdentity,
    pub gcp: PluginIdentity,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AwsIdentity {
    #[serde(rename = "roleARN")]
    pub role_arn: String,
    pub profile: String,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct PluginIdentity {
    /// The environment of `argocd-k8s-auth`.
    #[schemars(with = "BTreeMap<String, String>")]
    pub env: BTreeMap<String, crate::cluster::Redacted<String>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Removal {
    /// How long a Secret outlives its source. Default 30s.
    pub grace: Option<HumanDuration>,
    /// First drop the Secret's labels, and give Argo CD up to this long to remove the workloads.
    /// Default: no draining, so workloads stay.
    pub drain: Option<HumanDuration>,
    /// In an override, this budget is the only one that its clusters count against.
    pub budget: Option<Budget>,
}

/// Removals are held once more than the greater of `count` and `percent` are due in one window.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Budget {
    /// Default 3.
    pub count: usize,
    /// Of the instance's clusters. Default 20.
    pub percent: usize,
    /// Default 10m.
    pub window: HumanDuration,
}

impl Default for Budget {
    fn default() -> Self {
        Self { count: 3, percent: 20, window: HumanDuration(std::time::Duration::from_mins(10)) }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// Noted on generated Secrets, so that its removal settings outlive the source.
    pub name: String,
    /// Selects by the labels of the source and of the registration's spec.
    #[serde(default)]
    pub selector: Selector,
    /// Selects by the registration's namespace.
    pub namespaces: Option<Vec<Glob>>,
    #[serde(default)]
    pub registration: Registration,
    #[serde(default)]
    pub probe: Probe,
}

impl Override {
    pub fn selects(&self, namespace: &str, labels: &Metadata) -> bool {
        allows(self.namespaces.as_deref(), namespace) && self.selector.matches(labels)
    }

    /// Whether it gives a registration something that the registration could not ask for itself.
    pub fn is_privileged(&self) -> bool {
        let Registration { cloud, instances, adopt, .. } = &self.registration;
        cloud.is_some() || instances.is_some() || *adopt == Some(true)
    }
}

/// The server's regular visits to each cluster.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Probe {
    /// Whether connections are tested. Default true.
    pub enabled: Option<bool>,
    /// How often that is done, and how often a minted account is checked for drift. At least 1s.
    /// Default 1m.
    pub interval: Option<HumanDuration>,
    /// Generate a cluster's first Secret only once its connection works. Default false.
    pub required: Option<bool>,
}

/// Limits that no mode or exemption loosens.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tenant {
    /// What rules see as `cluster.tenant`. Default: the namespace of each registration.
    pub name: Option<String>,
    /// The first tenant that lists a namespace governs it.
    pub namespaces: Vec<Glob>,
    /// The instances it may register with, and does by default. Default: those of `registration`.
    pub instances: Option<Vec<String>>,
    /// Forced on its clusters.
    pub project: Option<Template>,
    /// Forced on the names of its clusters, and closed to every other tenant.
    pub name_prefix: Option<Template>,
    #[serde(default)]
    pub labels: TenantMetadata,
    /// ApplicationSets can use these as parameters.
    #[serde(default)]
    pub annotations: TenantMetadata,
    /// The servers it may register. Cloud credentials are refused unless this is set.
    pub servers: Option<Vec<ServerPattern>>,
    /// The most clusters that each of its namespaces may register. Default: no limit.
    pub max_clusters: Option<usize>,
    /// The removal budget of each of its namespaces. Default: the size of the general one.
    pub budget: Option<Budget>,
}

impl Tenant {
    pub fn prefix(&self, namespace: &str) -> String {
        self.name_prefix.as_ref().map(|prefix| prefix.render(namespace, "")).unwrap_or_default()
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct TenantMetadata {
    /// The only keys it may set, each with its values. An empty list allows any value.
    pub allowed: Option<AllowedValues>,
    /// Set on all its clusters.
    pub forced: Metadata,
}

impl TenantMetadata {
    pub fn permits(&self, key: &str, value: &str) -> bool {
        match (self.forced.get(key), &self.allowed) {
            (Some(forced), _) => forced == value,
            (None, Some(allowed)) => {
                allowed.get(key).is_some_and(|values| super::permits(values, value))
            }
            (None, None) => true,
        }
    }
}
