//! Reads sources from the API server, past any watch.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{DynamicObject, PartialObjectMeta};

use super::{Kind, SourceIndex, crossplane};
use crate::api::{self, Problem, Reason};
use crate::cluster::record::SourceRef;
use crate::cluster::text;
use crate::k8s::kinds::{self, Served};
use crate::policy::Policy;

impl SourceIndex {
    /// `None` means that the source, or its whole kind, is not there.
    pub async fn read(
        &self,
        source: &SourceRef,
        policy: &Policy,
    ) -> Result<Option<DynamicObject>, Problem> {
        let kind = Kind::of(&source.group);
        if !text::is_dns_subdomain(&source.name) {
            let name = text::quoted(&source.name);
            return Err(
                Reason::SpecInvalid.because(format!("spec.source: {name} cannot name an object"))
            );
        }
        let name = (&*source.group, &*source.kind);
        let has_own_field = [api::SECRET, api::CAPI_CLUSTER, api::CLUSTER_PROFILE].contains(&name);
        if !has_own_field && !crossplane::is_known(source, policy) {
            return Err(Reason::SpecInvalid.because(
                "spec.source.crossplane: list this kind under sources.crossplane.kinds in the policy",
            ));
        }
        if kind == Kind::Secret {
            return Ok(self.read_secret(source).await?);
        }
        self.require_watch(&source.group, &source.kind);
        let name = (source.group.to_string(), source.kind.to_string());
        let known = self.kinds.lock().get(&name).and_then(|watched| watched.served.clone());
        let served = match known {
            Some(served) => Some(served),
            None => self.discover(source).await?,
        };
        let Some(served) = served else { return Ok(None) };
        let object = self.read_served(source, &served).await?;
        let home = object.as_ref().and_then(|object| kind.namespace(object));
        if home.is_some_and(|home| home != source.namespace) {
            return Err(Reason::SourceRefused.because(
                "the resource writes its connection Secret to another namespace; register it from there",
            ));
        }
        Ok(object)
    }

    pub async fn discover(&self, source: &SourceRef) -> kube::Result<Option<Served>> {
        let versions = Kind::of(&source.group).preferred_versions();
        kinds::discover(&self.client, &source.group, &source.kind, versions).await
    }

    pub async fn read_served(
        &self,
        source: &SourceRef,
        served: &Served,
    ) -> kube::Result<Option<DynamicObject>> {
        kinds::optional(served.api(&self.client, Some(&source.namespace)).get(&source.name).await)
    }

    pub async fn read_secret(&self, source: &SourceRef) -> kube::Result<Option<DynamicObject>> {
        let api = Api::<Secret>::namespaced(self.client.clone(), &source.namespace);
        Ok(api.get_metadata_opt(&source.name).await?.map(from_metadata))
    }
}

pub(super) fn from_metadata(secret: PartialObjectMeta<Secret>) -> DynamicObject {
    DynamicObject { types: None, metadata: secret.metadata, data: serde_json::Value::Null }
}
