//! Finds the cluster Secrets that keep a cluster from being deleted.
//!
//! This reads the Secrets themselves, because a registration can be deleted before its Secrets.

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use crate::api::gke::{GKECluster, Outcome, Reason};
use crate::cluster::address::is_same_server;
use crate::cluster::{RawSecret, text};
use crate::config::GKE_CLUSTER;
use crate::k8s::{Key, Scope, decode, list};

/// More than these would only make the message long. The list is read again when they have gone.
const MAX_SECRETS: usize = 10;

pub struct Registered<'a> {
    pub client: &'a Client,
    pub scope: &'a Scope,
    pub object: &'a GKECluster,
    pub addresses: &'a [String],
}

impl Registered<'_> {
    /// While a Secret in `status.waitingFor` is still there, a large fleet need not be listed.
    pub async fn secrets(&self) -> kube::Result<Vec<RawSecret>> {
        let mut found = Vec::new();
        let known = self.object.status.iter().flat_map(|status| &status.waiting_for);
        for key in known.filter_map(|id| Key::parse(id)).take(MAX_SECRETS) {
            let api = Api::<Secret>::namespaced(self.client.clone(), &key.namespace);
            let secret = decode::get(api, &key.name).await?.and_then(Result::ok);
            found.extend(self.if_it_registers(secret).await?);
        }
        if found.is_empty() {
            for api in self.scope.apis::<Secret>(self.client) {
                let mut secrets = Box::pin(list::cluster_secrets(api));
                while let Some(secret) = secrets.try_next().await? {
                    found.extend(self.if_it_registers(secret.ok()).await?);
                    found.truncate(MAX_SECRETS);
                }
            }
        }
        Ok(found)
    }

    async fn if_it_registers(&self, secret: Option<Secret>) -> kube::Result<Option<RawSecret>> {
        let Some(secret) = secret.map(RawSecret::from).filter(RawSecret::is_cluster) else {
            return Ok(None);
        };
        let source = gke_source(&secret);
        let is_at = |address| is_same_server(&secret.server(), &format!("https://{address}"));
        let registers = source == Some(Key::of(self.object))
            || (self.addresses.iter().any(is_at) && !self.is_another_cluster(source).await?);
        Ok(registers.then_some(secret))
    }

    /// Clusters in two networks can have the same private address.
    async fn is_another_cluster(&self, source: Option<Key>) -> kube::Result<bool> {
        let Some(key) = source.filter(|it| self.scope.contains(&it.namespace)) else {
            return Ok(false);
        };
        let api = Api::<GKECluster>::namespaced(self.client.clone(), &key.namespace);
        let other = decode::get(api, &key.name).await?.and_then(Result::ok);
        let name = |it: &GKECluster| it.status.as_ref()?.cluster_name.clone();
        Ok(other.as_ref().and_then(name).is_some_and(|other| Some(other) != name(self.object)))
    }
}

/// The GKECluster that a Secret was generated from.
fn gke_source(secret: &RawSecret) -> Option<Key> {
    let source = secret.record().map(|record| record.source).filter(|it| it.is(GKE_CLUSTER))?;
    Key::parse(&format!("{}/{}", source.namespace, source.name))
}

/// Says what the deletion waits for, and how to let it go on.
pub fn explain(object: &GKECluster, secrets: &[RawSecret]) -> Outcome {
    let describe = |secret: &RawSecret| {
        let (namespace, name) = (&secret.namespace, &secret.name);
        match secret
            .record()
            .filter(|_| gke_source(secret) == Some(Key::of(object)))
            .map(|it| it.held)
        {
            Some(Some(hold)) => format!(
                "the removal of Secret {namespace}/{name} is held because {}; to go on, run {}",
                hold.explanation(),
                hold.remedy(namespace, name)
            ),
            Some(None) => format!("Secret {namespace}/{name} is yet to be removed"),
            None => format!("Secret {namespace}/{name} has its address; remove that cluster"),
        }
    };
    let causes: Vec<_> = secrets.iter().map(describe).collect();
    let message = format!("the cluster is deleted once it has left Argo CD: {}", causes.join(". "));
    Reason::StillRegistered.because(text::printable(&message))
}
