//! `clusterwarden doctor`: checks each part of an install on its own, so that none hides another.

mod admission;
mod install;
mod policy;
mod rights;
mod verdict;
mod workload;

use anyhow::bail;
use futures::FutureExt;
use futures::future::join_all;
use kube::Client;
use serde::Serialize;

use self::install::Install;
use self::verdict::{Status, Verdict};
use crate::cli::Outcome;
use crate::cli::hub::instance::{namespace, timed_config};
use crate::cli::hub::{self, HubArgs, installed};
use crate::cli::terminal::output::{self, FAINT, STRONG};
use crate::cluster::text;
use crate::k8s::api_error;

/// Check that the install works, part by part, and say how to repair each part that does not
///
/// It changes nothing: its only write is a dry run. A part that you may not read is reported as
/// unchecked. Exits with 1 if a part fails, and with 2 if the hub cannot be reached.
#[derive(clap::Args)]
pub struct Args {
    /// Argo CD's namespace [default: those of the policy's instances]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
    /// The namespace that clusterwarden itself is installed in [default: as its webhooks say]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    install_namespace: Option<String>,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Scripts depend on its keys and on the names of the parts, so none may change.
#[derive(Serialize)]
struct Report {
    healthy: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    part: &'static str,
    #[serde(flatten)]
    verdict: Verdict,
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let client = hub::client(timed_config(hub).await?)?;
    match client.list_core_api_versions().await {
        Err(error) if api_error::status(&error) == Some(401) => {
            bail!("the hub does not accept your credentials; log in again")
        }
        Err(error) if api_error::status(&error).is_none() => bail!(
            "cannot reach the hub: {}; check the network, and that --context and --kubeconfig name the hub",
            api_error::describe(&error)
        ),
        _ => {}
    }
    let checks = check_all(args.install_namespace, args.namespace, client).await;
    let report =
        Report { healthy: checks.iter().all(|it| it.verdict.status != Status::Failed), checks };
    match args.output {
        Format::Text => output::print_styled(&report.render())?,
        Format::Json => output::print_json(&report)?,
    }
    Ok(if report.healthy { Outcome::Fine } else { Outcome::Refused })
}

async fn check_all(
    namespace: Option<String>,
    instance: Option<String>,
    client: Client,
) -> Vec<Check> {
    let namespace = match namespace {
        Some(namespace) => namespace,
        None => installed::namespace(&client).await,
    };
    let install = &Install::read(client, namespace, instance).await;
    let parts = [
        ("crds", workload::crds(install).boxed_local()),
        ("replicas", workload::replicas(install).boxed_local()),
        ("leader", workload::leader(install).boxed_local()),
        ("mutating-webhook", admission::mutating(install).boxed_local()),
        ("validating-webhook", admission::validating(install).boxed_local()),
        ("certificates", admission::certificates(install).boxed_local()),
        ("denial", admission::denial(install).boxed_local()),
        ("policy", async { policy::policy(install) }.boxed_local()),
        ("guardrails", policy::guardrails(install).boxed_local()),
        ("rbac", rights::check(install).boxed_local()),
        ("argocd", policy::argo_cd(install).boxed_local()),
        ("registrations", policy::registrations(install).boxed_local()),
    ];
    let results = join_all(parts.map(async |(part, check)| (part, check.await))).await;
    let checks = results.into_iter().flat_map(|(part, verdicts)| {
        verdicts
            .unwrap_or_else(|verdict| vec![verdict])
            .into_iter()
            .map(move |verdict| Check { part, verdict })
    });
    checks.collect()
}

impl Report {
    fn render(&self) -> String {
        let width = self.checks.iter().map(|it| it.part.len()).max().unwrap_or_default();
        let mut page = String::new();
        for Check { part, verdict: Verdict { status, message, fix } } in &self.checks {
            let (style, word) = (status.style(), <&str>::from(status));
            page += &format!(
                "{style}{word:9}{style:#}  {STRONG}{part:width$}{STRONG:#}  {}\n",
                text::printable(message)
            );
            if let Some(fix) = fix {
                page += &format!(
                    "{:9}  {:width$}  {FAINT}fix:{FAINT:#} {}\n",
                    "",
                    "",
                    text::printable(fix)
                );
            }
        }
        let count = |status| self.checks.iter().filter(|it| it.verdict.status == status).count();
        let headline = match (self.healthy, count(Status::Unchecked)) {
            (false, _) => "The install does not work",
            (true, 0) => "The install works",
            (true, _) => "No fault was found in what could be checked",
        };
        format!(
            "{page}\n{headline}: {} ok, {}, {} failed, {} unchecked.\n",
            count(Status::Ok),
            text::count(count(Status::Warning), "warning"),
            count(Status::Failed),
            count(Status::Unchecked),
        )
    }
}
