//! Removes or retains generated Secrets whose source has gone.
//!
//! There are no finalizers. This compares Secrets with what exists, so it also finds what went
//! while we were down. A watch only raises the suspicion; a live read has to confirm it, first
//! when the grace period starts and again when it ends.

mod apis;
mod budget;
mod decide;
mod delete;
mod events;
mod examine;
mod presence;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::Client;
use tokio::time::{Instant, sleep};

pub use budget::{BudgetId, Budgets};

use self::examine::{LastCheck, RECHECK};
use super::revocation::Revoker;
use super::secrets::ClusterSecrets;
use super::triggers::Triggers;
use crate::cluster::record::{Hold, Record};
use crate::index::{Entry, Index};
use crate::k8s::events::Events;
use crate::k8s::reload::Current;
use crate::k8s::{Key, Scope, StoredSecret, api_error};
use crate::policy::Policy;
use crate::source::{SourceIndex, registry};
use crate::telemetry::metrics::{Metrics, Snapshot, tally};

const CONCURRENCY: usize = 16;
/// After this long no further removal starts, so that newer ones get their turn.
const LONGEST_BATCH: Duration = Duration::from_secs(5);
/// Changes are gathered for this long, so that a burst costs one scan of the index.
const DEBOUNCE: Duration = Duration::from_millis(200);

pub struct Remover {
    pub client: Client,
    pub scope: Scope,
    pub policy: Current<Policy>,
    pub index: Arc<Index>,
    pub sources: Arc<SourceIndex>,
    pub triggers: Arc<Triggers>,
    pub secrets: ClusterSecrets,
    pub budgets: Arc<Budgets>,
    pub revoker: Arc<Revoker>,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

impl Remover {
    pub async fn run(&self) {
        let mut examined = HashMap::new();
        let mut held = Snapshot::new(&self.metrics.removals_held);
        let mut policy = self.policy.borrow().clone();
        loop {
            if !Arc::ptr_eq(&policy, &self.policy.borrow()) {
                policy = self.policy.borrow().clone();
                examined.clear();
            }
            // Nothing wakes us when the registrations have been listed.
            let idle = if self.triggers.has_synced() { RECHECK } else { DEBOUNCE };
            held.show(tally(self.index.entries().iter().filter_map(|entry| {
                let hold = entry.generated.as_ref()?.held?;
                Some([("argocd", entry.key.namespace.to_string()), ("reason", format!("{hold:?}"))])
            })));
            examined = self.pass(&policy, examined).await;
            let next =
                examined.values().map(|it| it.next).fold(Instant::now() + idle, Instant::min);
            let _ = tokio::time::timeout_at(next, self.triggers.wake_removal.notified()).await;
            sleep(DEBOUNCE).await;
        }
    }

    /// Looks at each suspect Secret that has changed or whose time has come, and removes those
    /// that may go.
    pub async fn pass(
        &self,
        policy: &Policy,
        mut examined: HashMap<Key, LastCheck>,
    ) -> HashMap<Key, LastCheck> {
        let mut suspects = self.index.entries();
        suspects.retain(|entry| self.is_suspect(entry, policy));
        let mut current = HashMap::new();
        let mut stale = Vec::new();
        for entry in &suspects {
            match examined.remove_entry(&entry.key).filter(|(_, last)| last.is_current(entry)) {
                Some(last) => current.extend([last]),
                None => stale.push(entry.clone()),
            }
        }
        let apis = &apis::ApiChecks::default();
        let examinations = stream::iter(stale).map(|entry| self.examine(policy, apis, entry));
        let mut due = Vec::new();
        for (key, result, stored) in
            examinations.buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await
        {
            current.insert(key, result);
            due.extend(stored);
        }

        suspects.retain(|entry| current.get(&entry.key).is_some_and(|it| it.pending));
        let going = self.within_budgets(policy, due, &suspects).await;
        // Revoking at a dead cluster is slow. What is left over is still due in the next pass.
        stream::iter(in_turns(going))
            .take_until(sleep(LONGEST_BATCH))
            .for_each_concurrent(CONCURRENCY * 4, |stored| self.finish(policy, stored))
            .await;
        current
    }

    fn is_suspect(&self, entry: &Entry, policy: &Policy) -> bool {
        let Some(generated) = &entry.generated else { return false };
        let settings = policy.registration_under(&generated.overridden_by);
        if settings.observes(policy.settings(&entry.key.namespace))
            || !self.scope.contains(&generated.registration.namespace)
        {
            return false;
        }
        // A kubeconfig Secret that a person's registration names may come and go.
        let lost_source = registry::named(&generated.source_kind, &generated.source, policy)
            .filter(|kind| generated.discovered || !kind.is_credential_only())
            .is_some_and(|kind| self.sources.seems_gone(kind, &generated.source));
        let lost_registration = !generated.discovered
            && self.triggers.has_synced()
            && !self.triggers.exists(&generated.registration);
        generated.leaving || lost_source || lost_registration
    }

    /// Returns those of `due` that may go, and holds the rest. `pending` are all the removals that
    /// count against a budget, due or not.
    async fn within_budgets(
        &self,
        policy: &Policy,
        due: Vec<StoredSecret>,
        pending: &[Arc<Entry>],
    ) -> Vec<StoredSecret> {
        let mut going = Vec::new();
        let mut by_budget: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for stored in due {
            let record = stored.record();
            if decide::counts_against_budget(&stored.secret, &record) {
                let namespace = stored.registration().map(|key| key.namespace).unwrap_or_default();
                let id = BudgetId::new(
                    policy,
                    &stored.secret.namespace,
                    &record.overridden_by,
                    &namespace,
                );
                by_budget.entry(id).or_default().push(stored);
            } else {
                going.push(stored);
            }
        }
        for (id, due) in by_budget {
            let names: Vec<_> = due.iter().map(|stored| stored.secret.name.clone()).collect();
            match self.budgets.spend(policy, &id, &names, pending).await {
                Ok(true) => going.extend(due),
                Ok(false) => {
                    let sharing = pending.iter().filter(|entry| BudgetId::of(policy, entry) == id);
                    let keys: Vec<_> = sharing.map(|entry| entry.key.clone()).collect();
                    stream::iter(keys).for_each_concurrent(CONCURRENCY, |key| self.hold(key)).await;
                }
                Err(error) => tracing::warn!(
                    error = api_error::describe(&error),
                    "cannot read the removal budget"
                ),
            }
        }
        going
    }

    async fn hold(&self, key: Key) {
        let hold = async {
            let Some(stored) = self.secrets.read(&key).await? else { return Ok(()) };
            let record = stored.record();
            // A Secret that could not be examined is counted, but may not be going at all.
            if record.gone_since.is_some() && decide::counts_against_budget(&stored.secret, &record)
            {
                self.store_record(&stored, &Record { held: Some(Hold::Budget), ..record }).await?;
            }
            kube::Result::Ok(())
        };
        if let Err(error) = hold.await {
            tracing::warn!(secret = %key, error = api_error::describe(&error), "cannot record that a removal is held");
        }
    }
}

/// Orders removals so that the namespaces of their registrations take turns.
fn in_turns(mut going: Vec<StoredSecret>) -> Vec<StoredSecret> {
    let mut counts = HashMap::<_, usize>::new();
    going.sort_by_cached_key(|stored| {
        let count = counts.entry(stored.registration().map(|key| key.namespace)).or_default();
        *count += 1;
        *count
    });
    going
}
