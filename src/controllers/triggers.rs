//! Which registrations exist, what each depends on, and the queues by which controllers are woken.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::queue::Queue;
use crate::api::{ClusterRegistration, Reason};
use crate::cluster::Fingerprint;
use crate::cluster::record::SourceRef;
use crate::k8s::decode::Undecodable;
use crate::k8s::{Key, Scope};
use crate::source::Tombstones;

/// A reconcile holds credentials, and may wait for a workload cluster until its deadline.
const RECONCILE_WORKERS: usize = 512;
const DISCOVERY_WORKERS: usize = 8;
/// A new leader or Guardrail takes one registration in this time, so that new work does not wait
/// behind them all, and neither the hub nor the clusters see a burst.
const DEFERRED_PACE: Duration = Duration::from_millis(20);
/// A credential that ends this soon may be due for renewal.
const EXPIRES_SOON: SignedDuration = SignedDuration::from_hours(1);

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
    /// How long the last deferred registration waits.
    last_deferral: Duration,
}

struct RegistrationEntry {
    source: Option<SourceRef>,
    /// A hash of what a person can change. Our own status writes leave it as it is.
    version: Fingerprint,
    secrets: Vec<Key>,
    /// An earlier leader left it settled, and its first reconcile has not started.
    is_deferred: bool,
}

impl RegistrationEntry {
    fn new(source: Option<SourceRef>, version: Fingerprint) -> Self {
        Self { source, version, secrets: Vec::with_capacity(1), is_deferred: false }
    }
}

