//! Tells the outcome of a reconcile: in the status, in an Event and in metrics, and only when it
//! is news.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::{Patch, PatchParams};
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;

use super::crd::{CONNECTED, InvitationStatus, READY, Status};
use super::target::Stored;
use super::{ClusterRegistration, Context, Problem, Reason};
use crate::cluster::{address, field, text};
use crate::fleet::Key;
use crate::runtime::events::Notice;
use crate::runtime::metrics::Metrics;
use crate::runtime::server::Shared;

const MAX_MESSAGE_CHARS: usize = 4000;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_mins(2);

/// What one reconcile found and did.
#[derive(Default)]
pub struct Report {
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    /// The registration's Secrets as they now are.
    pub secrets: Vec<Stored>,
    /// The source's address, where it gave one.
    pub server: Option<String>,
    pub plan: Vec<String>,
    /// `None` leaves what the status says of an invitation as it is.
    pub invitation: Option<InvitationStatus>,
    /// An Event's reason and note for each write.
    pub writes: Vec<(&'static str, String)>,
    /// When to look again even if nothing changes.
    pub recheck: Option<Duration>,
    /// Something failed that is worth retrying, though the Secret is in order.
    pub degraded: bool,
}

impl Report {
    pub fn recheck_within(&mut self, delay: Duration) {
        self.recheck = Some(self.recheck.map_or(delay, |earlier| earlier.min(delay)));
    }

    pub fn put(&mut self, stored: Stored) {
        self.secrets.retain(|other| other.secret.namespace != stored.secret.namespace);
        self.secrets.push(stored);
        self.secrets.sort_by_key(Stored::key);
    }

    pub fn reason(&self) -> Reason {
        let usual = if self.plan.is_empty() { Reason::Registered } else { Reason::Observed };
        self.problems.first().map_or(usual, |problem| problem.reason)
    }

    fn message(&self) -> String {
        let mut parts: Vec<_> =
            self.problems.iter().map(|problem| problem.message.clone()).collect();
        if parts.is_empty() {
            let secrets =
                self.secrets.iter().map(|stored| stored.secret.id()).collect::<Vec<_>>().join(", ");
            parts.push(match &self.plan[..] {
                [] => format!("registered as Secret {secrets}"),
                plan => format!("observing only: {}", plan.join("; ")),
            });
        }
        parts.extend(self.notes.iter().cloned());
        parts.dedup();
        text::shorten(&text::printable(&parts.join("; ")), MAX_MESSAGE_CHARS).into_owned()
    }

    fn status(&self, registration: &ClusterRegistration, shared: &Shared) -> Status {
        let mut status = registration.status.clone().unwrap_or_default();
        let (reason, generation) = (self.reason(), registration.metadata.generation);
        set_condition(
            &mut status.conditions,
            READY,
            reason == Reason::Registered,
            reason.as_str(),
            self.message(),
            generation,
        );
        status.observed_generation = generation;
        status.invitation = self.invitation.clone().or(status.invitation);
        status.plan = Some(self.plan.clone()).filter(|plan| !plan.is_empty());
        // Without a Secret, the names stay noted, so that one that was deleted returns under them.
        if let Some(first) = self.secrets.first() {
            status.name = Some(first.secret.text(field::NAME).into_owned());
            status.secrets = Some(self.secrets.iter().map(|stored| stored.secret.id()).collect());
        } else if reason == Reason::SourceNotFound {
            status.secrets = None;
        }
        let server =
            self.secrets.first().map(|first| first.secret.server()).or_else(|| self.server.clone());
        status.server = server
            .map(|server| {
                text::shorten(&text::printable(&address::redact(&server)), 500).into_owned()
            })
            .or(status.server);
        status.credential_expiry =
            self.secrets.iter().filter_map(|stored| stored.secret.expiry()).min().map(Time);
        self.note_connection(&mut status, shared);
        status
    }

