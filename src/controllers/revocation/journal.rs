//! The tokens that may be in no Secret: about to be minted, or about to be replaced.
//!
//! Each is written to a ConfigMap first, so that a process that dies in between leaves a trace.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::json;

use super::IssuedToken;
use crate::cluster::Fingerprint;
use crate::k8s::{Key, api_error};

pub const NAME: &str = "clusterwarden-tokens";
/// All entries share one ConfigMap, and a source chooses how long its address is.
const MAX_ENTRY_BYTES: usize = 1500;

pub struct Journal {
    /// The lock keeps one write in flight. The changes that gather meanwhile share the next.
    api: tokio::sync::Mutex<Api<ConfigMap>>,
    /// `None` removes an entry.
    unsent: Mutex<BTreeMap<String, Option<String>>>,
    open: Mutex<BTreeMap<Key, BTreeMap<String, IssuedToken>>>,
}

impl Journal {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            api: Api::namespaced(client.clone(), namespace).into(),
            unsent: Mutex::default(),
            open: Mutex::default(),
        }
    }

    /// Takes over what an earlier leader left.
    pub async fn load(&self) -> kube::Result<()> {
        let api = self.api.lock().await;
        let stored = api.get_opt(NAME).await?.and_then(|map| map.data).unwrap_or_default();
        let tokens =
            stored.values().filter_map(|json| serde_json::from_str::<IssuedToken>(json).ok());
        tokens.filter(|token| token.grant.is_well_formed()).for_each(|token| self.remember(token));
        Ok(())
    }

    /// Notes a token in memory only.
    pub fn remember(&self, token: IssuedToken) {
        let mut open = self.open.lock();
        let of_registration = open.entry(token.registration.clone()).or_default();
        let known = of_registration.entry(id(&token)).or_insert_with(|| token.clone());
        if token.own.is_some() {
            *known = token;
        }
    }

    pub async fn add(&self, token: IssuedToken) -> kube::Result<()> {
        let id = id(&token);
        let entry = encode(&token)?;
        // Even a write that fails may have been stored.
        self.remember(token);
        self.commit(id, Some(entry)).await
    }

    pub async fn remove(&self, token: &IssuedToken) -> kube::Result<()> {
        self.commit(id(token), None).await?;
        let mut open = self.open.lock();
        if let Some(of_registration) = open.get_mut(&token.registration) {
            of_registration.remove(&id(token));
            if of_registration.is_empty() {
                open.remove(&token.registration);
            }
        }
        Ok(())
    }

    pub fn registrations(&self) -> Vec<Key> {
        self.open.lock().keys().cloned().collect()
    }

    pub fn of(&self, registration: &Key) -> Vec<IssuedToken> {
        self.open.lock().get(registration).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    async fn commit(&self, id: String, entry: Option<String>) -> kube::Result<()> {
        self.unsent.lock().insert(id.clone(), entry);
        let api = self.api.lock().await;
        let batch = self.unsent.lock().clone();
        if !batch.contains_key(&id) {
            return Ok(());
        }
        let result = send(&api, &batch).await;
        // After a failure, each of the other callers tries for itself.
        let is_done = |key: &String| result.is_ok() || *key == id;
        self.unsent.lock().retain(|key, entry| batch.get(key) != Some(entry) || !is_done(key));
        result
    }
}

async fn send(
    api: &Api<ConfigMap>,
    changes: &BTreeMap<String, Option<String>>,
) -> kube::Result<()> {
    let patch = Patch::Merge(json!({ "data": changes }));
    match api.patch_metadata(NAME, &PatchParams::default(), &patch).await {
        Err(error) if api_error::status(&error) == Some(404) => {
            let entries =
                changes.iter().filter_map(|(id, entry)| Some((id.clone(), entry.clone()?)));
            let mut map = ConfigMap { data: Some(entries.collect()), ..ConfigMap::default() };
            map.metadata.name = Some(NAME.into());
            api.create(&PostParams::default(), &map).await.map(drop)
        }
        result => result.map(drop),
    }
}

fn id(token: &IssuedToken) -> String {
    Fingerprint::of([token.registration.to_string(), token.grant.token_secret()]).hex(10)
}

/// An entry that is cut short can no longer be revoked, but can still be reported.
fn encode(token: &IssuedToken) -> kube::Result<String> {
    let whole = serde_json::to_string(token).map_err(kube::Error::SerdeError)?;
    if whole.len() <= MAX_ENTRY_BYTES {
        return Ok(whole);
    }
    let mut short = IssuedToken { server: token.shown_server(), ..token.clone() };
    short.grant.made_with = None;
    serde_json::to_string(&short).map_err(kube::Error::SerdeError)
}
