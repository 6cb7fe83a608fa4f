//! Watches each Argo CD instance, and keeps only the few facts that rules and controllers need.
//!
//! Memory follows the number of clusters: no credential and no unrelated Secret is kept.

pub mod argo;
mod entry;
pub mod guardrails;
pub mod stale;
pub mod watch;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::{Mutex, RwLock};
use tokio::sync::mpsc;

pub use self::entry::{Entry, SecretChange};
use self::entry::{registration_link, source_links, token_link};
pub use self::stale::StaleGauge;
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, RawSecret};
use crate::forecast::ArgoApps;
use crate::k8s::Key;
use crate::k8s::mirror::Change;
use crate::policy::{Facts, InstanceView, UniquenessIndex, Write};

#[derive(Default)]
struct Instance {
    secrets: HashMap<CompactString, Arc<Entry>>,
    uniqueness: UniquenessIndex,
    /// Secrets by registration, source, inventory member and token.
    links: HashMap<Fingerprint, Vec<CompactString>>,
    pub loaded: bool,
    pub behind: bool,
    /// We have been told that we may not list its Secrets.
    is_refused: bool,
    pub projects: HashSet<String>,
    pub argo_apps: ArgoApps,
    pub watches: HashMap<&'static str, WatchState>,
}

/// How much we know of one of Argo CD's kinds.
#[derive(Clone, Copy, PartialEq)]
pub enum WatchState {
    Listed,
    /// It is served, but no list has succeeded yet.
    Failing,
    /// It is not installed, or we may not read it.
    Unavailable,
}

const PROJECT: &str = "AppProject";
const APPLICATION: &str = "Application";
const APPLICATION_SET: &str = "ApplicationSet";

impl Instance {
    fn view(&self) -> InstanceView<'_> {
        let sees_apps = self.sees(APPLICATION) && self.sees(APPLICATION_SET);
        InstanceView {
            secrets: &self.uniqueness,
            projects: self.sees(PROJECT).then_some(&self.projects),
            argo_apps: sees_apps.then_some(&self.argo_apps),
        }
    }

    fn sees(&self, kind: &str) -> bool {
        self.watches.get(kind) == Some(&WatchState::Listed)
    }

    fn is_settled(&self) -> bool {
        (self.loaded || self.is_refused)
            && [PROJECT, APPLICATION, APPLICATION_SET].iter().all(|k| self.watches.contains_key(k))
    }

    fn remove(&mut self, name: &str) -> Option<Arc<Entry>> {
        let entry = self.secrets.remove(name)?;
        self.uniqueness.remove(&entry.identity);
        for link in entry.links() {
            if let Some(names) = self.links.get_mut(&link) {
                names.retain(|other| other != name);
                if names.is_empty() {
                    self.links.remove(&link);
                }
            }
        }
        Some(entry)
    }

    fn insert(&mut self, entry: Arc<Entry>) {
        self.uniqueness.insert(&entry.identity);
        for link in entry.links() {
            let names = self.links.entry(link).or_insert_with(|| Vec::with_capacity(1));
            names.push(entry.key.name.clone());
        }
        self.secrets.insert(entry.key.name.clone(), entry);
    }
}

#[derive(Default)]
pub struct Index {
    instances: RwLock<HashMap<String, Instance>>,
    /// Once true it stays so: a replica that was ready goes on serving through a policy reload.
    loaded: tokio::sync::watch::Sender<bool>,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<SecretChange>>>,
}

impl Index {
    pub fn is_loaded(&self) -> bool {
        *self.loaded.borrow()
    }

    pub async fn loaded(&self) {
        // The sender is `self`, so this cannot fail.
        let _ = self.loaded.subscribe().wait_for(|loaded| *loaded).await;
    }

    /// Whether the index of a namespace is up to date; `None` if it is not an instance's.
    pub fn is_current(&self, namespace: &str) -> Option<bool> {
        self.read(namespace, |instance| instance.loaded && !instance.behind)
    }

