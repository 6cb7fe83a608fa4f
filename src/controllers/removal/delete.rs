//! Carries out a removal that is due: retain, or drain, revoke and delete.

use std::time::Duration;

use futures::future::OptionFuture;
use jiff::Timestamp;
use kube::api::DeleteParams;
use kube::runtime::events::EventType::{Normal, Warning};

use super::Remover;
use crate::api::Problem;
use crate::cluster::grant::AddedGrant;
use crate::cluster::keys;
use crate::cluster::record::{ReclaimPolicy, Record};
use crate::controllers::revocation::IssuedToken;
use crate::forecast::ArgoApps;
use crate::k8s::{StoredSecret, api_error};
use crate::policy::Policy;

impl Remover {
    /// A step that fails is tried again from the start, so each is safe to repeat.
    pub(super) async fn finish(&self, policy: &Policy, stored: StoredSecret) {
        let record = stored.record();
        let limit = policy.registration_under(&record.overridden_by).drain;
        let steps = async {
            if record.reclaim == ReclaimPolicy::Retain {
                self.retain(&stored).await?;
            } else if self.drain(&stored, limit).await? {
                self.delete(&stored).await?;
            }
            Ok::<_, Problem>(())
        };
        if let Err(problem) = steps.await {
            tracing::warn!(secret = %stored.key(), error = problem.message, "cannot remove a cluster Secret");
        }
    }

    async fn retain(&self, stored: &StoredSecret) -> kube::Result<()> {
        let mut next = stored.secret.raw().clone();
        let ours = [keys::REGISTRATION, keys::RECORD, keys::RELEASE, keys::PAUSED];
        next.annotations.retain(|key, _| !ours.contains(&&**key));
        next.annotations.insert(keys::MANAGED_BY.into(), keys::UNKNOWN_MANAGER.into());
        let mut note =
            format!("{} is gone; the Secret is now an ordinary one", stored.record().source);
        if let Some(token) = IssuedToken::of(stored).filter(|_| !stored.is_restored()) {
            note = format!(
                "{note}. Its token stays valid; to revoke it, {}",
                token.grant.how_to_revoke("")
            );
            // `rm` sees one instance, so it must not revoke a token that another one uses.
            if !self.revoker.is_shared(&token, &stored.key()).await? {
                let kept = AddedGrant::new(token.grant, "");
                kept.note_on(&mut next).map_err(kube::Error::SerdeError)?;
            }
        }
        self.secrets.write(Some(stored), &next).await?;
        self.conclude(stored, "Retained", &note).await;
        Ok(())
    }

    /// Drops our labels, so that ApplicationSets remove the workloads while Argo CD can still reach
    /// the cluster. Says whether the Secret may go now.
    async fn drain(&self, stored: &StoredSecret, limit: Option<Duration>) -> kube::Result<bool> {
        let Some(limit) = limit else { return Ok(true) };
        let record = stored.record();
        let instance = &stored.secret.namespace;
        let now = Timestamp::now();
        if let Some(since) = record.draining_since {
            let lingering = self.index.argo_apps(instance, |all| all.lingering(&stored.secret));
            let is_over = now.duration_since(since).unsigned_abs() >= limit;
            if is_over && lingering != Some(0) {
                let left = lingering.map_or("they cannot be seen".into(), |n| format!("{n} left"));
                let note =
                    format!("The time limit passed before its Applications had gone ({left})");
                self.publish(stored, Warning, "NotDrained", &note).await;
            }
            return Ok(is_over || lingering == Some(0));
        }
        let strip = |all: &ArgoApps| all.drained(&stored.secret, &record.owns.labels);
        let mut next =
            self.index.argo_apps(instance, strip).unwrap_or_else(|| strip(&ArgoApps::default()));
        next.set_record(&Record { draining_since: Some(now), ..record });
        match self.secrets.write(Some(stored), &next).await {
            Ok(_) => {
                let note = "Dropped the labels, so that Argo CD removes the workloads";
                self.publish(stored, Normal, "Draining", note).await;
                Ok(false)
            }
            Err(error) if api_error::status(&error) == Some(422) => {
                self.publish(stored, Warning, "NotDrained", &api_error::describe(&error)).await;
                Ok(true)
            }
            Err(error) => Err(error),
        }
    }

    /// If the source has returned meanwhile, the reconciler has rewritten the Secret and this fails.
    async fn delete(&self, stored: &StoredSecret) -> Result<(), Problem> {
        let api = self.secrets.api(&stored.secret.namespace);
        let as_it_is =
            |stored: &StoredSecret| DeleteParams::default().preconditions(stored.unchanged());
        let name = &stored.secret.name;
        let mut note = format!("{} is gone", stored.record().source);
        let mut last = stored.clone();
        let token = IssuedToken::of(stored);
        // Held until the Secret has gone, so that of two with one token the second sees that.
        let _lock =
            OptionFuture::from(token.as_ref().map(|it| self.revoker.lock(&it.registration))).await;
        if let Some(token) = &token {
            // The Secret is the only record of the token, so revoking comes first. A dry run comes
            // before that, so that a refusal does not leave a dead token behind.
            api.delete(name, &as_it_is(stored).dry_run()).await?;
            // Another instance's Secret may be using the same token.
            if !self.revoker.is_shared(token, &stored.key()).await?
                && let Some(report) = self.revoker.revoke(token, None).await?
            {
                note = format!("{note}. {report}");
            }
            // The token is settled, so the deletion must not look like one that loses it.
            last = self
                .secrets
                .write_record(stored, &Record { grant: None, ..stored.record() })
                .await?;
        }
        api.delete(name, &as_it_is(&last)).await?;
        self.conclude(stored, "Removed", &note).await;
        Ok(())
    }

    async fn conclude(&self, stored: &StoredSecret, outcome: &str, note: &str) {
        let labels = [("argocd", stored.secret.namespace.clone()), ("outcome", outcome.to_owned())];
        self.metrics.removals.get_or_create(&labels).inc();
        self.publish(stored, Normal, outcome, note).await;
    }
}
