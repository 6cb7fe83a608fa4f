//! `clusterwarden rm`: unregisters a cluster. The cluster itself is never affected.

use crate::cli::hub::HubArgs;
use crate::cli::hub::writer::{Change, WriterArgs};
use crate::cli::terminal::{output, prompt};
use crate::cli::{Outcome, refuse, summary};
use crate::cluster::grant::AddedGrant;
use crate::cluster::record::{Hold, ReclaimPolicy, Record};
use crate::cluster::{RawSecret, keys};

/// Unregister a cluster, and revoke the token that `add` made for it
///
/// This shows the Applications that are affected, and asks. A generated Secret would come back, so
/// for one of those it names what to delete instead.
#[derive(clap::Args)]
pub struct Args {
    /// The cluster, by name, server or Secret
    cluster: String,
    /// Do not ask. Needed where there is no terminal
    #[arg(short, long)]
    yes: bool,
    /// The context with which to revoke an account that is limited to namespaces [default: the
    /// one that it was added from]
    #[arg(long, value_name = "NAME")]
    cluster_context: Option<String>,
    #[command(flatten)]
    writer: WriterArgs,
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let writer = args.writer.open(hub).await?;
    let stored = writer.find(&args.cluster).await?;
    let secret = &stored.secret;
    if let Some(record) = secret.record().filter(|record| !record.ignored) {
        refuse!("{}", what_to_delete(secret, &record));
    }
    let change = Change::Delete(&stored);
    match writer.review(change).await? {
        Some(impact) if impact.is_empty() => output::note(impact),
        impact => impact.iter().for_each(prompt::show),
    }
    if !args.yes && !writer.dry_run {
        prompt::ask(&format!("Remove {}?", summary::title(secret)))?;
    }
    writer.commit(change).await?;
    if let Some(added) = AddedGrant::of(secret).filter(|_| !writer.dry_run) {
        let context = args.cluster_context.unwrap_or(added.context);
        AddedGrant { context, ..added }.revoke(secret, &writer, hub).await?;
    }
    if let Some(grant) =
        secret.record().and_then(|record| record.grant).filter(|it| it.is_well_formed())
    {
        output::note(format_args!(
            "the reconciler revokes its token, unless another Secret uses it. If no reconciler is running, {}",
            grant.how_to_revoke("")
        ));
    }
    writer.announce(secret, "removed")?;
    Ok(Outcome::Fine)
}

fn what_to_delete(secret: &RawSecret, record: &Record) -> String {
    let title = summary::title(secret);
    let source = &record.source;
    let registration = secret.annotation(keys::REGISTRATION).unwrap_or_default();
    let advice = if record.gone_since.is_some() {
        format!("that is gone, so wait for its removal, or run {}", release_command(secret, record))
    } else if record.discovered {
        // Deleting a CAPI Cluster destroys the cluster, which is more than `rm` was asked for.
        format!(
            "delete that instead or, to keep it, label it {}=true and run this again",
            keys::IGNORE
        )
    } else {
        format!("delete ClusterRegistration {registration} instead")
    };
    let retained = match record.reclaim {
        ReclaimPolicy::Retain => " (its reclaim policy is Retain, so run this again afterwards)",
        ReclaimPolicy::Delete => "",
    };
    format!("{title} is generated from {source}: {advice}{retained}")
}

/// The command that lets a pending removal go ahead.
pub fn release_command(secret: &RawSecret, record: &Record) -> String {
    record.held.unwrap_or(Hold::Budget).remedy(&secret.namespace, &secret.name)
}
