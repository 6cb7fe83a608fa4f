//! Our own GKEClusters. Argo CD reaches them with its cloud identity, so they store no credential.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::cloud::Cloud;
use super::kind::{Connecting, has_condition};
use super::{Connection, Source, SourceContext, kubeconfig};
use crate::api::condition::READY;
use crate::api::{Problem, Reason, gke};
use crate::cluster::Metadata;
use crate::cluster::record::SourceRef;
use crate::config::GKE_CLUSTER;
use crate::policy::Policy;

pub struct Gke;

impl Source for Gke {
    fn name(&self) -> &str {
        "gke"
    }

    fn serves(&self, source: &SourceRef, _: &Policy) -> bool {
        source.is(GKE_CLUSTER)
    }

    fn discovered_kinds<'a>(&'a self, _: &'a Policy) -> Vec<(&'a str, &'a str)> {
        vec![GKE_CLUSTER]
    }

    fn is_selected(&self, source: &SourceRef, labels: &Metadata, policy: &Policy) -> bool {
        policy.spec.sources.gke.selects(&source.namespace, labels)
    }

    fn connection<'a>(
        &'a self,
        cluster: &'a DynamicObject,
        context: &'a SourceContext,
    ) -> Connecting<'a> {
        Box::pin(connection(cluster, context))
    }

    fn relevant_status(&self, cluster: &DynamicObject) -> Value {
        has_condition(cluster, READY).into()
    }

    fn usual_secret(&self, cluster: &DynamicObject) -> Option<String> {
        Some(secret_name(cluster))
    }
}

fn secret_name(cluster: &DynamicObject) -> String {
    let named = cluster.data["spec"]["connectionSecret"]["name"].as_str();
    gke::connection_secret_name(&cluster.name_any(), named)
}

async fn connection(
    cluster: &DynamicObject,
    context: &SourceContext<'_>,
) -> Result<Connection, Problem> {
    if !context.is_registered && !has_condition(cluster, READY) {
        return Err(Reason::SourceNotReady.because("waiting for the GKECluster to be Ready"));
    }
    let secret = context.secrets.require(context.namespace, &secret_name(cluster)).await?;
    let found = kubeconfig::connection(&secret, Some(gke::ENDPOINT_KEY), None)?;
    let config = found.config.without_credentials();
    Ok(Connection { config, cloud: Some(Cloud::Gcp), ..found })
}
