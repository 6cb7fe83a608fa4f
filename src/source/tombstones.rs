//! The last state of an object that was deleted too soon after a change for the Secret's record
//! to have caught up, as when `clusterctl move` pauses a Cluster and deletes it at once.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::SourceFlags;
use crate::api::ClusterRegistration;
use crate::cluster::record::ReclaimPolicy;

/// Long enough for removal to have copied it into the record.
const KEPT_FOR: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tombstone {
    pub paused: bool,
    pub retain: bool,
}

impl Tombstone {
    pub fn of_source(flags: &SourceFlags) -> Self {
        Self { paused: flags.paused, retain: flags.ignored }
    }

    pub fn of_registration(registration: &ClusterRegistration) -> Self {
        let retain = registration.spec.reclaim_policy == Some(ReclaimPolicy::Retain);
        Self { paused: registration.is_suspended(), retain }
    }

    pub fn merge(self, other: Self) -> Self {
        Self { paused: self.paused || other.paused, retain: self.retain || other.retain }
    }
}

pub struct Tombstones<K>(Mutex<HashMap<K, (Tombstone, Instant)>>);

impl<K> Default for Tombstones<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> Tombstones<K> {
    pub fn insert(&self, key: K, tombstone: Tombstone) {
        let mut kept = self.0.lock();
        kept.retain(|other, (_, at)| *other != key && at.elapsed() < KEPT_FOR);
        if tombstone != Tombstone::default() {
            kept.insert(key, (tombstone, Instant::now()));
        }
    }

    pub fn get(&self, key: &K) -> Tombstone {
        let recent = self.0.lock().get(key).copied().filter(|(_, at)| at.elapsed() < KEPT_FOR);
        recent.map(|(tombstone, _)| tombstone).unwrap_or_default()
    }
}
