//! Accounts for every token: it is in use by a Secret, or revoked, or named in an Event.
//!
//! A token goes into the [`journal`] before it is minted or replaced, and leaves it once settled.
//! A reconcile settles its own. What one leaves behind, by failing or dying, is settled here.

mod issued;
mod journal;
mod report;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use tokio::sync::{Notify, OnceCell, Semaphore};
use tokio::time::{sleep, timeout};

pub use issued::{IssuedToken, Origin};

use self::journal::Journal;
use self::report::Reporter;
use super::locks::{Guard, Locks};
use super::secrets::ClusterSecrets;
use crate::api::{Problem, Reason};
use crate::cluster::{Endpoint, Fingerprint};
use crate::k8s::backoff::Backoff;
use crate::k8s::events::Events;
use crate::k8s::{Key, StoredSecret, api_error};
use crate::source::{self, Secrets};
use crate::telemetry::metrics::Metrics;
use crate::workload::Dial;
use crate::workload::token::{self, Confirmation, Revoked};

/// By then a write whose answer was lost has landed, or a deleted Secret has been made again.
const SETTLE_AFTER: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_mins(1);
const CONCURRENCY: usize = 32;
/// For a cluster that does not answer: about ten minutes in all.
const RETRY: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_mins(2) };
const RETRIES: u32 = 8;

pub struct Revoker {
    secrets: ClusterSecrets,
    dial: Arc<dyn Dial>,
    journal: Journal,
    reporter: Reporter,
    hub_id: OnceCell<String>,
    registrations: Locks,
    confirmations: Arc<Semaphore>,
    wake: Notify,
}

