//! `clusterwarden release`: a person's go-ahead for what the reconciler is holding.

use crate::cli::Outcome;
use crate::cli::hub::HubArgs;
use crate::cli::hub::instance::InstanceArgs;
use crate::cli::terminal::{output, prompt};
use crate::cluster::record::{Hold, Record};
use crate::cluster::{RawSecret, keys, text};

/// Let a held removal, or a held change of labels, go ahead
///
/// Without a cluster or --all, this lists what is held and why.
#[derive(clap::Args)]
pub struct Args {
    /// Clusters, each by name, server or Secret
    #[arg(value_name = "CLUSTER")]
    clusters: Vec<String>,
    /// Release all that the removal budget holds. Other holds have to be named
    #[arg(long, conflicts_with = "clusters")]
    all: bool,
    /// Say what would be released, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// With --all, do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    instance: InstanceArgs,
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let instance = args.instance.connect(hub).await?;
    let secrets = instance.secrets().await?;
    let hold = |secret: &RawSecret| secret.record()?.held;
    let lists = args.clusters.is_empty() && !args.all;
    let is_selected =
        |secret: &&RawSecret| hold(secret).is_some_and(|it| lists || it == Hold::Budget);
    let chosen: Vec<_> = match &args.clusters[..] {
        [] => secrets.iter().filter(is_selected).collect(),
        named => named.iter().map(|it| instance.find(&secrets, it)).collect::<Result<_, _>>()?,
    };
    if chosen.is_empty() {
        let by = if lists { "" } else { " by the budget" };
        output::note(format_args!("nothing is held{by} in namespace {}", instance.namespace));
    }
    if args.all && !chosen.is_empty() && !args.yes && !args.dry_run && prompt::can_ask() {
        for (secret, record) in chosen.iter().filter_map(|it| Some((it, it.record()?))) {
            output::list_item(describe(&secret.name, &record));
        }
        prompt::ask(&format!("Release {}?", text::count(chosen.len(), "cluster")))?;
    }
    let mut outcome = Outcome::Fine;
    for secret in chosen {
        let name = &secret.name;
        let waiting =
            secret.record().filter(|record| record.held.is_some() || record.gone_since.is_some());
        let refusal = match waiting.map(|record| (record.held, record)) {
            Some((Some(_), record)) if lists => {
                output::print(format!("{}\n", text::printable(&describe(name, &record))))?;
                continue;
            }
            Some((Some(Hold::Protected), record))
                if record.gone_since.is_none()
                    && record.owns.annotations.contains(keys::PROTECTED) =>
            {
                format!(
                    "{name} is protected by its ClusterRegistration, whose status says how to lift that"
                )
            }
            Some((Some(hold @ Hold::Protected), _)) => {
                let remedy = hold.remedy(&secret.namespace, name);
                format!("{name} is protected; to lift that, run {remedy}")
            }
            Some(_) if args.dry_run => {
                output::print(format!("{name} released (dry run)\n"))?;
                continue;
            }
            Some(_) => {
                instance.annotate(name, keys::RELEASE, "true").await?;
                output::print(format!("{name} released\n"))?;
                continue;
            }
            None => format!("nothing is held on {name}"),
        };
        output::error(refusal);
        outcome = Outcome::Refused;
    }
    Ok(outcome)
}

fn describe(name: &str, record: &Record) -> String {
    let what = if record.gone_since.is_some() { "removal" } else { "change" };
    let why = record.held.map(Hold::explanation).unwrap_or_default();
    format!("{name}: {what} held, as {why} (from {})", record.source)
}
