//! Watches each kind of source, and says whom a change concerns.

use futures::future::join_all;
use futures::stream::{FuturesUnordered, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DynamicObject, PartialObjectMeta};
use serde_json::json;

use super::{KindName, Seen, from_metadata};
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, keys};
use crate::fleet::Key;
use crate::fleet::kinds::{self, Served};
use crate::fleet::watch::{self, Change, Mirror};
use crate::register::Context;
use crate::register::removal::Farewell;
use crate::source::Kind;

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
    let reference = |namespace: &str, object_name: &str| SourceRef {
        group: (&name.0).into(),
        kind: (&name.1).into(),
        namespace: namespace.into(),
        name: object_name.into(),
    };
    let (source, seen) = match change {
        Change::Put(object) => {
            let Some(namespace) =
                kind.namespace(&object).filter(|found| context.shared.scope.contains(found))
            else {
                return;
            };
            let api_version = served.map_or("v1", |served| &served.resource.api_version);
            (reference(&namespace, &object.name_any()), Some(digest(kind, &object, api_version)))
        }
        Change::Gone(Key { namespace, name: object_name }, last) => {
            // A cluster-scoped source is filed under its connection Secret's namespace.
            let filed = |source: &&SourceRef| {
                source.group == name.0 && source.kind == name.1 && source.name == object_name
            };
            let source = match &*namespace {
                "" => sources.seen.lock().keys().find(filed).cloned(),
                _ => Some(reference(&namespace, &object_name)),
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
    let labels = object.labels().iter().map(|(key, value)| format!("{key}={value}"));
    Seen {
        uid: object.uid().unwrap_or_default(),
        api_version: api_version.to_owned(),
        labels: labels.collect::<Vec<_>>().join(",").into(),
        created: object.creation_timestamp().map(|time| time.0),
        version: Fingerprint::of([state.to_string()]),
        traits,
    }
}
