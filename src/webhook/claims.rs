//! Keeps two concurrent writes from both taking one server or name.
//!
//! No cache can: each write is admitted before the other is stored. So a write first creates a
//! Lease named after what it wants, and etcd picks the winner, across all replicas. A claim has
//! to last only until every replica's index has seen the Secret.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};

use crate::cluster::{Fingerprint, RawSecret, keys};
use crate::index::Index;
use crate::k8s::{Key, api_error, list};
use crate::policy::{Identity, Neighbour};

const LABEL: &str = "clusterwarden.io/claim";
const SHARD: &str = "clusterwarden.io/shard";
/// An admitted write can still fail, so after this a claim counts only if its Secret exists.
const LIFETIME: Duration = Duration::from_secs(10);
const SWEEP_EVERY: Duration = Duration::from_secs(15);
const ATTEMPTS: usize = 3;

pub struct Claims {
    client: Client,
    leases: Api<Lease>,
    index: Arc<Index>,
}

impl Claims {
    /// The Leases go in `namespace`, which is our own.
    pub fn new(client: &Client, namespace: &str, index: Arc<Index>) -> Self {
        Self { client: client.clone(), leases: Api::namespaced(client.clone(), namespace), index }
    }

    /// Claims `key` for a Secret, or returns the rival that has it.
    pub async fn take(
        &self,
        namespace: &str,
        key: Fingerprint,
        wanted_by: &Neighbour,
    ) -> kube::Result<Option<Neighbour>> {
        let mut attempt = 1;
        loop {
            match self.try_take(namespace, key, wanted_by).await {
                // The claim changed hands, or was swept, while we looked at it.
                Err(error) if attempt < ATTEMPTS && is_gone_or_changed(&error) => attempt += 1,
                result => return result,
            }
        }
    }

    async fn try_take(
        &self,
        namespace: &str,
        key: Fingerprint,
        wanted_by: &Neighbour,
    ) -> kube::Result<Option<Neighbour>> {
        let name = lease_name(key);
        let params = PostParams::default();
        let mut claim = lease(&name, wanted_by);
        match self.leases.create(&params, &claim).await {
            Err(error) if api_error::is_conflict(&error) => {}
            created => return created.map(|_| None),
        }
        let existing = self.leases.get(&name).await?;
        let rival = holder(&existing);
        if rival.name != wanted_by.name
            && (!is_expired(&existing) || self.is_stored(namespace, &rival.name, key).await?)
        {
            return Ok(Some(rival));
        }
        claim.metadata.resource_version = existing.resource_version();
        self.leases.replace(&name, &params, &claim).await.map(|_| None)
    }

    async fn is_stored(&self, namespace: &str, name: &str, key: Fingerprint) -> kube::Result<bool> {
        let secret =
            Api::<Secret>::namespaced(self.client.clone(), namespace).get_opt(name).await?;
        let secret = secret.map(RawSecret::from).filter(RawSecret::is_cluster);
        Ok(secret.is_some_and(|secret| Identity::of(&secret).keys().any(|held| held == key)))
    }

    /// False for a Secret whose claims must have lapsed, which spares looking for them.
    pub fn may_hold(&self, namespace: &str, name: &str) -> bool {
        self.index
            .entry(&Key::new(namespace, name))
            .is_none_or(|entry| entry.identity_since.elapsed() < LIFETIME)
    }

    pub async fn release(&self, keys: Vec<Fingerprint>, secret: &str) -> kube::Result<()> {
        for key in keys {
            let existing = self.leases.get_opt(&lease_name(key)).await?;
            if let Some(claim) = existing.filter(|claim| holder(claim).name == secret) {
                self.delete(&claim).await?;
            }
        }
        Ok(())
    }

    async fn delete(&self, claim: &Lease) -> kube::Result<()> {
        let unchanged = Preconditions { resource_version: claim.resource_version(), uid: None };
        match self
            .leases
            .delete(&claim.name_any(), &DeleteParams::default().preconditions(unchanged))
            .await
        {
            Err(error) if !is_gone_or_changed(&error) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Deletes lapsed claims, for ever.
pub async fn sweep(claims: Claims) {
    let claims = &claims;
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let listed = list::decodable(claims.leases.clone(), ListParams::default().labels(LABEL));
        // One at a time, so that a backlog does not slow the writes of cluster Secrets.
        let swept = listed.try_for_each(|claim| async move {
            if is_expired(&claim) { claims.delete(&claim).await } else { Ok(()) }
        });
        if let Err(error) = swept.await {
            tracing::warn!(
                error = api_error::describe(&error),
                "cannot delete the Leases of expired claims"
            );
        }
    }
}

fn lease_name(key: Fingerprint) -> String {
    format!("claim-{}", key.hex(16))
}

fn lease(name: &str, holder: &Neighbour) -> Lease {
    let replaces = holder.replaces.clone().map(|old| (keys::REPLACES.to_owned(), old));
    let shard = holder.shard.map(|shard| (SHARD.to_owned(), shard.to_string()));
    Lease {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some([(LABEL.to_owned(), "true".to_owned())].into()),
            annotations: Some(replaces.into_iter().chain(shard).collect()),
            ..ObjectMeta::default()
        },
        spec: Some(LeaseSpec {
            holder_identity: Some(holder.name.clone()),
            lease_duration_seconds: Some(LIFETIME.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        }),
    }
}

fn holder(claim: &Lease) -> Neighbour {
    Neighbour {
        name: claim.spec.as_ref().and_then(|spec| spec.holder_identity.clone()).unwrap_or_default(),
        replaces: claim.annotations().get(keys::REPLACES).cloned(),
        shard: claim.annotations().get(SHARD).and_then(|shard| shard.parse().ok()),
    }
}

fn is_expired(claim: &Lease) -> bool {
    let made = claim.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
    made.is_none_or(|made| Timestamp::now().duration_since(made.0).unsigned_abs() > LIFETIME)
}

fn is_gone_or_changed(error: &kube::Error) -> bool {
    matches!(api_error::status(error), Some(404 | 409))
}
