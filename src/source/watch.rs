//! Watches each kind of source, and reports the changes that can affect a Secret.

use std::collections::HashSet;
use std::time::Duration;

use futures::future::{abortable, join_all};
use futures::stream::{FuturesUnordered, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, PartialObjectMeta};
use serde_json::json;

use super::index::GroupKind;
use super::read::from_metadata;
use super::{Kind, ObservedSource, SourceIndex, Tombstone};
use crate::api;
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, keys};
use crate::k8s::decode::Undecodable;
use crate::k8s::kinds::{self, Served};
use crate::k8s::mirror::{Change, Mirror};
use crate::k8s::reload::{self, Current};
use crate::k8s::{Key, Scope};
use crate::policy::Policy;

const PRUNE_EVERY: Duration = Duration::from_secs(5);

pub enum SourceEvent<'a> {
    Changed(SourceRef),
    Undecodable {
        object: &'a Undecodable,
        api_version: &'a str,
        kind: &'a str,
    },
    /// A kind has been listed, or has become unavailable.
    KindSettled,
}

struct Watcher<'a> {
    index: &'a SourceIndex,
    scope: &'a Scope,
    report: &'a (dyn Fn(SourceEvent) + Sync),
}

impl SourceIndex {
    /// Runs for ever, with a watch for each kind that the policy names, and for each that has been
    /// asked for and `is_used` still.
    pub async fn watch(
        &self,
        scope: &Scope,
        mut policy: Current<Policy>,
        is_used: impl Fn(&str, &str) -> bool,
        report: impl Fn(SourceEvent) + Sync,
    ) {
        let watcher = Watcher { index: self, scope, report: &report };
        let mut watches = FuturesUnordered::new();
        loop {
            let named = kinds_named_by(&policy.borrow_and_update());
            for (group, kind) in &named {
                self.require_watch(group, kind);
            }
            let watched: Vec<_> = self.kinds.lock().keys().cloned().collect();
            for name in watched.iter().filter(|it| !named.contains(it) && !is_used(&it.0, &it.1)) {
                self.forget_kind(name);
            }
            for (name, watched) in self.kinds.lock().iter_mut().filter(|(_, it)| it.stop.is_none())
            {
                let (watch, stop) = abortable(watcher.watch_kind(name.clone()));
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

    fn forget_kind(&self, name: &GroupKind) {
        tracing::info!(group = name.0, kind = name.1, "no longer in use; not watching it");
        if let Some(stop) = self.kinds.lock().remove(name).and_then(|watched| watched.stop) {
            stop.abort();
        }
        for source in self.all().iter().filter(|it| it.group == name.0 && it.kind == name.1) {
            self.store(source, None);
        }
    }
}

fn kinds_named_by(policy: &Policy) -> HashSet<GroupKind> {
    let sources = &policy.spec.sources;
    let labelled = (!sources.secret.namespaces.is_empty()).then_some(api::SECRET);
    let listed = sources.crossplane.kinds.iter().map(|listed| (&*listed.group, &*listed.kind));
    let all = listed.chain([api::CAPI_CLUSTER, api::CLUSTER_PROFILE]).chain(labelled);
    all.map(|(group, kind)| (group.to_owned(), kind.to_owned())).collect()
}

impl Watcher<'_> {
    async fn watch_kind(&self, name: GroupKind) {
        let client = &self.index.client;
        let name @ (group, kind) = &name;
        if Kind::of(group) == Kind::Secret {
            let labelled = ListParams::default().labels(&format!("{}=true", keys::REGISTER));
            let watches =
                self.scope.apis::<PartialObjectMeta<Secret>>(client).into_iter().map(|api| {
                    Mirror::run(api, labelled.clone(), |change| {
                        self.apply(name, None, change.map(from_metadata))
                    })
                });
            join_all(watches).await;
        } else {
            let wanted = (&**group, &**kind, Kind::of(group).preferred_versions());
            let parts = self.scope.parts();
            let watches = parts.iter().map(|part| {
                kinds::watch_when_served(client, part.as_deref(), wanted, |served, change| {
                    self.apply(name, served, change)
                })
            });
            join_all(watches).await;
        }
    }

    fn apply(&self, name: &GroupKind, served: Option<&Served>, change: Change<DynamicObject>) {
        let kind = Kind::of(&name.0);
        let api_version = served.map_or("v1", |served| &served.resource.api_version);
        match change {
            // What we knew of it stays, so that it does not seem gone.
            Change::Undecodable(object) => {
                let kind = &name.1;
                (self.report)(SourceEvent::Undecodable { object: &object, api_version, kind });
            }
            Change::Put(object) => {
                let Some(namespace) = kind.namespace(&object).filter(|it| self.scope.contains(it))
                else {
                    return;
                };
                let source = reference(name, &namespace, &object.name_any());
                self.store(source, Some(observe(kind, &object, api_version)));
            }
            Change::Gone(key, last) => {
                let Some(source) = self.find(name, &key) else { return };
                let flags = last.map(|last| kind.flags(&last));
                if let Some(flags) = flags.or_else(|| Some(self.index.get(&source)?.flags)) {
                    self.index.tombstones.insert(source.clone(), Tombstone::of_source(&flags));
                }
                self.store(source, None);
            }
            Change::Current | Change::Behind | Change::Unavailable => {
                let mut kinds = self.index.kinds.lock();
                let watched = kinds.entry(name.clone()).or_default();
                watched.settled = true;
                watched.served = served.filter(|_| matches!(change, Change::Current)).cloned();
                (self.report)(SourceEvent::KindSettled);
            }
        }
    }

    /// A cluster-scoped source is filed under its connection Secret's namespace.
    fn find(&self, name: &GroupKind, key: &Key) -> Option<SourceRef> {
        if !key.namespace.is_empty() {
            return Some(reference(name, &key.namespace, &key.name));
        }
        let is_it =
            |it: &&SourceRef| it.group == name.0 && it.kind == name.1 && it.name == key.name;
        self.index.observed.lock().keys().find(is_it).cloned()
    }

    fn store(&self, source: SourceRef, observed: Option<ObservedSource>) {
        let version = observed.as_ref().map(|observed| observed.version);
        if self.index.store(&source, observed).map(|before| before.version) != version {
            (self.report)(SourceEvent::Changed(source));
        }
    }
}

fn reference((group, kind): &GroupKind, namespace: &str, name: &str) -> SourceRef {
    SourceRef {
        group: group.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
    }
}

fn observe(kind: Kind, object: &DynamicObject, api_version: &str) -> ObservedSource {
    let meta = &object.metadata;
    let flags = kind.flags(object);
    let status = kind.relevant_status(object);
    let state = json!([
        meta.uid,
        meta.labels,
        meta.annotations,
        flags.deleting,
        object.data["spec"],
        status
    ]);
    let labels = object.labels().iter().map(|(key, value)| format!("{key}={value}"));
    ObservedSource {
        uid: object.uid().unwrap_or_default(),
        api_version: api_version.to_owned(),
        labels: labels.collect::<Vec<_>>().join(",").into(),
        created: object.creation_timestamp().map(|time| time.0),
        version: Fingerprint::of([state.to_string()]),
        flags,
    }
}
