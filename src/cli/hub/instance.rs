//! The cluster Secrets of one Argo CD instance, for the commands that operate on them.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};

use crate::cli::hub::{HubArgs, client, live};
use crate::cli::summary;
use crate::cluster::{RawSecret, address, field, keys, text};
use crate::k8s::api_error;
use crate::webhook::self_test;

const READ_DEADLINE: Duration = Duration::from_secs(30);

pub struct Instance {
    pub client: Client,
    pub namespace: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);

#[derive(clap::Args)]
pub struct InstanceArgs {
    /// Argo CD's namespace
    #[arg(short, long, default_value = "argocd", value_parser = namespace)]
    namespace: String,
}

pub fn namespace(name: &str) -> Result<String, &'static str> {
    let valid = text::is_dns_label(name).then(|| name.to_owned());
    valid.ok_or("a namespace's name is lower-case letters, digits and dashes")
}

/// The config for a command, which gives up on an API server that falls silent.
pub async fn timed_config(args: &HubArgs) -> Result<kube::Config> {
    let mut config = args.config().await?;
    config.read_timeout = Some(READ_DEADLINE);
    Ok(config)
}

impl InstanceArgs {
    pub async fn connect(&self, hub: &HubArgs) -> Result<Instance> {
        Ok(Instance {
            client: client(timed_config(hub).await?)?,
            namespace: self.namespace.clone(),
        })
    }
}

impl Instance {
    pub fn api(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn secrets(&self) -> Result<Vec<RawSecret>> {
        live::read_cluster_secrets(&self.client, Some(&self.namespace), None).await
    }

    /// Finds a cluster by its Secret's name, its own name or its server.
    pub fn find<'a>(&self, secrets: &'a [RawSecret], wanted: &str) -> Result<&'a RawSecret> {
        if let Some(secret) = secrets.iter().find(|secret| secret.name == wanted) {
            return Ok(secret);
        }
        let is_wanted = |s: &&RawSecret| {
            s.text(field::NAME) == wanted || s.server() == wanted.trim_end_matches('/')
        };
        let shown = address::redact(wanted);
        match secrets.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
            [secret] => Ok(secret),
            [] => Err(self.not_found(secrets, wanted).into()),
            [first, second, ..] => {
                bail!("{shown} could be Secret {} or {}; name the Secret", first.name, second.name)
            }
        }
    }

    fn not_found(&self, secrets: &[RawSecret], wanted: &str) -> NotFound {
        let names: Vec<_> = secrets.iter().map(summary::name).collect();
        let advice = match text::closest(wanted, names.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean {meant}?"),
            None if secrets.is_empty() => "name Argo CD's with -n".into(),
            None => "`clusterwarden list` shows the clusters, and why any is missing".into(),
        };
        let (shown, namespace) = (address::redact(wanted), &self.namespace);
        NotFound(format!("there is no cluster {shown} in namespace {namespace}; {advice}"))
    }

    pub async fn annotate(&self, secret: &str, key: &str, value: &str) -> Result<()> {
        let patch =
            Patch::Merge(serde_json::json!({ "metadata": { "annotations": { key: value } } }));
        let patched = self.api().patch_metadata(secret, &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(failed(format!("annotate Secret {}/{secret}", self.namespace)))
    }
}

/// `doing` completes "cannot ...".
pub fn failed(doing: String) -> impl FnOnce(kube::Error) -> anyhow::Error {
    move |error| {
        let cause = api_error::describe(&error);
        anyhow!("cannot {doing}: {}", explain_outage(&cause).unwrap_or(cause))
    }
}

/// What to say in place of the API server's message, if that says that our webhook is down.
pub fn explain_outage(message: &str) -> Option<String> {
    self_test::call_failure(message).map(|_| {
        format!(
            "clusterwarden's webhook does not answer, so the hub refuses writes to cluster Secrets. \
             `clusterwarden doctor` says why. To break glass, repeat the command with `--as USER \
             --as-group {} --as-group GROUP`, where GROUP may write the Secret",
            keys::BREAK_GLASS_GROUP
        )
    })
}
