//! Reads sources from the API server, past any watch.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::DynamicObject;

use super::from_metadata;
use crate::cluster::record::SourceRef;
use crate::cluster::text;
use crate::fleet::kinds::{self, Served};
use crate::policy::Policy;
use crate::register::{Context, Problem, Reason};
use crate::source::{self, Kind};

/// `None` means that the source, or its whole kind, is not there.
pub async fn read(
    context: &Context,
    source: &SourceRef,
    policy: &Policy,
) -> Result<Option<DynamicObject>, Problem> {
    let kind = Kind::of(&source.group);
    if !text::is_dns_subdomain(&source.name) {
        return Err(Reason::SpecInvalid.because(format!(
            "spec.source: {} cannot name an object",
            text::quoted(&source.name)
        )));
    }
    if kind == Kind::Secret {
        return Ok(read_secret(context, source).await?);
    }
    if kind == Kind::Crossplane && !source::is_known_crossplane_kind(source, policy) {
        return Err(Reason::SpecInvalid.because(
            "spec.source.crossplane: list this kind under sources.crossplane.kinds in the policy",
        ));
    }
    context.sources.watch(&source.group, &source.kind);
    let known = context
        .sources
        .kinds
        .lock()
        .get(&(source.group.to_string(), source.kind.to_string()))
        .and_then(|w| w.served.clone());
    let served = match known {
        Some(served) => Some(served),
        None => discover(context, source).await?,
    };
    let Some(served) = served else { return Ok(None) };
    let object = read_served(context, source, &served).await?;
    if object
        .as_ref()
        .and_then(|object| kind.namespace(object))
        .is_some_and(|home| home != source.namespace)
    {
        return Err(Reason::SourceRefused.because("the resource writes its connection Secret to another namespace; register it from there"));
    }
    Ok(object)
}

pub async fn discover(context: &Context, source: &SourceRef) -> kube::Result<Option<Served>> {
    kinds::discover(
        &context.shared.client,
        &source.group,
        &source.kind,
        Kind::of(&source.group).preferred_versions(),
    )
    .await
}

pub async fn read_served(
    context: &Context,
    source: &SourceRef,
    served: &Served,
) -> kube::Result<Option<DynamicObject>> {
    kinds::optional(
        served.api(&context.shared.client, Some(&source.namespace)).get(&source.name).await,
    )
}

pub async fn read_secret(
    context: &Context,
    source: &SourceRef,
) -> kube::Result<Option<DynamicObject>> {
    let api = Api::<Secret>::namespaced(context.shared.client.clone(), &source.namespace);
    Ok(api.get_metadata_opt(&source.name).await?.map(from_metadata))
}
