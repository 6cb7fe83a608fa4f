//! Sources of clusters, a file per kind: an object becomes a [`Connection`], or a reason to wait.

mod capi;
pub mod cloud;
mod crossplane;
mod index;
pub mod join;
mod kubeconfig;
pub mod other_tools;
mod profile;
mod providers;
mod read;
mod secrets;
mod tombstones;
mod watch;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

pub use index::{ObservedSource, SourceIndex};
pub use kubeconfig::connection_at as from_origin;
pub use providers::ProviderFile;
pub use secrets::Secrets;
pub use tombstones::{Tombstone, Tombstones};
pub use watch::SourceEvent;

use crate::api::{CrossplaneSource, Named, Problem, SecretSource, SourceSpec};
use crate::cluster::config::{Config, Exec};
use crate::cluster::grant::Grant;
use crate::cluster::record::SourceRef;
use crate::cluster::{Endpoint, Metadata, Redacted, keys};
use crate::config::pattern::{allows, any_matches};
use crate::policy::Policy;

/// How a source says to reach its cluster.
#[derive(Debug, Clone, Default)]
pub struct Connection {
    pub server: Redacted<String>,
    /// TLS, proxy and any static credential. Never an exec plugin.
    pub config: Config,
    /// The cloud whose identity the cluster accepts.
    pub cloud: Option<cloud::Cloud>,
    /// A plugin that the operator's provider file, not the source, chose.
    pub provider: Option<Exec>,
    /// The credential was issued for Argo CD to use, so by default it is copied.
    pub is_issued_for_argo: bool,
    /// The credential is from a namespace other than the source's.
    pub uses_shared_credential: bool,
    /// The Secret that it was read from: its name, and `key` or `key/context`.
    pub origin: Option<(String, String)>,
    /// What `join` set up for the token.
    pub grant: Option<Grant>,
}

impl Connection {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint { server: self.server.clone(), config: self.config.clone() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Capi,
    Profile,
    Crossplane,
    Secret,
}

/// What every source says of itself, usable or not.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SourceFlags {
    /// Its deletion would not mean the end of the cluster.
    pub paused: bool,
    pub ignored: bool,
    pub deleting: bool,
    /// The inventory member ID of a ClusterProfile.
    pub member: String,
}

/// What a source may consult besides its own object.
pub struct SourceContext<'a> {
    pub spec: &'a SourceSpec,
    /// The registration's.
    pub namespace: &'a str,
    pub secrets: &'a Secrets<'a>,
    pub policy: &'a Policy,
    pub providers: &'a ProviderFile,
}

impl Kind {
    pub fn of(group: &str) -> Self {
        match group {
            "" => Self::Secret,
            capi::GROUP => Self::Capi,
            profile::GROUP => Self::Profile,
            _ => Self::Crossplane,
        }
    }

    pub fn preferred_versions(self) -> &'static [&'static str] {
        match self {
            Self::Capi => &["v1beta2", "v1beta1"],
            // Only the older version shows `credentialProviders`.
            Self::Profile => &["v1alpha1", "v1alpha2"],
            Self::Crossplane | Self::Secret => &[],
        }
    }

    /// Starts the names of discovered registrations.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Capi => "capi",
            Self::Profile => "clusterprofile",
            Self::Crossplane => "crossplane",
            Self::Secret => "secret",
        }
    }

    /// How a registration names this source.
    pub fn spec(self, source: &SourceRef, api_version: &str) -> SourceSpec {
        let name = source.name.to_string();
        let mut spec = SourceSpec::default();
        match self {
            Self::Capi => spec.capi = Some(Named { name }),
            Self::Profile => spec.cluster_profile = Some(Named { name }),
            Self::Secret => spec.secret = Some(SecretSource { name, key: None, context: None }),
            Self::Crossplane => {
                let kind = source.kind.to_string();
                spec.crossplane =
                    Some(CrossplaneSource { api_version: api_version.into(), kind, name });
            }
        }
        spec
    }

    /// Where the object's registration belongs.
    pub fn namespace(self, object: &DynamicObject) -> Option<String> {
        object.namespace().or_else(|| crossplane::secret_namespace(object))
    }

    pub fn flags(self, object: &DynamicObject) -> SourceFlags {
        let label = |key| object.labels().get(key).map(String::as_str);
        SourceFlags {
            paused: match self {
                Self::Capi => capi::is_paused(object),
                Self::Crossplane => {
                    crossplane::is_paused(object) || crossplane::keeps_cluster(object)
                }
                Self::Profile | Self::Secret => false,
            },
            ignored: label(keys::IGNORE) == Some("true") || label(capi::CAPI2ARGO_IGNORE).is_some(),
            deleting: object.metadata.deletion_timestamp.is_some(),
            member: label(profile::MEMBER_ID)
                .filter(|_| self == Self::Profile)
                .unwrap_or_default()
                .into(),
        }
    }

    /// The part of the status that a Secret depends on. The rest changes with every heartbeat.
    pub fn relevant_status(self, object: &DynamicObject) -> Value {
        match self {
            Self::Capi => capi::is_initialized(object).into(),
            Self::Profile => profile::relevant_status(object),
            Self::Crossplane => has_condition(object, "Ready").into(),
            Self::Secret => Value::Null,
        }
    }

    /// Whether the policy has discovery pick this source up.
    pub fn is_selected(self, source: &SourceRef, labels: &Metadata, policy: &Policy) -> bool {
        let sources = &policy.spec.sources;
        let (namespaces, selector) = match self {
            // A joiner writes the Secrets there.
            Self::Secret if source.namespace == join::NAMESPACE => return false,
            Self::Secret => return any_matches(&sources.secret.namespaces, &source.namespace),
            Self::Capi => (&sources.capi.namespaces, &sources.capi.selector),
            Self::Profile => {
                (&sources.cluster_profile.namespaces, &sources.cluster_profile.selector)
            }
            Self::Crossplane if crossplane::is_listed(source, policy) => {
                (&sources.crossplane.namespaces, &sources.crossplane.selector)
            }
            Self::Crossplane => return false,
        };
        allows(namespaces.as_deref(), &source.namespace) && selector.matches(labels)
    }

    /// Labels and annotations that come from the kind itself, not from the object's own.
    pub fn own_metadata(self, object: &DynamicObject, policy: &Policy) -> (Metadata, Metadata) {
        match self {
            Self::Profile => profile::metadata(object, &policy.spec.sources.cluster_profile),
            _ => Default::default(),
        }
    }

    /// `registered` says that a Secret exists, which a cluster that turns unhealthy keeps.
    pub async fn connection(
        self,
        object: &DynamicObject,
        context: &SourceContext<'_>,
        registered: bool,
    ) -> Result<Connection, Problem> {
        match self {
            Self::Capi => capi::connection(object, context, registered).await,
            Self::Profile => profile::connection(object, context).await,
            Self::Crossplane => crossplane::connection(object, context, registered).await,
            Self::Secret => {
                let secret = context.secrets.require(context.namespace, &object.name_any()).await?;
                let named = context.spec.secret.as_ref();
                let (key, context) =
                    named.map_or((None, None), |s| (s.key.as_deref(), s.context.as_deref()));
                kubeconfig::connection(&secret, key, context)
            }
        }
    }
}

fn has_condition(object: &DynamicObject, name: &str) -> bool {
    let conditions = object.data["status"]["conditions"].as_array();
    conditions.into_iter().flatten().any(|c| c["type"] == name && c["status"] == "True")
}
