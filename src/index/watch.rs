//! Keeps the index in step with the hub, for whichever instances the policy lists.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client};
use serde_json::Value;
use tokio::task::{AbortHandle, JoinSet};

use super::argo::{ARGO_GROUP, ArgoKind, ArgoObject, to_json};
use super::{Index, StaleGauge, WatchState};
use crate::cluster::keys;
use crate::forecast::controller::{Controller, DEPLOYMENT_SELECTOR, PARAMETERS_CONFIG_MAP};
use crate::forecast::{Application, ApplicationSet, ControllerSettings, Project};
use crate::k8s::Key;
use crate::k8s::events::Events;
use crate::k8s::kinds::{self, Served};
use crate::k8s::mirror::{Change, Mirror};
use crate::k8s::reload::{self, Current};
use crate::policy::Policy;
use crate::telemetry::metrics::Metrics;

/// What the watches are given.
#[derive(Clone)]
pub struct Handles {
    pub client: Client,
    pub policy: Current<Policy>,
    pub index: Arc<Index>,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

pub async fn run(mut handles: Handles) {
    let mut tasks = JoinSet::new();
    let mut running: HashMap<String, AbortHandle> = HashMap::new();
    loop {
        let policy = handles.policy.borrow_and_update().clone();
        let wanted: HashSet<_> = policy.instances().iter().map(|i| i.namespace.clone()).collect();
        for (namespace, task) in running.extract_if(|namespace, _| !wanted.contains(namespace)) {
            task.abort();
            handles.metrics.index_stale.remove(&[("argocd", namespace)]);
        }
        handles.index.set_instances(&wanted);
        for namespace in wanted {
            let settings = policy.settings(&namespace);
            handles.index.update(&namespace, |it| settings.describe(&mut it.argo_apps.controller));
            let start = || tasks.spawn(instance(handles.clone(), namespace.clone()));
            running.entry(namespace.clone()).or_insert_with(start);
        }
        tokio::select! {
            () = reload::changed(&mut handles.policy) => {}
            // An instance's watches end only by a panic, and the supervisor must hear of that.
            Some(ended) = tasks.join_next() => if !ended.is_err_and(|end| end.is_cancelled()) {
                return;
            }
        }
    }
}

async fn instance(handles: Handles, namespace: String) {
    tokio::join!(
        secrets(&handles, &namespace),
        argo::<Project>(&handles, &namespace),
        argo::<Application>(&handles, &namespace),
        argo::<ApplicationSet>(&handles, &namespace),
        controller_settings(
            &handles,
            &namespace,
            ("", "ConfigMap"),
            ListParams::default().fields(&format!("metadata.name={PARAMETERS_CONFIG_MAP}")),
            |it, found| it.from_config_map =
                found.map(|it| ControllerSettings::from_config_map(&it["data"])),
        ),
        controller_settings(
            &handles,
            &namespace,
            ("apps", "Deployment"),
            ListParams::default().labels(DEPLOYMENT_SELECTOR),
            |it, found| it.from_deployment =
                found.map(|it| ControllerSettings::from_deployment(&it["spec"])),
        ),
    );
}

/// Readiness does not wait for this, since a forecast says when it lacks the settings.
async fn controller_settings(
    handles: &Handles,
    namespace: &str,
    (group, kind): (&str, &str),
    params: ListParams,
    store: fn(&mut Controller, Option<&Value>),
) {
    let apply = |_: Option<&Served>, change: Change<DynamicObject>| {
        let found = match &change {
            Change::Put(object) => Some(&object.data),
            Change::Gone(..) | Change::Undecodable(_) | Change::Unavailable => None,
            Change::Current | Change::Behind => return,
        };
        handles.index.update(namespace, |it| store(&mut it.argo_apps.controller, found));
    };
    kinds::watch_when_served(&handles.client, Some(namespace), (group, kind, &[]), params, apply)
        .await;
}

async fn secrets(handles: &Handles, namespace: &str) {
    let index = &handles.index;
    let stale =
        handles.metrics.index_stale.get_or_create_owned(&[("argocd", namespace.to_owned())]);
    stale.set(1);
    let api = Api::<Secret>::namespaced(handles.client.clone(), namespace);
    Mirror::run_through_refusals(
        api,
        ListParams::default().labels(keys::CLUSTER_SELECTOR),
        |change| {
            match &change {
                Change::Current => drop(stale.set(0)),
                Change::Behind | Change::Unavailable => drop(stale.set(1)),
                Change::Undecodable(object) => {
                    handles.events.report_undecodable(object, "v1", "Secret")
                }
                Change::Put(_) | Change::Gone(..) => {}
            }
            index.apply(namespace, change);
        },
    )
    .await;
}

async fn argo<K: ArgoKind>(handles: &Handles, namespace: &str) {
    let index = &handles.index;
    let store = |name: &str, kept| index.update(namespace, |it| K::store(it, name, kept));
    let settle = |state| index.update(namespace, |it| _ = it.watches.insert(K::KIND, state));
    let stale = StaleGauge::new(&handles.metrics, K::KIND, namespace);
    let apply = |served: Option<&Served>, change: Change<ArgoObject<K::Spec>>| match stale
        .note(served, change)
    {
        // Parsed before `store` takes the lock that every review needs.
        Change::Put(object) => store(&Key::of(&object).name, Some(K::parse(&to_json(object)))),
        Change::Gone(key, _) => store(&key.name, None),
        // A forecast is uncertain about the Applications of a set that it does not have.
        Change::Undecodable(object) => {
            let api_version = served.map_or("", |served| &served.resource.api_version);
            handles.events.report_undecodable(&object, api_version, K::KIND);
            store(&object.key.name, None);
        }
        Change::Current => settle(WatchState::Listed),
        Change::Unavailable => settle(WatchState::Unavailable),
        // Failing to list Argo CD's objects must not keep us from becoming ready.
        Change::Behind => index.update(namespace, |instance| {
            instance.watches.entry(K::KIND).or_insert(WatchState::Failing);
        }),
    };
    let wanted = (ARGO_GROUP, K::KIND, &["v1alpha1"][..]);
    kinds::watch_when_served(
        &handles.client,
        Some(namespace),
        wanted,
        ListParams::default(),
        apply,
    )
    .await;
}
