//! Crossplane managed resources, cluster-scoped (v1 style) and namespaced (v2 style).

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::cloud::Cloud;
use super::{Connection, SourceContext, has_condition, kubeconfig};
use crate::api::{Problem, Reason};
use crate::cluster::record::SourceRef;
use crate::policy::Policy;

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

/// Whether deleting the resource leaves the cloud's cluster running. An empty list of policies
/// pauses the resource, and any list but the default overrides `deletionPolicy`.
pub fn keeps_cluster(resource: &DynamicObject) -> bool {
    let spec = &resource.data["spec"];
    let policies = spec["managementPolicies"].as_array();
    let lists = |action: &str| policies.is_some_and(|list| list.iter().any(|it| it == action));
    let is_default = policies.is_none() || lists("*");
    if is_default { spec["deletionPolicy"] == "Orphan" } else { !lists("Delete") }
}

pub fn secret_namespace(resource: &DynamicObject) -> Option<String> {
    resource.data["spec"]["writeConnectionSecretToRef"]["namespace"].as_str().map(String::from)
}

pub async fn connection(
    resource: &DynamicObject,
    context: &SourceContext<'_>,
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
    let secret = context.secrets.require(context.namespace, name).await?;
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn knows_when_crossplane_would_keep_the_cluster() {
        for (spec, keeps) in [
            (json!({}), false),
            (json!({"deletionPolicy": "Delete", "managementPolicies": ["*"]}), false),
            (json!({"deletionPolicy": "Orphan"}), true),
            (json!({"deletionPolicy": "Orphan", "managementPolicies": ["*"]}), true),
            (
                json!({"deletionPolicy": "Orphan", "managementPolicies": ["Observe", "Delete"]}),
                false,
            ),
            (
                json!({"deletionPolicy": "Delete", "managementPolicies": ["Observe", "Create"]}),
                true,
            ),
            (json!({"managementPolicies": []}), true),
        ] {
            let resource = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            assert_eq!(keeps_cluster(&resource), keeps, "{spec}");
        }
    }
}
