//! Crossplane managed resources, cluster-scoped (v1 style) and namespaced (v2 style).

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::cloud::Cloud;
use super::{Connection, Surroundings, has_condition, kubeconfig};
use crate::cluster::record::SourceRef;
use crate::policy::Policy;
use crate::register::{Problem, Reason};

/// A registration may name these without the policy listing them.
const KNOWN: &[(&str, &str)] = &[
    ("container.gcp.upbound.io", "Cluster"),
    ("container.gcp.m.upbound.io", "Cluster"),
    ("container.gcp.crossplane.io", "Cluster"),
    ("eks.aws.upbound.io", "ClusterAuth"),
    ("eks.aws.m.upbound.io", "ClusterAuth"),
    ("containerservice.azure.upbound.io", "KubernetesCluster"),
    ("containerservice.azure.m.upbound.io", "KubernetesCluster"),
];

pub fn is_listed(source: &SourceRef, policy: &Policy) -> bool {
    let mut kinds = policy.spec.sources.crossplane.kinds.iter();
    kinds.any(|listed| listed.group == source.group && listed.kind == source.kind)
}

pub fn is_known(source: &SourceRef, policy: &Policy) -> bool {
    KNOWN.contains(&(&source.group, &source.kind)) || is_listed(source, policy)
}

pub fn is_paused(resource: &DynamicObject) -> bool {
    resource.annotations().get("crossplane.io/paused").is_some_and(|value| value == "true")
}

pub fn secret_namespace(resource: &DynamicObject) -> Option<String> {
    resource.data["spec"]["writeConnectionSecretToRef"]["namespace"].as_str().map(String::from)
}

pub async fn connection(
    resource: &DynamicObject,
    around: &Surroundings<'_>,
    registered: bool,
) -> Result<Connection, Problem> {
    let spec = &resource.data["spec"];
    let Some(name) = spec["writeConnectionSecretToRef"]["name"].as_str() else {
        let message =
            "the resource writes no connection Secret; set its spec.writeConnectionSecretToRef";
        return Err(Reason::SourceNotReady.because(message));
    };
    if !registered && !has_condition(resource, "Ready") {
        return Err(Reason::SourceNotReady.because("waiting for the resource to be Ready"));
    }
    let secret = around.secrets.require(around.namespace, name).await?;
    let mut connection = kubeconfig::connection(&secret, None, None)?;
    let api_version = resource.types.as_ref().map_or("", |types| &types.api_version);
    let provider = api_version.split('.').nth(1);
    connection.cloud = match (provider, spec["forProvider"]["clusterName"].as_str()) {
        (Some("aws"), Some(cluster)) => Some(Cloud::Aws(cluster.to_owned())),
        (Some("gcp"), _) => Some(Cloud::Gcp),
        (Some("azure"), _) => Some(Cloud::Azure),
        _ => connection.cloud,
    };
    Ok(connection)
}
