//! `clusterwarden get`: one cluster in full.

use super::list::{action_style, connection_style, optional, pairs};
use crate::cli::hub::HubArgs;
use crate::cli::hub::instance::InstanceArgs;
use crate::cli::summary::Summary;
use crate::cli::summary::collect::{self, SummaryArgs};
use crate::cli::terminal::output;
use crate::cli::terminal::table::{self, Cell};
use crate::cli::{Outcome, choose_policy};
use crate::policy::Finding;

/// Show one cluster, with its connection state and findings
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
    let chosen = vec![instance.find(&all, &args.cluster)?.clone()];
    let probing = &args.summary.probing;
    for cluster in collect::summarise(&instance.client, chosen, &all, &policy, probing).await? {
        match args.output {
            Format::Text => output::print_styled(&describe(&cluster))?,
            Format::Json => output::print_json(&cluster)?,
            Format::Yaml => output::print_yaml(&cluster)?,
        }
    }
    Ok(Outcome::Fine)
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
            let action = action.as_str();
            let message = finding.explanation();
            format!("\n{style}{action}[{rule}]{style:#} {field}: {message}\n  fix: {fix}\n")
        });
    table::render(&rows) + &findings.collect::<String>()
}
