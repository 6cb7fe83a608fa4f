//! Whether an object's absence means anything. It does not if the API that held it has gone or is new.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Client};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::k8s::kinds::{self, Served};

/// When we asked about each CRD, and what it said. A CRD is large, so a read is shared by all who
/// found their object missing before it was made.
#[derive(Default)]
pub struct ApiChecks(Mutex<HashMap<String, (Instant, Option<ObjectMeta>)>>);

impl ApiChecks {
    /// Whether the CRD is the one that held an object created then, and is not being deleted.
    /// Ask after finding the object missing: a CRD's deletion begins before that of its objects.
    pub async fn crd_is_intact(
        &self,
        client: &Client,
        name: &str,
        object_created: Option<Timestamp>,
    ) -> kube::Result<bool> {
        Ok(self.crd(client, name).await?.is_some_and(|crd| predates(&crd, object_created)))
    }

    /// The same for a kind that may have no CRD, because an aggregated API serves it.
    pub async fn kind_is_intact(
        &self,
        client: &Client,
        served: &Served,
        namespace: &str,
        object_created: Option<Timestamp>,
    ) -> kube::Result<bool> {
        if let Some(crd) = self.crd(client, &served.crd_name()).await? {
            return Ok(predates(&crd, object_created));
        }
        let name = format!("{}.{}", served.resource.version, served.resource.group);
        let service = Api::<APIService>::all(client.clone()).get_opt(&name).await?;
        if !service
            .is_some_and(|it| serves_without_crd(&it) && predates(&it.metadata, object_created))
        {
            return Ok(false);
        }
        // A proxy in front of a server that is down can answer 404 to everything.
        let api = served.api::<DynamicObject>(client, Some(namespace));
        Ok(kinds::optional(api.list_metadata(&ListParams::default().limit(1)).await)?.is_some())
    }

    async fn crd(&self, client: &Client, name: &str) -> kube::Result<Option<ObjectMeta>> {
        let found_missing_at = Instant::now();
        let mut read = self.0.lock().await;
        if read.get(name).is_none_or(|(asked, _)| *asked < found_missing_at) {
            let asked = Instant::now();
            let crd =
                Api::<CustomResourceDefinition>::all(client.clone()).get_metadata_opt(name).await?;
            read.insert(name.to_owned(), (asked, crd.map(|crd| crd.metadata)));
        }
        Ok(read.get(name).and_then(|(_, crd)| crd.clone()))
    }
}

fn predates(api: &ObjectMeta, object_created: Option<Timestamp>) -> bool {
    let created = api.creation_timestamp.as_ref().filter(|_| api.deletion_timestamp.is_none());
    created.is_some_and(|created| object_created.is_none_or(|object| created.0 <= object))
}

/// A CRD has an APIService too, which outlives it for a moment.
fn serves_without_crd(service: &APIService) -> bool {
    let is_aggregated = service.spec.as_ref().is_some_and(|spec| spec.service.is_some());
    let labels = service.metadata.labels.as_ref();
    let managed = labels.and_then(|it| it.get("kube-aggregator.kubernetes.io/automanaged"));
    let is_built_in = managed.is_some_and(|value| value == "onstart");
    let mut conditions =
        service.status.iter().flat_map(|status| status.conditions.iter().flatten());
    (is_aggregated || is_built_in)
        && conditions.any(|it| it.type_ == "Available" && it.status == "True")
}
