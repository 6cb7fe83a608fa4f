//! Watches source objects, of whichever kinds are in use, and reads them live.

use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::removal::{Farewell, Farewells};
use super::{Context, Problem, Reason, tenant};
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, Metadata, keys, text};
use crate::fleet::Key;
use crate::fleet::kinds::{self, Served};
use crate::fleet::watch::{self, Change, Mirror};
use crate::policy::Policy;
use crate::source::{self, Kind, Traits};

/// A group and a kind.
type KindName = (String, String);

/// What we keep of a source.
#[derive(Clone)]
pub struct Seen {
    pub uid: String,
    pub api_version: String,
    pub labels: Metadata,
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
    !seen.traits.ignored
        && !seen.traits.deleting
        && Kind::of(&source.group).is_selected(source, &seen.labels, policy)
}

pub async fn follow(context: &Context) {
    let sources = &context.sources;
    let mut watches = FuturesUnordered::new();
    loop {
        let policy = context.shared.policy();
        let labelled = (!policy.spec.sources.secret.namespaces.is_empty()).then_some(Kind::Secret);
        let fixed =
            [Kind::Capi, Kind::Profile].into_iter().chain(labelled).filter_map(Kind::group_kind);
        let listed = policy
            .spec
            .sources
            .crossplane
            .kinds
            .iter()
            .map(|listed| (&*listed.group, &*listed.kind));
        for (group, kind) in listed {
            sources.watch(group, kind);
        }
        for (group, kind) in fixed {
            sources.watch(group, kind);
        }
        for (name, watched) in
            sources.kinds.lock().iter_mut().filter(|(_, watched)| !watched.started)
        {
            watched.started = true;
            watches.push(follow_kind(context, name.clone()));
        }
        tokio::select! {
            () = sources.kind_added.notified() => {}
            _ = watches.next() => {}
        }
    }
}

async fn follow_kind(context: &Context, name: KindName) {
    let (client, scope, (group, kind)) = (&context.shared.client, &context.shared.scope, &name);
    let name = &name;
    if Kind::of(group) == Kind::Secret {
        let labelled = watch::config().labels(&format!("{}=true", keys::REGISTER));
        let watches = scope.apis::<PartialObjectMeta<Secret>>(client).into_iter().map(|api| {
            Mirror::run(api, labelled.clone(), move |change| {
                changed(context, name, None, change.map(from_metadata))
            })
        });
        join_all(watches).await;
    } else {
        let wanted = (&**group, &**kind, Kind::of(group).preferred_versions());
        let parts = scope.parts();
        let watches = parts.iter().map(|part| {
            kinds::follow(client, part.as_deref(), wanted, move |served, change| {
                changed(context, name, served, change)
            })
        });
        join_all(watches).await;
    }
}

fn changed(
    context: &Context,
    name: &KindName,
    served: Option<&Served>,
    change: Change<DynamicObject>,
) {
    let (sources, kind) = (&context.sources, Kind::of(&name.0));
    let reference = |namespace, object_name| SourceRef {
        group: name.0.clone(),
        kind: name.1.clone(),
        namespace,
        name: object_name,
    };
    let (source, seen) = match change {
        Change::Put(object) => {
            let Some(namespace) =
                kind.namespace(&object).filter(|found| context.shared.scope.contains(found))
            else {
                return;
            };
            let api_version = served.map_or("v1", |served| &served.resource.api_version);
            (reference(namespace, object.name_any()), Some(digest(kind, &object, api_version)))
        }
        Change::Gone(Key { namespace, name: object_name }, last) => {
            // A cluster-scoped source is filed under its connection Secret's namespace.
            let filed = |source: &&SourceRef| {
                (&source.group, &source.kind, &source.name) == (&name.0, &name.1, &object_name)
            };
            let source = match &*namespace {
                "" => sources.seen.lock().keys().find(filed).cloned(),
                _ => Some(reference(namespace, object_name.clone())),
            };
            let Some(source) = source else { return };
            let traits =
                last.map(|last| kind.traits(&last)).or_else(|| Some(sources.get(&source)?.traits));
            traits.inspect(|traits| {
                sources.farewells.of_source(source.clone(), Farewell::of_source(traits))
            });
            (source, None)
        }
        settled => {
            let mut kinds = sources.kinds.lock();
            let watched = kinds.entry(name.clone()).or_default();
            watched.settled = true;
            watched.served = served.filter(|_| matches!(settled, Change::Current)).cloned();
            return sources.wake_removal.notify_one();
        }
    };
    let version = seen.as_ref().map(|seen| seen.version);
    if sources.store(&source, seen).map(|before| before.version) != version {
        context.triggers.source_changed(&source);
        sources.reconsider(source);
        sources.wake_removal.notify_one();
    }
}

