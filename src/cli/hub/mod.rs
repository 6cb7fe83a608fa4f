//! All that talks to the hub. This file finds the hub as kubectl would.

pub mod installed;
pub mod instance;
pub mod leader;
pub mod live;
pub mod writer;

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use secrecy::ExposeSecret;

use crate::cluster::config::Tls;
use crate::cluster::{pem, text};
use crate::k8s::{self, api_error};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct HubArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context of the hub, where Argo CD runs
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The user to impersonate on the hub
    #[arg(long = "as", global = true, value_name = "USER")]
    user: Option<String>,
    /// A group to impersonate; can be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    groups: Vec<String>,
}

impl HubArgs {
    pub async fn config(&self) -> anyhow::Result<Config> {
        ensure!(self.user.is_some() || self.groups.is_empty(), "--as-group needs --as");
        let mut config = self.own_config().await?;
        if self.user.is_some() {
            config.auth_info.impersonate.clone_from(&self.user);
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        Ok(config)
    }

    /// For `check`, whose --as only says whom to judge the manifests for.
    pub fn without_impersonation(self) -> Self {
        Self { user: None, groups: Vec::new(), ..self }
    }

    async fn own_config(&self) -> anyhow::Result<Config> {
        let Some(kubeconfig) = self.read_kubeconfig()? else {
            if let Some(context) = &self.context {
                bail!(
                    "there is no kubeconfig in which to find context {context}; pass --kubeconfig"
                );
            }
            return Config::incluster().map_err(|_| {
                anyhow!("there is no kubeconfig, and this is not a pod; pass --kubeconfig or set KUBECONFIG")
            });
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .context("cannot use the kubeconfig")
    }

    pub fn with_context(&self, context: Option<&str>) -> Self {
        let context = context.map(String::from).or_else(|| self.context.clone());
        Self { context, ..self.clone() }
    }

    pub fn read_kubeconfig(&self) -> anyhow::Result<Option<Kubeconfig>> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let mut paths: Vec<_> = match listed {
            Some(list) => std::env::split_paths(&list).collect(),
            None => {
                std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect()
            }
        };
        paths.retain(|path| path.exists());
        let mut merged: Option<Kubeconfig> = None;
        for path in self.kubeconfig.clone().map_or(paths, |path| vec![path]) {
            let name = path.display();
            let next = Kubeconfig::read_from(&path).map_err(|error| match error {
                KubeconfigError::ReadConfig(cause, _) => anyhow!("cannot read {name}: {cause}"),
                // The parser's own message quotes the lines around the fault, tokens included.
                KubeconfigError::Parse(cause) => match cause.location() {
                    Some(place) => {
                        anyhow!("{name}:{}: this is not a valid kubeconfig", place.line())
                    }
                    None => anyhow!("{name} is not a valid kubeconfig"),
                },
                _ => anyhow!("{name} is not a valid kubeconfig"),
            })?;
            merged = Some(match merged {
                Some(merged) => merged.merge(next)?,
                None => next,
            });
        }
        Ok(merged)
    }
}

/// Acts as the user, and so may run their credential plugin and read the files that they name.
pub fn client(config: Config) -> anyhow::Result<Client> {
    let user = &config.auth_info;
    // Only kube's own TLS takes a certificate from a plugin, and follows a Pod's CA file.
    let tls = if user.exec.is_some() || config.root_cert_file.is_some() {
        config.rustls_client_config().map_err(|error| unusable(api_error::describe(&error)))?
    } else {
        let key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let tls = Tls {
            insecure: config.accept_invalid_certs,
            server_name: config.tls_server_name.clone().unwrap_or_default(),
            ca: pem::bundle_of(config.root_cert.as_deref().unwrap_or_default()).into(),
            cert: inline_or_file(
                user.client_certificate_data.as_deref(),
                user.client_certificate.as_deref(),
            )?
            .into(),
            key: inline_or_file(key, user.client_key.as_deref())?.into(),
        };
        k8s::client::tls_config(&tls).map_err(unusable)?
    };
    let transport = k8s::client::transport(&config, tls).map_err(unusable)?;
    Ok(k8s::client::for_hub(transport, &config.default_namespace))
}

fn unusable(cause: impl ToString) -> anyhow::Error {
    anyhow!("cannot use the kubeconfig's credentials: {}", text::shorten(&cause.to_string(), 300))
}

/// A kubeconfig gives each certificate and key in one of two ways.
pub fn inline_or_file(base64: Option<&str>, path: Option<&str>) -> anyhow::Result<Vec<u8>> {
    match (base64, path) {
        (Some(data), _) => pem::decode_base64(data.trim())
            .context("a certificate or key in the kubeconfig is not base64"),
        (None, Some(path)) => std::fs::read(path).with_context(|| format!("cannot read {path}")),
        (None, None) => Ok(Vec::new()),
    }
}
