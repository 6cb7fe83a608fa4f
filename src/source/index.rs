//! What we keep of the source objects, of whichever kinds are in use.

use std::collections::{BTreeSet, HashMap};

use compact_str::CompactString;
use futures::future::AbortHandle;
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Source, SourceFlags, Tombstones, registry};
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, Metadata};
use crate::k8s::kinds::Served;
use crate::policy::Policy;
use crate::telemetry::metrics::{Metrics, Snapshot};

/// Tells one watch from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct WatchKey {
    /// Of the [`Source`] that reads the objects.
    pub name: CompactString,
    pub group: CompactString,
    pub kind: CompactString,
    revision: Option<Fingerprint>,
}

impl WatchKey {
    pub fn new(source: &dyn Source, (group, kind): (&str, &str)) -> Self {
        let revision = source.definition().map(|definition| definition.revision);
        Self { name: source.name().into(), group: group.into(), kind: kind.into(), revision }
    }

    pub fn of(kind: &dyn Source, source: &SourceRef) -> Self {
        Self::new(kind, (&source.group, &source.kind))
    }

    /// `None` once its definition has changed or gone.
    pub fn find<'a>(&self, policy: &'a Policy) -> Option<&'a dyn Source> {
        let source = self.any_source();
        registry::named(&self.name, &source, policy)
            .filter(|kind| Self::of(*kind, &source) == *self)
    }

    pub fn any_source(&self) -> SourceRef {
        SourceRef { group: self.group.clone(), kind: self.kind.clone(), ..SourceRef::default() }
    }
}

/// The values of a metric's label, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub(super) enum WatchState {
    Watching,
    NotServed,
    /// We may not list it, or its API is down.
    Unreadable,
}

/// A source as its watch last showed it.
#[derive(Clone)]
pub struct ObservedSource {
    pub uid: String,
    pub api_version: String,
    pub(super) kind_name: CompactString,
    /// Its own fields let it be discovered.
    pub(super) is_wanted: bool,
    /// As `key=value,...`, since a map would be most of what we keep of a cluster.
    pub(super) labels: Box<str>,
    pub(super) flags: SourceFlags,
    pub(super) created: Option<Timestamp>,
    /// A hash of every field that affects the Secret.
    pub(super) version: Fingerprint,
}

impl ObservedSource {
    /// Its kind, if the policy has discovery pick it up.
    pub fn discovered_as<'a>(
        &self,
        source: &SourceRef,
        policy: &'a Policy,
    ) -> Option<&'a dyn Source> {
        let pairs = self.labels.split(',').filter_map(|pair| pair.split_once('='));
        let labels: Metadata = pairs.map(|(key, value)| (key.into(), value.into())).collect();
        let is_open = self.is_wanted && !self.flags.ignored && !self.flags.deleting;
        let kind = registry::named(&self.kind_name, source, policy);
        kind.filter(|kind| is_open && kind.is_selected(source, &labels, policy))
    }
}

pub struct SourceIndex {
    pub(super) client: Client,
    pub(super) observed: Mutex<HashMap<SourceRef, ObservedSource>>,
    /// The profiles of each inventory member.
    members: Mutex<HashMap<String, BTreeSet<SourceRef>>>,
    pub(super) kinds: Mutex<HashMap<WatchKey, WatchedKind>>,
    states: Mutex<Snapshot<3>>,
    pub(super) kind_added: Notify,
    pub tombstones: Tombstones<SourceRef>,
}

#[derive(Default)]
pub(super) struct WatchedKind {
    /// Stops its watch, once that has started.
    pub stop: Option<AbortHandle>,
    /// Of each part of the scope that has been listed, or found to be unavailable.
    pub states: HashMap<usize, WatchState>,
    pub served: Option<Served>,
}

impl SourceIndex {
    pub fn new(client: Client, metrics: &Metrics) -> Self {
        Self {
            client,
            states: Snapshot::new(&metrics.source_kinds).into(),
            observed: Mutex::default(),
            members: Mutex::default(),
            kinds: Mutex::default(),
            kind_added: Notify::new(),
            tombstones: Tombstones::default(),
        }
    }

    pub fn get(&self, source: &SourceRef) -> Option<ObservedSource> {
        self.observed.lock().get(source).cloned()
    }

    pub fn all(&self) -> Vec<SourceRef> {
        self.observed.lock().keys().cloned().collect()
    }

    /// Whether a source seems gone or going. It does not while its kind is yet to be listed.
    pub fn seems_gone(&self, kind: &dyn Source, source: &SourceRef) -> bool {
        self.require_watch(WatchKey::of(kind, source))
            && self.observed.lock().get(source).is_none_or(|observed| observed.flags.deleting)
    }

    /// Of several profiles of one inventory member, the oldest registers it.
    pub fn older_profile(&self, source: &SourceRef, policy: &Policy) -> Option<SourceRef> {
        let observed = self.observed.lock();
        let members = self.members.lock();
        let profiles = members.get(&observed.get(source)?.flags.member)?.iter();
        let profiles = profiles.filter_map(|profile| Some((observed.get(profile)?, profile)));
        let rivals = profiles.filter(|(observed, profile)| {
            let competes = observed.discovered_as(profile, policy).is_some()
                && policy.same_tenant(&profile.namespace, &source.namespace);
            *profile == source || competes
        });
        let (_, oldest) = rivals.min_by_key(|(observed, profile)| (observed.created, *profile))?;
        (oldest != source).then(|| oldest.clone())
    }

    /// Has a kind watched, and says whether it has been listed.
    pub(super) fn require_watch(&self, key: WatchKey) -> bool {
        let mut kinds = self.kinds.lock();
        let watched = kinds.entry(key).or_default();
        if watched.stop.is_none() {
            self.kind_added.notify_one();
        }
        !watched.states.is_empty()
    }

    pub(super) fn show_states(&self) {
        let kinds = self.kinds.lock();
        let series = kinds.iter().filter_map(|(key, watched)| {
            let state = <&str>::from(watched.states.values().max()?);
            let [group, kind] = [&key.group, &key.kind].map(ToString::to_string);
            Some(([("group", group), ("kind", kind), ("state", state.into())], 1))
        });
        self.states.lock().show(series.collect());
    }

    /// Returns what was kept before.
    pub(super) fn store(
        &self,
        source: &SourceRef,
        now: Option<ObservedSource>,
    ) -> Option<ObservedSource> {
        let member_of = |observed: &Option<ObservedSource>| {
            observed.as_ref().map(|it| it.flags.member.clone()).filter(|id| !id.is_empty())
        };
        let joined = member_of(&now);
        let mut all = self.observed.lock();
        let before = match now {
            Some(now) => all.insert(source.clone(), now),
            None => all.remove(source),
        };
        let mut members = self.members.lock();
        if let Some(id) = member_of(&before)
            && let Some(profiles) = members.get_mut(&id)
        {
            profiles.remove(source);
            if profiles.is_empty() {
                members.remove(&id);
            }
        }
        if let Some(id) = joined {
            members.entry(id).or_default().insert(source.clone());
        }
        before
    }
}
