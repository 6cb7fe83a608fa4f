//! Accounts for every token: it is in use by a Secret, or revoked, or named in an Event.
//!
//! A token goes into the [`journal`] before it is minted or replaced, and leaves it once settled.
//! A reconcile settles its own. What one leaves behind, by failing or dying, is settled here.

mod follow_up;
mod issued;
mod journal;
mod report;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub use issued::{IssuedToken, Origin};

use self::follow_up::FollowUp;
use self::journal::Journal;
use self::report::Reporter;
use super::locks::{Guard, Locks};
use super::secrets::ClusterSecrets;
use crate::api::{Problem, Reason};
use crate::cluster::{Endpoint, Fingerprint};
use crate::k8s::events::Events;
use crate::k8s::{Key, api_error};
use crate::source::{self, Secrets};
use crate::telemetry::metrics::Metrics;
use crate::workload::Dial;
use crate::workload::token;

/// By then a write whose answer was lost has landed, or a deleted Secret has been made again.
const SETTLE_AFTER: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_mins(1);
const CONCURRENCY: usize = 32;

pub struct Revoker {
    secrets: ClusterSecrets,
    dial: Arc<dyn Dial>,
    journal: Journal,
    reporter: Reporter,
    hub_id: OnceCell<String>,
    registrations: Locks,
    confirmations: Arc<Semaphore>,
    /// They end with the term as leader.
    follow_ups: Mutex<JoinSet<()>>,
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
            follow_ups: Mutex::default(),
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
                tracing::warn!(%registration, error = problem.message, "cannot revoke an unused token");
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
            if self.is_unused(&token).await? {
                self.revoke(&token, admin).await?;
            }
            self.journal.remove(&token).await?;
        }
        Ok(())
    }

    pub async fn is_unused(&self, token: &IssuedToken) -> kube::Result<bool> {
        Ok(self.secrets.users_of(token).await?.is_empty())
    }

    /// Whether a Secret other than this one uses the token, by live reads.
    pub async fn is_shared(&self, token: &IssuedToken, secret: &Key) -> kube::Result<bool> {
        Ok(self.secrets.users_of(token).await?.iter().any(|user| user != secret))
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
                        if let Some(failure) = &revoked.account_stays {
                            self.reporter.account_stays(token, failure).await;
                        }
                        self.follow_up(token, FollowUp::confirm);
                        return Ok(None);
                    }
                    Err(failure) => {
                        if failure.is_unreachable() {
                            self.follow_up(token, |it| it.retry(credentials));
                        }
                        failure.to_string()
                    }
                }
            }
            Err(obstacle) => obstacle.into(),
        };
        self.reporter.not_revoked(token, &cause).await.map(Some)
    }

    fn follow_up<F>(&self, token: &IssuedToken, work: impl FnOnce(FollowUp) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut tasks = self.follow_ups.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn(work(FollowUp {
            token: token.clone(),
            secrets: self.secrets.clone(),
            dial: self.dial.clone(),
            reporter: self.reporter.clone(),
            confirmations: self.confirmations.clone(),
        }));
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
}

/// What a grant's ID is derived from.
pub fn holder(hub_id: &str, registration: &Key) -> String {
    format!("{hub_id}/{registration}")
}
