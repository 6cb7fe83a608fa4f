//! Carries out a removal that is due: retain, or drain, revoke and delete.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};

use super::notice::{announce, warn};
use crate::cluster::keys;
use crate::cluster::record::{ReclaimPolicy, Record};
use crate::policy::Policy;
use crate::policy::impact::Deployments;
use crate::register::plan::with_record;
use crate::register::target::{self, Stored};
use crate::register::{Context, apply, mint};
use crate::remote::access;
use crate::runtime::api_error;

/// A step that fails is tried again from the start, so each is safe to repeat.
pub async fn finish(context: &Context, policy: &Policy, stored: Stored) {
    let record = stored.record();
    let result = match record.reclaim {
        ReclaimPolicy::Retain => retain(context, &stored).await,
        ReclaimPolicy::Delete => {
            match drain(context, &stored, policy.registration_under(&record.overridden_by).drain)
                .await
            {
                Ok(true) => delete(context, &stored).await,
                not_yet => not_yet.map(drop),
            }
        }
    };
    if let Err(error) = result {
        tracing::warn!(secret = %stored.key(), error = api_error::describe(&error), "cannot let the Secret go");
    }
}

async fn retain(context: &Context, stored: &Stored) -> kube::Result<()> {
    let mut next = stored.secret.raw().clone();
    next.annotations.retain(|key, _| {
        ![keys::REGISTRATION, keys::RECORD, keys::RELEASE, keys::PAUSED].contains(&&**key)
    });
    next.annotations.insert(keys::MANAGED_BY.into(), keys::UNKNOWN_MANAGER.into());
    apply::write(context, Some(stored), &next).await?;
    let note = format!("{} is gone; the Secret is now an ordinary one", stored.record().source);
    conclude(context, stored, "Retained", &note).await;
    Ok(())
}

/// Drops our labels, so that ApplicationSets remove the workloads while Argo CD can still reach
/// the cluster. Says whether the Secret may go now.
async fn drain(context: &Context, stored: &Stored, limit: Option<Duration>) -> kube::Result<bool> {
    let (record, now) = (stored.record(), Timestamp::now());
    let Some(limit) = limit else { return Ok(true) };
    if let Some(since) = record.draining_since {
        let lingering = context
            .shared
            .fleet
            .deployments(&stored.secret.namespace, |all| all.lingering(&stored.secret));
        let is_over = now.duration_since(since).unsigned_abs() >= limit;
        if is_over && lingering != Some(0) {
            let left = lingering.map_or("they cannot be seen".into(), |n| format!("{n} left"));
            let note = format!("The time limit passed before its Applications had gone ({left})");
            warn(context, stored, "NotDrained", &note).await;
        }
        return Ok(is_over || lingering == Some(0));
    }
    let strip = |all: &Deployments| all.drained(&stored.secret, &record.owns.labels);
    let next = context.shared.fleet.deployments(&stored.secret.namespace, strip);
    let next = next.unwrap_or_else(|| strip(&Deployments::default()));
    let next = with_record(next, &Record { draining_since: Some(now), ..record });
    match apply::write(context, Some(stored), &next).await {
        Ok(_) => {
            announce(
                context,
                stored,
                "Draining",
                "Dropped the labels, so that Argo CD removes the workloads",
            )
            .await
        }
        Err(error) if api_error::status(&error) == Some(422) => {
            warn(context, stored, "NotDrained", &api_error::describe(&error)).await;
            return Ok(true);
        }
        Err(error) => return Err(error),
    }
    Ok(false)
}

async fn delete(context: &Context, stored: &Stored) -> kube::Result<()> {
    let (api, name, record) =
        (context.secrets(&stored.secret.namespace), &stored.secret.name, stored.record());
    // If the source has returned meanwhile, the reconciler has rewritten the Secret and this fails.
    let unchanged = Preconditions {
        uid: stored.shell.uid(),
        resource_version: stored.shell.resource_version(),
    };
    let params = DeleteParams::default().preconditions(unchanged);
    let mut note = format!("{} is gone", record.source);
    // The Secret is the only record of the grant, so revoking comes first; and a trial of the
    // deletion before that, so that a refusal does not leave a dead token behind.
    if let Some(grant) = &record.grant
        && is_last_user(context, stored).await?
    {
        api.delete(name, &params.clone().dry_run()).await?;
        let obstacle = match record.is_of_another(&stored.uid()) {
            true => Some("the hub that this copy came from may be using it".to_owned()),
            false => mint::revoke(context, stored).await.err().map(|failure| failure.to_string()),
        };
        if let Some(obstacle) = obstacle {
            let secret = access::token_secret_name(grant);
            note = format!(
                "{note}. Its token was not revoked: {obstacle}. If the cluster lives on, delete Secret kube-system/{secret} there"
            );
        }
    }
    api.delete(name, &params).await?;
    conclude(context, stored, "Removed", &note).await;
    Ok(())
}

/// Another instance's Secret may be using the same token.
async fn is_last_user(context: &Context, stored: &Stored) -> kube::Result<bool> {
    let record = stored.record();
    let siblings = stored
        .registration()
        .map(|key| context.shared.fleet.of_registration(&key))
        .unwrap_or_default();
    for sibling in siblings.iter().filter(|sibling| sibling.key != stored.key()) {
        let theirs = target::read(context, &sibling.key).await?.map(|sibling| sibling.record());
        let stays = |theirs: &Record| {
            theirs.gone_since.is_none() || theirs.held.is_some() || theirs.draining_since.is_some()
        };
        if theirs.is_some_and(|theirs| {
            theirs.grant == record.grant
                && (stays(&theirs) || theirs.reclaim == ReclaimPolicy::Retain)
        }) {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn conclude(context: &Context, stored: &Stored, outcome: &str, note: &str) {
    let labels = [("argocd", stored.secret.namespace.clone()), ("outcome", outcome.to_owned())];
    context.shared.metrics.removals.get_or_create(&labels).inc();
    announce(context, stored, outcome, note).await;
}
