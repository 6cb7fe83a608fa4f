//! Sets up new access in a cluster and stores it on the hub: both, or neither.

use std::time::Duration;

use anyhow::anyhow;
use kube::Client;

use super::{Args, draft};
use crate::cli::gate::{Change, Gate, Stored};
use crate::cli::receipt::{self, Receipt};
use crate::cli::workload::Workload;
use crate::cli::{consent, interrupt, output};
use crate::cluster::record::Grant;
use crate::cluster::{ClusterSecret, address};
use crate::remote::probe::{Connectivity, State};
use crate::remote::{Failure, Footprint, access, within_deadline};

const DEADLINE: Duration = Duration::from_secs(30);

pub struct Enrolment<'a> {
    pub args: &'a Args,
    pub workload: &'a Workload,
    pub gate: &'a Gate,
}

impl Enrolment<'_> {
    /// Returns the Secret as it was written.
    pub async fn run(
        &self,
        stored: Option<&Stored>,
        wanted: &ClusterSecret,
    ) -> anyhow::Result<ClusterSecret> {
        let request = access::Request { namespaces: wanted.namespaces(), ..Default::default() };
        // Each attempt has a grant of its own, so that undoing one never harms access that is in use.
        let grant = request.grant(&fastrand::u128(..).to_string());
        let mut noted = wanted.raw().clone();
        Receipt { grant: grant.clone(), context: self.args.cluster_context.clone() }
            .note_on(&mut noted)?;
        let unminted = draft::with_token(&noted.into(), access::unminted());

        self.gate.review(Change::to(&unminted, stored)).await?.iter().for_each(consent::show);
        let is_reachable_here = self.reach(&unminted).await?;
        let client = self.workload.client()?;
        let footprint =
            within_deadline(DEADLINE, Footprint::survey(&client, &grant, &request)).await;
        let footprint = footprint.map_err(|failure| self.cannot_set_up(&failure))?;
        if self.gate.dry_run {
            return Ok(unminted);
        }

        let attempt = async {
            let mint = self.mint(&client, &grant, &request, &unminted, is_reachable_here);
            let next = interrupt::or_fail(mint).await?;
            match self.gate.commit(Change::to(&next, stored)).await {
                Err(error) if !self.is_stored(&next, &grant).await => Err(error),
                _ => Ok(next),
            }
        };
        let result = attempt.await;
        if result.is_err()
            && let Err(cause) = within_deadline(DEADLINE, footprint.erase(&client, &grant)).await
        {
            output::warning(format_args!("access may be left in the cluster: {cause}"));
            output::note(receipt::by_hand(&grant));
        }
        result
    }

    /// Tests the address before anything is installed. False if that cannot be done from here.
    async fn reach(&self, secret: &ClusterSecret) -> anyhow::Result<bool> {
        if self.args.probing.no_probe || secret.is_in_cluster() {
            return Ok(false);
        }
        let found = self.args.probing.probe().run_anonymously(secret).await;
        if found.state == State::NotProbed && self.args.server.is_some() {
            output::note(format_args!("the address is not tested: {}", found.message));
            return Ok(false);
        }
        require(secret, found).map(|()| true)
    }

    async fn mint(
        &self,
        client: &Client,
        grant: &Grant,
        request: &access::Request,
        unminted: &ClusterSecret,
        is_reachable_here: bool,
    ) -> anyhow::Result<ClusterSecret> {
        let token = within_deadline(DEADLINE, access::ensure(client, grant, request, None)).await;
        let next =
            draft::with_token(unminted, token.map_err(|failure| self.cannot_set_up(&failure))?);
        if !self.args.probing.no_probe {
            let tested = match is_reachable_here {
                true => next.clone(),
                false => draft::as_user_reaches(&next, self.workload),
            };
            require(&tested, self.args.probing.probe().run_settled(&tested).await)?;
        }
        Ok(next)
    }

    /// A write can succeed and its answer be lost, and then the token has to stay.
    async fn is_stored(&self, next: &ClusterSecret, grant: &Grant) -> bool {
        let stored = self.gate.read(&next.name).await.ok();
        stored.and_then(|stored| Receipt::of(&stored.secret)).is_some_and(|r| r.grant == *grant)
    }

    fn cannot_set_up(&self, failure: &Failure) -> anyhow::Error {
        let context = &self.args.cluster_context;
        let fix = if failure.is_about_credential() { "; use an admin's context" } else { "" };
        anyhow!("cannot set up argocd-manager as context {context}: {failure}{fix}")
    }
}

fn require(secret: &ClusterSecret, found: Connectivity) -> anyhow::Result<()> {
    anyhow::ensure!(
        found.state.is_success(),
        "cannot connect to {} ({}): {}; correct the address, or if only the hub can reach it, \
         pass --no-probe",
        address::redact(&secret.server()),
        found.state.as_str(),
        found.message
    );
    Ok(())
}
