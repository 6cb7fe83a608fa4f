//! What validation asks of the API server when the index is not enough.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::{Api, Client};

use super::claims::Claims;
use crate::cluster::{Fingerprint, RawSecret};
use crate::index;
use crate::policy::Neighbour;

pub trait Hub {
    /// Those of the named Secrets that are cluster Secrets now. `None` if a read fails.
    async fn cluster_secrets(
        &self,
        namespace: &str,
        names: &BTreeSet<String>,
    ) -> Option<Vec<RawSecret>>;

    async fn is_terminating(&self, namespace: &str) -> bool;

    async fn has_project(&self, namespace: &str, name: &str) -> bool;

    /// Claims a server or name for a Secret, or returns the rival that has it.
    async fn take_claim(
        &self,
        namespace: &str,
        key: Fingerprint,
        wanted_by: &Neighbour,
    ) -> kube::Result<Option<Neighbour>>;

    /// False for a Secret whose claims must have lapsed.
    fn may_hold_claims(&self, namespace: &str, secret: &str) -> bool;

    async fn release_claims(&self, keys: Vec<Fingerprint>, secret: &str) -> kube::Result<()>;
}

pub struct LiveHub {
    pub client: Client,
    pub claims: Claims,
}

impl Hub for LiveHub {
    async fn cluster_secrets(
        &self,
        namespace: &str,
        names: &BTreeSet<String>,
    ) -> Option<Vec<RawSecret>> {
        let api = Api::<Secret>::namespaced(self.client.clone(), namespace);
        let reads: Vec<_> = names.iter().map(|name| api.get_opt(name)).collect();
        let found = futures::future::try_join_all(reads).await.ok()?.into_iter().flatten();
        Some(found.map(RawSecret::from).filter(RawSecret::is_cluster).collect())
    }

    async fn is_terminating(&self, namespace: &str) -> bool {
        let found = Api::<Namespace>::all(self.client.clone()).get_metadata(namespace).await;
        found.is_ok_and(|found| found.metadata.deletion_timestamp.is_some())
    }

    async fn has_project(&self, namespace: &str, name: &str) -> bool {
        index::argo::has_project(&self.client, namespace, name).await
    }

    async fn take_claim(
        &self,
        namespace: &str,
        key: Fingerprint,
        wanted_by: &Neighbour,
    ) -> kube::Result<Option<Neighbour>> {
        self.claims.take(namespace, key, wanted_by).await
    }

    fn may_hold_claims(&self, namespace: &str, secret: &str) -> bool {
        self.claims.may_hold(namespace, secret)
    }

    async fn release_claims(&self, keys: Vec<Fingerprint>, secret: &str) -> kube::Result<()> {
        self.claims.release(keys, secret).await
    }
}
