//! Watches each kind of source, and reports the changes that can affect a Secret.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{abortable, join_all};
use futures::stream::{FuturesUnordered, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, PartialObjectMeta};
use parking_lot::Mutex;

use super::index::{WatchKey, WatchState};
use super::observe::observe;
use super::read::from_metadata;
use super::{ObservedSource, Source, SourceIndex, Tombstone, registry};
use crate::cluster::record::SourceRef;
use crate::config::SECRET;
use crate::k8s::decode::Undecodable;
use crate::k8s::kinds::{self, Served};
use crate::k8s::mirror::{Change, Mirror};
use crate::k8s::reload::{self, Current};
use crate::k8s::{Key, Scope};
use crate::policy::Policy;

const PRUNE_EVERY: Duration = Duration::from_secs(5);

pub enum SourceEvent<'a> {
    /// It is new, or its kind is being listed for the first time.
    Found(SourceRef),
    Changed(SourceRef),
    Undecodable {
        object: &'a Undecodable,
        api_version: &'a str,
        kind: &'a str,
    },
    /// A kind has been listed, or has become unavailable.
    KindSettled,
}

/// Watches one kind.
struct Watcher<'a> {
    key: WatchKey,
    index: &'a SourceIndex,
    scope: &'a Scope,
    policy: Current<Policy>,
    report: &'a (dyn Fn(SourceEvent) + Sync),
    /// Each cluster-scoped object by name, with its registration's namespace if it has one.
    namespaces: Mutex<HashMap<String, Option<String>>>,
}

impl SourceIndex {
    /// Runs for ever, with a watch for each kind that the policy names, and for each that has been
    /// asked for and `is_used` still. A watch starts afresh when its definition changes.
    pub async fn watch(
        &self,
        scope: &Scope,
        mut policy: Current<Policy>,
        is_used: impl Fn(&str, &str) -> bool,
        report: impl Fn(SourceEvent) + Sync,
    ) {
        let mut watches = FuturesUnordered::new();
        loop {
            let current = policy.borrow_and_update().clone();
            let named = kinds_named_by(&current);
            let watched: Vec<_> = self.kinds.lock().keys().cloned().collect();
            let is_needed = |key: &&WatchKey| {
                named.contains(key)
                    || (key.find(&current).is_some() && is_used(&key.group, &key.kind))
            };
            watched.iter().filter(|key| !is_needed(key)).for_each(|key| self.forget_kind(key));
            for key in named {
                self.require_watch(key);
            }
            for (key, watched) in self.kinds.lock().iter_mut().filter(|(_, it)| it.stop.is_none()) {
                let watcher = Watcher {
                    key: key.clone(),
                    index: self,
                    scope,
                    policy: policy.clone(),
                    report: &report,
                    namespaces: Mutex::default(),
                };
                let (watch, stop) = abortable(watcher.run());
                watched.stop = Some(stop);
                watches.push(watch);
            }
            tokio::select! {
                () = self.kind_added.notified() => {}
                () = reload::changed(&mut policy) => {}
                () = tokio::time::sleep(PRUNE_EVERY) => {}
                _ = watches.next() => {}
            }
        }
    }

    fn forget_kind(&self, key: &WatchKey) {
        tracing::info!(
            group = &*key.group,
            kind = &*key.kind,
            "stopped watching a kind of source that is no longer in use"
        );
        if let Some(stop) = self.kinds.lock().remove(key).and_then(|watched| watched.stop) {
            stop.abort();
        }
        for source in self.all().iter().filter(|it| it.is((&key.group, &key.kind))) {
            if self.get(source).is_some_and(|observed| observed.kind_name == key.name) {
                self.store(source, None);
            }
        }
        self.show_states();
    }
}

fn kinds_named_by(policy: &Policy) -> HashSet<WatchKey> {
    let keys = registry::all(policy).flat_map(|source| {
        source.discovered_kinds(policy).into_iter().map(move |it| WatchKey::new(source, it))
    });
    keys.collect()
}

