//! Crossplane managed resources, cluster-scoped (v1 style) and namespaced (v2 style).

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::cloud::Cloud;
use super::kind::{Connecting, has_condition};
use super::{Connection, Naming, Source, SourceContext, Twins, kubeconfig};
use crate::api::{ObjectSource, Problem, Reason, SourceSpec};
use crate::cluster::Metadata;
use crate::cluster::record::SourceRef;
use crate::config::pattern::allows;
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

const NO_SECRET: &str =
    "the resource writes no connection Secret; set its spec.writeConnectionSecretToRef";

pub struct Crossplane;

impl Source for Crossplane {
    fn name(&self) -> &str {
        "crossplane"
    }

    fn serves(&self, source: &SourceRef, policy: &Policy) -> bool {
        KNOWN.iter().chain(&self.discovered_kinds(policy)).any(|kind| source.is(*kind))
    }

    fn discovered_kinds<'a>(&'a self, policy: &'a Policy) -> Vec<(&'a str, &'a str)> {
        policy.spec.sources.crossplane.kinds.iter().map(|it| (&*it.group, &*it.kind)).collect()
    }

    fn is_selected(&self, source: &SourceRef, labels: &Metadata, policy: &Policy) -> bool {
        let settings = &policy.spec.sources.crossplane;
        self.discovered_kinds(policy).into_iter().any(|kind| source.is(kind))
            && allows(settings.namespaces.as_deref(), &source.namespace)
            && settings.selector.matches(labels)
    }

    fn connection<'a>(
        &'a self,
        resource: &'a DynamicObject,
        context: &'a SourceContext,
    ) -> Connecting<'a> {
        Box::pin(connection(resource, context))
    }

    fn relevant_status(&self, resource: &DynamicObject) -> Value {
        has_condition(resource, "Ready").into()
    }

    fn spec(&self, source: ObjectSource) -> SourceSpec {
        SourceSpec { crossplane: Some(source), ..SourceSpec::default() }
    }

    fn namespace_for(&self, resource: &DynamicObject) -> Result<String, String> {
        let namespace = resource.data["spec"]["writeConnectionSecretToRef"]["namespace"].as_str();
        namespace.map(String::from).ok_or_else(|| NO_SECRET.into())
    }

    fn is_paused(&self, resource: &DynamicObject) -> bool {
        resource.annotations().get("crossplane.io/paused").is_some_and(|value| value == "true")
            || keeps_cluster(resource)
    }

    fn usual_secret(&self, resource: &DynamicObject) -> Option<String> {
        resource.data["spec"]["writeConnectionSecretToRef"]["name"].as_str().map(String::from)
    }

    fn naming(&self) -> Naming {
        Naming::AfterRegistration
    }

    /// Crossplane v2 has a namespaced successor for each resource.
    fn twins(&self) -> Twins {
        Twins::SameKind
    }
}

/// Whether deleting the resource leaves the cloud's cluster running. An empty list of policies
/// pauses the resource, and any list but the default overrides `deletionPolicy`.
fn keeps_cluster(resource: &DynamicObject) -> bool {
    let spec = &resource.data["spec"];
    let policies = spec["managementPolicies"].as_array();
    let lists = |action: &str| policies.is_some_and(|list| list.iter().any(|it| it == action));
    let is_default = policies.is_none() || lists("*");
    if is_default { spec["deletionPolicy"] == "Orphan" } else { !lists("Delete") }
}

async fn connection(
    resource: &DynamicObject,
    context: &SourceContext<'_>,
) -> Result<Connection, Problem> {
    let spec = &resource.data["spec"];
    let Some(name) = spec["writeConnectionSecretToRef"]["name"].as_str() else {
        return Err(Reason::SourceNotReady.because(NO_SECRET));
    };
    if !context.is_registered && !has_condition(resource, "Ready") {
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
