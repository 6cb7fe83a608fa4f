//! The ClusterRegistration resource. Users store these: add optional fields, and never rename one.
//!
//! The bounds are far above real use. The API server checks one only when its field changes, so an
//! object that was stored beyond it can still be edited and deleted.

use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, ResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::condition::READY;
use crate::cluster::record::{ReclaimPolicy, SourceRef};
use crate::cluster::{Metadata, text};
use crate::config::{CAPI_CLUSTER, CLUSTER_PROFILE, Credentials, SECRET};

/// Registers one cluster with Argo CD, and keeps its Secret in step with the source.
#[skip_serializing_none]
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "clusterwarden.io",
    version = "v1alpha1",
    kind = "ClusterRegistration",
    doc = "Registers one cluster with Argo CD, and keeps its Secret in step with the source.",
    shortname = "creg",
    namespaced,
    status = "Status",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Server","type":"string","jsonPath":".status.server"}"#,
    printcolumn = r#"{"name":"Secret","type":"string","jsonPath":".status.secrets[0]"}"#,
    printcolumn = r#"{"name":"Connection","type":"string","jsonPath":".status.conditions[?(@.type==\"Connected\")].reason"}"#,
    printcolumn = r#"{"name":"Version","type":"string","priority":1,"jsonPath":".status.kubernetesVersion"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub source: SourceSpec,
    /// ServiceAccount mints a token in the cluster, Copy uses the source's own credential, and
    /// Cloud uses Argo CD's cloud identity. The policy sets the default.
    pub credentials: Option<Credentials>,
    /// Makes a minted token expire and rotate, for instance 24h. At least 10m.
    #[serde(rename = "tokenTTL")]
    #[schemars(length(max = 64))]
    pub token_ttl: Option<String>,
    /// Replaces a minted token once it is this old, and revokes the old one, for instance 30d. At
    /// least 10m.
    #[schemars(length(max = 64))]
    pub rotate_every: Option<String>,
    /// The rights of a minted account, in place of all of them.
    #[serde(default)]
    #[schemars(schema_with = "bounded_rules")]
    pub rules: Option<Vec<PolicyRule>>,
    /// The namespace of the cluster that holds a minted account and its token. The policy sets the
    /// default, or else it is kube-system.
    #[schemars(length(max = 63))]
    pub system_namespace: Option<String>,
    /// The cluster's name in Argo CD. An existing Secret is never renamed.
    #[schemars(length(max = 1024))]
    pub name: Option<String>,
    /// Replaces the source's address. The source's CA must verify it.
    #[schemars(length(max = 2048))]
    pub server: Option<String>,
    /// Set on the Secret, over those of the source.
    #[schemars(extend("maxProperties" = 1000, "additionalProperties" = {"type": "string", "maxLength": 1024}))]
    pub labels: Option<Metadata>,
    /// Set on the Secret, over those of the source.
    #[schemars(extend("maxProperties" = 1000, "additionalProperties" = {"type": "string", "maxLength": 262144}))]
    pub annotations: Option<Metadata>,
    /// The AppProject that the cluster is scoped to.
    #[schemars(length(max = 253))]
    pub project: Option<String>,
    /// Limits Argo CD, and a minted account, to these namespaces.
    #[schemars(length(max = 5000), inner(length(max = 63)))]
    pub namespaces: Option<Vec<String>>,
    /// With namespaces, lets Argo CD manage cluster-scoped resources too.
    pub cluster_resources: Option<bool>,
    /// The application controller shard that manages the cluster.
    #[schemars(range(min = 0, max = i32::MAX))]
    pub shard: Option<i32>,
    /// The namespaces of the Argo CD instances to register with. The policy sets the default.
    #[schemars(length(max = 100), inner(length(max = 63)))]
    pub instances: Option<Vec<String>>,
    /// What becomes of the Secret when the source goes. The cluster itself is never affected.
    pub reclaim_policy: Option<ReclaimPolicy>,
    /// Leaves the Secret as it is, and holds its removal.
    pub suspend: Option<bool>,
}

fn bounded_rules(generator: &mut SchemaGenerator) -> Schema {
    let mut rule = PolicyRule::json_schema(generator).to_value();
    for list in rule["properties"].as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
        list["maxItems"] = 1000.into();
        list["items"]["maxLength"] = 1024.into();
    }
    json_schema!({"type": "array", "nullable": true, "maxItems": 1000, "items": rule})
}

