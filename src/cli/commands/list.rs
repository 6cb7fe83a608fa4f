//! `clusterwarden list`: every cluster and its health, a line each.

use anstyle::Style;
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::hub::instance::InstanceArgs;
use crate::cli::hub::{HubArgs, leader, live};
use crate::cli::summary::collect::{self, SummaryArgs};
use crate::cli::summary::missing::{self, Missing};
use crate::cli::summary::{self, Summary};
use crate::cli::terminal::output;
use crate::cli::terminal::table::{self, Cell};
use crate::cli::{Outcome, choose_policy};
use crate::cluster::{Metadata, RawSecret, keys, text};
use crate::policy::Action;

/// List the clusters, with their connection state and findings
///
/// Each connection is tested from this machine, with the Secret's own credential. Exec and cloud
/// credentials are never run. A cluster that is asked for but not registered is listed with the
/// reason. The exit status does not depend on the clusters' health.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    instance: InstanceArgs,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Only the clusters with these labels, as in env=prod,tier!=edge
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// How to print them. No format shows a credential
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    summary: SummaryArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Wide,
    /// The name of each registered cluster. No connection is tested
    Name,
    Json,
    Yaml,
}

#[derive(Serialize)]
struct Document<'a> {
    clusters: &'a [Summary],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    missing: &'a [Missing],
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let policy = args.summary.policy.given()?;
    let instance = args.instance.connect(hub).await?;
    let namespace = Some(&*instance.namespace).filter(|_| !args.all_namespaces);
    let all = live::read_cluster_secrets(&instance.client, namespace, None).await?;
    let policy = choose_policy::given_or_installed(policy, &instance.client).await.policy;
    let selector = args.selector.as_deref().filter(|selector| !selector.is_empty());
    let chosen = match selector {
        Some(_) => live::read_cluster_secrets(&instance.client, namespace, selector).await?,
        None => all.clone(),
    };
    if args.output == Format::Name {
        let mut names: Vec<_> = chosen.iter().map(|it| summary::name(it) + "\n").collect();
        names.sort();
        output::print(names.concat())?;
        return Ok(Outcome::Fine);
    }
    let mut missing = missing::find(&instance.client, namespace, &all, &policy).await;
    if all.is_empty() && missing.is_empty() {
        let fix = "name Argo CD's namespace with -n, and the hub with --context";
        output::note(format_args!("there are no clusters in {}; {fix}", live::scope(namespace)));
    } else if chosen.is_empty() && selector.is_some() {
        output::note("no cluster matches the selector");
    }
    if !missing.is_empty() {
        let advice = if selector.is_some() {
            "list without -l to see which"
        } else {
            "`clusterwarden get NAME` says what to do"
        };
        output::note(format_args!(
            "Argo CD lacks {}; {advice}",
            text::count(missing.len(), "cluster")
        ));
    }
    if chosen.iter().any(RawSecret::is_generated)
        || missing.iter().any(|it| it.registration.is_some())
    {
        leader::warn_if_absent(&instance.client).await;
    }
    // A cluster has no labels to select by until it has a Secret.
    missing.retain(|_| selector.is_none());
    let clusters =
        &collect::summarise(&instance.client, chosen, &all, &policy, &args.summary.probing).await?;
    let document = Document { clusters, missing: &missing };
    match args.output {
        Format::Json => output::print_json(&document)?,
        Format::Yaml => output::print_yaml(&document)?,
        _ if clusters.is_empty() && missing.is_empty() => {}
        format => output::print_styled(&render(&document, args.all_namespaces, format))?,
    }
    Ok(Outcome::Fine)
}

