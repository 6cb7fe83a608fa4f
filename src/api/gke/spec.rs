//! What a GKECluster asks for. The API server refuses every edit that the controller cannot apply.

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use super::Status;
use crate::api::Named;
use crate::cluster::Metadata;
use crate::cluster::record::ReclaimPolicy;

/// Google's rule for the names of clusters and node pools.
const NAME: &str = "^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$";
/// CEL's isCIDR would need Kubernetes 1.31.
const IPV4_RANGE: &str = r"^((25[0-5]|(2[0-4]|1[0-9]|[1-9])?[0-9])\.){3}(25[0-5]|(2[0-4]|1[0-9]|[1-9])?[0-9])/(3[0-2]|[12]?[0-9])$";

/// Creates a GKE cluster, publishes its connection details, and deletes or keeps it.
#[skip_serializing_none]
#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "clusterwarden.io",
    version = "v1alpha1",
    kind = "GKECluster",
    doc = "Creates a GKE cluster, publishes its connection details, and deletes or keeps it.",
    namespaced,
    status = "Status",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Synced","type":"string","jsonPath":".status.conditions[?(@.type==\"Synced\")].reason"}"#,
    printcolumn = r#"{"name":"Location","type":"string","jsonPath":".spec.location"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Cluster","type":"string","priority":1,"jsonPath":".status.clusterName"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = spec_rules()))]
pub struct Spec {
    /// A GCPProvider in this namespace.
    pub provider_ref: Named,
    /// A region, such as europe-west1, or a zone, such as europe-west1-b.
    #[schemars(length(max = 63), pattern(r"^[a-z]+(-[a-z]+)+[0-9]+(-[a-z][a-z0-9]*)?$"))]
    pub location: String,
    /// The name of the cluster to create. Default: gke-<uid>.
    #[schemars(length(max = 40), pattern(NAME))]
    pub cluster_name: Option<String>,
    /// Imports the cluster of this name. It is never created, changed or deleted.
    #[schemars(length(max = 40), pattern(NAME))]
    pub existing_cluster: Option<String>,
    /// Google manages the nodes. The location must be a region.
    pub autopilot: Option<bool>,
    /// The pools of a Standard cluster. Only their size and autoscaling can be changed.
    #[schemars(length(min = 1, max = 20), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [{
            "rule": "self.size() == oldSelf.size() && self.all(pool, oldSelf.exists(old, old.name == pool.name))",
            "message": "node pools cannot be added, removed or renamed",
        }],
    ))]
    pub node_pools: Option<Vec<NodePool>>,
    /// The email of the nodes' service account, unless a pool has its own. Default: Compute Engine's.
    #[schemars(length(min = 1, max = 254))]
    pub service_account: Option<String>,
    /// Default: Google's choice.
    pub release_channel: Option<ReleaseChannel>,
    /// The lowest version to run: "1.33", "1.33.5" or "1.33.5-gke.1080000". Raising it upgrades
    /// the control plane and then each pool. A cluster is never downgraded.
    #[schemars(
        length(max = 40),
        pattern(r"^[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4}(-gke\.[0-9]{1,12})?)?$")
    )]
    pub version: Option<String>,
    /// The VPC network. Default: the one named default.
    #[schemars(length(min = 1, max = 253))]
    pub network: Option<String>,
    #[schemars(length(min = 1, max = 253))]
    pub subnetwork: Option<String>,
    /// Gives nodes no public address.
    pub private_nodes: Option<bool>,
    /// The ranges that may reach the control plane's IP addresses.
    #[schemars(length(min = 1, max = 100), inner(length(max = 18), pattern(IPV4_RANGE)))]
    pub authorized_networks: Option<Vec<String>>,
    /// The address to publish. Default: DNS if it is open, and otherwise the IP address. A new
    /// cluster's DNS endpoint is opened if this is DNS, or if neither this nor authorizedNetworks is set.
    pub endpoint: Option<EndpointKind>,
    /// Workload Identity Federation for the cluster's Pods. Default true.
    pub workload_identity: Option<bool>,
    /// Google's resource labels. Labels for Argo CD belong in metadata.labels.
    #[schemars(extend(
        "maxProperties" = 60,
        "additionalProperties" = {"type": "string", "maxLength": 63, "pattern": r"^[-_\p{Ll}\p{Lo}\p{N}]*$"},
        "x-kubernetes-validations" = [{
            "rule": r"self.all(key, key.matches(r'^[\p{Ll}\p{Lo}][-_\p{Ll}\p{Lo}\p{N}]{0,62}$'))",
            "message": "a key starts with a lowercase letter, and has at most 63 lowercase letters, digits, dashes and underscores",
        }, {
            "rule": "self.all(key, !key.startsWith('clusterwarden-'))",
            "message": "keys that start with clusterwarden- are reserved",
        }],
    ))]
    pub labels: Option<Metadata>,
    /// What becomes of the cloud's cluster when this object is deleted. Default: Retain.
    #[serde(default)]
    #[schemars(schema_with = "reclaim_policy")]
    pub reclaim_policy: Option<ReclaimPolicy>,
    /// The Secret to write in this namespace. Default: <name>-connection.
    pub connection_secret: Option<ConnectionSecret>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionSecret {
    #[schemars(
        length(max = 253),
        pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    )]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = pool_rules()))]
