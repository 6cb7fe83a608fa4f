//! Says when to look at a GKECluster: when it, its provider or its connection Secret changes.

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Resource, ResourceExt};

use super::record::{self, Record};
use super::{Controller, connection};
use crate::api::gke::{GCPProvider, GKECluster};
use crate::cluster::Fingerprint;
use crate::index::stale::StaleGauge;
use crate::k8s::Key;
use crate::k8s::mirror::{Change, Mirror};

impl Controller {
    pub(super) async fn watch(&self) {
        let super::Handles { client, scope, metrics, .. } = &self.handles;
        let stale = &StaleGauge::new(metrics, &GKECluster::kind(&()), "");
        let clusters = scope.apis(client).into_iter().map(|api| {
            Mirror::run(api, ListParams::default(), |it| self.on_cluster(stale.note(None, it)))
        });
        let providers = scope
            .apis(client)
            .into_iter()
            .map(|api| Mirror::run(api, ListParams::default(), |change| self.on_provider(change)));
        let secrets = scope.apis(client).into_iter().map(|api| {
            let labelled = ListParams::default().labels(connection::LABEL);
            Mirror::run(api, labelled, |change| self.on_secret(change))
        });
        tokio::join!(join_all(clusters), join_all(providers), join_all(secrets));
    }

    fn on_cluster(&self, change: Change<GKECluster>) {
        match change {
            Change::Put(object) => {
                let (key, hash) = (Key::of(&object), input_hash(&object));
                let mut objects = self.objects.lock();
                let tracked = objects.entry(key.clone()).or_default();
                if std::mem::replace(&mut tracked.input_hash, hash) != hash {
                    tracked.provider = object.spec.provider_ref.name;
                    tracked.history = Default::default();
                    self.queue.add(&key);
                }
            }
            Change::Gone(key, _) => {
                if let Some(mut tracked) = self.objects.lock().remove(&key) {
                    self.set_metric(&key, &mut tracked, None);
                }
            }
            Change::Undecodable(object) => {
                let (version, kind) = (GKECluster::api_version(&()), GKECluster::kind(&()));
                self.handles.events.report_undecodable(&object, &version, &kind);
            }
            Change::Current | Change::Behind | Change::Unavailable => {}
        }
    }

    fn on_provider(&self, change: Change<PartialObjectMeta<GCPProvider>>) {
        let provider = match change {
            Change::Put(provider) => Key::of(&provider),
            Change::Gone(key, _) => key,
            _ => return,
        };
        for (key, tracked) in self.objects.lock().iter() {
            if key.namespace == provider.namespace && tracked.provider == provider.name {
                self.queue.add(key);
            }
        }
    }

    fn on_secret(&self, change: Change<PartialObjectMeta<Secret>>) {
        if let Change::Put(secret) | Change::Gone(_, Some(secret)) = change
            && let Some(owner) = secret.annotations().get(connection::OWNER_ANNOTATION)
        {
            let key = Key::new(&secret.namespace().unwrap_or_default(), owner);
            if self.objects.lock().contains_key(&key) {
                self.queue.add(&key);
            }
        }
    }
}

/// Any annotation counts, so that annotating an object is a way to have it looked at now.
fn input_hash(object: &GKECluster) -> Fingerprint {
    let mut annotations = object.annotations().clone();
    let record = annotations.remove(record::ANNOTATION);
    let record = record.and_then(|it| serde_json::from_str::<Record>(&it).ok());
    let record = record.map(|it| [it.object, it.hub, it.cluster]);
    let meta = &object.metadata;
    let state =
        serde_json::json!([meta.uid, meta.generation, meta.finalizers, annotations, record]);
    Fingerprint::of([state.to_string()])
}
