//! Which registrations exist, what each depends on, and the queues by which controllers are woken.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::runtime::reflector::{self, ObjectRef, Store, store::Writer};
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::api::ClusterRegistration;
use crate::cluster::Fingerprint;
use crate::cluster::record::SourceRef;
use crate::k8s::{Key, Scope};
use crate::source::Tombstones;

/// kube's controller needs only to know that a registration exists.
pub type Stub = PartialObjectMeta<ClusterRegistration>;

/// The registrations to reconcile.
pub struct Queue {
    pub store: Store<Stub>,
    pub requests: UnboundedReceiver<ObjectRef<Stub>>,
}

pub struct Triggers {
    requests: UnboundedSender<ObjectRef<Stub>>,
    state: Mutex<State>,
    /// Sources that discovery has yet to look at.
    undecided: Mutex<BTreeSet<SourceRef>>,
    pub wake_discovery: Notify,
    pub wake_removal: Notify,
    pub invitation_deleted: Notify,
    pub tombstones: Tombstones<Key>,
}

struct State {
    store: Writer<Stub>,
    registrations: HashMap<Key, Known>,
    by_source: Links<SourceRef>,
    by_secret: Links<Key>,
    /// The watches on registrations that have yet to list them all.
    unlisted: HashSet<usize>,
}

struct Known {
    source: Option<SourceRef>,
    /// A hash of what a person can change. Our own status writes leave it as it is.
    version: Fingerprint,
    secrets: Vec<Key>,
}

impl Triggers {
    pub fn new(scope: &Scope) -> (Self, Queue) {
        let (store, mut writer) = reflector::store();
        // Several watches may feed the store, so it starts out ready and empty.
        writer.apply_watcher_event(&Event::InitDone);
        let (sender, requests) = unbounded();
        let state = State {
            store: writer,
            registrations: HashMap::new(),
            by_source: Links(HashMap::new()),
            by_secret: Links(HashMap::new()),
            unlisted: (0..scope.parts().len()).collect(),
        };
        let triggers = Self {
            requests: sender,
            state: Mutex::new(state),
            undecided: Mutex::default(),
            wake_discovery: Notify::new(),
            wake_removal: Notify::new(),
            invitation_deleted: Notify::new(),
            tombstones: Tombstones::default(),
        };
        (triggers, Queue { store, requests })
    }

    pub fn request(&self, registration: &Key) {
        // The receiver lives as long as we do.
        let _ = self
            .requests
            .unbounded_send(ObjectRef::new(&registration.name).within(&registration.namespace));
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

    /// Has discovery look at a source again.
    pub fn reconsider(&self, source: SourceRef) {
        self.undecided.lock().insert(source);
        self.wake_discovery.notify_one();
    }

    pub fn take_undecided(&self) -> BTreeSet<SourceRef> {
        std::mem::take(&mut self.undecided.lock())
    }

    pub fn exists(&self, registration: &Key) -> bool {
        self.state.lock().registrations.contains_key(registration)
    }

    /// Whether some registration names this source.
    pub fn is_named(&self, source: &SourceRef) -> bool {
        !self.state.lock().by_source.get(source).is_empty()
    }

    pub fn is_listed(&self) -> bool {
        self.state.lock().unlisted.is_empty()
    }

    pub fn mark_listed(&self, watch: usize) {
        self.state.lock().unlisted.remove(&watch);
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
            self.reconsider(former);
        }
        source.iter().for_each(|source| state.by_source.add(source.clone(), &key));
        state.store.apply_watcher_event(&Event::Apply(stub(&key)));
        state.registrations.insert(key.clone(), Known { source, version, secrets: Vec::new() });
        self.request(&key);
    }

    pub fn remove(&self, key: &Key) {
        let state = &mut *self.state.lock();
        state.store.apply_watcher_event(&Event::Delete(stub(key)));
        if let Some(source) = state.forget(key) {
            self.reconsider(source);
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

fn stub(key: &Key) -> Stub {
    let metadata = ObjectMeta {
        name: Some(key.name.to_string()),
        namespace: Some(key.namespace.to_string()),
        ..ObjectMeta::default()
    };
    Stub { metadata, types: None, _phantom: std::marker::PhantomData }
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
