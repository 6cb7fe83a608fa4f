//! Looks after Secrets and tokens that the current pass does not produce.

use super::Pass;
use crate::cluster::keys;
use crate::cluster::record::{Grant, ReclaimPolicy, Record, SourceRef};
use crate::policy::RegistrationSettings;
use crate::register::intent::Intent;
use crate::register::target::Stored;
use crate::register::{Problem, apply, credentials, mint, plan};
use crate::remote::access;
use crate::source::Kind;

impl<'a> Pass<'a, '_> {
    /// The settings that applied when the source could last be read.
    pub(super) fn recorded_settings(&self) -> RegistrationSettings<'a> {
        let under = self.report.secrets.first().map(|stored| stored.record().overridden_by);
        self.policy.registration_under(&under.unwrap_or_default())
    }

    pub(super) async fn without_source(&mut self, source: &SourceRef) -> Result<(), Problem> {
        let settings = self.recorded_settings();
        let (suspended, reclaim) =
            (self.registration.is_suspended(), self.registration.spec.reclaim_policy);
        // A kubeconfig Secret cannot be paused, so there the registration alone says so.
        let remembers_pause = Kind::of(&source.group) != Kind::Secret;
        self.maintain(&settings, |record, _| Record {
            paused: suspended || remembers_pause && record.paused,
            // An ignored source stays retained, whatever the spec says, once it cannot be asked.
            reclaim: match record.reclaim {
                ReclaimPolicy::Retain if remembers_pause || record.discovered => record.reclaim,
                noted => reclaim.unwrap_or(noted),
            },
            reclaim_in_spec: reclaim.is_some(),
            ..record
        })
        .await
    }

    /// Keeps the record of each Secret up to date, and its token alive, while its source is of no use.
    pub(super) async fn maintain(
        &mut self,
        settings: &RegistrationSettings<'_>,
        update: impl Fn(Record, &Stored) -> Record,
    ) -> Result<(), Problem> {
        let asked =
            credentials::request(self.registration, settings).ok().and_then(|request| request.ttl);
        for stored in self.report.secrets.clone() {
            let secret = &stored.secret;
            if secret.record().is_none()
                || settings.observes(self.policy.settings(&secret.namespace))
            {
                continue;
            }
            let record = update(stored.record(), &stored);
            let mut stored = apply::write_record(self.context, &stored, &record).await?;
            let frozen = self.registration.is_suspended() || secret.is_marked(keys::PAUSED);
            if let Some((grant, config)) =
                record.grant.as_ref().zip(secret.config()).filter(|_| !frozen)
                && let Some(ttl) = access::next_life(&config.token, asked)
            {
                let mut config = config.clone();
                match self.remotely(mint::self_renew(&secret.server(), &config, grant, ttl)).await {
                    Ok(None) => {}
                    Ok(Some(token)) => {
                        config.token = token;
                        let mut next = stored.secret.raw().clone();
                        plan::set_config(&mut next, &config, None);
                        stored = apply::write(self.context, Some(&stored), &next).await?;
                    }
                    Err(failure) => self.report.problems.push(failure.into()),
                }
                self.recheck_at(access::renewal_time(&config.token, ttl));
            }
            self.report.put(stored);
        }
        Ok(())
    }

    pub(super) fn uses(&self, grant: &Grant) -> bool {
        let mut grants = self.report.secrets.iter().filter_map(|stored| stored.record().grant);
        grants.any(|kept| kept.id == grant.id)
    }

    /// Revokes access that none of the registration's Secrets uses any more.
    pub(super) async fn retire_grant(&mut self, old: &Stored) -> Result<(), Problem> {
        let Some(grant) = old.record().grant else { return Ok(()) };
        // A restored copy's token may still be in use on the hub that it came from.
        let restored = old.record().is_of_another(&old.uid());
        if !self.uses(&grant)
            && !restored
            && let Err(failure) = self.remotely(mint::revoke(self.context, old)).await
        {
            let secret = access::token_secret_name(&grant);
            let note = format!(
                "the previous token was not revoked: {failure}; delete Secret kube-system/{secret} in the cluster"
            );
            self.report.writes.push(("NotRevoked", note));
        }
        Ok(())
    }

    /// Hands Secrets over to removal when the spec has stopped listing their instance. A change
    /// of the policy's default does not: that would be one edit that removes a fleet.
    pub(super) async fn mark_unlisted(
        &mut self,
        intent: &Intent,
        settings: &RegistrationSettings<'_>,
    ) -> Result<(), Problem> {
        let explicit =
            self.registration.spec.instances.as_ref().is_some_and(|list| !list.is_empty());
        for stored in self.report.secrets.clone() {
            let instance = &stored.secret.namespace;
            if intent.instances.contains(instance)
                || settings.observes(self.policy.settings(instance))
            {
                continue;
            }
            if explicit {
                let record = Record { unlisted: true, ..stored.record() };
                self.report.put(apply::write_record(self.context, &stored, &record).await?);
            } else {
                let id = stored.secret.id();
                self.report.notes.push(format!("Secret {id} is no longer kept up to date; set spec.instances to keep or remove it"));
            }
        }
        Ok(())
    }
}