pub struct NodePool {
    #[schemars(length(max = 40), pattern(NAME))]
    pub name: String,
    /// Default: Google's choice.
    #[schemars(length(min = 1, max = 63))]
    pub machine_type: Option<String>,
    /// Nodes in each zone. Default 1.
    #[schemars(range(min = 0, max = 15000))]
    pub size: Option<i32>,
    /// In place of size.
    pub autoscaling: Option<Autoscaling>,
    pub spot: Option<bool>,
    /// The email of the nodes' service account. Default: spec.serviceAccount.
    #[schemars(length(min = 1, max = 254))]
    pub service_account: Option<String>,
}

/// Nodes in each zone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.min <= self.max",
    "message": "min must not be greater than max",
}]))]
pub struct Autoscaling {
    #[schemars(range(min = 0, max = 15000))]
    pub min: i32,
    #[schemars(range(min = 1, max = 15000))]
    pub max: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ReleaseChannel {
    Rapid,
    Regular,
    Stable,
    Extended,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum EndpointKind {
    #[serde(rename = "DNS")]
    Dns,
    #[serde(rename = "PublicIP")]
    PublicIp,
    #[serde(rename = "PrivateIP")]
    PrivateIp,
}

impl GKECluster {
    pub fn connection_secret_name(&self) -> String {
        let named = self.spec.connection_secret.as_ref().map(|secret| &*secret.name);
        super::connection_secret_name(&self.name_any(), named)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

impl Spec {
    pub fn pools(&self) -> &[NodePool] {
        self.node_pools.as_deref().unwrap_or_default()
    }

    pub fn account_of<'a>(&'a self, pool: &'a NodePool) -> Option<&'a String> {
        pool.service_account.as_ref().or(self.service_account.as_ref())
    }

    /// Whether the cloud's cluster goes with the object.
    pub fn deletes_cluster(&self) -> bool {
        self.reclaim_policy == Some(ReclaimPolicy::Delete) && self.existing_cluster.is_none()
    }
}

impl NodePool {
    /// `None` if the autoscaler decides.
    pub fn fixed_size(&self) -> Option<i32> {
        self.autoscaling.is_none().then(|| self.size.unwrap_or(1))
    }
}

/// `ReclaimPolicy` describes Secrets and defaults to Delete, so its own schema does not fit here.
fn reclaim_policy(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "string", "enum": ["Retain", "Delete"], "default": "Retain"})
}

fn spec_rules() -> Vec<Value> {
    const IS_AUTOPILOT: &str = "(has(self.autopilot) && self.autopilot)";
    /// What a cluster is created with.
    const AT_CREATION: [&str; 8] = [
        "clusterName",
        "serviceAccount",
        "releaseChannel",
        "network",
        "subnetwork",
        "privateNodes",
        "authorizedNetworks",
        "workloadIdentity",
    ];
    let mut rules = vec![
        rule(
            &format!(
                "[{IS_AUTOPILOT}, has(self.nodePools), has(self.existingCluster)].exists_one(set, set)"
            ),
            "set exactly one of autopilot: true, nodePools and existingCluster",
        ),
        rule(
            &format!("!{IS_AUTOPILOT} || !self.location.matches('[0-9]-')"),
            "Autopilot needs a region as its location, not a zone",
        ),
        rule(
            &format!("!{IS_AUTOPILOT} || !has(self.workloadIdentity) || self.workloadIdentity"),
            "Autopilot always has Workload Identity",
        ),
        rule(
            "!has(self.existingCluster) || self.reclaimPolicy == 'Retain'",
            "an existingCluster is never deleted; set reclaimPolicy: Retain",
        ),
    ];
    rules.extend(AT_CREATION.iter().chain(&["version", "labels"]).map(|field| {
        let message = format!("an existingCluster is never changed; leave {field} out");
        rule(&format!("!has(self.existingCluster) || !has(self.{field})"), &message)
    }));
    let fixed =
        ["providerRef", "location", "existingCluster", "autopilot", "endpoint", "connectionSecret"];
    rules.extend(fixed.into_iter().chain(AT_CREATION).map(immutable));
    rules
}

fn pool_rules() -> Vec<Value> {
    let size =
        rule("!has(self.size) || !has(self.autoscaling)", "set size or autoscaling, not both");
    ["machineType", "spot", "serviceAccount"].map(immutable).into_iter().chain([size]).collect()
}

fn rule(expression: &str, message: &str) -> Value {
    json!({"rule": expression, "message": message})
}

/// A rule on the field itself would not run when the field is added or removed.
fn immutable(field: &str) -> Value {
    let (new, old) = (format!("self.{field}"), format!("oldSelf.{field}"));
    rule(
        &format!("has({new}) ? has({old}) && {new} == {old} : !has({old})"),
        &format!("{field} cannot be changed; create a GKECluster with another name"),
    )
}
