//! Keeps the index in step with the hub, for whichever instances the policy lists.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, GroupVersionKind, NotUsed, Object};
use kube::{Api, Client};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::{APPLICATION, APPLICATION_SET, Instance, PROJECT, WatchState};
use crate::cluster::{keys, text};
use crate::forecast::{Application, ApplicationSet};
use crate::index::Index;
use crate::k8s::reload::Current;
use crate::k8s::watch::{self, Change, Mirror};
use crate::k8s::{Key, kinds, reload};
use crate::policy::Policy;
use crate::telemetry::metrics::Metrics;

pub const ARGO_GROUP: &str = "argoproj.io";

/// An Application's status is most of its size, and is skipped without being parsed.
pub type ArgoObject = Object<Option<Value>, NotUsed>;

/// What the watches are given.
#[derive(Clone)]
pub struct Handles {
    pub client: Client,
    pub policy: Current<Policy>,
    pub index: Arc<Index>,
    pub metrics: Arc<Metrics>,
}

pub async fn run(mut handles: Handles) {
    let mut tasks = HashMap::new();
    loop {
        let policy = handles.policy.borrow_and_update().clone();
        let wanted: HashSet<_> = policy.instances().iter().map(|i| i.namespace.clone()).collect();
        for (namespace, _) in tasks.extract_if(|namespace, _| !wanted.contains(namespace)) {
            handles.metrics.index_stale.remove(&[("argocd", namespace)]);
        }
        handles.index.set_instances(&wanted);
        for namespace in wanted {
            tasks.entry(namespace.clone()).or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(instance(handles.clone(), namespace)))
            });
        }
        reload::changed(&mut handles.policy).await;
    }
}

async fn instance(handles: Handles, namespace: String) {
    tokio::join!(
        secrets(&handles, &namespace),
        argo(&handles, &namespace, PROJECT, |instance, name, project| {
            match project {
                Some(_) => instance.projects.insert(name.to_owned()),
                None => instance.projects.remove(name),
            };
        }),
        argo(&handles, &namespace, APPLICATION, |instance, name, application| match application {
            Some(json) => instance.argo_apps.put_application(name, Application::from_json(json)),
            None => instance.argo_apps.remove_application(name),
        }),
        argo(&handles, &namespace, APPLICATION_SET, |instance, name, set| match set {
            Some(json) => instance.argo_apps.put_set(name, ApplicationSet::from_json(json)),
            None => instance.argo_apps.remove_set(name),
        }),
    );
}

async fn secrets(handles: &Handles, namespace: &str) {
    let index = &handles.index;
    let stale =
        handles.metrics.index_stale.get_or_create_owned(&[("argocd", namespace.to_owned())]);
    stale.set(1);
    let api = Api::<Secret>::namespaced(handles.client.clone(), namespace);
    Mirror::run(api, watch::config().labels(keys::CLUSTER_SELECTOR), |change| {
        match change {
            Change::Current => drop(stale.set(0)),
            Change::Behind | Change::Unavailable => drop(stale.set(1)),
            Change::Put(_) | Change::Gone(..) => {}
        }
        index.apply(namespace, change);
    })
    .await;
}

async fn argo(
    handles: &Handles,
    namespace: &str,
    kind: &'static str,
    store: fn(&mut Instance, &str, Option<&Value>),
) {
    let apply = |_: Option<&_>, change: Change<ArgoObject>| {
        handles.index.update(namespace, |instance| match change {
            Change::Put(object) => store(instance, &Key::of(&object).name, Some(&to_json(object))),
            Change::Gone(key, _) => store(instance, &key.name, None),
            Change::Current => drop(instance.watches.insert(kind, WatchState::Listed)),
            // Failing to list Argo CD's objects must not keep us from becoming ready.
            Change::Behind => drop(instance.watches.entry(kind).or_insert(WatchState::Failing)),
            Change::Unavailable => drop(instance.watches.insert(kind, WatchState::Unavailable)),
        });
    };
    kinds::watch_when_served(
        &handles.client,
        Some(namespace),
        (ARGO_GROUP, kind, &["v1alpha1"]),
        apply,
    )
    .await;
}

pub fn argo_api(client: &Client, namespace: &str, kind: &str) -> Api<ArgoObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(ARGO_GROUP, "v1alpha1", kind));
    Api::namespaced_with(client.clone(), namespace, &resource)
}

/// Reads live, for a project that was made a moment ago.
pub async fn has_project(client: &Client, namespace: &str, name: &str) -> bool {
    text::is_dns_subdomain(name)
        && argo_api(client, namespace, PROJECT).get_metadata(name).await.is_ok()
}

pub fn to_json(mut object: ArgoObject) -> Value {
    object.metadata.managed_fields = None;
    let mut json = serde_json::json!({ "metadata": object.metadata });
    json["spec"] = object.spec.unwrap_or_default();
    json
}
