//! Gives each selected source a ClusterRegistration. It never updates one that exists.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;
use kube::{Api, Client};

use super::triggers::Triggers;
use crate::api::{ClusterRegistration, ObjectSource, Spec};
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, keys, text};
use crate::k8s::reload::Current;
use crate::k8s::{api_error, decode};
use crate::policy::Policy;
use crate::source::{ObservedSource, Source, SourceIndex};

const RETRY: Duration = Duration::from_secs(2);
const UNDECIDED_RETRY: Duration = Duration::from_secs(10);

pub struct Discovery {
    pub client: Client,
    pub policy: Current<Policy>,
    pub sources: Arc<SourceIndex>,
    pub triggers: Arc<Triggers>,
}

impl Discovery {
    pub async fn run(self: Arc<Self>) {
        let triggers = &self.triggers;
        // Until then, a source that a registration names would look new.
        while !triggers.has_synced() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        triggers.discovery_queue.run(|source| self.clone().consider(source)).await;
    }

    /// Says when to try again.
    async fn consider(self: Arc<Self>, source: SourceRef) -> Option<Duration> {
        let observed = self.sources.get(&source)?;
        let policy = self.policy.borrow().clone();
        let kind = observed
            .discovered_as(&source, &policy)
            .filter(|_| !self.triggers.is_named(&source))?;
        self.create(kind, &source, &observed).await.unwrap_or_else(|error| {
            let error = api_error::describe(&error);
            tracing::warn!(%source, error, "cannot create a registration");
            Some(RETRY)
        })
    }

    /// Says when to try again, if the name is taken and we cannot tell by whom.
    async fn create(
        &self,
        kind: &dyn Source,
        source: &SourceRef,
        observed: &ObservedSource,
    ) -> kube::Result<Option<Duration>> {
        let api = Api::namespaced(self.client.clone(), &source.namespace);
        for name in names(kind, source) {
            let registration =
                registration(&name, kind, source, &observed.api_version, &observed.uid);
            let params =
                PostParams { field_manager: Some(keys::FIELD_MANAGER.into()), dry_run: false };
            match api.create(&params, &registration).await {
                Err(error) if api_error::is_conflict(&error) => {}
                created => return created.map(|_| None),
            }
            match decode::get(api.clone(), &name).await? {
                Some(Ok(found)) if found.source().as_ref() != Some(source) => {}
                Some(Ok(_)) => break,
                // It may well be this source's, or has just gone.
                Some(Err(_)) | None => return Ok(Some(UNDECIDED_RETRY)),
            }
        }
        Ok(None)
    }
}

/// The usual name, and a spare: two Crossplane kinds can share a name, and a person may have used it.
pub fn names(kind: &dyn Source, source: &SourceRef) -> [String; 2] {
    let usual = format!("{}-{}", kind.name(), source.name);
    let spare = format!("{usual}-{}", Fingerprint::of([&source.group, &source.kind]).hex(3));
    [usual, spare].map(|name| text::object_name(&name))
}

/// `uid` is that of the source, which owns the registration.
pub fn registration(
    name: &str,
    kind: &dyn Source,
    source: &SourceRef,
    api_version: &str,
    uid: &str,
) -> ClusterRegistration {
    let owner = OwnerReference {
        api_version: api_version.into(),
        kind: source.kind.to_string(),
        name: source.name.to_string(),
        uid: uid.into(),
        ..OwnerReference::default()
    };
    let OwnerReference { api_version, kind: kind_name, name: source_name, .. } = owner.clone();
    let spec = kind.spec(ObjectSource { api_version, kind: kind_name, name: source_name });
    let mut registration = ClusterRegistration::new(name, Spec { source: spec, ..Spec::default() });
    registration.metadata.namespace = Some(source.namespace.to_string());
    registration.metadata.owner_references = Some(vec![owner]);
    registration
}
