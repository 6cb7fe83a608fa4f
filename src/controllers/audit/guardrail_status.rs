//! Says in each Guardrail's status whether it is in force, and what it finds.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::sync::watch;

use super::results::Results;
use crate::api::condition::{self, READY};
use crate::api::guardrail::{Reason, Status};
use crate::index::guardrails::{self, Guardrails, NotReady, Observed};
use crate::k8s::{api_error, kinds, reload};
use crate::policy::Guardrail;

const RETRY: Duration = Duration::from_secs(5);
/// Lets the watch bring back what was written, so that it is not written twice.
const PAUSE: Duration = Duration::from_millis(250);

pub async fn run(
    client: Client,
    mut guardrails: watch::Receiver<Guardrails>,
    mut results: watch::Receiver<Results>,
) {
    let api = guardrails::api(&client);
    loop {
        let changed: Vec<_> = {
            let results = results.borrow_and_update();
            // A copy, or the watch on the main thread would wait while every Secret is counted.
            let all = guardrails.borrow_and_update().clone();
            let changed = all.all().into_iter().filter_map(|(name, observed, state)| {
                let status = status(observed, state, &results, Timestamp::now());
                (status != observed.status).then(|| (name.to_owned(), observed.uid.clone(), status))
            });
            changed.collect()
        };
        let mut has_failed = false;
        for (name, uid, status) in changed {
            let patch = Patch::Merge(json!({ "metadata": { "uid": uid }, "status": status }));
            let patched = api.patch_status(&name, &PatchParams::default(), &patch).await;
            if let Err(error) = kinds::optional(patched) {
                let error = api_error::describe(&error);
                tracing::warn!(guardrail = name, error, "cannot write a Guardrail's status");
                has_failed = true;
            }
        }
        tokio::time::sleep(if has_failed { RETRY } else { PAUSE }).await;
        if !has_failed {
            tokio::select! {
                () = reload::changed(&mut guardrails) => {}
                () = reload::changed(&mut results) => {}
            }
        }
    }
}

fn status(
    observed: &Observed,
    state: Result<&Arc<Guardrail>, NotReady>,
    results: &Results,
    now: Timestamp,
) -> Status {
    let mut status = observed.status.clone();
    let counts = state.as_ref().ok().and_then(|guardrail| counts(guardrail, results));
    // Until the audit has been round, as after a restart, counts of this generation stay.
    if counts.is_some() || state.is_err() || status.observed_generation != observed.generation {
        (status.matching, status.violating) = counts.unzip();
    }
    let is_ready = state.is_ok();
    let (reason, message) = match state {
        Ok(_) => (Reason::Compiled, "it is in force".into()),
        Err(NotReady { reason, message }) => (reason, format!("it is not in force: {message}")),
    };
    let ready = condition::new(READY, Some(is_ready), reason.into(), message, now);
    condition::set(&mut status.conditions, ready, observed.generation);
    status.observed_generation = observed.generation;
    status
}

/// The Secrets that match and those that violate, if the audit has judged them all by it.
fn counts(guardrail: &Arc<Guardrail>, results: &Results) -> Option<(i64, i64)> {
    results.policy.as_ref()?.guardrails.iter().find(|used| Arc::ptr_eq(used, guardrail))?;
    let name = &guardrail.name;
    let outcomes = results.secrets.values().map(|audited| &audited.outcome);
    let matching = outcomes.filter(|outcome| outcome.guardrails.contains(name));
    let violating = matching
        .clone()
        .filter(|outcome| outcome.findings.iter().any(|it| it.guardrail.as_ref() == Some(name)));
    Some((matching.count() as i64, violating.count() as i64))
}
