//! Sets up new access in a cluster and stores it on the hub: both, or neither.

use anyhow::anyhow;

use super::{Args, draft};
use crate::cli::hub::HubArgs;
use crate::cli::hub::writer::{Change, Writer};
use crate::cli::terminal::{interrupt, output};
use crate::cli::workload::{Workload, token_annotations};
use crate::cluster::grant::{AddedGrant, Grant};
use crate::cluster::{ClusterSecret, Endpoint, Redacted, address};
use crate::k8s::StoredSecret;
use crate::workload::connectivity::{Connectivity, State};
use crate::workload::token::Setup;
use crate::workload::{Failure, Network, Request, within_deadline};

pub struct NewAccess<'a> {
    pub args: &'a Args,
    pub workload: &'a Workload,
    pub writer: &'a Writer,
    pub hub: &'a HubArgs,
}

impl NewAccess<'_> {
    /// Returns the Secret as it was written.
    pub async fn run(
        &self,
        stored: Option<&StoredSecret>,
        wanted: &ClusterSecret,
    ) -> anyhow::Result<ClusterSecret> {
        let system_namespace = self.args.system_namespace(stored.map(|stored| &stored.secret));
        let request = Request::non_expiring(&system_namespace, wanted.namespaces());
        // Each attempt has a grant of its own, so that undoing one never harms access that is in use.
        let holder = fastrand::u128(..).to_string();
        let with_placeholder =
            self.with_token(wanted, &request.grant(&holder), "to-be-minted".to_owned().into())?;

        let impact = self.writer.review(Change::to(&with_placeholder, stored)).await?;
        super::confirm(self.args, self.writer, stored.map(|stored| &stored.secret), impact)?;
        let trial = self.trial_address(&with_placeholder).await?;
        let setup = Setup::plan(self.workload.client()?, request, &holder).await;
        let setup = setup.map_err(|failure| self.cannot_set_up(&failure))?;
        if self.writer.dry_run {
            return Ok(with_placeholder);
        }

        let attempt = async {
            let token = interrupt::or_fail(self.mint(&setup, wanted, trial.as_ref())).await?;
            let next = self.with_token(wanted, &setup.grant, token)?;
            match self.writer.commit(Change::to(&next, stored)).await {
                Err(error) if !self.is_stored(&next, &setup.grant).await => Err(error),
                _ => Ok(next),
            }
        };
        let result = attempt.await;
        if result.is_err()
            && let Err(cause) = setup.undo().await
        {
            output::warning(format_args!("access may be left in the cluster: {cause}"));
            output::note(format_args!("to revoke it, {}", setup.grant.how_to_revoke("")));
        }
        result
    }

    fn with_token(
        &self,
        wanted: &ClusterSecret,
        grant: &Grant,
        token: Redacted<String>,
    ) -> anyhow::Result<ClusterSecret> {
        let mut noted = wanted.raw().clone();
        AddedGrant::new(grant.clone(), &self.args.cluster_context).note_on(&mut noted)?;
        Ok(draft::with_token(&noted.into(), token))
    }

    /// Tests the Secret's address before anything is installed, and says where to try the token:
    /// there, or at the context's address if only the hub can reach the Secret's.
    async fn trial_address(&self, secret: &ClusterSecret) -> anyhow::Result<Option<Endpoint>> {
        if self.args.probing.no_probe {
            return Ok(None);
        }
        let from_context = Some(self.workload.endpoint.clone());
        let Some(own) = Endpoint::of(secret).filter(|_| !secret.is_in_cluster()) else {
            return Ok(from_context);
        };
        let found = self.args.probing.probe().run_anonymously(&own).await;
        if found.state == State::NotProbed && self.args.server.is_some() {
            output::note(format_args!("the address is not tested: {}", found.message));
            return Ok(from_context);
        }
        if found.state.is_success() { Ok(Some(own)) } else { Err(cannot_connect(&own, &found)) }
    }

    async fn mint(
        &self,
        setup: &Setup,
        secret: &ClusterSecret,
        trial: Option<&Endpoint>,
    ) -> anyhow::Result<Redacted<String>> {
        let annotations = token_annotations(self.hub, secret).await?;
        let minted =
            setup.mint(annotations).await.map_err(|failure| self.cannot_set_up(&failure))?;
        let Some(endpoint) = trial else { return Ok(minted.without_trial().value) };
        let deadline = self.args.probing.trial_deadline();
        let tried = within_deadline(deadline, minted.try_at(&Network, endpoint)).await;
        tried.map(|token| token.value).map_err(|failure| cannot_connect(endpoint, &failure.into()))
    }

    /// A write can succeed and its answer be lost, and then the token has to stay.
    async fn is_stored(&self, next: &ClusterSecret, grant: &Grant) -> bool {
        let Ok(stored) = self.writer.read(&next.name).await else { return false };
        AddedGrant::of(&stored.secret).is_some_and(|it| it.grant == *grant)
    }

    fn cannot_set_up(&self, failure: &Failure) -> anyhow::Error {
        let context = &self.args.cluster_context;
        let fix = match failure {
            Failure::Unauthorized => "; use an admin's context",
            Failure::Forbidden(_) => {
                "; use an admin's context or, where kube-system is closed, --system-namespace"
            }
            _ => "",
        };
        anyhow!("cannot set up argocd-manager as context {context}: {failure}{fix}")
    }
}

fn cannot_connect(endpoint: &Endpoint, found: &Connectivity) -> anyhow::Error {
    anyhow!(
        "cannot connect to {} ({}): {}; correct the address, or if only the hub can reach it, \
         pass --no-probe",
        address::redact(endpoint.server.expose()),
        found.state.as_str(),
        found.message
    )
}