impl Revoker {
    pub fn new(
        secrets: ClusterSecrets,
        namespace: &str,
        dial: Arc<dyn Dial>,
        events: Events,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            journal: Journal::new(&secrets.client, namespace),
            reporter: Reporter { namespace: namespace.into(), events, metrics },
            hub_id: OnceCell::new(),
            registrations: Locks::default(),
            confirmations: Arc::new(Semaphore::new(CONCURRENCY * 4)),
            wake: Notify::new(),
            secrets,
            dial,
        }
    }

    pub async fn run(&self) {
        while let Err(error) = self.load().await {
            tracing::warn!(
                error = api_error::describe(&error),
                "cannot read the journal of tokens"
            );
            sleep(SETTLE_AFTER).await;
        }
        loop {
            sleep(SETTLE_AFTER).await;
            self.sweep().await;
            if self.journal.registrations().is_empty() {
                self.wake.notified().await;
            }
        }
    }

    pub async fn load(&self) -> kube::Result<()> {
        self.journal.load().await
    }

    pub async fn sweep(&self) {
        let settle = async |registration: Key| {
            let _lock = self.lock(&registration).await;
            let result = timeout(DEADLINE, self.settle(&registration, None)).await;
            if let Err(problem) =
                result.unwrap_or_else(|_| Err(Reason::HubError.because("timed out")))
            {
                tracing::warn!(%registration, error = problem.message, "cannot settle a token");
            }
        };
        stream::iter(self.journal.registrations()).for_each_concurrent(CONCURRENCY, settle).await;
    }

    /// The UID of kube-system, which tells this hub from others that register the same cluster.
    pub async fn hub_id(&self) -> kube::Result<&str> {
        let api = Api::<Namespace>::all(self.secrets.client.clone());
        let read = async || Ok(api.get_metadata("kube-system").await?.uid().unwrap_or_default());
        self.hub_id.get_or_try_init(read).await.map(String::as_str)
    }

    /// Whoever mints, stores or revokes a registration's tokens holds this.
    pub async fn lock(&self, registration: &Key) -> Guard {
        self.registrations.lock(Fingerprint::of([registration.to_string()])).await
    }

    /// Call this before a token is minted, and before the Secret that records it is overwritten.
    pub async fn record(&self, token: IssuedToken) -> kube::Result<()> {
        self.wake.notify_one();
        self.journal.add(token).await
    }

    /// For a token that turned out never to have been minted.
    pub async fn forget(&self, token: &IssuedToken) -> kube::Result<()> {
        self.journal.remove(token).await
    }

    /// For a token whose Secret has already gone.
    pub fn enqueue(&self, token: IssuedToken) {
        self.journal.remember(token);
        self.wake.notify_one();
    }

    pub fn has_unsettled(&self, registration: &Key) -> bool {
        !self.journal.of(registration).is_empty()
    }

    /// Revokes each of a registration's journalled tokens that no Secret uses. `admin` is the
    /// source's credential, if the caller has it at hand.
    pub async fn settle(
        &self,
        registration: &Key,
        admin: Option<&Endpoint>,
    ) -> Result<(), Problem> {
        for token in self.journal.of(registration) {
            if self.users(&token).await?.is_empty() {
                self.revoke(&token, admin).await?;
            }
            self.journal.remove(&token).await?;
        }
        Ok(())
    }

    /// The Secrets that use a token, by live reads.
    pub async fn users(&self, token: &IssuedToken) -> kube::Result<Vec<StoredSecret>> {
        let index = &self.secrets.index;
        let indexed = index.of_token_secret(&token.grant.token_secret());
        let indexed = indexed.into_iter().chain(index.of_registration(&token.registration));
        let candidates: BTreeSet<_> =
            indexed.map(|entry| entry.key.clone()).chain(token.secrets.clone()).collect();
        let mut users = Vec::new();
        for key in candidates {
            users.extend(self.secrets.read(&key).await?.filter(|it| token.is_used_by(&it.secret)));
        }
        Ok(users)
    }

    /// Revokes a token, or else reports it and returns the report.
    pub async fn revoke(
        &self,
        token: &IssuedToken,
        admin: Option<&Endpoint>,
    ) -> Result<Option<String>, Problem> {
        let cause = match self.credentials(token, admin).await? {
            Ok(credentials) => {
                match token::revoke_with(&*self.dial, &credentials, &token.grant, &token.value())
                    .await
                {
                    Ok(revoked) => {
                        self.confirm_revoked(token, revoked).await;
                        return Ok(None);
                    }
                    Err(failure) => {
                        if failure.is_unreachable() {
                            self.keep_trying(token, credentials);
                        }
                        failure.to_string()
                    }
                }
            }
            Err(obstacle) => obstacle.into(),
        };
        self.reporter.not_revoked(token, &cause).await.map(Some)
    }

    /// A cluster may be down only briefly, and nobody else may have a credential for it.
    fn keep_trying(&self, token: &IssuedToken, credentials: Vec<Endpoint>) {
        let dial = self.dial.clone();
        let token = token.clone();
        tokio::spawn(async move {
            for earlier in 0..RETRIES {
                sleep(RETRY.delay(earlier)).await;
                match token::revoke_with(&*dial, &credentials, &token.grant, &token.value()).await {
                    Ok(_) => {
                        return tracing::info!(
                            token = token.grant.token_secret(),
                            "revoked after all"
                        );
                    }
                    Err(failure) if failure.is_unreachable() => {}
                    Err(_) => return,
                }
            }
        });
    }

    /// What to revoke a token with, best first, or why it is not ours to revoke.
    async fn credentials(
        &self,
        token: &IssuedToken,
        admin: Option<&Endpoint>,
    ) -> Result<Result<Vec<Endpoint>, &'static str>, Problem> {
        let source = match &token.origin {
            Origin::Minted(owner)
                if token.grant.is_held_by(&holder(self.hub_id().await?, owner)) =>
            {
                match admin.filter(|admin| admin.is_at(&token.server)) {
                    Some(admin) => Some(admin.clone()),
                    None => self.read_source(token, &owner.namespace).await?,
                }
            }
            Origin::Joined | Origin::Adopted => None,
            Origin::Denied => return Ok(Err("the policy does not let us contact that server")),
            Origin::Minted(_) | Origin::Copied => {
                return Ok(Err(
                    "the Secret was a copy, and the hub that it came from may be using it",
                ));
            }
        };
        let source = source.and_then(|source| token.reach_with(&source));
        Ok(Ok(source.into_iter().chain(token.own.clone()).collect()))
    }

    /// Reads the credential that set the grant up again, if it is still there.
    async fn read_source(
        &self,
        token: &IssuedToken,
        namespace: &str,
    ) -> Result<Option<Endpoint>, Problem> {
        let Some((name, place)) = &token.grant.made_with else { return Ok(None) };
        let secrets = Secrets { client: &self.secrets.client, on_read: &|_| () };
        match secrets.require(namespace, name).await.and_then(|it| source::from_origin(&it, place))
        {
            Err(problem) if problem.reason == Reason::HubError => Err(problem),
            found => Ok(found.ok().map(|connection| connection.endpoint())),
        }
    }

    async fn confirm_revoked(&self, token: &IssuedToken, revoked: Revoked) {
        if let Some(failure) = &revoked.account_stays {
            self.reporter.account_stays(token, failure).await;
        }
        let Some(own) = token.own.clone() else { return };
        let dial = self.dial.clone();
        let reporter = self.reporter.clone();
        let token = token.clone();
        let confirmations = self.confirmations.clone();
        // This takes ten seconds for a token in use, and nothing has to wait for it.
        tokio::spawn(async move {
            let _permit = confirmations.acquire().await;
            if token::confirm(&*dial, &own).await == Confirmation::StillAccepted {
                reporter.still_accepted(&token).await;
            }
        });
    }
}

/// What a grant's ID is derived from.
pub fn holder(hub_id: &str, registration: &Key) -> String {
    format!("{hub_id}/{registration}")
}
