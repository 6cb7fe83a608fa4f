//! Finds the hub as kubectl would.

use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use crate::cluster::text;
use crate::runtime::api_error;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct HubArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the pod's own account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context of the hub, where Argo CD runs
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl HubArgs {
    pub async fn config(&self) -> anyhow::Result<Config> {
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
        Self { kubeconfig: self.kubeconfig.clone(), context }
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

pub fn client(config: Config) -> anyhow::Result<Client> {
    Client::try_from(config).map_err(|error| {
        anyhow!(
            "cannot use the hub's credentials: {}",
            text::shorten(&api_error::describe(&error), 300)
        )
    })
}