fn digest(kind: Kind, object: &DynamicObject, api_version: &str) -> Seen {
    let (meta, traits) = (&object.metadata, kind.traits(object));
    let state = json!([
        meta.uid,
        meta.labels,
        meta.annotations,
        traits.deleting,
        object.data["spec"],
        kind.relevant_status(object)
    ]);
    Seen {
        uid: object.uid().unwrap_or_default(),
        api_version: api_version.to_owned(),
        labels: object.labels().clone(),
        created: object.creation_timestamp().map(|time| time.0),
        version: Fingerprint::of([state.to_string()]),
        traits,
    }
}

fn from_metadata(secret: PartialObjectMeta<Secret>) -> DynamicObject {
    DynamicObject { types: None, metadata: secret.metadata, data: Value::Null }
}

/// Reads a source live. `None` means that it, or its whole kind, is not there.
pub async fn read(
    context: &Context,
    source: &SourceRef,
    policy: &Policy,
) -> Result<Option<DynamicObject>, Problem> {
    let kind = Kind::of(&source.group);
    if !text::is_dns_subdomain(&source.name) {
        return Err(Reason::SpecInvalid.because(format!(
            "spec.source: {} cannot name an object",
            text::quoted(&source.name)
        )));
    }
    if kind == Kind::Secret {
        return Ok(read_secret(context, source).await?);
    }
    if kind == Kind::Crossplane && !source::is_known_crossplane_kind(source, policy) {
        return Err(Reason::SpecInvalid.because(
            "spec.source.crossplane: list this kind under sources.crossplane.kinds in the policy",
        ));
    }
    context.sources.watch(&source.group, &source.kind);
    let known = context
        .sources
        .kinds
        .lock()
        .get(&(source.group.clone(), source.kind.clone()))
        .and_then(|w| w.served.clone());
    let served = match known {
        Some(served) => Some(served),
        None => discover(context, source).await?,
    };
    let Some(served) = served else { return Ok(None) };
    let object = read_served(context, source, &served).await?;
    if object
        .as_ref()
        .and_then(|object| kind.namespace(object))
        .is_some_and(|home| home != source.namespace)
    {
        return Err(Reason::SourceRefused.because("the resource writes its connection Secret to another namespace; register it from there"));
    }
    Ok(object)
}

pub async fn discover(context: &Context, source: &SourceRef) -> kube::Result<Option<Served>> {
    kinds::discover(
        &context.shared.client,
        &source.group,
        &source.kind,
        Kind::of(&source.group).preferred_versions(),
    )
    .await
}

pub async fn read_served(
    context: &Context,
    source: &SourceRef,
    served: &Served,
) -> kube::Result<Option<DynamicObject>> {
    kinds::optional(
        served.api(&context.shared.client, Some(&source.namespace)).get(&source.name).await,
    )
}

pub async fn read_secret(
    context: &Context,
    source: &SourceRef,
) -> kube::Result<Option<DynamicObject>> {
    let api = Api::<Secret>::namespaced(context.shared.client.clone(), &source.namespace);
    Ok(api.get_metadata_opt(&source.name).await?.map(from_metadata))
}