/// Where the cluster comes from. Exactly one, in the registration's own namespace.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.secret), has(self.capi), has(self.clusterProfile), has(self.crossplane), has(self.object), has(self.join)].filter(set, set).size() == 1",
    "message": "set exactly one of secret, capi, clusterProfile, crossplane, object and join",
}, {
    "rule": "has(self.join) == has(oldSelf.join)",
    "message": "join cannot be added or removed; delete the registration and create another",
}]))]
pub struct SourceSpec {
    /// A Secret that holds a kubeconfig.
    pub secret: Option<SecretSource>,
    /// A Cluster API Cluster.
    pub capi: Option<Named>,
    /// A ClusterProfile.
    pub cluster_profile: Option<Named>,
    /// A Crossplane managed resource that writes a connection Secret.
    pub crossplane: Option<ObjectSource>,
    /// An object of any kind that the policy has a definition of, a Gardener Shoot or a GKECluster.
    pub object: Option<ObjectSource>,
    /// An invitation for a cluster to register itself. Only in the namespace clusterwarden-join.
    pub join: Option<JoinSource>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JoinSource {
    /// How long the invitation stays open. The policy sets the default, or else it is 1h.
    #[schemars(length(max = 64))]
    pub ttl: Option<String>,
    /// The hub's API server, as the joiner reaches it. The policy sets the default.
    #[serde(rename = "hubURL")]
    #[schemars(length(max = 2048))]
    pub hub_url: Option<String>,
    /// Holds the submission until it is approved.
    pub require_approval: Option<bool>,
    /// Approves the submission with this digest, which `join` printed for the joiner.
    #[schemars(length(max = 128))]
    pub approved: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Named {
    #[schemars(length(max = 253))]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretSource {
    #[schemars(length(max = 253))]
    pub name: String,
    /// Default: the first of the usual keys, such as value, kubeconfig and config.
    #[schemars(length(max = 253))]
    pub key: Option<String>,
    /// Default: the current context, or the only one.
    #[schemars(length(max = 1024))]
    pub context: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectSource {
    #[schemars(length(max = 317))]
    pub api_version: String,
    #[schemars(length(max = 63))]
    pub kind: String,
    #[schemars(length(max = 253))]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    pub observed_generation: Option<i64>,
    /// The cluster's name in Argo CD.
    pub name: Option<String>,
    pub server: Option<String>,
    /// The generated Secrets, as namespace/name.
    pub secrets: Option<Vec<String>>,
    /// The version that the cluster last reported.
    pub kubernetes_version: Option<String>,
    /// When the credential in the Secret ends, if it does.
    pub credential_expiry: Option<Time>,
    /// The Secret in the workload cluster, as namespace/name, whose deletion revokes the token.
    pub token_secret: Option<String>,
    /// In observe mode, what applying would do.
    pub plan: Option<Vec<String>>,
    pub invitation: Option<InvitationStatus>,
}

/// An invitation that has been opened. It never holds a token.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InvitationStatus {
    /// Where the joiner submits, while the invitation is open.
    pub url: Option<String>,
    /// The account that may do so, while the invitation is open.
    pub service_account: Option<String>,
    pub expires: Time,
    /// The one Secret that is this invitation's inbox.
    #[serde(rename = "inboxUID")]
    pub inbox_uid: String,
    /// What the joiner's account is limited to: spec.namespaces when the invitation opened.
    pub namespaces: Option<Vec<String>>,
    /// Set once a cluster has joined. It is a hash of the digest, and approves nothing.
    pub submission: Option<String>,
}

/// The name of an invitation's inbox Secret, which is its source.
pub fn inbox_name(invitation: &str) -> String {
    text::object_name(&format!("join-{invitation}"))
}

impl ClusterRegistration {
    pub fn source(&self) -> Option<SourceRef> {
        let inbox = self.spec.source.join.as_ref().map(|_| inbox_name(&self.name_any()));
        let ((group, kind), name) = match &self.spec.source {
            SourceSpec { join: Some(_), .. } => (SECRET, inbox.as_ref()?),
            SourceSpec { secret: Some(secret), .. } => (SECRET, &secret.name),
            SourceSpec { capi: Some(capi), .. } => (CAPI_CLUSTER, &capi.name),
            SourceSpec { cluster_profile: Some(profile), .. } => (CLUSTER_PROFILE, &profile.name),
            SourceSpec { crossplane: Some(resource), .. } => {
                ((resource.api_version.split('/').next()?, &*resource.kind), &resource.name)
            }
            SourceSpec { object: Some(object), .. } => {
                let group = object.api_version.split_once('/').map_or("", |(group, _)| group);
                ((group, &*object.kind), &object.name)
            }
            _ => return None,
        };
        Some(SourceRef {
            group: group.into(),
            kind: kind.into(),
            namespace: self.namespace()?.into(),
            name: name.into(),
        })
    }

    /// Whether its source owns it, as it does one that discovery made.
    pub fn is_discovered(&self) -> bool {
        self.source().is_some_and(|source| {
            self.owner_references()
                .iter()
                .any(|owner| owner.kind == source.kind && owner.name == source.name)
        })
    }

    pub fn ready(&self) -> Option<&Condition> {
        self.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == READY)
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }
}
