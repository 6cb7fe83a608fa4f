//! Lets go of generated Secrets whose source has gone.
//!
//! There are no finalizers. This compares Secrets with what exists, so it also finds what went
//! while we were down. A watch only raises the suspicion; a live read has to confirm it, first
//! when the grace period starts and again when it ends.

mod decide;
mod examine;
mod farewell;
mod finish;
mod notice;
mod presence;
mod ration;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

pub use farewell::{Farewell, Farewells};

use self::examine::{RECHECK, Tracked};
use super::Context;
use crate::fleet::{Entry, Key};
use crate::policy::Policy;
use crate::runtime::metrics::{Snapshot, tally};
use crate::source::Kind;

const CONCURRENCY: usize = 16;
/// Changes are gathered for this long, so that a burst costs one scan of the index.
const GATHER: Duration = Duration::from_millis(200);

pub async fn run(context: &Context) {
    let mut tracked = HashMap::new();
    let mut held = Snapshot::new(&context.shared.metrics.removals_held);
    let mut policy = context.shared.policy();
    loop {
        if !Arc::ptr_eq(&policy, &context.shared.policy()) {
            policy = context.shared.policy();
            tracked.clear();
        }
        // Nothing wakes us when the registrations have been listed.
        let idle = if context.triggers.is_listed(context) { RECHECK } else { GATHER };
        let entries = context.shared.fleet.entries();
        held.show(tally(entries.iter().filter_map(|entry| {
            let hold = entry.generated.as_ref()?.held?;
            Some([("argocd", entry.key.namespace.to_string()), ("reason", format!("{hold:?}"))])
        })));
        let suspects: Vec<_> =
            entries.into_iter().filter(|entry| is_suspect(context, entry, &policy)).collect();
        pass(context, &policy, suspects, &mut tracked).await;
        let next =
            tracked.values().map(|tracked| tracked.next).fold(Instant::now() + idle, Instant::min);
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
        stream::iter(stale).map(|entry| examine::examine(context, policy, crds, entry));
    let mut due = Vec::new();
    for (key, seen, stored) in examinations.buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await
    {
        tracked.insert(key, seen);
        due.extend(stored);
    }

    let counted =
        suspects.iter().filter(|entry| tracked.get(&entry.key).is_some_and(|seen| seen.pending));
    let going = ration::admit(context, policy, due, &counted.collect::<Vec<_>>()).await;
    stream::iter(going)
        .for_each_concurrent(CONCURRENCY * 4, |stored| finish::finish(context, policy, stored))
        .await;
}
