//! Keeps the index in step with the hub, for whichever instances the policy lists.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, GroupVersionKind, NotUsed, Object};
use kube::{Api, Client};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::{APPLICATION, APPLICATION_SET, Instance, PROJECT, Sight};
use crate::cluster::{keys, text};
use crate::k8s::watch::{self, Change, Mirror};
use crate::k8s::{Key, kinds};
use crate::policy::impact::{Application, ApplicationSet};
use crate::runtime::reload;
use crate::runtime::server::Shared;

pub const ARGO_GROUP: &str = "argoproj.io";

/// An Application's status is most of its size, and is skipped without being parsed.
pub type ArgoObject = Object<Option<Value>, NotUsed>;

pub async fn follow(mut shared: Shared) {
    let mut tasks = HashMap::new();
    loop {
        let policy = shared.policy.borrow_and_update().clone();
        let wanted: HashSet<_> = policy.instances().iter().map(|i| i.namespace.clone()).collect();
        for (namespace, _) in tasks.extract_if(|namespace, _| !wanted.contains(namespace)) {
            shared.metrics.index_stale.remove(&[("argocd", namespace)]);
        }
        shared.index.set_instances(&wanted);
        for namespace in wanted {
            tasks.entry(namespace.clone()).or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(instance(shared.clone(), namespace)))
            });
        }
        reload::changed(&mut shared.policy).await;
    }
}

async fn instance(shared: Shared, namespace: String) {
    let (shared, namespace) = (&shared, &*namespace);
    tokio::join!(
        secrets(shared, namespace),
        argo(shared, namespace, PROJECT, |instance, name, project| {
            match project {
                Some(_) => instance.projects.insert(name.to_owned()),
                None => instance.projects.remove(name),
            };
        }),
        argo(shared, namespace, APPLICATION, |instance, name, application| match application {
            Some(json) => instance.deployments.put_application(name, Application::from_json(json)),
            None => instance.deployments.remove_application(name),
        }),
        argo(shared, namespace, APPLICATION_SET, |instance, name, set| match set {
            Some(json) => instance.deployments.put_set(name, ApplicationSet::from_json(json)),
            None => instance.deployments.remove_set(name),
        }),
    );
}

async fn secrets(shared: &Shared, namespace: &str) {
    let fleet = &shared.index;
    let stale = shared.metrics.index_stale.get_or_create_owned(&[("argocd", namespace.to_owned())]);
    stale.set(1);
    let api = Api::<Secret>::namespaced(shared.client.clone(), namespace);
    Mirror::run(api, watch::config().labels(keys::CLUSTER_SELECTOR), |change| {
        match change {
            Change::Current => drop(stale.set(0)),
            Change::Behind | Change::Unavailable => drop(stale.set(1)),
            Change::Put(_) | Change::Gone(..) => {}
        }
        fleet.apply(namespace, change);
    })
    .await;
}

async fn argo(
    shared: &Shared,
    namespace: &str,
    kind: &'static str,
    store: fn(&mut Instance, &str, Option<&Value>),
) {
    let apply = |_: Option<&_>, change: Change<ArgoObject>| {
        shared.index.update(namespace, |instance| match change {
            Change::Put(object) => store(instance, &Key::of(&object).name, Some(&to_json(object))),
            Change::Gone(key, _) => store(instance, &key.name, None),
            Change::Current => drop(instance.sight.insert(kind, Sight::Listed)),
            // Failing to list Argo CD's objects must not keep us from becoming ready.
            Change::Behind => drop(instance.sight.entry(kind).or_insert(Sight::Failing)),
            Change::Unavailable => drop(instance.sight.insert(kind, Sight::Unavailable)),
        });
    };
    kinds::follow(&shared.client, Some(namespace), (ARGO_GROUP, kind, &["v1alpha1"]), apply).await;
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
