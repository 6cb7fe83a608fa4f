//! Gives each selected source a ClusterRegistration. It only ever creates: a spec is its owner's.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::PostParams;

use super::crd::Spec;
use super::intent::object_name;
use super::sources::{Seen, is_discoverable};
use super::{ClusterRegistration, Context, SourceSpec};
use crate::cluster::record::SourceRef;
use crate::cluster::{Fingerprint, keys};
use crate::runtime::api_error;
use crate::source::Kind;

const CONCURRENCY: usize = 4;
const RETRY: Duration = Duration::from_secs(2);

pub async fn run(context: &Context) {
    let sources = &context.sources;
    // Until then, a source that a registration names would look new.
    while !context.triggers.is_listed(context) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    loop {
        let attempts =
            stream::iter(sources.take_undecided()).map(|source| consider(context, source));
        let failed: Vec<_> =
            attempts.buffer_unordered(CONCURRENCY).filter_map(std::future::ready).collect().await;
        if failed.is_empty() {
            sources.wake_discovery.notified().await;
        } else {
            let _ = tokio::time::timeout(RETRY, sources.wake_discovery.notified()).await;
            failed.into_iter().for_each(|source| sources.reconsider(source));
            // That wake-up is answered by the turn that follows.
            sources.wake_discovery.notified().await;
        }
    }
}

/// Returns the source if it has to be tried again.
async fn consider(context: &Context, source: SourceRef) -> Option<SourceRef> {
    let seen = context.sources.get(&source)?;
    if context.triggers.is_named(&source)
        || !is_discoverable(&source, &seen, &context.shared.policy())
    {
        return None;
    }
    let error = create(context, &source, &seen).await.err()?;
    tracing::warn!(%source, error = api_error::describe(&error), "cannot create a registration");
    Some(source)
}

async fn create(context: &Context, source: &SourceRef, seen: &Seen) -> kube::Result<()> {
    let api = context.registrations(&source.namespace);
    let usual = format!("{}-{}", Kind::of(&source.group).prefix(), source.name);
    // Two Crossplane kinds can share a name, and a person may have used this one.
    let spare = format!("{usual}-{}", Fingerprint::of([&source.group, &source.kind]).hex(3));
    for name in [usual, spare].map(|name| object_name(&name)) {
        let spec =
            Spec { source: SourceSpec::naming(source, &seen.api_version), ..Spec::default() };
        let mut registration = ClusterRegistration::new(&name, spec);
        registration.metadata.owner_references = Some(vec![OwnerReference {
            api_version: seen.api_version.clone(),
            kind: source.kind.to_string(),
            name: source.name.to_string(),
            uid: seen.uid.clone(),
            ..OwnerReference::default()
        }]);
        let params = PostParams { field_manager: Some(keys::US.into()), dry_run: false };
        match api.create(&params, &registration).await {
            Err(error) if api_error::status(&error) == Some(409) => {}
            created => return created.map(drop),
        }
        if api.get(&name).await?.source().as_ref() == Some(source) {
            break;
        }
    }
    Ok(())
}
