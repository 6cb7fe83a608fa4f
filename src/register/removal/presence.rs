//! Finds out, by live reads, whether what a Secret was generated from still exists.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, CustomResourceExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Farewell;
use super::decide::Presence;
use crate::fleet::kinds;
use crate::register::target::Stored;
use crate::register::{ClusterRegistration, Context, sources};
use crate::source::Kind;

/// When each sound CRD was created, and when we asked. A CRD is large, so a read is shared by
/// all who found their object missing before it was made.
#[derive(Default)]
pub struct Crds(Mutex<HashMap<String, (Instant, Option<Timestamp>)>>);

impl Crds {
    /// Whether the CRD is the one that held an object created then, and is not being deleted.
    /// Ask after finding the object missing: a CRD's deletion begins before that of its objects.
    async fn vouches(
        &self,
        context: &Context,
        name: &str,
        object_created: Option<Timestamp>,
    ) -> kube::Result<bool> {
        let missing_by = Instant::now();
        let mut read = self.0.lock().await;
        if read.get(name).is_none_or(|(asked, _)| *asked < missing_by) {
            let asked = Instant::now();
            let crd = Api::<CustomResourceDefinition>::all(context.shared.client.clone())
                .get_metadata_opt(name)
                .await?;
            let sound =
                crd.map(|crd| crd.metadata).filter(|meta| meta.deletion_timestamp.is_none());
            read.insert(
                name.to_owned(),
                (asked, sound.and_then(|meta| Some(meta.creation_timestamp?.0))),
            );
        }
        let created = read.get(name).and_then(|(_, created)| *created);
        Ok(created.is_some_and(|created| object_created.is_none_or(|object| created <= object)))
    }
}

pub async fn check(context: &Context, crds: &Crds, stored: &Stored) -> kube::Result<Presence> {
    let (record, farewells) = (stored.record(), &context.sources.farewells);
    let Some(key) = stored.registration() else { return Ok(Presence::Present) };
    let (source, kind) = (&record.source, Kind::of(&record.source.group));
    let registration = kinds::optional(context.registrations(&key.namespace).get(&key.name).await)?;
    let mut last = registration
        .as_ref()
        .map_or_else(|| farewells.registration(&key), Farewell::of_registration);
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
        Kind::Secret => (sources::read_secret(context, source).await?, None),
        _ => match sources::discover(context, source).await? {
            Some(served) => {
                (sources::read_served(context, source, &served).await?, Some(served.crd_name()))
            }
            None => return Ok(Presence::CrdGone),
        },
    };
    let traits = object.map(|object| kind.traits(&object));
    last = last.and(traits.as_ref().map_or_else(|| farewells.source(source), Farewell::of_source));
    let source_stays = traits.is_some_and(|traits| !traits.deleting);
    // Discovery makes its own registrations again; deleting a person's is how they deregister.
    if source_stays && (registration.is_some() || record.discovered && !record.unlisted) {
        return Ok(Presence::Present);
    }
    let source_crd =
        crd.as_deref().filter(|_| !source_stays).map(|name| (name, record.source_created));
    let our_crd = registration
        .is_none()
        .then(|| (ClusterRegistration::crd_name(), record.registration_created));
    for (name, created) in source_crd.into_iter().chain(our_crd) {
        if !crds.vouches(context, name, created).await? {
            return Ok(Presence::CrdGone);
        }
    }
    Ok(Presence::Gone(last))
}
