//! `clusterwarden rm`: unregisters a cluster. The cluster itself is never affected.

use kube::Api;

use super::invite;
use crate::api::ClusterRegistration;
use crate::cli::hub::HubArgs;
use crate::cli::hub::instance::NotFound;
use crate::cli::hub::writer::{Change, Writer, WriterArgs};
use crate::cli::terminal::{output, prompt};
use crate::cli::{Outcome, refuse, summary};
use crate::cluster::grant::AddedGrant;
use crate::cluster::record::{Hold, ReclaimPolicy, Record};
use crate::cluster::{RawSecret, keys};
use crate::policy::{self, Policy};
use crate::source::join;

/// Unregister a cluster, and revoke the token that `add` made for it
///
/// This shows the Applications that are affected, and asks. A generated Secret would come back, so
/// for a generated cluster it names what to delete instead. It also withdraws an invitation.
#[derive(clap::Args)]
pub struct Args {
    /// The cluster, by name, server or Secret, or an invitation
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
    let stored = match writer.find(&args.cluster).await {
        Err(error) if error.is::<NotFound>() => {
            return withdraw_invitation(&args, &writer, error).await;
        }
        found => found?,
    };
    let secret = &stored.secret;
    if let Some(record) = secret.record().filter(|record| !record.ignored) {
        refuse!("{}", what_to_delete(secret, &record, &writer.policy));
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

/// An invitation has no Secret until a cluster has joined and is approved.
async fn withdraw_invitation(
    args: &Args,
    writer: &Writer,
    not_found: anyhow::Error,
) -> anyhow::Result<Outcome> {
    let api =
        Api::<ClusterRegistration>::namespaced(writer.instance.client.clone(), join::NAMESPACE);
    let Ok(name) = invite::name(&args.cluster) else { return Err(not_found) };
    let found = api.get(&name).await.ok().filter(|it| it.spec.source.join.is_some());
    // One that has a Secret is a cluster of another Argo CD.
    let is_unused =
        |it: &ClusterRegistration| it.status.as_ref().is_none_or(|it| it.secrets.is_none());
    let invitation = found.filter(is_unused).ok_or(not_found)?;
    if !writer.dry_run {
        if !args.yes {
            prompt::ask(&format!("Withdraw invitation {name}?"))?;
        }
        invite::withdraw(&api, &invitation).await?;
    }
    let suffix = if writer.dry_run { " (dry run)" } else { "" };
    output::print(format!("invitation {name} withdrawn{suffix}\n"))?;
    Ok(Outcome::Fine)
}

fn what_to_delete(secret: &RawSecret, record: &Record, policy: &Policy) -> String {
    let title = summary::title(secret);
    let source = &record.source;
    let registration = secret.annotation(keys::REGISTRATION).unwrap_or_default();
    let advice = if record.gone_since.is_some() {
        let release = release_command(secret, record, policy);
        match policy::is_protected(secret, policy).then_some(Hold::Protected).or(record.held) {
            Some(hold) => {
                format!("its removal is held, because {}; run {release}", hold.explanation())
            }
            None => format!("it is already leaving, so wait for its removal, or run {release}"),
        }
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
pub fn release_command(secret: &RawSecret, record: &Record, policy: &Policy) -> String {
    // A record names only the first hold that applies, and none during the grace period.
    let protected = policy::is_protected(secret, policy).then_some(Hold::Protected);
    protected.or(record.held).unwrap_or(Hold::Budget).remedy(&secret.namespace, &secret.name)
}
