//! Cluster API Clusters, v1beta2 and v1beta1.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::cloud::Cloud;
use super::kind::{Connecting, has_condition};
use super::{Connection, Source, SourceContext, kubeconfig};
use crate::api::{Named, ObjectSource, Problem, Reason, SourceSpec};
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, RawSecret};
use crate::config::CAPI_CLUSTER;
use crate::policy::Policy;

pub const GROUP: &str = CAPI_CLUSTER.0;

const PAUSED: &str = "cluster.x-k8s.io/paused";
const DELETE_FOR_MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";

pub struct Capi;

impl Source for Capi {
    fn name(&self) -> &str {
        "capi"
    }

    fn serves(&self, source: &SourceRef, _: &Policy) -> bool {
        source.is(CAPI_CLUSTER)
    }

    fn discovered_kinds<'a>(&'a self, _: &'a Policy) -> Vec<(&'a str, &'a str)> {
        vec![CAPI_CLUSTER]
    }

    fn is_selected(&self, source: &SourceRef, labels: &Metadata, policy: &Policy) -> bool {
        policy.spec.sources.capi.selects(&source.namespace, labels)
    }

    fn connection<'a>(
        &'a self,
        cluster: &'a DynamicObject,
        context: &'a SourceContext,
    ) -> Connecting<'a> {
        Box::pin(connection(cluster, context))
    }

    fn relevant_status(&self, cluster: &DynamicObject) -> Value {
        is_initialized(cluster).into()
    }

    fn preferred_versions(&self) -> Vec<&str> {
        vec!["v1beta2", "v1beta1"]
    }

    fn spec(&self, ObjectSource { name, .. }: ObjectSource) -> SourceSpec {
        SourceSpec { capi: Some(Named { name }), ..SourceSpec::default() }
    }

    fn is_paused(&self, cluster: &DynamicObject) -> bool {
        cluster.data["spec"]["paused"] == true
            || [PAUSED, DELETE_FOR_MOVE].iter().any(|key| cluster.annotations().contains_key(*key))
    }

    fn usual_secret(&self, cluster: &DynamicObject) -> Option<String> {
        Some(format!("{}-kubeconfig", cluster.name_any()))
    }

    fn tool_that_made(&self, secret: &RawSecret, source: &SourceRef) -> Option<&'static str> {
        tool_that_copied(secret, &source.namespace, &format!("{}-kubeconfig", source.name))
    }
}

/// The tool that made `secret` from the kubeconfig Secret of this namespace and name, if any did.
pub fn tool_that_copied(secret: &RawSecret, namespace: &str, name: &str) -> Option<&'static str> {
    let label = |key: &str| secret.labels.get(key).map(String::as_str);
    if label("capi-to-argocd/owned") == Some("true")
        && label("capi-to-argocd/cluster-namespace") == Some(namespace)
        && label("capi-to-argocd/cluster-secret-name") == Some(name)
    {
        return Some("capi2argo");
    }
    // It registers one cluster a namespace; the matching server says which that is.
    (label("argocd-cluster-registrar/managed-by").is_some()
        && label("argocd-cluster-registrar/source-namespace") == Some(namespace))
    .then_some("argocd-cluster-registrar")
}

/// Whether the API server has come up. Nodes need not be ready: Argo CD may be what installs
/// their network. The phase says nothing of this, and the kubeconfig can exist sooner.
fn is_initialized(cluster: &DynamicObject) -> bool {
    let status = &cluster.data["status"];
    status["initialization"]["controlPlaneInitialized"] == true
        || status["controlPlaneReady"] == true
        || has_condition(cluster, "ControlPlaneInitialized")
}

async fn connection(
    cluster: &DynamicObject,
    context: &SourceContext<'_>,
) -> Result<Connection, Problem> {
    // A restored or moved Cluster has no status at first.
    if !context.is_registered && !is_initialized(cluster) {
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
