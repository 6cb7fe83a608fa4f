//! A lock for each key that is in use.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::cluster::Fingerprint;

pub type Guard = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Locks(parking_lot::Mutex<HashMap<Fingerprint, Weak<Mutex<()>>>>);

impl Locks {
    pub async fn lock(&self, key: Fingerprint) -> Guard {
        let lock = {
            let mut all = self.0.lock();
            all.retain(|_, lock| lock.strong_count() > 0);
            let lock = all.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            all.insert(key, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// Locks in ascending order, so that no two callers wait for each other.
    pub async fn lock_all(&self, keys: BTreeSet<Fingerprint>) -> Vec<Guard> {
        let mut guards = Vec::new();
        for key in keys {
            guards.push(self.lock(key).await);
        }
        guards
    }
}
