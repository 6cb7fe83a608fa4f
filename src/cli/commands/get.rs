//! `clusterwarden get`: one cluster in full.

use anyhow::bail;
use kube::{Api, Client};
use serde_json::json;

use super::list::{action_style, connection_style, optional, pairs};
use crate::api::{ClusterRegistration, Reason};
use crate::cli::hub::instance::{InstanceArgs, NotFound};
use crate::cli::hub::{HubArgs, leader};
use crate::cli::summary::collect::{self, SummaryArgs};
use crate::cli::summary::missing::{self, Missing};
use crate::cli::summary::{self, Summary};
use crate::cli::terminal::output;
use crate::cli::terminal::table::{self, Cell};
use crate::cli::{Outcome, choose_policy, reasons};
use crate::cluster::text;
use crate::k8s::Key;
use crate::policy::Finding;

/// Show one cluster with its connection state and findings, or say why it is missing
///
/// For a cluster that Argo CD does not have, the exit status is 2.
#[derive(clap::Args)]
pub struct Args {
    /// The cluster, by name, server or Secret
    cluster: String,
    #[command(flatten)]
    instance: InstanceArgs,
    /// How to print it. No format shows a credential
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    summary: SummaryArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "wide")]
    Text,
    Json,
    Yaml,
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let policy = args.summary.policy.given()?;
    let instance = args.instance.connect(hub).await?;
    let all = instance.secrets().await?;
    let policy = choose_policy::given_or_installed(policy, &instance.client).await.policy;
    let client = &instance.client;
    let chosen = match instance.find(&all, &args.cluster) {
        Err(error) if error.is::<NotFound>() => {
            let missing = missing::find(client, Some(&instance.namespace), &all, &policy).await;
            return Err(explain_missing(&args, missing, client).await.err().unwrap_or(error));
        }
        found => found?.clone(),
    };
    if chosen.is_generated() {
        leader::warn_if_absent(client).await;
    }
    for cluster in
        collect::summarise(client, vec![chosen], &all, &policy, &args.summary.probing).await?
    {
        match args.output {
            Format::Text => {
                let status = registration_status(&cluster, client).await.unwrap_or_default();
                output::print_styled(&(describe(&cluster) + &status))?;
            }
            Format::Json => output::print_json(&cluster)?,
            Format::Yaml => output::print_yaml(&cluster)?,
        }
    }
    Ok(Outcome::Fine)
}

/// Fails if it has something to say of the cluster.
async fn explain_missing(args: &Args, all: Vec<Missing>, client: &Client) -> anyhow::Result<()> {
    let (found, others): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.is_called(&args.cluster));
    let Some(Missing { name, reason, .. }) = found.first() else {
        match text::closest(&args.cluster, others.iter().map(|it| &*it.name)) {
            Some(meant) if strsim::osa_distance(meant, &args.cluster) <= 2 => {
                bail!(
                    "there is no cluster {}; did you mean {meant}?",
                    summary::shown(&args.cluster)
                )
            }
            _ => return Ok(()),
        }
    };
    if found.iter().any(|it| it.registration.is_some()) {
        leader::warn_if_absent(client).await;
    }
    match args.output {
        Format::Text => output::print_styled(
            &Vec::from_iter(found.iter().map(|it| describe_missing(it))).join("\n"),
        )?,
        Format::Json => output::print_json(&json!({"missing": found}))?,
        Format::Yaml => output::print_yaml(&json!({"missing": found}))?,
    }
    bail!("Argo CD does not have cluster {name}: {reason}")
}

fn describe_missing(cluster: &Missing) -> String {
    let fields = [
        ("Name:", Some(&cluster.name)),
        ("Server:", cluster.server.as_ref()),
        ("Secret:", cluster.secret.as_ref()),
        ("Source:", cluster.source.as_ref()),
        ("Registration:", cluster.registration.as_ref()),
    ];
    let rows = fields
        .iter()
        .filter_map(|(label, value)| Some(vec![Cell::new(*label), Cell::new((*value)?)]));
    table::render(&Vec::from_iter(rows)) + &describe_reason(&cluster.reason, &cluster.message)
}

fn describe_reason(reason: &str, message: &str) -> String {
    let style = output::WARNING;
    let parts: String =
        missing::parts(&text::printable(message)).iter().map(|it| format!("  * {it}\n")).collect();
    let next = reasons::next_step(reason).map(|step| format!("Next step: {step}\n"));
    format!("\n{style}{}{style:#}\n{parts}{}", text::printable(reason), next.unwrap_or_default())
}

/// Why the Secret does not follow its source, if it does not and that can be read.
async fn registration_status(cluster: &Summary, client: &Client) -> Option<String> {
    let key = Key::parse(cluster.registration.as_ref()?)?;
    let api = Api::<ClusterRegistration>::namespaced(client.clone(), &key.namespace);
    let registration = api.get(&key.name).await.ok()?;
    let ready = registration.ready().filter(|it| it.reason != Reason::Registered.as_str())?;
    Some(describe_reason(&ready.reason, &ready.message))
}

fn describe(cluster: &Summary) -> String {
    let flag = |is_set| Cell::new(if is_set { "yes" } else { "no" });
    let connection = cluster.connection.as_ref();
    let connection = connection.map(|found| format!("{}: {}", found.state.as_str(), found.message));
    let namespaces = match (cluster.namespaces.join(","), cluster.cluster_resources) {
        (listed, _) if listed.is_empty() => "all".to_owned(),
        (listed, true) => format!("{listed}, and cluster-scoped resources"),
        (listed, false) => listed,
    };
    let fields = [
        ("Name", Cell::new(&cluster.name)),
        ("Server", Cell::new(&cluster.server)),
        ("Secret", Cell::new(format!("{}/{}", cluster.namespace, cluster.secret))),
        ("Source", optional(&cluster.source)),
        ("Registration", optional(&cluster.registration)),
        ("Managed by", optional(&cluster.managed_by)),
        ("Paused", flag(cluster.paused)),
        ("Protected", flag(cluster.protected)),
        ("Leaving", flag(cluster.leaving)),
        ("Held", optional(&cluster.held.map(|hold| hold.explanation()))),
        ("Project", optional(&cluster.project)),
        ("Namespaces", Cell::new(namespaces)),
        ("Shard", optional(&cluster.shard)),
        ("Labels", pairs(&cluster.labels)),
        ("Annotations", pairs(&cluster.annotations)),
        ("Credential", optional(&cluster.credential)),
        ("Expires", optional(&cluster.credential_expiry)),
        ("Connection", optional(&connection).styled(connection_style(cluster))),
        ("Version", optional(&cluster.kubernetes_version)),
    ];
    let rows = fields.map(|(label, value)| vec![Cell::new(format!("{label}:")), value]);
    let findings =
        cluster.findings.iter().map(|finding @ Finding { rule, action, field, fix, .. }| {
            let style = action_style(*action);
            let action = action.severity();
            let message = finding.explanation();
            format!("\n{style}{action}[{rule}]{style:#} {field}: {message}\n  fix: {fix}\n")
        });
    table::render(&rows) + &findings.collect::<String>()
}