impl Triggers {
    pub fn new(scope: &Scope) -> Self {
        let state = State {
            registrations: HashMap::new(),
            by_source: Links(HashMap::new()),
            by_secret: Links(HashMap::new()),
            unsynced: (0..scope.parts().len()).collect(),
            last_deferral: Duration::ZERO,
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

    /// Queues a reconcile, unless a new leader's first one is still to come.
    pub fn request_unless_deferred(&self, registration: &Key) {
        if !self.state.lock().is_deferred(registration) {
            self.request(registration);
        }
    }

    /// Notes that a reconcile starts, and returns whether the registration exists.
    pub fn start(&self, registration: &Key) -> bool {
        let mut state = self.state.lock();
        state.registrations.get_mut(registration).map(|known| known.is_deferred = false).is_some()
    }

    pub fn request_all(&self) {
        self.state.lock().registrations.keys().for_each(|key| self.request(key));
    }

    pub fn request_all_paced(&self) {
        for (position, key) in (0..).zip(self.state.lock().registrations.keys()) {
            self.reconcile_queue.add_within(key, DEFERRED_PACE * position);
        }
    }

    pub fn source_found(&self, source: &SourceRef) {
        let state = self.state.lock();
        let registrations = state.by_source.get(source).iter();
        registrations.filter(|key| !state.is_deferred(key)).for_each(|key| self.request(key));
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
        let is_deferred = !state.unsynced.is_empty()
            && !state.registrations.contains_key(&key)
            && is_settled(registration, Timestamp::now());
        let source = registration.source();
        if let Some(former) = state.forget(&key).filter(|former| Some(former) != source.as_ref()) {
            self.discovery_queue.add(&former);
        }
        source.iter().for_each(|source| state.by_source.add(source.clone(), &key));
        let entry = RegistrationEntry { is_deferred, ..RegistrationEntry::new(source, version) };
        state.registrations.insert(key.clone(), entry);
        if is_deferred {
            self.reconcile_queue.add_within(&key, state.last_deferral);
            state.last_deferral += DEFERRED_PACE;
        } else {
            self.request(&key);
        }
    }

    /// Notes a registration that we cannot decode. It goes on naming the source that it last did.
    pub fn put_undecodable(&self, object: &Undecodable) {
        let version = Fingerprint::of([format!("{object:?}")]);
        let unknown = RegistrationEntry::new(None, version);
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

/// Whether the status shows nothing left to do.
fn is_settled(registration: &ClusterRegistration, now: Timestamp) -> bool {
    let Some(status) = &registration.status else { return false };
    let expiry = status.credential_expiry.as_ref();
    status.observed_generation == registration.metadata.generation
        && registration.ready().is_some_and(|it| it.reason == Reason::Registered.as_str())
        && expiry.is_none_or(|end| end.0.duration_since(now) > EXPIRES_SOON)
}

impl State {
    fn is_deferred(&self, key: &Key) -> bool {
        self.registrations.get(key).is_some_and(|known| known.is_deferred)
    }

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
        // Most have only one, and a list's usual first size is four.
        self.0.entry(from).or_insert_with(|| Vec::with_capacity(1)).push(registration.clone());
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};
    use tokio::time::{Instant, timeout};

    use super::*;

    fn registration(name: &str, change: &Value) -> ClusterRegistration {
        let ready = json!({
            "type": "Ready", "status": "True", "reason": "Registered", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let mut object = json!({
            "metadata": {"namespace": "team", "name": name, "generation": 1},
            "spec": {"source": {"secret": {"name": name}}},
            "status": {"observedGeneration": 1, "conditions": [ready]},
        });
        json_patch::merge(&mut object, change);
        serde_json::from_value(object).unwrap()
    }

    /// Runs the queue for a minute, and returns the millisecond at which each reconcile started.
    async fn starts(triggers: &Triggers) -> Vec<(String, u128)> {
        let (began, starts) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
        let run = triggers.reconcile_queue.run(|key| {
            assert!(triggers.start(&key));
            starts.lock().push((key.name.to_string(), began.elapsed().as_millis()));
            async { None }
        });
        let _ = timeout(Duration::from_mins(1), run).await;
        std::mem::take(&mut starts.lock())
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_leader_paces_what_is_settled_and_takes_all_else_at_once() {
        let triggers = Triggers::new(&Scope::default());
        let settled: Vec<_> =
            (0..100).map(|n| registration(&format!("settled-{n}"), &json!({}))).collect();
        settled.iter().for_each(|it| triggers.put(it));
        let soon = Timestamp::now() + EXPIRES_SOON / 2;
        let unsettled = [
            ("edited", json!({"metadata": {"generation": 2}})),
            ("new", json!({"status": null})),
            ("not-ready", json!({"status": {"conditions": []}})),
            ("expiring", json!({"status": {"credentialExpiry": soon}})),
        ];
        unsettled.iter().for_each(|(name, change)| triggers.put(&registration(name, change)));
        triggers.mark_synced(0);
        triggers.put(&registration("restored", &json!({})));
        for it in &settled {
            triggers.source_found(&it.source().unwrap());
            triggers.request_unless_deferred(&Key::of(it));
        }
        triggers.source_changed(&settled[98].source().unwrap());
        triggers.put(&registration("settled-99", &json!({"metadata": {"generation": 2}})));

        let at_once =
            ["edited", "new", "not-ready", "expiring", "restored", "settled-98", "settled-99"];
        let paced = (0..98).map(|n| (format!("settled-{n}"), n * DEFERRED_PACE.as_millis()));
        let expected = at_once.into_iter().map(|name| (name.to_owned(), 0)).chain(paced);
        assert_eq!(starts(&triggers).await, Vec::from_iter(expected));

        triggers.request_unless_deferred(&Key::of(&settled[0]));
        triggers.source_found(&settled[1].source().unwrap());
        assert_eq!(starts(&triggers).await, [("settled-0".into(), 0), ("settled-1".into(), 0)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_paced_pass_over_all_delays_no_new_registration() {
        let triggers = Triggers::new(&Scope::default());
        triggers.mark_synced(0);
        (0..100).for_each(|n| triggers.put(&registration(&format!("old-{n}"), &json!({}))));
        starts(&triggers).await;
        triggers.request_all_paced();
        triggers.put(&registration("new", &json!({"status": null})));
        let (names, times): (Vec<_>, Vec<_>) = starts(&triggers).await.into_iter().unzip();
        assert_eq!(names[0], "new");
        assert_eq!(times[1..], Vec::from_iter((0..100).map(|n| n * DEFERRED_PACE.as_millis())));
    }
}
