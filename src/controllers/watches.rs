//! Passes each change on the hub to the controllers that it concerns.

use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};

use super::probe::Connections;
use super::registration::{LastReasons, secrets_in_status};
use super::revocation::{IssuedToken, Revoker};
use super::triggers::Triggers;
use crate::api::ClusterRegistration;
use crate::index::{Index, SecretChange, StaleGauge};
use crate::k8s::events::{self, Events};
use crate::k8s::mirror::{Change, Mirror};
use crate::k8s::reload::{self, Current};
use crate::k8s::watch::{self, Event};
use crate::k8s::{Key, Scope, decode};
use crate::policy::Policy;
use crate::source::{self, ProviderFile, SourceEvent, SourceIndex, Tombstone, join};
use crate::telemetry::metrics::Metrics;

pub struct Watches {
    pub client: Client,
    pub scope: Scope,
    pub policy: Current<Policy>,
    pub providers: Current<ProviderFile>,
    pub index: Arc<Index>,
    pub sources: Arc<SourceIndex>,
    pub connections: Arc<Connections>,
    pub reasons: Arc<LastReasons>,
    pub triggers: Arc<Triggers>,
    pub revoker: Arc<Revoker>,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

impl Watches {
    pub async fn run(&self) {
        let stale = &StaleGauge::new(&self.metrics, "ClusterRegistration", "");
        let registrations =
            self.scope.apis(&self.client).into_iter().enumerate().map(|(part, api)| {
                Mirror::run(api, ListParams::default(), move |change| {
                    self.on_registration(part, stale.note(None, change))
                })
            });
        let secrets = self.scope.apis(&self.client).into_iter().map(|api| self.source_secrets(api));
        let mut changes = self.index.subscribe();
        let cluster_secrets = async {
            while let Some(change) = changes.recv().await {
                self.on_cluster_secret(&change);
            }
        };
        tokio::join!(
            join_all(registrations),
            join_all(secrets),
            self.sources.watch(
                &self.scope,
                self.policy.clone(),
                |group, kind| self.uses_kind(group, kind),
                |event| self.on_source(event)
            ),
            cluster_secrets,
            self.probe_results(),
            self.reloads(),
        );
    }

    fn on_registration(&self, part: usize, change: Change<ClusterRegistration>) {
        match change {
            Change::Put(registration) => {
                self.triggers.put(&registration);
                // Its status cannot show a Secret that was deleted while no replica led.
                if !self.triggers.has_synced() && self.lacks_a_secret(&registration) {
                    self.triggers.request(&Key::of(&registration));
                }
            }
            Change::Undecodable(object) => self.triggers.put_undecodable(&object),
            Change::Gone(key, last) => {
                if key.namespace == join::NAMESPACE {
                    self.triggers.invitation_deleted.notify_one();
                }
                if let Some(last) = last {
                    self.triggers.tombstones.insert(key.clone(), Tombstone::of_registration(&last));
                }
                self.triggers.remove(&key);
                self.reasons.forget(&key);
                self.triggers.wake_removal.notify_one();
            }
            Change::Current => self.triggers.mark_synced(part),
            Change::Behind | Change::Unavailable => {}
        }
    }

    fn lacks_a_secret(&self, registration: &ClusterRegistration) -> bool {
        secrets_in_status(registration).any(|secret| self.index.entry(&secret).is_none())
    }

    /// Whether a registration, or a Secret that outlives one, names a source of this kind.
    fn uses_kind(&self, group: &str, kind: &str) -> bool {
        self.triggers.names_kind(group, kind)
            || self.index.entries().iter().any(|entry| {
                let source = entry.generated.as_ref().map(|generated| &generated.source);
                source.is_some_and(|source| source.is((group, kind)))
            })
    }

    fn on_source(&self, event: SourceEvent) {
        match event {
            SourceEvent::Found(source) => {
                self.triggers.source_found(&source);
                self.triggers.discovery_queue.add(&source);
            }
            SourceEvent::Changed(source) => {
                self.triggers.source_changed(&source);
                self.triggers.discovery_queue.add(&source);
            }
            SourceEvent::Undecodable { object, api_version, kind } => {
                self.events.report_undecodable(object, api_version, kind);
            }
            SourceEvent::KindSettled => {}
        }
        self.triggers.wake_removal.notify_one();
    }

    pub fn on_cluster_secret(&self, change: &SecretChange) {
        // Someone has deleted the only record of a token.
        if let Some(token) = change.deleted.as_deref().and_then(IssuedToken::of) {
            self.revoker.enqueue(token);
        }
        for registration in change.entries().flat_map(|entry| entry.registrations()) {
            self.triggers.request(registration);
        }
        let generated = change.after.as_ref().and_then(|entry| entry.generated.as_ref());
        if generated.is_some_and(|generated| generated.leaving) || change.frees_identity() {
            self.reasons.blocked().iter().for_each(|key| self.triggers.request(key));
        }
        self.triggers.wake_removal.notify_one();
    }

    /// Kubeconfig Secrets need carry no label, so this sees the metadata of every Secret go by. It
    /// keeps none of it.
    async fn source_secrets(&self, api: Api<PartialObjectMeta<Secret>>) {
        watch::run(api, ListParams::default(), |event| {
            if let Event::Put(Ok(secret)) = &event {
                self.report_if_not_discovered(secret);
            }
            if let Event::Put(secret) | Event::Deleted(secret) = event {
                self.triggers.secret_changed(&decode::key_of(&secret));
            }
        })
        .await;
    }

    /// No registration exists whose status could say why.
    fn report_if_not_discovered(&self, secret: &PartialObjectMeta<Secret>) {
        let Key { namespace, name } = Key::of(secret);
        let why = source::why_not_discovered(&namespace, secret.labels(), &self.policy.borrow());
        let Some(why) = why else { return };
        tracing::warn!(secret = %Key::of(secret), why, "a labelled kubeconfig Secret is not discovered");
        let about = events::about_secret(&namespace, &name, &secret.uid().unwrap_or_default());
        self.events.warn_once(
            about,
            "NotDiscovered",
            format!("This Secret registers no cluster: {why}"),
        );
    }

    /// The status follows the probe, and a token that the cluster has stopped accepting is replaced.
    async fn probe_results(&self) {
        let mut changes = self.connections.subscribe();
        while let Some(secret) = changes.recv().await {
            let entry = self.index.entry(&secret);
            let Some(generated) = entry.as_ref().and_then(|it| it.generated.as_ref()) else {
                continue;
            };
            if self.connections.has_failed(&secret) {
                self.triggers.request(&generated.registration);
            } else {
                self.triggers.request_unless_deferred(&generated.registration);
            }
        }
    }

    async fn reloads(&self) {
        let mut policy = self.policy.clone();
        let mut providers = self.providers.clone();
        let mut spec = policy.borrow().spec.clone();
        loop {
            let is_providers = tokio::select! {
                () = reload::changed(&mut policy) => false,
                () = reload::changed(&mut providers) => true,
            };
            let former = std::mem::replace(&mut spec, policy.borrow().spec.clone());
            // A Guardrail changes no setting. The Policy can, and an override that retains clusters
            // must be noted on their Secrets before their sources go.
            if is_providers || !Arc::ptr_eq(&former, &spec) {
                self.triggers.request_all();
            } else {
                self.triggers.request_all_paced();
            }
            self.sources.all().iter().for_each(|source| self.triggers.discovery_queue.add(source));
            self.triggers.wake_removal.notify_one();
        }
    }
}
