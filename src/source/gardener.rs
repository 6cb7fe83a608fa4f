//! Gardener's Shoots. They store no kubeconfig: one is issued on request, through a subresource.

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::kind::{Connecting, has_condition};
use super::{Connection, CredentialIssuer, Source, SourceContext};
use crate::api::{Problem, Reason};
use crate::cluster::config::{Config, Tls};
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, kubeconfig, pem};
use crate::config::GARDENER_SHOOT;
use crate::config::pattern::any_matches;
use crate::policy::Policy;

/// The shortest that Gardener grants. The credential is used at once, and never stored.
const CREDENTIAL_SECONDS: u32 = 600;

pub struct Gardener;

impl Source for Gardener {
    fn name(&self) -> &str {
        "gardener"
    }

    fn serves(&self, source: &SourceRef, policy: &Policy) -> bool {
        source.is(GARDENER_SHOOT) && !self.discovered_kinds(policy).is_empty()
    }

    fn discovered_kinds<'a>(&'a self, policy: &'a Policy) -> Vec<(&'a str, &'a str)> {
        let is_on = !policy.spec.sources.gardener.namespaces.is_empty();
        Vec::from_iter(is_on.then_some(GARDENER_SHOOT))
    }

    fn is_selected(&self, source: &SourceRef, labels: &Metadata, policy: &Policy) -> bool {
        let settings = &policy.spec.sources.gardener;
        any_matches(&settings.namespaces, &source.namespace) && settings.selector.matches(labels)
    }

    fn connection<'a>(
        &'a self,
        shoot: &'a DynamicObject,
        context: &'a SourceContext,
    ) -> Connecting<'a> {
        Box::pin(connection(shoot, context))
    }

    fn relevant_status(&self, shoot: &DynamicObject) -> Value {
        let rotation = &shoot.data["status"]["credentials"]["rotation"]["certificateAuthorities"];
        json!([is_available(shoot), address(shoot), rotation["phase"]])
    }
}

fn is_available(shoot: &DynamicObject) -> bool {
    has_condition(shoot, "APIServerAvailable") && shoot.data["status"]["hibernated"] != true
}

/// A Shoot without a domain has no external one. Its other addresses are not under its own CA.
fn address(shoot: &DynamicObject) -> Option<&str> {
    let addresses = shoot.data["status"]["advertisedAddresses"].as_array()?;
    let named = |name| addresses.iter().find(|address| address["name"] == name);
    ["external", "internal", "unmanaged"].into_iter().find_map(named)?["url"].as_str()
}

async fn connection(
    shoot: &DynamicObject,
    context: &SourceContext<'_>,
) -> Result<Connection, Problem> {
    let SourceContext { namespace, policy, .. } = *context;
    // The credential is requested with our identity, and not with that of the registration's author.
    if !any_matches(&policy.spec.sources.gardener.namespaces, namespace) {
        return Err(Reason::SourceRefused.because(format!(
            "list namespace {namespace} under sources.gardener.namespaces in the policy"
        )));
    }
    let waiting = |what: &str| Reason::SourceNotReady.because(format!("waiting for {what}"));
    if !context.is_registered && !is_available(shoot) {
        return Err(waiting("the Shoot's API server to be available"));
    }
    let server = address(shoot).ok_or_else(|| waiting("the Shoot's address"))?;
    let name = shoot.name_any();
    let bundle = format!("{name}.ca-cluster");
    let found = Api::<ConfigMap>::namespaced(context.secrets.client.clone(), namespace)
        .get_opt(&bundle)
        .await?;
    // No watch tells of the ConfigMap, so this reason has to be one that is retried.
    let ca = found.and_then(|it| it.data?.remove("ca.crt")).ok_or_else(|| {
        Reason::HubError.because(format!("waiting for ca.crt in ConfigMap {namespace}/{bundle}"))
    })?;
    let (group, _) = GARDENER_SHOOT;
    let path =
        format!("/apis/{group}/v1beta1/namespaces/{namespace}/shoots/{name}/adminkubeconfig");
    Ok(Connection {
        server: server.to_owned().into(),
        config: Config {
            tls: Tls { ca: Vec::from(ca).into(), ..Tls::default() },
            ..Config::default()
        },
        issuer: Some(Arc::new(AdminKubeconfig { path })),
        ..Connection::default()
    })
}

#[derive(Debug)]
struct AdminKubeconfig {
    path: String,
}

impl CredentialIssuer for AdminKubeconfig {
    fn issue<'a>(&'a self, hub: &'a Client) -> BoxFuture<'a, Result<Config, Problem>> {
        let body = json!({
            "apiVersion": "authentication.gardener.cloud/v1alpha1",
            "kind": "AdminKubeconfigRequest",
            "spec": {"expirationSeconds": CREDENTIAL_SECONDS},
        });
        let request = http::Request::post(&self.path).header("content-type", "application/json");
        Box::pin(async move {
            let request = request.body(body.to_string().into()).map_err(kube::Error::HttpError)?;
            // Decoded here, since the client's own errors would quote the answer.
            let answer: Value =
                serde_json::from_str(&hub.request_text(request).await?).unwrap_or_default();
            let bytes = answer["status"]["kubeconfig"].as_str().and_then(pem::decode_base64);
            let context =
                kubeconfig::resolve(&bytes.unwrap_or_default(), None).map_err(|error| {
                    Reason::AccessFailed
                        .because(format!("Gardener issued no usable kubeconfig: {error}"))
                })?;
            Ok(context.config)
        })
    }
}
