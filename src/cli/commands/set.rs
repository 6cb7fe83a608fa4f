//! `clusterwarden set`: edits a cluster, and keeps all that it is not asked to change.

use anyhow::{Result, bail};

use crate::cli::args::{self, MetadataArgs};
use crate::cli::bulk::{Operation, Plan, TargetArgs};
use crate::cli::hub::HubArgs;
use crate::cli::hub::writer::{Change, Writer, WriterArgs};
use crate::cli::summary::collect::ProbeArgs;
use crate::cli::terminal::interrupt::Interrupt;
use crate::cli::terminal::output;
use crate::cli::{Outcome, refuse};
use crate::cluster::grant::AddedGrant;
use crate::cluster::{ClusterSecret, RawSecret, address, field};
use crate::k8s::StoredSecret;
use crate::workload::connectivity::State;

/// Change a cluster's labels and fields
///
/// Labels and annotations are merged. An empty value clears a field. A changed connection is
/// tested first, and on a terminal a change that affects Applications is confirmed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    metadata: MetadataArgs,
    /// The cluster's name in Argo CD
    #[arg(long, conflicts_with = "selector")]
    name: Option<String>,
    /// The address at which Argo CD reaches the cluster
    #[arg(long, value_name = "URL", conflicts_with = "selector")]
    server: Option<String>,
    /// The AppProject that the cluster is scoped to
    #[arg(long)]
    project: Option<String>,
    /// The application controller shard that the cluster is pinned to
    #[arg(long)]
    shard: Option<String>,
    /// The namespaces that Argo CD is limited to
    #[arg(long, value_name = "A,B")]
    namespaces: Option<String>,
    /// With namespaces, whether Argo CD manages cluster-scoped resources too
    #[arg(long, value_name = "BOOL")]
    cluster_resources: Option<bool>,
    #[command(flatten)]
    writer: WriterArgs,
    #[command(flatten)]
    probing: ProbeArgs,
}

impl Args {
    fn fields(&self) -> Vec<(&'static str, String)> {
        let all = [
            (field::NAME, self.name.clone()),
            (field::SERVER, self.server.clone()),
            (field::PROJECT, self.project.clone()),
            (field::SHARD, self.shard.clone()),
            (field::NAMESPACES, self.namespaces.clone()),
            (field::CLUSTER_RESOURCES, self.cluster_resources.map(|is_set| is_set.to_string())),
        ];
        all.into_iter().filter_map(|(path, value)| Some((path, value?))).collect()
    }
}

pub async fn run(args: Args, hub: &HubArgs) -> Result<Outcome> {
    if args.metadata.is_empty() && args.fields().is_empty() {
        bail!("nothing to set; pass an option such as --label env=prod");
    }
    let writer = &args.writer.open(hub).await?;
    args.targets.run(writer, &Set { args: &args, writer }).await
}

struct Set<'a> {
    args: &'a Args,
    writer: &'a Writer,
}

impl Operation for Set<'_> {
    type Change = ClusterSecret;

    fn done(&self) -> &'static str {
        "updated"
    }

    async fn plan(&self, stored: &StoredSecret) -> Result<Plan<ClusterSecret>> {
        let Self { args, writer } = *self;
        let old = &stored.secret;
        let mut asked = old.raw().clone();
        args.metadata.apply(&mut asked);
        args.fields().into_iter().for_each(|(path, value)| asked.set(path, value));
        let next = writer.with_defaults(asked.clone(), Some(old));
        refuse_removing_defaults(old, &asked, &next)?;
        if old.differences(&next).is_empty() {
            return Ok(Plan::Unchanged("unchanged"));
        }
        keep_within_account(old, &next)?;

        // The policy comes first, since the test sends the credential to the new address.
        let review = writer.review_silently(Change::Update(stored, &next)).await?;
        if !args.probing.no_probe && !args::is_same_connection(old, &next) {
            test_connection(&next, &args.probing).await?;
        }
        Ok(Plan::Change(next, review))
    }

    async fn apply(
        &self,
        stored: &StoredSecret,
        next: ClusterSecret,
        _: &Interrupt,
    ) -> Result<String> {
        self.writer.commit(Change::Update(stored, &next)).await?;
        Ok(format!("updated: {}", stored.secret.differences(&next).join(", ")))
    }
}

fn refuse_removing_defaults(old: &RawSecret, asked: &RawSecret, next: &RawSecret) -> Result<()> {
    let maps = [
        ("label", &old.labels, &asked.labels, &next.labels),
        ("annotation", &old.annotations, &asked.annotations, &next.annotations),
    ];
    for (noun, old, asked, next) in maps {
        if let Some(key) =
            old.keys().find(|key| !asked.contains_key(*key) && next.contains_key(*key))
        {
            refuse!("the webhook would put {noun} {key} back; give it another value instead");
        }
    }
    Ok(())
}

/// An account that `add` limited to some namespaces has no rights elsewhere, and keeps its own.
fn keep_within_account(old: &ClusterSecret, next: &ClusterSecret) -> Result<()> {
    let Some(added) = AddedGrant::of(old).filter(|added| added.grant.dedicated) else {
        return Ok(());
    };
    let (before, after) = (old.namespaces(), next.namespaces());
    let remedy =
        format!("run `clusterwarden add {} --upsert` with the new --namespaces", added.context);
    let is_wider =
        after.is_empty() && !before.is_empty() || after.iter().any(|name| !before.contains(name));
    if is_wider || next.cluster_resources() && !old.cluster_resources() {
        refuse!("its account is limited to namespaces; to widen that, {remedy}");
    }
    if after.len() < before.len() {
        output::note(format_args!("its account keeps its rights; to narrow those too, {remedy}"));
    }
    Ok(())
}

async fn test_connection(next: &ClusterSecret, probing: &ProbeArgs) -> Result<()> {
    let found = probing.probe().secret(next).await;
    if found.state.is_failure() {
        refuse!(
            "the new connection to {} fails ({}): {}; correct it, or if only the hub can reach \
             it, pass --no-probe",
            address::redact(&next.server()),
            found.state.as_str(),
            found.message
        );
    } else if found.state != State::Connected {
        output::note(format_args!("the new connection is not fully tested: {}", found.message));
    }
    Ok(())
}
