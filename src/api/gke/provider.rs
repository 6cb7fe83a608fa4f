//! The GCPProvider resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// A Google Cloud project, and the credentials with which GKEClusters in this namespace use it.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "clusterwarden.io",
    version = "v1alpha1",
    kind = "GCPProvider",
    doc = "A Google Cloud project, and the credentials with which GKEClusters in this namespace use it.",
    namespaced,
    printcolumn = r#"{"name":"Project","type":"string","jsonPath":".spec.projectID"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct ProviderSpec {
    /// The project's ID, such as my-project.
    #[serde(rename = "projectID")]
    #[schemars(length(max = 100), pattern(r"^([a-z][-a-z0-9.]*:)?[a-z][-a-z0-9]*$"))]
    pub project_id: String,
    pub credentials: Credentials,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.secretRef) != has(self.workloadIdentity)",
    "message": "set exactly one of secretRef and workloadIdentity",
}]))]
pub struct Credentials {
    /// A service account key in JSON, in a Secret of this namespace.
    pub secret_ref: Option<SecretKeyRef>,
    /// The controller's own identity. Only in the namespaces that the install lists.
    pub workload_identity: Option<WorkloadIdentity>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Default: key.json.
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkloadIdentity {}
