//! Watches each kind of source, and reports the changes that can affect a Secret.

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DynamicObject, PartialObjectMeta};
use serde_json::json;

use super::index::GroupKind;
use super::read::from_metadata;
use super::{Kind, ObservedSource, SourceIndex, Tombstone};
use crate::api;
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, keys};
use crate::k8s::kinds::{self, Served};
use crate::k8s::reload::{self, Current};
use crate::k8s::watch::{self, Change, Mirror};
use crate::k8s::{Key, Scope};
use crate::policy::Policy;

pub enum SourceEvent {
    Changed(SourceRef),
    /// A kind has been listed, or has become unavailable.
    KindSettled,
}

struct Watcher<'a> {
    index: &'a SourceIndex,
    scope: &'a Scope,
    report: &'a (dyn Fn(SourceEvent) + Sync),
}

impl SourceIndex {
    /// Runs for ever, with a watch for each kind that the policy or a registration names.
    pub async fn watch(
        &self,
        scope: &Scope,
        mut policy: Current<Policy>,
        report: impl Fn(SourceEvent) + Sync,
    ) {
        let watcher = Watcher { index: self, scope, report: &report };
        let mut watches = FuturesUnordered::new();
        loop {
            self.require_watches(&policy.borrow_and_update());
            for (name, watched) in self.kinds.lock().iter_mut().filter(|(_, it)| !it.started) {
                watched.started = true;
                watches.push(watcher.watch_kind(name.clone()));
            }
            tokio::select! {
                () = self.kind_added.notified() => {}
                () = reload::changed(&mut policy) => {}
                _ = watches.next() => {}
            }
        }
    }

    fn require_watches(&self, policy: &Policy) {
        let sources = &policy.spec.sources;
        let labelled = (!sources.secret.namespaces.is_empty()).then_some(api::SECRET);
        let listed = sources.crossplane.kinds.iter().map(|listed| (&*listed.group, &*listed.kind));
        for (group, kind) in listed.chain([api::CAPI_CLUSTER, api::CLUSTER_PROFILE]).chain(labelled)
        {
            self.require_watch(group, kind);
        }
    }
}

impl Watcher<'_> {
    async fn watch_kind(&self, name: GroupKind) {
        let client = &self.index.client;
        let name @ (group, kind) = &name;
        if Kind::of(group) == Kind::Secret {
            let labelled = watch::config().labels(&format!("{}=true", keys::REGISTER));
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
        match change {
            Change::Put(object) => {
                let Some(namespace) = kind.namespace(&object).filter(|it| self.scope.contains(it))
                else {
                    return;
                };
                let api_version = served.map_or("v1", |served| &served.resource.api_version);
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
