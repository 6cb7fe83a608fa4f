//! Gives each selected source a ClusterRegistration. It never updates one that exists.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;
use kube::{Api, Client};

use super::triggers::Triggers;
use crate::api::{ClusterRegistration, Spec};
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, keys, text};
use crate::k8s::api_error;
use crate::k8s::reload::Current;
use crate::policy::Policy;
use crate::source::{Kind, ObservedSource, SourceIndex};

const CONCURRENCY: usize = 4;
const RETRY: Duration = Duration::from_secs(2);

pub struct Discovery {
    pub client: Client,
    pub policy: Current<Policy>,
    pub sources: Arc<SourceIndex>,
    pub triggers: Arc<Triggers>,
}

impl Discovery {
    pub async fn run(&self) {
        let triggers = &self.triggers;
        // Until then, a source that a registration names would look new.
        while !triggers.is_listed() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        loop {
            let attempts =
                stream::iter(triggers.take_undecided()).map(|source| self.consider(source));
            let failed: Vec<_> = attempts
                .buffer_unordered(CONCURRENCY)
                .filter_map(std::future::ready)
                .collect()
                .await;
            if !failed.is_empty() {
                let _ = tokio::time::timeout(RETRY, triggers.wake_discovery.notified()).await;
                failed.into_iter().for_each(|source| triggers.reconsider(source));
            }
            triggers.wake_discovery.notified().await;
        }
    }

    /// Returns the source if it has to be tried again.
    async fn consider(&self, source: SourceRef) -> Option<SourceRef> {
        let observed = self.sources.get(&source)?;
        if self.triggers.is_named(&source)
            || !observed.is_discoverable(&source, &self.policy.borrow())
        {
            return None;
        }
        let error = self.create(&source, &observed).await.err()?;
        tracing::warn!(%source, error = api_error::describe(&error), "cannot create a registration");
        Some(source)
    }

    async fn create(&self, source: &SourceRef, observed: &ObservedSource) -> kube::Result<()> {
        let api = Api::namespaced(self.client.clone(), &source.namespace);
        let kind = Kind::of(&source.group);
        let usual = format!("{}-{}", kind.prefix(), source.name);
        // Two Crossplane kinds can share a name, and a person may have used this one.
        let spare = format!("{usual}-{}", Fingerprint::of([&source.group, &source.kind]).hex(3));
        for name in [usual, spare].map(|name| text::object_name(&name)) {
            let spec = Spec { source: kind.spec(source, &observed.api_version), ..Spec::default() };
            let mut registration = ClusterRegistration::new(&name, spec);
            registration.metadata.owner_references = Some(vec![OwnerReference {
                api_version: observed.api_version.clone(),
                kind: source.kind.to_string(),
                name: source.name.to_string(),
                uid: observed.uid.clone(),
                ..OwnerReference::default()
            }]);
            let params =
                PostParams { field_manager: Some(keys::FIELD_MANAGER.into()), dry_run: false };
            match api.create(&params, &registration).await {
                Err(error) if api_error::is_conflict(&error) => {}
                created => return created.map(drop),
            }
            if api.get(&name).await?.source().as_ref() == Some(source) {
                break;
            }
        }
        Ok(())
    }
}
