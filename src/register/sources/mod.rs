//! What we keep of the source objects, of whichever kinds are in use.

mod follow;
mod live;

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, PartialObjectMeta};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

pub use follow::follow;
pub use live::{discover, read, read_secret, read_served};

use super::removal::Farewells;
use super::tenant;
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, Metadata};
use crate::fleet::kinds::Served;
use crate::policy::Policy;
use crate::source::{Kind, Traits};

/// A group and a kind.
type KindName = (String, String);

/// What we keep of a source.
#[derive(Clone)]
pub struct Seen {
    pub uid: String,
    pub api_version: String,
    /// As `key=value,...`, since a map would be most of what we keep of a cluster.
    labels: Box<str>,
    pub traits: Traits,
    created: Option<Timestamp>,
    /// Of all that its Secret depends on.
    version: Fingerprint,
}

#[derive(Default)]
pub struct Sources {
    seen: Mutex<HashMap<SourceRef, Seen>>,
    /// The profiles of each inventory member.
    members: Mutex<HashMap<String, BTreeSet<SourceRef>>>,
    kinds: Mutex<HashMap<KindName, Watched>>,
    kind_added: Notify,
    /// Sources that discovery has yet to look at.
    undecided: Mutex<BTreeSet<SourceRef>>,
    pub wake_discovery: Notify,
    pub wake_removal: Notify,
    pub farewells: Farewells,
}

#[derive(Default)]
struct Watched {
    started: bool,
    /// It has been listed, or found to be unavailable.
    settled: bool,
    served: Option<Served>,
}

impl Sources {
    pub fn get(&self, source: &SourceRef) -> Option<Seen> {
        self.seen.lock().get(source).cloned()
    }

    /// Whether a source seems gone or going; `None` while its kind is yet to be listed.
    pub fn seems_gone(&self, source: &SourceRef) -> Option<bool> {
        self.watch(&source.group, &source.kind)
            .then(|| self.seen.lock().get(source).is_none_or(|seen| seen.traits.deleting))
    }

    /// Of several profiles of one member, the oldest registers it.
    pub fn older_twin(&self, source: &SourceRef, policy: &Policy) -> Option<SourceRef> {
        let seen = self.seen.lock();
        let members = self.members.lock();
        let twins = members
            .get(&seen.get(source)?.traits.member)?
            .iter()
            .filter_map(|twin| Some((seen.get(twin)?, twin)));
        let eligible = twins.filter(|(seen, twin)| {
            *twin == source
                || is_discoverable(twin, seen, policy)
                    && tenant::are_one(policy, &twin.namespace, &source.namespace)
        });
        eligible
            .min_by_key(|(seen, twin)| (seen.created, *twin))
            .map(|(_, twin)| twin.clone())
            .filter(|oldest| oldest != source)
    }

    pub fn reconsider(&self, source: SourceRef) {
        self.undecided.lock().insert(source);
        self.wake_discovery.notify_one();
    }

    pub fn take_undecided(&self) -> BTreeSet<SourceRef> {
        std::mem::take(&mut self.undecided.lock())
    }

    pub fn policy_changed(&self) {
        let all: Vec<_> = self.seen.lock().keys().cloned().collect();
        self.undecided.lock().extend(all);
        [&self.wake_discovery, &self.wake_removal, &self.kind_added]
            .into_iter()
            .for_each(Notify::notify_one);
    }

    /// Has a kind watched, and says whether it has been listed.
    fn watch(&self, group: &str, kind: &str) -> bool {
        let mut kinds = self.kinds.lock();
        let watched = kinds.entry((group.to_owned(), kind.to_owned())).or_default();
        if !watched.started {
            self.kind_added.notify_one();
        }
        watched.settled
    }

    fn store(&self, source: &SourceRef, seen: Option<Seen>) -> Option<Seen> {
        let member = |seen: &Option<Seen>| {
            seen.as_ref().map(|seen| seen.traits.member.clone()).filter(|id| !id.is_empty())
        };
        let joined = member(&seen);
        let mut all = self.seen.lock();
        let before = match seen {
            Some(seen) => all.insert(source.clone(), seen),
            None => all.remove(source),
        };
        let mut members = self.members.lock();
        if let Some(id) = member(&before)
            && members.get_mut(&id).is_some_and(|twins| twins.remove(source) && twins.is_empty())
        {
            members.remove(&id);
        }
        joined.map(|id| members.entry(id).or_default().insert(source.clone()));
        before
    }
}

pub fn is_discoverable(source: &SourceRef, seen: &Seen, policy: &Policy) -> bool {
    let pairs = seen.labels.split(',').filter_map(|pair| pair.split_once('='));
    let labels: Metadata = pairs.map(|(key, value)| (key.into(), value.into())).collect();
    !seen.traits.ignored
        && !seen.traits.deleting
        && Kind::of(&source.group).is_selected(source, &labels, policy)
}

fn from_metadata(secret: PartialObjectMeta<Secret>) -> DynamicObject {
    DynamicObject { types: None, metadata: secret.metadata, data: Value::Null }
}
