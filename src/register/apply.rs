//! Writes Secrets. Every update carries the resource version that it was planned from.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use kube::ResourceExt;
use kube::api::PostParams;
use tokio::sync::{Mutex, MutexGuard};

use super::Context;
use super::plan::with_record;
use super::target::Stored;
use crate::cluster::record::Record;
use crate::cluster::{Fingerprint, RawSecret, keys};

const INDEX_POLL: Duration = Duration::from_millis(2);
const INDEX_DEADLINE: Duration = Duration::from_secs(2);

/// Makes registrations that want one server, name or member take turns, so that the second sees
/// the Secret of the first. This holds even when no webhook is running.
pub struct IdentityLocks {
    hasher: RandomState,
    stripes: Vec<Mutex<()>>,
}

impl Default for IdentityLocks {
    fn default() -> Self {
        Self { hasher: RandomState::new(), stripes: (0..1024).map(|_| Mutex::new(())).collect() }
    }
}

impl IdentityLocks {
    pub async fn lock(&self, keys: Vec<Fingerprint>) -> Vec<MutexGuard<'_, ()>> {
        let stripes =
            keys.iter().map(|key| self.hasher.hash_one(key) as usize % self.stripes.len());
        let mut guards = Vec::new();
        // Always in ascending order, so that no two holders wait for each other.
        for stripe in std::collections::BTreeSet::from_iter(stripes) {
            guards.push(self.stripes[stripe].lock().await);
        }
        guards
    }
}

/// Creates or updates, unless nothing differs. Returns the Secret as it now is.
pub async fn write(
    context: &Context,
    stored: Option<&Stored>,
    next: &RawSecret,
) -> kube::Result<Stored> {
    let written = match stored {
        Some(stored) if stored.secret.raw() == next => return Ok(stored.clone()),
        Some(stored) => send(context, Some(stored), next).await?,
        None => {
            // The UID is not known until the Secret exists.
            let created = send(context, None, next).await?;
            let record = Record { uid: created.uid(), ..created.record() };
            let noted = with_record(created.secret.raw().clone(), &record);
            // If this fails, the reconcile that the creation sets off notes it.
            send(context, Some(&created), &noted).await.unwrap_or(created)
        }
    };
    await_index(context, &written).await;
    Ok(written)
}

pub async fn write_record(
    context: &Context,
    stored: &Stored,
    record: &Record,
) -> kube::Result<Stored> {
    let mut next = with_record(stored.secret.raw().clone(), record);
    // A release is for one removal, and must not carry over to the next.
    if record.gone_since.is_none() && stored.record().gone_since.is_some() {
        next.annotations.remove(keys::RELEASE);
    }
    write(context, Some(stored), &next).await
}

async fn send(
    context: &Context,
    stored: Option<&Stored>,
    next: &RawSecret,
) -> kube::Result<Stored> {
    let mut object = next.put_in(stored.map(|stored| stored.shell.clone()).unwrap_or_default());
    // Its former owner's deletion would take the Secret along.
    if stored.is_some_and(|stored| !stored.secret.is_generated()) {
        object.metadata.owner_references = None;
    }
    let (api, params) = (
        context.secrets(&next.namespace),
        PostParams { field_manager: Some(keys::US.into()), dry_run: false },
    );
    let written = match stored {
        Some(_) => api.replace(&next.name, &params, &object).await?,
        None => api.create(&params, &object).await?,
    };
    Ok(written.into())
}

/// Waits until the index shows the write, which the next decision may depend on.
async fn await_index(context: &Context, written: &Stored) {
    let (key, version) = (written.key(), written.shell.resource_version());
    let shown = async {
        while context
            .shared
            .fleet
            .entry(&key)
            .is_none_or(|entry| Some(&entry.resource_version) != version.as_ref())
        {
            tokio::time::sleep(INDEX_POLL).await;
        }
    };
    if written.secret.is_cluster() {
        // A later write by someone else can hide ours.
        let _ = tokio::time::timeout(INDEX_DEADLINE, shown).await;
    }
}
