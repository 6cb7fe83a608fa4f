//! One pass over one registration: read, plan, visit the cluster if need be, apply, report.
//!
//! Nothing here removes a Secret. Whatever goes wrong, the last good one stays.

mod join;
mod source;
mod upkeep;
mod visit;
mod write;

use std::time::Duration;

use jiff::Timestamp;
use kube::runtime::controller::Action;
use tokio::sync::SemaphorePermit;

use super::credentials::Route;
use super::intent::{Intent, Sighting};
use super::status::{self, Report};
use super::target::{self, Stored};
use super::{ClusterRegistration, Context, Problem, Reason};
use crate::cluster::record::Grant;
use crate::fleet::{Key, kinds};
use crate::policy::{Policy, RegistrationSettings};

/// A hub that accepts a connection and never answers must not keep a turn for ever.
const DEADLINE: Duration = Duration::from_mins(2);

pub async fn reconcile(context: &Context, key: Key) -> Action {
    let turn = context.hub_turns.acquire().await.ok();
    // Boxed only now, so that the passes that wait for a turn stay small.
    let outcome = tokio::time::timeout(DEADLINE, Box::pin(run(context, &key, turn))).await;
    let report = match outcome.unwrap_or_else(|_| Err(Reason::HubError.because("timed out"))) {
        Ok(Some(report)) if context.triggers.exists(&key) => report,
        Err(problem) if context.triggers.exists(&key) => {
            tracing::warn!(registration = %key, error = problem.message, "cannot reconcile");
            Report {
                problems: vec![Reason::HubError.because(problem.message)],
                ..Report::default()
            }
        }
        // It may have gone during the pass, and then nothing would clear its outcome.
        _ => {
            context.states.forget(&key, &context.shared.metrics);
            return Action::await_change();
        }
    };
    let failed =
        report.degraded || report.problems.iter().any(|problem| problem.reason.is_transient());
    let retry = context.states.note(&key, report.reason(), failed, &context.shared.metrics);
    retry.into_iter().chain(report.recheck).min().map_or(Action::await_change(), Action::requeue)
}

async fn run<'a>(
    context: &'a Context,
    key: &Key,
    turn: Option<SemaphorePermit<'a>>,
) -> Result<Option<Report>, Problem> {
    let found = kinds::optional(context.registrations(&key.namespace).get(&key.name).await)?;
    let Some(registration) = found.filter(|found| found.metadata.deletion_timestamp.is_none())
    else {
        // A finalizer can keep a deleted invitation around, but must not keep it open.
        if key.namespace == crate::source::join::NAMESPACE {
            context.invitation_deleted.notify_one();
        }
        return Ok(None);
    };
    let policy = context.shared.policy();
    let secrets = target::owned(context, &registration, &policy).await?;
    let mut pass = Pass {
        context,
        registration: &registration,
        policy: &policy,
        turn,
        report: Report { secrets, ..Report::default() },
    };
    if let Err(problem) = pass.follow_source().await {
        pass.report.problems.insert(0, problem);
    }
    let report = pass.report;
    // Losing a race for the Secret is no news; the retry will tell the real outcome.
    if !report.problems.iter().any(Problem::is_race) {
        kinds::optional(status::publish(context, &registration, &report).await)?;
    }
    Ok(Some(report))
}

struct Pass<'a, 'c> {
    context: &'c Context,
    registration: &'a ClusterRegistration,
    policy: &'a Policy,
    turn: Option<SemaphorePermit<'c>>,
    report: Report,
}

/// One instance's Secret, existing or not.
struct Target {
    instance: String,
    intent: Intent,
    stored: Option<Stored>,
}

/// What all of a registration's Secrets share.
struct Common<'a> {
    settings: &'a RegistrationSettings<'a>,
    sighting: &'a Sighting,
    route: Route,
    grant: Option<Grant>,
    is_new_grant: bool,
}

impl Pass<'_, '_> {
    fn recheck_at(&mut self, moment: Timestamp) {
        if let Ok(delay) = Duration::try_from(moment.duration_since(Timestamp::now())) {
            self.report
                .recheck_within(delay.min(Duration::from_hours(24)) + Duration::from_secs(1));
        }
    }

    /// Gives up our turn on the hub while waiting for a workload cluster.
    async fn remotely<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.turn = None;
        let remote_turn = self.context.remote_turns.acquire().await;
        let result = Box::pin(work).await;
        drop(remote_turn);
        self.turn = self.context.hub_turns.acquire().await.ok();
        result
    }
}
