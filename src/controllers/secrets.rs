//! Reads and writes cluster Secrets. Every update carries the resource version that it was
//! planned from.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use super::revocation::IssuedToken;
use crate::cluster::record::Record;
use crate::cluster::{RawSecret, keys};
use crate::index::Index;
use crate::k8s::{Key, StoredSecret};

const INDEX_POLL: Duration = Duration::from_millis(2);
const INDEX_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct ClusterSecrets {
    pub client: Client,
    pub index: Arc<Index>,
}

impl ClusterSecrets {
    pub fn api(&self, namespace: &str) -> Api<Secret> {
        Api::namespaced(self.client.clone(), namespace)
    }

    pub async fn read(&self, key: &Key) -> kube::Result<Option<StoredSecret>> {
        Ok(self.api(&key.namespace).get_opt(&key.name).await?.map(StoredSecret::from))
    }

    /// The Secrets that use a token, by live reads.
    pub async fn users_of(&self, token: &IssuedToken) -> kube::Result<Vec<Key>> {
        let indexed = self.index.of_token_secret(&token.grant.token_secret());
        let indexed = indexed.into_iter().chain(self.index.of_registration(&token.registration));
        let candidates: BTreeSet<_> =
            indexed.map(|entry| entry.key.clone()).chain(token.secrets.clone()).collect();
        let mut users = Vec::new();
        for key in candidates {
            if self.read(&key).await?.is_some_and(|stored| token.is_used_by(&stored.secret)) {
                users.push(key);
            }
        }
        Ok(users)
    }

    /// Creates or updates, unless nothing differs. Returns the Secret as it now is.
    pub async fn write(
        &self,
        stored: Option<&StoredSecret>,
        next: &RawSecret,
    ) -> kube::Result<StoredSecret> {
        let written = match stored {
            Some(stored) if stored.secret.raw() == next => return Ok(stored.clone()),
            Some(stored) => self.send(Some(stored), next).await?,
            None => {
                // The UID is not known until the Secret exists.
                let created = self.send(None, next).await?;
                let noted =
                    with_record(&created, &Record { uid: created.uid(), ..created.record() });
                // If this fails, the reconcile that the creation sets off notes it.
                self.send(Some(&created), &noted).await.unwrap_or(created)
            }
        };
        self.await_index(&written).await;
        Ok(written)
    }

    pub async fn write_record(
        &self,
        stored: &StoredSecret,
        record: &Record,
    ) -> kube::Result<StoredSecret> {
        self.write(Some(stored), &with_record(stored, record)).await
    }

    async fn send(
        &self,
        stored: Option<&StoredSecret>,
        next: &RawSecret,
    ) -> kube::Result<StoredSecret> {
        let mut object = next.put_in(stored.map(|stored| stored.rest.clone()).unwrap_or_default());
        // Its former owner's deletion would take the Secret along.
        if stored.is_some_and(|stored| !stored.secret.is_generated()) {
            object.metadata.owner_references = None;
        }
        let api = self.api(&next.namespace);
        let params = PostParams { field_manager: Some(keys::FIELD_MANAGER.into()), dry_run: false };
        let written = match stored {
            Some(_) => api.replace(&next.name, &params, &object).await?,
            None => api.create(&params, &object).await?,
        };
        Ok(written.into())
    }

    /// Waits until the index shows the write, which the next decision may depend on.
    async fn await_index(&self, written: &StoredSecret) {
        let key = written.key();
        let indexed = || self.index.entry(&key).map(|entry| entry.resource_version.clone());
        let shown = async {
            while indexed() != written.rest.resource_version() {
                tokio::time::sleep(INDEX_POLL).await;
            }
        };
        if written.secret.is_cluster() {
            // A later write by someone else can hide ours.
            let _ = tokio::time::timeout(INDEX_DEADLINE, shown).await;
        }
    }
}

/// The Secret with another record, and otherwise as it is.
pub fn with_record(stored: &StoredSecret, record: &Record) -> RawSecret {
    let mut next = stored.secret.raw().clone();
    next.set_record(record);
    // A release is for one removal, and must not carry over to the next.
    if record.gone_since.is_none() && stored.record().gone_since.is_some() {
        next.annotations.remove(keys::RELEASE);
    }
    next
}