type Column = (&'static str, fn(&Summary) -> Cell);

const NAMESPACE: &[Column] = &[("NAMESPACE", |cluster| Cell::new(&cluster.namespace))];
const USUAL: &[Column] = &[
    ("NAME", |cluster| Cell::new(&cluster.name)),
    ("SERVER", |cluster| Cell::new(&cluster.server)),
    ("SOURCE", |cluster| source(&cluster.source)),
    ("MANAGED-BY", manager),
    ("PROJECT", |cluster| optional(&cluster.project)),
    ("CONNECTION", connection),
    ("VERSION", |cluster| optional(&cluster.kubernetes_version)),
    ("EXPIRES", |cluster| {
        optional(&cluster.credential_expiry.map(|end| time_left(end, Timestamp::now())))
    }),
    ("FINDINGS", findings),
];
const WIDE: &[Column] = &[
    ("SECRET", |cluster| Cell::new(&cluster.secret)),
    ("CREDENTIAL", |cluster| optional(&cluster.credential)),
    ("SHARD", |cluster| optional(&cluster.shard)),
    ("NAMESPACES", |cluster| Cell::new(cluster.namespaces.join(","))),
    ("LABELS", |cluster| pairs(&cluster.labels)),
    ("DETAIL", |cluster| optional(&cluster.connection.as_ref().map(|found| &found.message))),
];

fn render(
    Document { clusters, missing }: &Document,
    all_namespaces: bool,
    format: Format,
) -> String {
    let groups = [(all_namespaces, NAMESPACE), (true, USUAL), (format == Format::Wide, WIDE)];
    let columns = || groups.iter().filter(|(shown, _)| *shown).flat_map(|(_, columns)| *columns);
    let header = columns().map(|(title, _)| Cell::new(*title).styled(output::STRONG)).collect();
    let rows = clusters.iter().map(|cluster| columns().map(|(_, cell)| cell(cluster)).collect());
    let missing =
        missing.iter().map(|it| columns().map(|(title, _)| missing_cell(it, title)).collect());
    table::render(&[header].into_iter().chain(rows).chain(missing).collect::<Vec<_>>())
}

fn missing_cell(cluster: &Missing, column: &str) -> Cell {
    match column {
        "NAME" => Cell::new(&cluster.name),
        "SERVER" => optional(&cluster.server),
        "SOURCE" => source(&cluster.source),
        "CONNECTION" => Cell::new(&cluster.reason).styled(output::WARNING),
        "FINDINGS" => {
            let parts = missing::parts(&cluster.message);
            Cell::new(Vec::from_iter(parts.iter().filter_map(|it| missing::rule_of(it))).join(","))
        }
        "DETAIL" => Cell::new(&cluster.message),
        _ => Cell::new(""),
    }
}

pub fn optional(value: &Option<impl ToString>) -> Cell {
    Cell::new(value.as_ref().map(ToString::to_string).unwrap_or_default())
}

pub fn pairs(metadata: &Metadata) -> Cell {
    let pairs = metadata.iter().map(|(key, value)| format!("{key}={value}"));
    Cell::new(pairs.collect::<Vec<_>>().join(","))
}

fn source(source: &Option<String>) -> Cell {
    optional(&source.as_ref().map(|source| source.replace(' ', "/")))
}

fn manager(cluster: &Summary) -> Cell {
    let state = match cluster {
        Summary { paused: true, .. } => "paused",
        Summary { held: Some(_), .. } => "held",
        Summary { leaving: true, .. } => "leaving",
        _ => return optional(&cluster.managed_by),
    };
    Cell::new(format!("{},{state}", keys::MANAGED_BY_US)).styled(output::WARNING)
}

fn connection(cluster: &Summary) -> Cell {
    let state = cluster.connection.as_ref().map(|found| found.state);
    optional(&state.map(|state| state.as_str())).styled(connection_style(cluster))
}

pub fn connection_style(cluster: &Summary) -> Style {
    match cluster.connection.as_ref().and_then(|found| found.state.verdict()) {
        Some(true) => output::GOOD,
        Some(false) => output::ERROR,
        None => Style::new(),
    }
}

fn findings(cluster: &Summary) -> Cell {
    let mut rules: Vec<_> = cluster.findings.iter().map(|finding| &*finding.rule).collect();
    rules.dedup();
    let worst = cluster.findings.first().map(|finding| action_style(finding.action));
    Cell::new(rules.join(",")).styled(worst.unwrap_or_default())
}

pub fn action_style(action: Action) -> Style {
    match action {
        Action::Deny => output::ERROR,
        Action::Warn => output::WARNING,
    }
}

fn time_left(end: Timestamp, now: Timestamp) -> String {
    let left = end.duration_since(now);
    match left.as_hours() {
        _ if left.is_negative() => "expired".into(),
        ..2 => format!("{}m", left.as_mins()),
        hours @ ..48 => format!("{hours}h"),
        hours => format!("{}d", hours / 24),
    }
}
