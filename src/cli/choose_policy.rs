//! Finds the policy that a command judges by: in files, on the hub, or built in.

use std::fmt;
use std::path::PathBuf;

use kube::Client;
use serde::Serialize;

use crate::cli::hub::installed;
use crate::cli::terminal::output;
use crate::cluster::text;
use crate::k8s::reload;
use crate::policy::Policy;

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// A file or folder with at most one Policy, and any Guardrails; can be repeated [default: those
    /// of the hub, or offline the built-in policy]
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// Judge by the built-in policy, and not by the hub's
    #[arg(long, conflicts_with = "policy")]
    default_policy: bool,
}

/// Where a policy came from. Scripts depend on its keys in JSON, so none may change.
#[derive(Serialize)]
pub struct Origin {
    /// `built-in`, `files` or `hub`.
    pub source: &'static str,
    /// The files, or the ConfigMap as `namespace/name`.
    pub names: Vec<String>,
    pub guardrails: Vec<String>,
}

pub struct Chosen {
    pub policy: Policy,
    pub origin: Origin,
}

impl Chosen {
    pub fn new(policy: Policy, source: &'static str, names: Vec<String>) -> Self {
        policy
            .warnings
            .iter()
            .for_each(|warning| output::warning(format_args!("policy: {warning}")));
        let guardrails = policy.guardrails.iter().map(|it| it.name.clone()).collect();
        Self { policy, origin: Origin { source, names, guardrails } }
    }
}

impl PolicyArgs {
    /// The files, or else the built-in policy.
    pub fn offline(&self) -> anyhow::Result<Chosen> {
        let names = Vec::from_iter(self.policy.iter().map(|path| path.display().to_string()));
        let source = if names.is_empty() { "built-in" } else { "files" };
        Ok(Chosen::new(load(&self.policy)?, source, names))
    }

    /// The policy that the flags choose, or `None` for the hub's. Call it before connecting, since a
    /// bad file is the likelier mistake.
    pub fn given(&self) -> anyhow::Result<Option<Chosen>> {
        (self.default_policy || !self.policy.is_empty()).then(|| self.offline()).transpose()
    }
}

/// For a command that talks to a hub. It says which policy it uses, unless the user chose.
pub async fn given_or_installed(chosen: Option<Chosen>, client: &Client) -> Chosen {
    if let Some(chosen) = chosen {
        return chosen;
    }
    let chosen = installed::read(client).await;
    output::note(format_args!("using {}", chosen.origin));
    chosen
}

/// Without a file, the built-in defaults apply.
pub fn load(paths: &[PathBuf]) -> anyhow::Result<Policy> {
    let policy = Policy::from_files(&reload::read_all(paths)?)?;
    if let (None, [path]) = (&policy, paths) {
        let path = text::printable(&path.display().to_string()).into_owned();
        output::note(format_args!("{path} is empty, so the built-in default policy is used"));
    }
    Ok(policy.unwrap_or_default())
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.names.join(", ");
        match self.source {
            "hub" => write!(f, "the hub's Policy in ConfigMap {names}")?,
            "files" => write!(f, "the policy in {}", text::printable(&names))?,
            _ => f.write_str("the built-in default policy")?,
        }
        match &self.guardrails[..] {
            [] => Ok(()),
            [only] => write!(f, ", with Guardrail {only}"),
            few @ [_, _] | few @ [_, _, _] => write!(f, ", with Guardrails {}", few.join(", ")),
            many => write!(f, ", with {} Guardrails", many.len()),
        }
    }
}
