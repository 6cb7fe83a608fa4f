//! The last word of an object that was deleted too soon after a change for the Secret's record
//! to have caught up, as when `clusterctl move` pauses a Cluster and deletes it at once.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cluster::record::{ReclaimPolicy, SourceRef};
use crate::fleet::Key;
use crate::register::ClusterRegistration;
use crate::source::Traits;

/// Long enough for removal to have copied it into the record.
const KEPT_FOR: Duration = Duration::from_mins(5);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Farewell {
    pub paused: bool,
    pub retain: bool,
}

impl Farewell {
    pub fn of_source(traits: &Traits) -> Self {
        Self { paused: traits.paused, retain: traits.ignored }
    }

    pub fn of_registration(registration: &ClusterRegistration) -> Self {
        let retain = registration.spec.reclaim_policy == Some(ReclaimPolicy::Retain);
        Self { paused: registration.is_suspended(), retain }
    }

    pub fn and(self, other: Self) -> Self {
        Self { paused: self.paused || other.paused, retain: self.retain || other.retain }
    }
}

#[derive(Default)]
pub struct Farewells {
    sources: Mutex<HashMap<SourceRef, (Farewell, Instant)>>,
    registrations: Mutex<HashMap<Key, (Farewell, Instant)>>,
}

impl Farewells {
    pub fn of_source(&self, source: SourceRef, farewell: Farewell) {
        keep(&mut self.sources.lock(), source, farewell);
    }

    pub fn of_registration(&self, registration: Key, farewell: Farewell) {
        keep(&mut self.registrations.lock(), registration, farewell);
    }

    pub fn source(&self, source: &SourceRef) -> Farewell {
        recall(&self.sources.lock(), source)
    }

    pub fn registration(&self, registration: &Key) -> Farewell {
        recall(&self.registrations.lock(), registration)
    }
}

fn keep<K: Hash + Eq>(kept: &mut HashMap<K, (Farewell, Instant)>, key: K, farewell: Farewell) {
    kept.retain(|other, (_, at)| *other != key && at.elapsed() < KEPT_FOR);
    if farewell != Farewell::default() {
        kept.insert(key, (farewell, Instant::now()));
    }
}

fn recall<K: Hash + Eq>(kept: &HashMap<K, (Farewell, Instant)>, key: &K) -> Farewell {
    kept.get(key)
        .filter(|(_, at)| at.elapsed() < KEPT_FOR)
        .map(|(farewell, _)| *farewell)
        .unwrap_or_default()
}
