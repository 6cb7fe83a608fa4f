//! A workload cluster, as a context of the user's own kubeconfig names it.

mod revoke;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Namespace;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, ResourceExt};

use crate::cli::hub::instance::failed;
use crate::cli::hub::{self, HubArgs};
use crate::cluster::config::{Config, Tls};
use crate::cluster::{Endpoint, Metadata, RawSecret, address, keys, pem, text};

pub struct Workload {
    /// Nothing in here comes from the context's user.
    pub endpoint: Endpoint,
    as_user: kube::Config,
}

impl Workload {
    pub async fn find(hub: &HubArgs, name: &str) -> anyhow::Result<Self> {
        let Some(kubeconfig) = hub.read_kubeconfig()? else {
            bail!("there is no kubeconfig in which to find context {name}; pass --kubeconfig");
        };
        let Some(context) = kubeconfig.contexts.iter().find(|context| context.name == name) else {
            let names = kubeconfig.contexts.iter().map(|context| &*context.name);
            let fix = match text::closest(name, names) {
                Some(near) => format!("did you mean {near}?"),
                None => "`kubectl config get-contexts` lists them".into(),
            };
            bail!("the kubeconfig has no context {name}; {fix}");
        };
        let wanted = context.context.as_ref().map(|context| &context.cluster);
        let entry = kubeconfig.clusters.iter().find(|entry| Some(&entry.name) == wanted);
        let cluster = entry.and_then(|entry| entry.cluster.clone()).unwrap_or_default();
        let options = KubeConfigOptions { context: Some(name.to_owned()), ..Default::default() };
        let as_user = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
        let as_user = as_user.with_context(|| format!("cannot use context {name}"))?;

        let insecure = cluster.insecure_skip_tls_verify.unwrap_or_default();
        let bundle = hub::inline_or_file(
            cluster.certificate_authority_data.as_deref(),
            cluster.certificate_authority.as_deref(),
        )?;
        let config = Config {
            proxy_url: cluster.proxy_url.unwrap_or_default().into(),
            disable_compression: cluster.disable_compression.unwrap_or_default(),
            tls: Tls {
                insecure,
                server_name: cluster.tls_server_name.unwrap_or_default(),
                ca: if insecure { Vec::new() } else { pem::bundle_of(&pem::certificates(&bundle)) }
                    .into(),
                ..Tls::default()
            },
            ..Config::default()
        };
        let server = cluster.server.unwrap_or_default().trim_end_matches('/').to_owned();
        Ok(Self { endpoint: Endpoint { server: server.into(), config }, as_user })
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        hub::client(self.as_user.clone())
    }

    pub async fn is_hub(&self, hub: &Client) -> anyhow::Result<bool> {
        let identify = async |client: Client| {
            let found = Api::<Namespace>::all(client).get_metadata("kube-system").await;
            let doing = "read namespace kube-system, to tell whether this is the hub";
            found.map(|namespace| namespace.uid()).map_err(failed(doing.into()))
        };
        Ok(identify(self.client()?).await? == identify(hub.clone()).await?)
    }
}

/// What a token Secret says of whom it is for.
pub async fn token_annotations(hub: &HubArgs, secret: &RawSecret) -> anyhow::Result<Metadata> {
    let hub = address::redact(&hub.config().await?.cluster_url.to_string());
    Ok([(keys::HUB.into(), hub), (keys::CLUSTER_SECRET.into(), secret.id())].into())
}
