//! Which registrations exist, what each depends on, and the queues by which controllers are woken.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::queue::Queue;
use crate::api::ClusterRegistration;
use crate::cluster::Fingerprint;
use crate::cluster::record::SourceRef;
use crate::k8s::decode::Undecodable;
use crate::k8s::{Key, Scope};
use crate::source::Tombstones;

/// A reconcile holds credentials, and may wait for a workload cluster until its deadline.
const RECONCILE_WORKERS: usize = 512;
const DISCOVERY_WORKERS: usize = 8;

pub struct Triggers {
    /// The registrations to reconcile.
    pub reconcile_queue: Queue<Key>,
    /// The sources that may need a registration.
    pub discovery_queue: Queue<SourceRef>,
    state: Mutex<State>,
    pub wake_removal: Notify,
    pub invitation_deleted: Notify,
    pub tombstones: Tombstones<Key>,
}

struct State {
    registrations: HashMap<Key, RegistrationEntry>,
    by_source: Links<SourceRef>,
    by_secret: Links<Key>,
    /// The watches on registrations that have yet to list them all.
    unsynced: HashSet<usize>,
}

struct RegistrationEntry {
    source: Option<SourceRef>,
    /// A hash of what a person can change. Our own status writes leave it as it is.
    version: Fingerprint,
    secrets: Vec<Key>,
}

impl Triggers {
    pub fn new(scope: &Scope) -> Self {
        let state = State {
            registrations: HashMap::new(),
            by_source: Links(HashMap::new()),
            by_secret: Links(HashMap::new()),
            unsynced: (0..scope.parts().len()).collect(),
        };
        Self {
            reconcile_queue: Queue::new(RECONCILE_WORKERS),
            discovery_queue: Queue::new(DISCOVERY_WORKERS),
            state: Mutex::new(state),
            wake_removal: Notify::new(),
            invitation_deleted: Notify::new(),
            tombstones: Tombstones::default(),
        }
    }

    pub fn request(&self, registration: &Key) {
        self.reconcile_queue.add(registration);
    }

    pub fn request_all(&self) {
        self.state.lock().registrations.keys().for_each(|key| self.request(key));
    }

    pub fn source_changed(&self, source: &SourceRef) {
        self.state.lock().by_source.get(source).iter().for_each(|key| self.request(key));
    }

    pub fn secret_changed(&self, secret: &Key) {
        self.state.lock().by_secret.get(secret).iter().for_each(|key| self.request(key));
    }

    /// Has a registration reconciled whenever that Secret changes.
    pub fn depend(&self, registration: &Key, secret: Key) {
        let state = &mut *self.state.lock();
        let known = state.registrations.get_mut(registration);
        if let Some(known) = known.filter(|known| !known.secrets.contains(&secret)) {
            known.secrets.push(secret.clone());
            state.by_secret.add(secret, registration);
        }
    }

    pub fn exists(&self, registration: &Key) -> bool {
        self.state.lock().registrations.contains_key(registration)
    }

    /// Whether some registration names this source.
    pub fn is_named(&self, source: &SourceRef) -> bool {
        !self.state.lock().by_source.get(source).is_empty()
    }

    pub fn names_kind(&self, group: &str, kind: &str) -> bool {
        self.state.lock().by_source.0.keys().any(|it| it.is((group, kind)))
    }

    pub fn has_synced(&self) -> bool {
        self.state.lock().unsynced.is_empty()
    }

    pub fn mark_synced(&self, watch: usize) {
        self.state.lock().unsynced.remove(&watch);
    }

    /// Notes a registration, and has it reconciled if a person has changed it.
    pub fn put(&self, registration: &ClusterRegistration) {
        let key = Key::of(registration);
        let meta = &registration.metadata;
        let version =
            serde_json::json!([meta.uid, meta.generation, meta.annotations, meta.owner_references]);
        let version = Fingerprint::of([version.to_string()]);
        let state = &mut *self.state.lock();
        if state.registrations.get(&key).is_some_and(|known| known.version == version) {
            return;
        }
        let source = registration.source();
        if let Some(former) = state.forget(&key).filter(|former| Some(former) != source.as_ref()) {
            self.discovery_queue.add(&former);
        }
        source.iter().for_each(|source| state.by_source.add(source.clone(), &key));
        state
            .registrations
            .insert(key.clone(), RegistrationEntry { source, version, secrets: Vec::new() });
        self.request(&key);
    }

    /// Notes a registration that we cannot decode. It goes on naming the source that it last did.
    pub fn put_undecodable(&self, object: &Undecodable) {
        let version = Fingerprint::of([format!("{object:?}")]);
        let unknown = RegistrationEntry { source: None, version, secrets: Vec::new() };
        self.state.lock().registrations.entry(object.key.clone()).or_insert(unknown).version =
            version;
        self.request(&object.key);
    }

    pub fn remove(&self, key: &Key) {
        if let Some(source) = self.state.lock().forget(key) {
            self.discovery_queue.add(&source);
        }
    }
}

impl State {
    /// Returns the source that the registration named.
    fn forget(&mut self, key: &Key) -> Option<SourceRef> {
        let known = self.registrations.remove(key)?;
        known.source.iter().for_each(|source| self.by_source.remove(source, key));
        known.secrets.iter().for_each(|secret| self.by_secret.remove(secret, key));
        known.source
    }
}

/// The registrations that depend on each object.
struct Links<K>(HashMap<K, Vec<Key>>);

impl<K: std::hash::Hash + Eq> Links<K> {
    fn add(&mut self, from: K, registration: &Key) {
        self.0.entry(from).or_default().push(registration.clone());
    }

    fn remove(&mut self, from: &K, registration: &Key) {
        if self.0.get_mut(from).is_some_and(|list| {
            list.retain(|other| other != registration);
            list.is_empty()
        }) {
            self.0.remove(from);
        }
    }

    fn get(&self, from: &K) -> &[Key] {
        self.0.get(from).map_or(&[], Vec::as_slice)
    }
}
