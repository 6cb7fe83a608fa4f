//! The record of each decision: metrics, a log line, and for what matters an Event.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::runtime::events::EventType;
use parking_lot::Mutex;
use tracing::{debug, info, warn};

use super::validate::Decision;
use crate::cluster::Fingerprint;
use crate::k8s::events::{self, Events, NewEvent};
use crate::policy::Finding;
use crate::telemetry::metrics::Metrics;

const MAX_RULES_NAMED: usize = 20;
const EVENT_WINDOW: Duration = Duration::from_mins(1);
const MAX_EVENTS_IN_WINDOW: usize = 100;

/// What a review says about its write, besides the Secret.
pub struct Write {
    pub operation: &'static str,
    pub dry_run: bool,
    /// Empty for a Secret that does not exist yet.
    pub secret_uid: String,
}

pub struct Recorder {
    events: Events,
    metrics: Arc<Metrics>,
    limit: Mutex<EventLimit>,
}

impl Recorder {
    pub fn new(events: Events, metrics: Arc<Metrics>) -> Self {
        let limit = EventLimit { since: Instant::now(), seen: HashSet::new() };
        Self { events, metrics, limit: limit.into() }
    }

    pub fn record(&self, decision: &Decision, write: &Write) {
        let Decision { namespace, name, findings, facts, .. } = decision;
        let Write { operation, dry_run, .. } = *write;
        self.count(decision);
        let user = facts.requester.as_ref().map_or("", |requester| &requester.username);
        let record = |message: &str, reason: &'static str, is_cause: fn(&Finding) -> bool| {
            let causes = || findings.iter().filter(|it| is_cause(it)).take(MAX_RULES_NAMED);
            let rules = Vec::from_iter(causes().map(Finding::qualified_rule)).join(",");
            info!(namespace, name, user, operation, dry_run, rules, "{message}");
            let id = Fingerprint::of([namespace, name, reason, user, &rules]);
            if !dry_run && self.limit.lock().allows(id, Instant::now()) {
                let causes: String = causes().map(|cause| format!("; {cause}")).collect();
                self.publish(
                    decision,
                    write,
                    reason,
                    format!("{operation} by {user}: {message}{causes}"),
                );
            }
        };
        if decision.is_denied() {
            return record("denied", "Denied", Finding::denies);
        }
        if findings.iter().any(|finding| finding.would_deny) {
            record("would be denied", "WouldDeny", |finding| finding.would_deny);
        }
        if decision.lifts_protection {
            record("protection lifted", "ProtectionLifted", |_| false);
        }
        let rules = || findings.iter().take(MAX_RULES_NAMED).map(Finding::qualified_rule);
        debug!(namespace, name, user, rules = Vec::from_iter(rules()).join(","), "admitted");
        // Most writers are robots that show nobody a warning.
        if let Some(impact) = facts.impact.as_ref().filter(|impact| !impact.is_empty() && !dry_run)
        {
            self.publish(decision, write, "AppsAffected", format!("Admitted for {user}: {impact}"));
        }
    }

    fn count(&self, Decision { namespace, name, findings, claim_error, .. }: &Decision) {
        if let Some(error) = claim_error {
            warn!(namespace, name, error, "cannot claim the server and name");
            self.metrics.claim_failures.inc();
        }
        for finding in findings {
            let rule = || ("rule", finding.rule.clone());
            let action = || ("action", finding.action.as_str().to_owned());
            let guardrail = || ("guardrail", finding.guardrail.clone().unwrap_or_default());
            self.metrics.findings.get_or_create(&[rule(), action()]).inc();
            if finding.guardrail.is_some() {
                self.metrics
                    .guardrail_findings
                    .get_or_create(&[guardrail(), rule(), action()])
                    .inc();
            }
            if finding.would_deny {
                self.metrics.would_deny.get_or_create(&[guardrail(), rule()]).inc();
            }
        }
    }

    fn publish(&self, decision: &Decision, write: &Write, reason: &'static str, note: String) {
        let about = events::about_secret(&decision.namespace, &decision.name, &write.secret_uid);
        let events = self.events.clone();
        tokio::spawn(async move {
            events.publish(NewEvent { about, kind: EventType::Warning, reason, note: &note }).await;
        });
    }
}

/// A robot that retries a denied write must not fill etcd with Events.
struct EventLimit {
    since: Instant,
    seen: HashSet<Fingerprint>,
}

impl EventLimit {
    fn allows(&mut self, id: Fingerprint, now: Instant) -> bool {
        if now - self.since >= EVENT_WINDOW {
            self.since = now;
            self.seen.clear();
        }
        self.seen.len() < MAX_EVENTS_IN_WINDOW && self.seen.insert(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_has_one_event_for_each_cause_and_no_more_than_its_limit() {
        let start = Instant::now();
        let mut limit = EventLimit { since: start, seen: HashSet::new() };
        let mut allowed = |causes: usize, now| {
            (0..1000)
                .filter(|n| limit.allows(Fingerprint::of([(n % causes).to_string()]), now))
                .count()
        };
        assert_eq!(allowed(3, start), 3);
        assert_eq!(allowed(1000, start + EVENT_WINDOW / 2), MAX_EVENTS_IN_WINDOW - 3);
        assert_eq!(allowed(1, start + EVENT_WINDOW), 1);
    }
}
