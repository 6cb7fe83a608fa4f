//! Finds out, by live reads, whether what a Secret was generated from still exists.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, CustomResourceExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Remover;
use super::decide::Presence;
use crate::api::ClusterRegistration;
use crate::cluster::text;
use crate::k8s::{StoredSecret, decode};
use crate::source::{Kind, Tombstone};

/// When we asked about each CRD, and when it was created. A CRD is large, so a read is shared by
/// all who found their object missing before it was made.
#[derive(Default)]
pub struct CrdCache(Mutex<HashMap<String, (Instant, Option<Timestamp>)>>);

impl CrdCache {
    /// Whether the CRD is the one that held an object created then, and is not being deleted.
    /// Ask after finding the object missing: a CRD's deletion begins before that of its objects.
    async fn crd_is_intact(
        &self,
        client: &Client,
        name: &str,
        object_created: Option<Timestamp>,
    ) -> kube::Result<bool> {
        let found_missing_at = Instant::now();
        let mut read = self.0.lock().await;
        if read.get(name).is_none_or(|(asked, _)| *asked < found_missing_at) {
            let asked = Instant::now();
            let crd =
                Api::<CustomResourceDefinition>::all(client.clone()).get_metadata_opt(name).await?;
            let not_terminating =
                crd.map(|crd| crd.metadata).filter(|meta| meta.deletion_timestamp.is_none());
            read.insert(
                name.to_owned(),
                (asked, not_terminating.and_then(|meta| Some(meta.creation_timestamp?.0))),
            );
        }
        let created = read.get(name).and_then(|(_, created)| *created);
        Ok(created.is_some_and(|created| object_created.is_none_or(|object| created <= object)))
    }
}

impl Remover {
    pub(super) async fn presence(
        &self,
        crds: &CrdCache,
        stored: &StoredSecret,
    ) -> kube::Result<Presence> {
        let record = stored.record();
        let source = &record.source;
        let kind = Kind::of(&source.group);
        // Anyone who can create a Secret can write a record, so it names nothing that we would not.
        let is_plausible = text::is_dns_subdomain(&source.name)
            && (kind == Kind::Secret || text::is_dns_subdomain(&source.group));
        let key =
            stored.registration().filter(|key| is_plausible && key.namespace == source.namespace);
        let Some(key) = key else { return Ok(Presence::Present) };

        let api = Api::<ClusterRegistration>::namespaced(self.client.clone(), &key.namespace);
        let Ok(registration) = decode::get(api, &key.name).await?.transpose() else {
            return Ok(Presence::Present);
        };
        let last = registration
            .as_ref()
            .map_or_else(|| self.triggers.tombstones.get(&key), Tombstone::of_registration);
        let registration = registration.filter(|found| found.metadata.deletion_timestamp.is_none());
        match &registration {
            Some(_) if record.unlisted => return Ok(Presence::Gone(last)),
            // It names another source now, or is a person's and outlives its kubeconfig Secret.
            Some(found) if found.source().as_ref() != Some(source) => return Ok(Presence::Present),
            Some(found) if kind == Kind::Secret && !found.is_discovered() => {
                return Ok(Presence::Present);
            }
            _ => {}
        }

        let (object, crd) = match kind {
            Kind::Secret => (self.sources.read_secret(source).await?, None),
            _ => match self.sources.discover(source).await? {
                Some(served) => {
                    (self.sources.read_served(source, &served).await?, Some(served.crd_name()))
                }
                None => return Ok(Presence::CrdGone),
            },
        };
        let flags = object.map(|object| kind.flags(&object));
        let last = last.merge(
            flags
                .as_ref()
                .map_or_else(|| self.sources.tombstones.get(source), Tombstone::of_source),
        );
        let source_stays = flags.is_some_and(|flags| !flags.deleting);
        // Discovery makes its own registrations again; deleting a person's is how they deregister.
        let is_rediscovered = record.discovered && !record.unlisted;
        if source_stays && (registration.is_some() || is_rediscovered) {
            return Ok(Presence::Present);
        }
        let source_crd =
            crd.as_deref().filter(|_| !source_stays).map(|name| (name, record.source_created));
        let our_crd = registration
            .is_none()
            .then(|| (ClusterRegistration::crd_name(), record.registration_created));
        for (name, created) in source_crd.into_iter().chain(our_crd) {
            if !crds.crd_is_intact(&self.client, name, created).await? {
                return Ok(Presence::CrdGone);
            }
        }
        Ok(Presence::Gone(last))
    }
}
