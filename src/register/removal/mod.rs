//! Lets go of generated Secrets whose source has gone.
//!
//! There are no finalizers. This compares Secrets with what exists, so it also finds what went
//! while we were down. A watch only raises the suspicion; a live read has to confirm it, first
//! when the grace period starts and again when it ends.

mod decide;
mod farewell;
mod finish;
mod presence;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

pub use farewell::{Farewell, Farewells};

use self::decide::Step;
use super::target::{self, Stored};
use super::{Context, apply};
use crate::cluster::record::{Hold, Record};
use crate::fleet::{Entry, Key};
use crate::policy::Policy;
use crate::runtime::api_error;
use crate::runtime::metrics::{Snapshot, tally};
use crate::source::Kind;

const CONCURRENCY: usize = 16;
/// Changes are gathered for this long, so that a burst costs one scan of the index.
const GATHER: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(2);
/// How often a Secret that is held, or was wrongly suspected, is looked at again.
const RECHECK: Duration = Duration::from_mins(1);
const DEADLINE: Duration = Duration::from_secs(30);

/// A Secret under suspicion, as last examined.
struct Tracked {
    resource_version: String,
    next: Instant,
    /// It is on course to be deleted, and so counts against the budget.
    pending: bool,
}

pub async fn run(context: &Context) {
    let mut tracked = HashMap::new();
    let mut held = Snapshot::new(&context.shared.metrics.removals_held);
    let mut policy = context.shared.policy();
    loop {
        if !Arc::ptr_eq(&policy, &context.shared.policy()) {
            policy = context.shared.policy();
            tracked.clear();
        }
        let entries = context.shared.fleet.entries();
        held.show(tally(entries.iter().filter_map(|entry| {
            let hold = entry.generated.as_ref()?.held?;
            Some([("argocd", entry.key.namespace.clone()), ("reason", format!("{hold:?}"))])
        })));
        let suspects: Vec<_> =
            entries.into_iter().filter(|entry| is_suspect(context, entry, &policy)).collect();
        pass(context, &policy, suspects, &mut tracked).await;
        let next =
            tracked.values().map(|tracked| tracked.next).min().unwrap_or(Instant::now() + RECHECK);
        let _ = tokio::time::timeout_at(next, context.sources.wake_removal.notified()).await;
        sleep(GATHER).await;
    }
}

fn is_suspect(context: &Context, entry: &Entry, policy: &Policy) -> bool {
    let Some(made) = &entry.generated else { return false };
    let observing = policy
        .registration_under(&made.overridden_by)
        .observes(policy.settings(&entry.key.namespace));
    if observing || !context.shared.scope.contains(&made.registration.namespace) {
        return false;
    }
    // A kubeconfig Secret that a person's registration names may come and go.
    let follows_source = made.discovered || Kind::of(&made.source.group) != Kind::Secret;
    made.leaving
        || follows_source && context.sources.seems_gone(&made.source) == Some(true)
        || !made.discovered
            && context.triggers.is_listed(context)
            && !context.triggers.exists(&made.registration)
}

async fn pass(
    context: &Context,
    policy: &Policy,
    suspects: Vec<Arc<Entry>>,
    tracked: &mut HashMap<Key, Tracked>,
) {
    let mut before = std::mem::take(tracked);
    let mut stale = Vec::new();
    for entry in &suspects {
        match before.remove(&entry.key).filter(|seen| {
            seen.resource_version == entry.resource_version && seen.next > Instant::now()
        }) {
            Some(seen) => drop(tracked.insert(entry.key.clone(), seen)),
            None => stale.push(entry.clone()),
        }
    }
    let crds = &presence::Crds::default();
    let examinations =
        stream::iter(stale).map(|entry| examine_within_deadline(context, policy, crds, entry));
    let mut due = Vec::new();
    for (key, seen, stored) in examinations.buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await
    {
        tracked.insert(key, seen);
        due.extend(stored);
    }

    let mut going = Vec::new();
    let mut by_budget: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for stored in due {
        let budget = policy.registration_under(&stored.record().overridden_by).budget_name;
        match tracked.get(&stored.key()).is_some_and(|seen| seen.pending) {
            true => {
                by_budget.entry((stored.secret.namespace.clone(), budget)).or_default().push(stored)
            }
            false => going.push(stored),
        }
    }
    for ((instance, budget), due) in by_budget {
        let pending = suspects.iter().filter(|entry| {
            entry.key.namespace == instance
                && tracked.get(&entry.key).is_some_and(|seen| seen.pending)
                && entry.generated.as_ref().is_some_and(|made| {
                    policy.registration_under(&made.overridden_by).budget_name == budget
                })
        });
        let pending: Vec<_> = pending.map(|entry| entry.key.name.clone()).collect();
        let names: Vec<_> = due.iter().map(|stored| stored.secret.name.clone()).collect();
        match context
            .ledger
            .admit(&instance, &names, &pending, &policy.registration_under(budget), &context.shared)
            .await
        {
            Ok(true) => going.extend(due),
            Ok(false) => {
                let keys = pending.into_iter().map(|name| Key::new(&instance, &name));
                stream::iter(keys)
                    .for_each_concurrent(CONCURRENCY, |key| hold_for_budget(context, key))
                    .await;
            }
            Err(error) => tracing::warn!(
                error = api_error::describe(&error),
                "cannot read the removal budget"
            ),
        }
    }
    stream::iter(going)
        .for_each_concurrent(CONCURRENCY * 4, |stored| finish::finish(context, policy, stored))
        .await;
}