    pub fn is_refused(&self, namespace: &str) -> bool {
        self.read(namespace, |instance| instance.is_refused).unwrap_or(false)
    }

    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<SecretChange> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.subscribers.lock().push(sender);
        receiver
    }

    /// The facts about a write, as of now.
    pub fn facts(&self, namespace: &str, write: &Write) -> Facts {
        let now = Facts::at(Timestamp::now());
        self.read(namespace, |instance| instance.view().add_facts(write, now.clone()))
            .unwrap_or(now)
    }

    /// The names of the other Secrets that have this one's server or name.
    pub fn duplicates_of(&self, secret: &RawSecret) -> BTreeSet<String> {
        self.read(&secret.namespace, |instance| instance.view().duplicates_of(secret))
            .unwrap_or_default()
    }

    /// Whether Applications that we ought to see have not been listed yet.
    pub fn awaits_argo_apps(&self, namespace: &str) -> bool {
        let awaits = |instance: &Instance| {
            [APPLICATION, APPLICATION_SET].iter().any(|kind| {
                instance.watches.get(kind).is_none_or(|state| *state == WatchState::Failing)
            })
        };
        self.read(namespace, awaits).unwrap_or(false)
    }

    /// `None` where Argo CD's Applications cannot be seen.
    pub fn argo_apps<T>(&self, namespace: &str, read: impl FnOnce(&ArgoApps) -> T) -> Option<T> {
        self.read(namespace, |instance| instance.view().argo_apps.map(read))?
    }

    pub fn entry(&self, key: &Key) -> Option<Arc<Entry>> {
        self.read(&key.namespace, |instance| instance.secrets.get(&key.name).cloned())?
    }

    pub fn entries(&self) -> Vec<Arc<Entry>> {
        let instances = self.instances.read();
        instances.values().flat_map(|instance| instance.secrets.values().cloned()).collect()
    }

    /// The Secrets, in any instance, that are generated by a registration or offered to it.
    pub fn of_registration(&self, registration: &Key) -> Vec<Arc<Entry>> {
        self.linked(registration_link(registration))
    }

    /// The registrations of a namespace that have a Secret.
    pub fn registrations_in(&self, namespace: &str) -> HashSet<Key> {
        let instances = self.instances.read();
        let entries = instances.values().flat_map(|instance| instance.secrets.values());
        let registrations =
            entries.filter_map(|entry| Some(&entry.generated.as_ref()?.registration));
        registrations.filter(|key| key.namespace == namespace).cloned().collect()
    }

    /// The Secrets generated from a source, or from any profile of an inventory member.
    pub fn of_source(&self, source: &SourceRef, member: &str) -> Vec<Arc<Entry>> {
        source_links(source, member).flat_map(|link| self.linked(link)).collect()
    }

    /// The Secrets, generated or not, whose token ends with a Secret of this name.
    pub fn of_token_secret(&self, name: &str) -> Vec<Arc<Entry>> {
        self.linked(token_link(name))
    }

    fn linked(&self, link: Fingerprint) -> Vec<Arc<Entry>> {
        let instances = self.instances.read();
        let found = instances.values().flat_map(|instance| {
            let names = instance.links.get(&link).into_iter().flatten();
            names.filter_map(|name| instance.secrets.get(name).cloned())
        });
        found.collect()
    }

    /// The Secrets of a namespace that hold a server or name.
    pub fn holders(&self, namespace: &str, key: Option<Fingerprint>) -> Vec<Arc<Entry>> {
        let find = |instance: &Instance| {
            let holders = instance.uniqueness.others(key, "");
            holders
                .iter()
                .filter_map(|holder| instance.secrets.get(&*holder.name).cloned())
                .collect()
        };
        self.read(namespace, find).unwrap_or_default()
    }

    fn read<T>(&self, namespace: &str, read: impl FnOnce(&Instance) -> T) -> Option<T> {
        self.instances.read().get(namespace).map(read)
    }

    pub fn set_instances(&self, namespaces: &HashSet<String>) {
        let mut instances = self.instances.write();
        instances.retain(|namespace, _| namespaces.contains(namespace));
        for namespace in namespaces {
            instances.entry(namespace.clone()).or_default();
        }
    }

    /// Stands in for the watches on Argo CD's kinds.
    #[cfg(test)]
    pub fn set_argo_watches(&self, namespace: &str, state: WatchState) {
        let kinds = [PROJECT, APPLICATION, APPLICATION_SET];
        self.update(namespace, |instance| {
            instance.watches = kinds.map(|kind| (kind, state)).into()
        });
    }

    fn update(&self, namespace: &str, change: impl FnOnce(&mut Instance)) {
        let mut instances = self.instances.write();
        if let Some(instance) = instances.get_mut(namespace) {
            change(instance);
        }
        // One instance that we may not read must not keep us from guarding the others.
        if !self.is_loaded()
            && instances.values().all(Instance::is_settled)
            && instances.values().any(|it| it.loaded)
        {
            self.loaded.send_replace(true);
        }
    }

    /// Takes in what the watch on one instance's cluster Secrets reports.
    pub fn apply(&self, namespace: &str, change: Change<Secret>) {
        match change {
            Change::Put(secret) => self.store(&Key::of(&secret), Some(secret), None),
            Change::Undecodable(_) => {}
            Change::Gone(key, last) => self.store(&key, None, last),
            Change::Current => self.update(namespace, |instance| {
                instance.loaded = true;
                instance.behind = false;
                instance.is_refused = false;
            }),
            Change::Behind => self.update(namespace, |instance| instance.behind = true),
            Change::Unavailable => self.update(namespace, |instance| instance.is_refused = true),
        }
    }

    fn store(&self, key: &Key, secret: Option<Secret>, deleted: Option<Secret>) {
        let before = self.entry(key);
        let after = secret.map(|secret| Arc::new(Entry::new(secret, before.as_deref())));
        if before.as_ref().map(|e| &e.resource_version)
            == after.as_ref().map(|e| &e.resource_version)
        {
            return;
        }
        self.update(&key.namespace, |instance| {
            instance.remove(&key.name);
            after.iter().for_each(|entry| instance.insert(entry.clone()));
        });
        let change =
            SecretChange { before, after, deleted: deleted.map(|last| Arc::new(last.into())) };
        self.subscribers.lock().retain(|subscriber| subscriber.send(change.clone()).is_ok());
    }
}
