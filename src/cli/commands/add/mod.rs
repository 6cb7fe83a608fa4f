//! `clusterwarden add`: registers a cluster from the user's kubeconfig.
//!
//! The user's own credential only sets the account up. It never reaches the Secret.

mod access;
mod draft;

use anyhow::Result;

use crate::cli::args::{self, MetadataArgs};
use crate::cli::hub::HubArgs;
use crate::cli::hub::instance::namespace;
use crate::cli::hub::writer::{Change, Writer, WriterArgs};
use crate::cli::summary::collect::ProbeArgs;
use crate::cli::terminal::{output, prompt};
use crate::cli::workload::Workload;
use crate::cli::{Outcome, refuse, summary};
use crate::cluster::address::{self, is_same_server};
use crate::cluster::grant::AddedGrant;
use crate::cluster::{ClusterSecret, field, grant, text};
use crate::forecast::Impact;
use crate::k8s::StoredSecret;
use crate::workload::connectivity::State;
use access::NewAccess;

/// Register a cluster from a context of your kubeconfig
///
/// This installs the account argocd-manager in the cluster, tests its token and writes the Secret.
/// Your own credential is never stored. Adding the same again changes nothing, and a refused or
/// failed attempt leaves nothing behind.
#[derive(clap::Args)]
pub struct Args {
    /// The kubeconfig context of the cluster to add
    #[arg(value_name = "CONTEXT")]
    cluster_context: String,
    /// The kubeconfig context of the hub [default: --context, or the current one]
    #[arg(long, value_name = "NAME")]
    hub_context: Option<String>,
    /// The cluster's name in Argo CD [default: the context's]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    metadata: MetadataArgs,
    /// Scope the cluster to this AppProject
    #[arg(long)]
    project: Option<String>,
    /// Pin the cluster to this application controller shard
    #[arg(long)]
    shard: Option<u32>,
    /// Limit Argo CD, and its account, to these namespaces
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<String>,
    /// The cluster's namespace for the account and its token [default: where they are, or kube-system]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    system_namespace: Option<String>,
    /// The address at which Argo CD reaches the cluster [default: the context's]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// The context is the hub itself, which Argo CD reaches at its in-cluster address
    #[arg(long, conflicts_with = "server")]
    in_cluster: bool,
    /// If the cluster is registered differently, change it. This clears --project, --shard and
    /// --namespaces if they are left out
    #[arg(long)]
    upsert: bool,
    /// Do not ask before an upsert clears a field or affects Applications
    #[arg(short, long)]
    yes: bool,
    /// Print the Secret, with its credentials redacted
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    writer: WriterArgs,
    #[command(flatten)]
    probing: ProbeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub async fn run(args: Args, hub: &HubArgs) -> Result<Outcome> {
    let hub = &hub.with_context(args.hub_context.as_deref());
    let workload = Workload::find(hub, &args.cluster_context).await?;
    let writer = args.writer.open(hub).await?;
    if args.in_cluster && !workload.is_hub(&writer.instance.client).await? {
        let context = &args.cluster_context;
        let fix = "leave out --in-cluster, or name the hub with --hub-context";
        refuse!("context {context} is not the hub; {fix}");
    }
    let stored = existing_secret(&writer, args.server(&workload), args.name()).await?;
    let old = stored.as_ref().map(|stored| &stored.secret);
    let draft = draft::secret(&args, &workload, &writer.instance.namespace, old);
    let next = writer.with_defaults(draft, old);
    let new_access = NewAccess { args: &args, workload: &workload, writer: &writer, hub };
    let Some(stored) = &stored else {
        let added = new_access.run(None, &next).await?;
        return report(&args, &writer, &added, "added");
    };

    let old = &stored.secret;
    let mut differences = old.differences(&next);
    let added = AddedGrant::of(old);
    let is_in_place =
        added.as_ref().is_some_and(|it| it.grant.namespace() == args.system_namespace(Some(old)));
    let is_same_access = is_in_place && args::is_same_connection(old, &next);
    let keeps_token = is_same_access && !is_rejected(&args, &workload, old).await;
    if !keeps_token {
        differences.push("credential".into());
    }
    let changed = differences.join(", ");
    if differences.is_empty() {
        return report(&args, &writer, old, "unchanged");
    } else if !args.upsert {
        let title = summary::title(old);
        let fix = "pass --upsert to change it";
        refuse!("{title} exists, and differs in {changed}; {fix}");
    }
    let updated = if keeps_token {
        let change = Change::Update(stored, &next);
        confirm(&args, &writer, Some(old), writer.review(change).await?)?;
        writer.commit(change).await?;
        next
    } else {
        let updated = new_access.run(Some(stored), &next).await?;
        if let Some(added) = added.filter(|_| !writer.dry_run) {
            added.revoke(old, &writer, hub).await?;
        }
        updated
    };
    report(&args, &writer, &updated, &format!("updated: {changed}"))
}

/// Says what an upsert clears and what it costs, and asks on a terminal.
fn confirm(
    args: &Args,
    writer: &Writer,
    old: Option<&ClusterSecret>,
    impact: Option<Impact>,
) -> Result<()> {
    let left_out = [
        (field::PROJECT, args.project.is_none(), "no longer scoped to that project"),
        (field::SHARD, args.shard.is_none(), "no longer pinned"),
        (field::NAMESPACES, args.namespaces.is_empty(), "managed in every namespace"),
    ];
    let mut needs_answer = impact.as_ref().is_some_and(|impact| !impact.is_empty());
    for (path, is_left_out, result) in left_out {
        let value = old.map(|old| old.text(path)).filter(|it| is_left_out && !it.is_empty());
        if let Some(value) = value {
            let (key, value) = (field::leaf(path), text::quoted(&value));
            output::warning(format_args!(
                "--{key} is left out, so this clears {key} and the cluster is {result}; to keep \
                 it, pass --{key} {value}"
            ));
            needs_answer = true;
        }
    }
    impact.iter().for_each(prompt::show);
    if needs_answer && !args.yes && !writer.dry_run && prompt::can_ask() {
        prompt::ask("Go ahead?")?;
    }
    Ok(())
}

/// The Secret that already has this server or, failing that, this name.
async fn existing_secret(
    writer: &Writer,
    server: &str,
    name: &str,
) -> Result<Option<StoredSecret>> {
    let by_server = writer.secrets.iter().find(|secret| is_same_server(&secret.server(), server));
    let by_name = || writer.secrets.iter().find(|secret| secret.text(field::NAME) == name);
    let Some(found) = by_server.or_else(by_name) else { return Ok(None) };
    if let Some(record) = found.record() {
        let title = summary::title(found);
        let source = &record.source;
        let fix = match record.gone_since {
            Some(_) => {
                format!(
                    "that is gone, so first run {}",
                    super::rm::release_command(found, &record, &writer.policy)
                )
            }
            None => "change that".into(),
        };
        refuse!("{title} is generated from {source}; {fix}");
    }
    writer.read(&found.name).await.map(Some)
}

/// Whether the cluster has stopped accepting a token that `add` made earlier.
async fn is_rejected(args: &Args, workload: &Workload, old: &ClusterSecret) -> bool {
    let from_context = workload.endpoint.with_token(old.reading.config.token.clone());
    let found = args.probing.probe().run(&from_context, &old.namespaces()).await;
    matches!(found.state, State::Unauthorized | State::Forbidden | State::Expired)
}

fn report(args: &Args, writer: &Writer, secret: &ClusterSecret, done: &str) -> Result<Outcome> {
    match args.output {
        None => writer.announce(secret, done)?,
        Some(Format::Yaml) => output::print_yaml(&draft::redacted_manifest(secret))?,
        Some(Format::Json) => output::print_json(&draft::redacted_manifest(secret))?,
    }
    Ok(Outcome::Fine)
}

impl Args {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.cluster_context)
    }

    fn system_namespace(&self, old: Option<&ClusterSecret>) -> String {
        let before = old.and_then(|old| AddedGrant::of(old)?.grant.namespace);
        self.system_namespace.clone().or(before).unwrap_or_else(|| grant::DEFAULT_NAMESPACE.into())
    }

    fn server<'a>(&'a self, workload: &'a Workload) -> &'a str {
        match &self.server {
            _ if self.in_cluster => address::IN_CLUSTER,
            Some(server) => server.trim_end_matches('/'),
            None => workload.endpoint.server.expose(),
        }
    }
}
