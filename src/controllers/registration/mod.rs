//! Turns each ClusterRegistration into Secrets. [`reconcile`] has the whole of it.
//!
//! Nothing here removes a Secret. Whatever goes wrong, the last good one stays.

mod desired;
mod judge;
mod limits;
mod outcome;
mod plan;
mod propagation;
mod reasons;
mod reconcile;
mod render;
mod route;
mod source;
mod status;
mod takeover;
mod target;
mod template;
pub mod tenant;
#[cfg(test)]
mod tests;
mod token;
mod write;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::Controller;
use kube::runtime::controller::{Action, Config};
use kube::{Api, Client};
use tracing::Instrument;

pub use reasons::LastReasons;

use self::limits::{Limits, RECONCILES, Slot};
use self::outcome::Outcome;
use super::join::Invitations;
use super::locks::Locks;
use super::probe::Connections;
use super::removal::Budgets;
use super::revocation::Revoker;
use super::secrets::ClusterSecrets;
use super::triggers::{Queue, Triggers};
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::Requester;
use crate::index::Index;
use crate::k8s::events::Events;
use crate::k8s::reload::Current;
use crate::k8s::{Key, kinds};
use crate::policy::Policy;
use crate::source::{ProviderFile, SourceIndex, join};

/// A hub that accepts a connection and never answers must not keep a permit for ever.
const DEADLINE: Duration = Duration::from_mins(2);

pub struct Registrar {
    pub client: Client,
    /// Who the API server says we are.
    pub identity: Requester,
    pub policy: Current<Policy>,
    pub providers: Current<ProviderFile>,
    pub index: Arc<Index>,
    pub sources: Arc<SourceIndex>,
    pub connections: Arc<Connections>,
    pub triggers: Arc<Triggers>,
    pub secrets: ClusterSecrets,
    pub budgets: Arc<Budgets>,
    pub revoker: Arc<Revoker>,
    pub invitations: Invitations,
    pub workloads: token::Workloads,
    pub events: Events,
    pub reasons: Arc<LastReasons>,
    pub limits: Limits,
    /// On each server, name, inventory member and tenant that a write is about to take.
    pub locks: Locks,
}

impl Registrar {
    pub async fn run(self: Arc<Self>, queue: Queue) {
        let reconcile = async |stub: Arc<_>, registrar: Arc<Self>| {
            let key = Key::of(&*stub);
            let span = tracing::info_span!("reconcile", registration = %key);
            let again = registrar.handle(&key).instrument(span).await;
            Ok::<_, Infallible>(again.map_or(Action::await_change(), Action::requeue))
        };
        Controller::for_stream(futures::stream::pending(), queue.store)
            .reconcile_on(queue.requests)
            .with_config(Config::default().concurrency(RECONCILES))
            .run(reconcile, |_, _, _| Action::await_change(), self)
            .for_each(async |_| ())
            .await;
    }

    /// Reconciles one registration, and says when to do so again if nothing changes.
    pub async fn handle(&self, key: &Key) -> Option<Duration> {
        let _tokens = self.revoker.lock(key).await;
        let slot = self.limits.slot().await;
        // Boxed only now, so that the reconciles that wait for a slot stay small.
        let attempt =
            tokio::time::timeout(DEADLINE, Box::pin(self.read_and_reconcile(key, slot))).await;
        let outcome = attempt.unwrap_or_else(|_| Err(Reason::HubError.because("timed out")));
        let outcome = outcome.unwrap_or_else(|problem| {
            tracing::warn!(registration = %key, error = problem.message, "cannot reconcile");
            Some(Outcome::failed(Reason::HubError.because(problem.message)))
        });
        // It may have gone during the reconcile, and then nothing else would clear its reason.
        let Some(outcome) = outcome.filter(|_| self.triggers.exists(key)) else {
            self.reasons.forget(key);
            return None;
        };
        let earlier_failures = self.reasons.note(key, outcome.reason(), outcome.backoff.is_some());
        outcome.next_reconcile(earlier_failures)
    }

    async fn read_and_reconcile(
        &self,
        key: &Key,
        slot: Slot<'_>,
    ) -> Result<Option<Outcome>, Problem> {
        let found = kinds::optional(self.registrations(&key.namespace).get(&key.name).await)?;
        match found.filter(|found| found.metadata.deletion_timestamp.is_none()) {
            Some(registration) => reconcile::reconcile(self, &registration, slot).await.map(Some),
            None => {
                // A finalizer can keep a deleted invitation around, but must not keep it open.
                if key.namespace == join::NAMESPACE {
                    self.triggers.invitation_deleted.notify_one();
                }
                Ok(None)
            }
        }
    }

    fn registrations(&self, namespace: &str) -> Api<ClusterRegistration> {
        Api::namespaced(self.client.clone(), namespace)
    }
}
