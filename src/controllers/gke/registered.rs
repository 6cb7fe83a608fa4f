//! Finds the cluster Secrets that keep a cluster from being deleted.
//!
//! The Secrets are asked, and not the registration, which can be deleted before them.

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
            found.extend(secret.map(RawSecret::from).filter(|it| self.is_registered_by(it)));
        }
        if found.is_empty() {
            for api in self.scope.apis::<Secret>(self.client) {
                let mut secrets = Box::pin(list::cluster_secrets(api));
                while let Some(secret) = secrets.try_next().await? {
                    let secret = secret.ok().map(RawSecret::from);
                    found.extend(secret.filter(|it| self.is_registered_by(it)));
                    found.truncate(MAX_SECRETS);
                }
            }
        }
        Ok(found)
    }

    fn is_registered_by(&self, secret: &RawSecret) -> bool {
        let source = secret.record().map(|record| record.source).filter(|it| it.is(GKE_CLUSTER));
        let is_at =
            |address: &String| is_same_server(&secret.server(), &format!("https://{address}"));
        secret.is_cluster()
            && match source {
                Some(source) => Key::new(&source.namespace, &source.name) == Key::of(self.object),
                None => self.addresses.iter().any(is_at),
            }
    }
}

/// Says what the deletion waits for, and how to let it go on.
pub fn explain(secrets: &[RawSecret]) -> Outcome {
    let describe = |secret: &RawSecret| {
        let (namespace, name) = (&secret.namespace, &secret.name);
        match secret.record().filter(|record| record.source.is(GKE_CLUSTER)).map(|it| it.held) {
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