    /// Until there is a result, as after a restart, the status keeps the last one.
    fn note_connection(&self, status: &mut Status, shared: &Shared) {
        let policy = shared.policy();
        let secrets = self.secrets.iter().map(|stored| stored.secret.raw());
        let probed = secrets.filter(|secret| policy.probe_interval(secret).is_some());
        let results: Option<Vec<_>> = probed.map(|secret| shared.connections.of(secret)).collect();
        let Some(results) = results else { return };
        let Some(worst) = results.into_iter().min_by_key(|found| !found.state.is_failure()) else {
            status.conditions.retain(|condition| condition.type_ != CONNECTED);
            status.kubernetes_version = None;
            return;
        };
        set_condition(
            &mut status.conditions,
            CONNECTED,
            worst.state.verdict(),
            worst.state.as_str(),
            worst.message,
            status.observed_generation,
        );
        status.kubernetes_version = worst.version.or(status.kubernetes_version.take());
    }
}

pub fn set_condition(
    conditions: &mut Vec<Condition>,
    kind: &str,
    holds: impl Into<Option<bool>>,
    reason: &str,
    message: String,
    generation: Option<i64>,
) {
    let status = holds.into().map_or("Unknown", |holds| if holds { "True" } else { "False" });
    let before = conditions.iter().position(|condition| condition.type_ == kind);
    let since = before.map(|index| &conditions[index]).filter(|before| before.status == status);
    let condition = Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: generation,
        last_transition_time: since
            .map_or_else(|| Time(Timestamp::now()), |before| before.last_transition_time.clone()),
    };
    match before {
        Some(index) => conditions[index] = condition,
        None => conditions.push(condition),
    }
}

pub async fn publish(
    context: &Context,
    registration: &ClusterRegistration,
    report: &Report,
) -> kube::Result<()> {
    let (reason, key) = (report.reason(), Key::of(registration));
    let announce = |kind, reason, note| {
        context.shared.events.publish(Notice {
            about: registration.object_ref(&()),
            kind,
            reason,
            note,
        })
    };
    let status = report.status(registration, &context.shared);
    let changed = registration.status.as_ref() != Some(&status);
    if changed {
        let patch = json!([
            { "op": "test", "path": "/metadata/uid", "value": registration.uid() },
            { "op": "add", "path": "/status", "value": status },
        ]);
        let patch =
            Patch::Json::<()>(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
        context
            .registrations(&key.namespace)
            .patch_status(&key.name, &PatchParams::default(), &patch)
            .await?;
    }
    for (reason, note) in &report.writes {
        tracing::info!(registration = %key, "{note}");
        announce(EventType::Normal, reason, note).await;
    }
    let same_reason = registration.ready().is_some_and(|ready| ready.reason == reason.as_str());
    let message = report.message();
    if !same_reason && (reason != Reason::Registered || report.writes.is_empty()) {
        tracing::info!(registration = %key, reason = reason.as_str(), "{message}");
        announce(
            if reason.is_normal() { EventType::Normal } else { EventType::Warning },
            reason.as_str(),
            &message,
        )
        .await;
    }
    Ok(())
}

/// The last outcome of each registration.
#[derive(Default)]
pub struct States(Mutex<HashMap<Key, (Reason, u32)>>);

impl States {
    /// Notes an outcome. If it `failed`, returns a delay that grows, with jitter, each time.
    pub fn note(
        &self,
        key: &Key,
        reason: Reason,
        failed: bool,
        metrics: &Metrics,
    ) -> Option<Duration> {
        metrics.reconciles.get_or_create(&[("reason", reason.as_str())]).inc();
        let before = self.forget(key, metrics);
        let failures = if failed { before + 1 } else { 0 };
        self.0.lock().insert(key.clone(), (reason, failures));
        metrics.registrations.get_or_create(&[("reason", reason.as_str().into())]).inc();
        failed.then(|| jitter((FIRST_RETRY * 2u32.pow(before.min(16))).min(LAST_RETRY)))
    }

    /// Returns how many times in a row it had failed.
    pub fn forget(&self, key: &Key, metrics: &Metrics) -> u32 {
        let Some((reason, failures)) = self.0.lock().remove(key) else { return 0 };
        metrics.registrations.get_or_create(&[("reason", reason.as_str().into())]).dec();
        failures
    }

    /// Those that wait for another Secret to give up a server or name.
    pub fn blocked(&self) -> Vec<Key> {
        let states = self.0.lock();
        let blocked = states
            .iter()
            .filter(|(_, (reason, _))| matches!(reason, Reason::Duplicate | Reason::Conflict));
        blocked.map(|(key, _)| key.clone()).collect()
    }
}

/// Up to a fifth sooner, so that what started together drifts apart.
pub fn jitter(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - fastrand::f64() / 5.0)
}
