//! Turns each ClusterRegistration into Secrets. [`reconcile`] has the whole of it.
//!
//! Nothing here removes a Secret. Whatever goes wrong, the last good one stays.

mod desired;
mod judge;
mod limits;
mod outcome;
mod plan;
pub mod preview;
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

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::{Api, Client};
use tracing::Instrument;

pub use reasons::LastReasons;
pub use target::in_status as secrets_in_status;

use self::limits::{Limits, Slot};
use self::outcome::Outcome;
use super::join::Invitations;
use super::locks::Locks;
use super::probe::Connections;
use super::removal::Budgets;
use super::revocation::Revoker;
use super::secrets::ClusterSecrets;
use super::triggers::Triggers;
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::Requester;
use crate::index::Index;
use crate::k8s::events::Events;
use crate::k8s::reload::Current;
use crate::k8s::{Key, decode};
use crate::policy::Policy;
use crate::source::{ProviderFile, SourceIndex, join};
use crate::workload;

/// Each call has a deadline of its own, and this one bounds their sum.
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
    pub async fn run(self: Arc<Self>) {
        let reconcile = |key: Key| {
            let registrar = self.clone();
            let span = tracing::info_span!("reconcile", registration = %key);
            async move {
                // A Secret can name a registration that does not exist, or is out of our scope.
                if registrar.triggers.start(&key) { registrar.handle(&key).await } else { None }
            }
            .instrument(span)
        };
        self.triggers.reconcile_queue.run(reconcile).await;
    }

    /// Reconciles one registration, and says when to do so again if nothing changes.
    pub async fn handle(&self, key: &Key) -> Option<Duration> {
        let _tokens = self.revoker.lock(key).await;
        let slot = self.limits.slot(&key.namespace).await;
        // Boxed only now, so that the reconciles that wait for a slot stay small.
        let attempt = workload::on_behalf_of(&key.namespace, self.read_and_reconcile(key, slot));
        let attempt = AssertUnwindSafe(Box::pin(attempt)).catch_unwind();
        let outcome = match tokio::time::timeout(DEADLINE, attempt).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_panic)) => Err(Reason::HubError.because("clusterwarden panicked; report this")),
            Err(_elapsed) => Err(Reason::HubError.because("timed out")),
        };
        let outcome = outcome.unwrap_or_else(|problem| {
            tracing::warn!(registration = %key, error = problem.message, "cannot reconcile a ClusterRegistration");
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

    async fn read_and_reconcile(&self, key: &Key, slot: Slot) -> Result<Option<Outcome>, Problem> {
        let found = match decode::get(self.registrations(&key.namespace), &key.name).await? {
            Some(Err(object)) => {
                return Ok(Some(status::publish_undecodable(self, &object).await?));
            }
            found => found.and_then(Result::ok),
        };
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
