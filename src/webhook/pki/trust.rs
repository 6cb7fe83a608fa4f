//! The `caBundle` of our webhook configurations: the only thing in them that we ever write.

use json_patch::Patch;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use kube::api::{ApiResource, DynamicObject, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use crate::cluster::address::Url;
use crate::cluster::{keys, pem};

pub fn apis(client: &Client) -> [Api<DynamicObject>; 2] {
    let validating = ApiResource::erase::<ValidatingWebhookConfiguration>(&());
    let mutating = ApiResource::erase::<MutatingWebhookConfiguration>(&());
    [validating, mutating].map(|resource| Api::all_with(client.clone(), &resource))
}

pub struct Configuration {
    api: Api<DynamicObject>,
    resource_version: Option<String>,
    clients: Vec<WebhookClientConfig>,
}

/// The configurations that exist. We never create one, so that uninstalling leaves none behind.
pub async fn read(client: &Client) -> kube::Result<Vec<Configuration>> {
    let mut found = Vec::new();
    for api in apis(client) {
        let Some(object) = api.get_opt(keys::WEBHOOK_CONFIGURATION).await? else { continue };
        let webhooks = object.data["webhooks"].as_array().into_iter().flatten();
        let clients = webhooks
            .map(|hook| serde_json::from_value(hook["clientConfig"].clone()).unwrap_or_default());
        found.push(Configuration {
            clients: clients.collect(),
            resource_version: object.metadata.resource_version,
            api,
        });
    }
    Ok(found)
}

impl Configuration {
    /// The names by which the API server calls us.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        self.clients.iter().filter_map(|client| match &client.service {
            Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
            None => Some(Url::parse(client.url.as_ref()?).ok()?.host),
        })
    }

    pub fn bundle(&self) -> Option<String> {
        let bundles = self.clients.iter().filter_map(|client| client.ca_bundle.as_ref());
        bundles
            .map(|bundle| String::from_utf8_lossy(&bundle.0).into_owned())
            .find(|pem| !pem.is_empty())
    }

    /// Says whether it had to write.
    pub async fn publish(&self, bundle: &str) -> kube::Result<bool> {
        if self
            .clients
            .iter()
            .all(|c| c.ca_bundle.as_ref().is_some_and(|ca| ca.0 == bundle.as_bytes()))
        {
            return Ok(false);
        }
        let unchanged = json!({ "op": "replace", "path": "/metadata/resourceVersion", "value": self.resource_version });
        let additions = (0..self.clients.len()).map(|index| {
            let path = format!("/webhooks/{index}/clientConfig/caBundle");
            json!({ "op": "add", "path": path, "value": pem::encode_base64(bundle) })
        });
        let patch =
            serde_json::from_value::<Patch>([unchanged].into_iter().chain(additions).collect());
        let patch = kube::api::Patch::Json::<()>(patch.map_err(kube::Error::SerdeError)?);
        let params = PatchParams {
            field_manager: Some(keys::FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        self.api.patch(keys::WEBHOOK_CONFIGURATION, &params, &patch).await.map(|_| true)
    }
}
