//! What a GKECluster reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::ProviderSpec;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Ready says whether the cluster can be used, and Synced whether the spec has been applied.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    pub observed_generation: Option<i64>,
    /// The cluster's name in Google Cloud.
    pub cluster_name: Option<String>,
    /// Google's word for the cluster's state, such as RUNNING.
    pub state: Option<String>,
    /// The address in the connection Secret.
    pub endpoint: Option<String>,
    /// The version of the control plane.
    pub version: Option<String>,
    /// The operation that is under way, or the last one if it failed.
    pub operation: Option<Operation>,
    /// The GCPProvider as last read. A deletion uses this if the provider was deleted first.
    pub provider: Option<ProviderSpec>,
    /// The cluster Secrets, as namespace/name, that the deletion waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    /// For `gcloud container operations describe`.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: OperationKind,
    /// What it does.
    pub description: String,
    /// The pool that it resizes.
    pub pool: Option<String>,
    /// The size that it gives the pool.
    pub size: Option<i32>,
    /// Why it failed.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OperationKind {
    Create,
    Update,
    Delete,
}

impl Status {
    pub fn running_operation(&self) -> Option<&Operation> {
        self.operation.as_ref().filter(|operation| operation.error.is_none())
    }
}