impl Watcher<'_> {
    async fn run(self) {
        let client = &self.index.client;
        let policy = Arc::clone(&self.policy.borrow());
        let Some(kind) = self.key.find(&policy) else { return };
        let params = ListParams { label_selector: kind.label_selector(), ..ListParams::default() };
        let this = &self;
        if (&*self.key.group, &*self.key.kind) == SECRET {
            let apis = self.scope.apis::<PartialObjectMeta<Secret>>(client).into_iter().enumerate();
            let watches = apis.map(|(part, api)| {
                Mirror::run(api, params.clone(), move |change| {
                    this.apply(part, None, change.map(from_metadata))
                })
            });
            join_all(watches).await;
        } else {
            let versions = kind.preferred_versions();
            let wanted = (&*self.key.group, &*self.key.kind, &versions[..]);
            let parts = self.scope.parts();
            let watches = parts.iter().enumerate().map(|(part, namespace)| {
                let apply = move |served: Option<&Served>, change| this.apply(part, served, change);
                kinds::watch_when_served(
                    client,
                    namespace.as_deref(),
                    wanted,
                    params.clone(),
                    apply,
                )
            });
            join_all(watches).await;
        }
    }

    /// `part` numbers the watches of a kind, of which a limited scope has one for each namespace.
    fn apply(&self, part: usize, served: Option<&Served>, change: Change<DynamicObject>) {
        let policy = Arc::clone(&self.policy.borrow());
        // Its definition has just changed, and this watch is about to be stopped.
        let Some(kind) = self.key.find(&policy) else { return };
        let api_version = served.map_or("v1", |served| &served.resource.api_version);
        let state = match change {
            // What we knew of it stays, so that it does not seem gone.
            Change::Undecodable(object) => {
                let kind = &self.key.kind;
                return (self.report)(SourceEvent::Undecodable {
                    object: &object,
                    api_version,
                    kind,
                });
            }
            Change::Put(object) => return self.put(kind, &object, api_version, &policy),
            Change::Gone(key, last) => return self.remove(kind, &key, last),
            Change::Current => WatchState::Watching,
            Change::Unavailable if served.is_none() => WatchState::NotServed,
            Change::Unavailable | Change::Behind => WatchState::Unreadable,
        };
        if let Some(watched) = self.index.kinds.lock().get_mut(&self.key) {
            watched.states.insert(part, state);
            watched.served = served.filter(|_| state == WatchState::Watching).cloned();
        }
        self.index.show_states();
        (self.report)(SourceEvent::KindSettled);
    }

    fn put(&self, kind: &dyn Source, object: &DynamicObject, api_version: &str, policy: &Policy) {
        let name = object.name_any();
        let home = kind.namespace(object);
        if object.namespace().is_none() {
            let now = home.as_ref().ok().cloned();
            let before = self.namespaces.lock().insert(name.clone(), now.clone());
            if let (Err(why), None | Some(Some(_))) = (&home, &before) {
                tracing::warn!(kind = &*self.key.kind, name, why, "cannot discover an object");
            }
            if let Some(former) = before.flatten().filter(|former| Some(former) != now.as_ref()) {
                self.store(self.reference(&former, &name), None);
            }
        }
        if let Some(namespace) = home.ok().filter(|it| self.scope.contains(it)) {
            self.store(
                self.reference(&namespace, &name),
                Some(observe(kind, object, api_version, policy)),
            );
        }
    }

    fn remove(&self, kind: &dyn Source, key: &Key, last: Option<DynamicObject>) {
        let namespace = match &*key.namespace {
            "" => self.namespaces.lock().remove(&*key.name).flatten(),
            namespace => Some(namespace.into()),
        };
        let Some(source) = namespace.map(|it| self.reference(&it, &key.name)) else { return };
        let flags = last.map(|last| kind.flags(&last));
        if let Some(flags) = flags.or_else(|| Some(self.index.get(&source)?.flags)) {
            self.index.tombstones.insert(source.clone(), Tombstone::of_source(&flags));
        }
        self.store(source, None);
    }

    fn store(&self, source: SourceRef, observed: Option<ObservedSource>) {
        let version = observed.as_ref().map(|observed| observed.version);
        match self.index.store(&source, observed).map(|before| before.version) {
            before if before == version => {}
            None => (self.report)(SourceEvent::Found(source)),
            Some(_) => (self.report)(SourceEvent::Changed(source)),
        }
    }

    fn reference(&self, namespace: &str, name: &str) -> SourceRef {
        SourceRef { namespace: namespace.into(), name: name.into(), ..self.key.any_source() }
    }
}