async fn examine_within_deadline(
    context: &Context,
    policy: &Policy,
    crds: &presence::Crds,
    entry: Arc<Entry>,
) -> (Key, Tracked, Option<Stored>) {
    let result = timeout(DEADLINE, examine(context, policy, crds, &entry.key)).await;
    let (wait, pending, due) = match result
        .map(|result| result.map_err(|error| api_error::describe(&error)))
    {
        Ok(Ok(outcome)) => outcome,
        // An error proves nothing, so the Secret stays. It still counts against the budget, or a
        // bad moment would let a mass removal through a few at a time.
        failed => {
            let error =
                failed.map_or("timed out".into(), |result| result.err().unwrap_or_default());
            tracing::warn!(secret = %entry.key, error, "cannot tell whether the source is gone");
            (RETRY, true, None)
        }
    };
    let seen = Tracked {
        resource_version: entry.resource_version.clone(),
        next: Instant::now() + wait,
        pending,
    };
    (entry.key.clone(), seen, due)
}

/// Returns how long to wait, whether the Secret counts against the budget, and it if it is due.
async fn examine(
    context: &Context,
    policy: &Policy,
    crds: &presence::Crds,
    key: &Key,
) -> kube::Result<(Duration, bool, Option<Stored>)> {
    let Some(stored) =
        target::read(context, key).await?.filter(|stored| stored.secret.record().is_some())
    else {
        return Ok((RECHECK, false, None));
    };
    let presence = presence::check(context, crds, &stored).await?;
    let (record, step) = decide::decide(&stored, presence, policy, Timestamp::now());
    let stored = note(context, &stored, &record).await?;
    let pending = decide::counts_against_budget(&stored.secret, &record);
    Ok(match step {
        Step::Stay => (RECHECK, false, None),
        Step::Wait(remaining) => (remaining, pending, None),
        Step::Due => (RETRY, pending, Some(stored)),
    })
}

async fn hold_for_budget(context: &Context, key: Key) {
    let hold = async {
        match target::read(context, &key)
            .await?
            .filter(|stored| stored.record().gone_since.is_some())
        {
            Some(stored) => {
                note(context, &stored, &Record { held: Some(Hold::Budget), ..stored.record() })
                    .await
                    .map(drop)
            }
            None => Ok(()),
        }
    };
    if let Err(error) = hold.await {
        tracing::warn!(secret = %key, error = api_error::describe(&error), "cannot note a hold");
    }
}

/// Stores the record, and announces a new hold.
async fn note(context: &Context, stored: &Stored, record: &Record) -> kube::Result<Stored> {
    let written = apply::write_record(context, stored, record).await?;
    if let Some(hold) = record.held.filter(|hold| Some(*hold) != stored.record().held) {
        let (namespace, name) = (&stored.secret.namespace, &stored.secret.name);
        let remedy = match hold {
            Hold::Protected => "annotate it with clusterwarden.io/protected=false".into(),
            _ => format!("run `clusterwarden release -n {namespace} {name}`"),
        };
        let note = format!(
            "{} is gone, but the Secret is kept: {}. To let it go, {remedy}",
            record.source,
            hold.explanation()
        );
        finish::announce(context, stored, true, "RemovalHeld", &note).await;
    }
    Ok(written)
}
