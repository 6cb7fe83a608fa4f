//! Revokes the token that a Secret's grant annotation names, for `rm` and `add --upsert`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::Workload;
use crate::cli::hub::HubArgs;
use crate::cli::hub::writer::Writer;
use crate::cli::terminal::output;
use crate::cluster::grant::AddedGrant;
use crate::cluster::{ClusterSecret, Endpoint, Redacted};
use crate::workload::token::{Confirmation, Revoked, confirm, revoke, revoke_with};
use crate::workload::{Network, within_deadline};

const DEADLINE: Duration = Duration::from_secs(10);

impl AddedGrant {
    /// Revokes the token of a Secret that is gone or has a new one. The cluster may well be gone
    /// too, so being unable to is a warning. A cluster that goes on accepting the token is an error.
    pub async fn revoke(&self, old: &ClusterSecret, writer: &Writer, hub: &HubArgs) -> Result<()> {
        for grant in &self.unused {
            Self::new(grant.clone(), &self.context).revoke_unused(old, writer, hub).await;
        }
        if let Some(other) = writer.other_user_of(&self.grant, old) {
            output::note(format_args!("the token stays: Secret {other} uses it too"));
            return Ok(());
        }
        let own = Endpoint::of(old).filter(|own| self.grant.has_token(own.config.token.expose()));
        if own.is_none() {
            output::note(
                "the Secret's credential is not the token that `add` made, so only that token is revoked",
            );
        }
        let value = own.as_ref().map(|own| own.config.token.clone()).unwrap_or_default();
        let own = own.filter(|_| !old.is_in_cluster());
        let with_own_token = async || {
            let revoked = revoke_with(&Network, own.as_slice(), &self.grant, &value).await;
            revoked.ok().map(|revoked| (revoked, own.clone()))
        };
        // The token spares the user's credential plugin, but only the user can remove an account.
        let deleted = if !self.grant.dedicated
            && let Some(deleted) = with_own_token().await
        {
            Ok(deleted)
        } else {
            match self.as_user(old, &value, writer, hub).await {
                Err(cause) if self.grant.dedicated => with_own_token().await.ok_or(cause),
                result => result,
            }
        };
        let (revoked, reached) = match deleted {
            Ok(deleted) => deleted,
            Err(cause) => {
                output::warning(format_args!("the token is not revoked: {cause:#}"));
                let remedy = self.grant.how_to_revoke(value.expose());
                output::note(format_args!("to revoke it, {remedy}"));
                return Ok(());
            }
        };
        if let Some((failure, remedy)) =
            revoked.account_stays.zip(self.grant.how_to_remove_account())
        {
            output::warning(format_args!(
                "the token is revoked, but its account stays: {failure}; {remedy}"
            ));
        }
        if value.is_empty() {
            return Ok(());
        }
        self.confirm(reached.map(|endpoint| endpoint.with_token(value))).await
    }

    /// For a token that an interrupted `rotate` left.
    async fn revoke_unused(&self, old: &ClusterSecret, writer: &Writer, hub: &HubArgs) {
        let (unknown, own) =
            (&Redacted::default(), Endpoint::of(old).filter(|_| !old.is_in_cluster()));
        if writer.other_user_of(&self.grant, old).is_none()
            && revoke_with(&Network, own.as_slice(), &self.grant, unknown).await.is_err()
            && let Err(cause) = self.as_user(old, unknown, writer, hub).await
        {
            let remedy = self.grant.how_to_revoke("");
            output::warning(format_args!(
                "a token that `rotate` left is not revoked: {cause:#}; {remedy}"
            ));
        }
    }

    /// Also returns an address at which the cluster was reached.
    async fn as_user(
        &self,
        old: &ClusterSecret,
        value: &Redacted<String>,
        writer: &Writer,
        hub: &HubArgs,
    ) -> Result<(Revoked, Option<Endpoint>)> {
        let workload = Workload::find(hub, &self.context).await;
        if old.is_in_cluster() {
            let revoked =
                within_deadline(DEADLINE, revoke(&writer.instance.client, &self.grant, value))
                    .await?;
            let reached = workload.ok().filter(|_| revoked.was_there && !value.is_empty());
            let is_hub = match &reached {
                Some(workload) => workload.is_hub(&writer.instance.client).await.unwrap_or(false),
                None => false,
            };
            return Ok((revoked, reached.filter(|_| is_hub).map(|workload| workload.endpoint)));
        }
        let workload = workload?;
        let revoked =
            within_deadline(DEADLINE, revoke(&workload.client()?, &self.grant, value)).await?;
        // At another address, only finding the token shows that this is its cluster. A CA does not.
        ensure!(
            revoked.was_there || workload.endpoint.is_at(&old.server()),
            "context {} is for another cluster, or the token is gone already",
            self.context
        );
        Ok((revoked, Some(workload.endpoint)))
    }

    async fn confirm(&self, revoked: Option<Endpoint>) -> Result<()> {
        let Some(revoked) = revoked else {
            output::note(
                "the token's Secret is deleted; there is no address here at which to check that it is refused",
            );
            return Ok(());
        };
        output::note("waiting for the cluster to refuse the token, which takes about 10 s");
        match confirm(&Network, &revoked).await {
            Confirmation::Refused => {}
            Confirmation::Unknown(failure) => {
                output::warning(format_args!(
                    "the token's Secret is deleted, but its refusal is not confirmed: {failure}"
                ));
            }
            Confirmation::StillAccepted => bail!(
                "the hub has been changed, but the cluster still accepts the token although its Secret is \
                 deleted; start its API server with --service-account-lookup=true, or delete ServiceAccount {}/{} there",
                self.grant.namespace(),
                self.grant.account()
            ),
        }
        Ok(())
    }
}
