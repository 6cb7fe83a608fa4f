//! What we keep of the source objects, of whichever kinds are in use.

use std::collections::{BTreeSet, HashMap};

use futures::future::AbortHandle;
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Kind, SourceFlags, Tombstones};
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, Metadata};
use crate::k8s::kinds::Served;
use crate::policy::Policy;

pub(super) type GroupKind = (String, String);

/// A source as its watch last showed it.
#[derive(Clone)]
pub struct ObservedSource {
    pub uid: String,
    pub api_version: String,
    /// As `key=value,...`, since a map would be most of what we keep of a cluster.
    pub(super) labels: Box<str>,
    pub(super) flags: SourceFlags,
    pub(super) created: Option<Timestamp>,
    /// A hash of every field that affects the Secret.
    pub(super) version: Fingerprint,
}

impl ObservedSource {
    pub fn is_discoverable(&self, source: &SourceRef, policy: &Policy) -> bool {
        let pairs = self.labels.split(',').filter_map(|pair| pair.split_once('='));
        let labels: Metadata = pairs.map(|(key, value)| (key.into(), value.into())).collect();
        !self.flags.ignored
            && !self.flags.deleting
            && Kind::of(&source.group).is_selected(source, &labels, policy)
    }
}

pub struct SourceIndex {
    pub(super) client: Client,
    pub(super) observed: Mutex<HashMap<SourceRef, ObservedSource>>,
    /// The profiles of each inventory member.
    members: Mutex<HashMap<String, BTreeSet<SourceRef>>>,
    pub(super) kinds: Mutex<HashMap<GroupKind, WatchedKind>>,
    pub(super) kind_added: Notify,
    pub tombstones: Tombstones<SourceRef>,
}

#[derive(Default)]
pub(super) struct WatchedKind {
    /// Stops its watch, once that has started.
    pub stop: Option<AbortHandle>,
    /// It has been listed, or found to be unavailable.
    pub settled: bool,
    pub served: Option<Served>,
}

impl SourceIndex {
    pub fn new(client: Client) -> Self {
        Self {
            client,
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
    pub fn seems_gone(&self, source: &SourceRef) -> bool {
        self.require_watch(&source.group, &source.kind)
            && self.observed.lock().get(source).is_none_or(|observed| observed.flags.deleting)
    }

    /// Of several profiles of one inventory member, the oldest registers it.
    pub fn older_profile(&self, source: &SourceRef, policy: &Policy) -> Option<SourceRef> {
        let observed = self.observed.lock();
        let members = self.members.lock();
        let profiles = members.get(&observed.get(source)?.flags.member)?.iter();
        let profiles = profiles.filter_map(|profile| Some((observed.get(profile)?, profile)));
        let rivals = profiles.filter(|(observed, profile)| {
            let competes = observed.is_discoverable(profile, policy)
                && policy.same_tenant(&profile.namespace, &source.namespace);
            *profile == source || competes
        });
        let (_, oldest) = rivals.min_by_key(|(observed, profile)| (observed.created, *profile))?;
        (oldest != source).then(|| oldest.clone())
    }

    /// Has a kind watched, and says whether it has been listed.
    pub(super) fn require_watch(&self, group: &str, kind: &str) -> bool {
        let mut kinds = self.kinds.lock();
        let watched = kinds.entry((group.to_owned(), kind.to_owned())).or_default();
        if watched.stop.is_none() {
            self.kind_added.notify_one();
        }
        watched.settled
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
