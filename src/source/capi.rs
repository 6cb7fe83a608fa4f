//! Cluster API Clusters, v1beta2 and v1beta1.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::cloud::Cloud;
use super::{Connection, SourceContext, has_condition, kubeconfig};
use crate::api::{Problem, Reason};

pub const GROUP: &str = crate::api::CAPI_CLUSTER.0;
pub const CAPI2ARGO_IGNORE: &str = "ignore-cluster.capi-to-argocd";

const PAUSED: &str = "cluster.x-k8s.io/paused";
const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

pub fn is_paused(cluster: &DynamicObject) -> bool {
    cluster.data["spec"]["paused"] == true
        || [PAUSED, DELETE_FOR_MOVE].iter().any(|key| cluster.annotations().contains_key(*key))
}

/// Whether the API server has come up. Nodes need not be ready: Argo CD may be what installs
/// their network. The phase says nothing of this, and the kubeconfig can exist sooner.
pub fn is_initialized(cluster: &DynamicObject) -> bool {
    let status = &cluster.data["status"];
    status["initialization"]["controlPlaneInitialized"] == true
        || status["controlPlaneReady"] == true
        || has_condition(cluster, "ControlPlaneInitialized")
}

pub async fn connection(
    cluster: &DynamicObject,
    context: &SourceContext<'_>,
    registered: bool,
) -> Result<Connection, Problem> {
    // A restored or moved Cluster has no status at first.
    if !registered && !is_initialized(cluster) {
        return Err(
            Reason::SourceNotReady.because("waiting for the control plane to be initialized")
        );
    }
    let name = cluster.name_any();
    let secrets = context.secrets;
    let control_plane =
        cluster.data["spec"]["controlPlaneRef"]["kind"].as_str().unwrap_or_default();
    // k0smotron writes these only for a cluster that cannot be reached directly.
    let tunnels =
        if control_plane == "K0sControlPlane" { &["proxied", "tunneled"][..] } else { &[] };
    for tunnel in tunnels {
        if let Some(secret) =
            secrets.get(context.namespace, &format!("{name}-{tunnel}-kubeconfig")).await?
        {
            return kubeconfig::connection(&secret, Some("value"), None);
        }
    }
    let secret = secrets.require(context.namespace, &format!("{name}-kubeconfig")).await?;
    let mut connection = kubeconfig::connection(&secret, Some("value"), None)?;
    connection.cloud = connection.cloud.or(match control_plane {
        "GCPManagedControlPlane" => Some(Cloud::Gcp),
        "AzureManagedControlPlane" | "AzureASOManagedControlPlane" => Some(Cloud::Azure),
        _ => None,
    });
    Ok(connection)
}
