//! Answers a review, and reports the answer in metrics, logs and Events.

use std::sync::Arc;

use kube::runtime::events::EventType;
use tokio::sync::SetOnce;
use tracing::{debug, info, warn};

use super::hub::LiveHub;
use super::respond::Verdict;
use super::review::Review;
use super::self_test;
use super::validate::{self, Decision};
use crate::cluster::Requester;
use crate::config::Mode;
use crate::index::Index;
use crate::k8s::events::{self, Events, NewEvent};
use crate::k8s::reload::Current;
use crate::policy::{Policy, defaults};
use crate::telemetry::metrics::Metrics;

const STALE: &str = "clusterwarden's view of the other cluster Secrets may be out of date, so a duplicate could go unnoticed";

pub struct Admission {
    pub policy: Current<Policy>,
    /// Who the API server says we are.
    pub identity: Arc<SetOnce<Requester>>,
    /// The user of a reconciler that runs in another process.
    pub reconciler_user: Option<String>,
    pub index: Arc<Index>,
    pub hub: LiveHub,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

impl Admission {
    fn is_us(&self, requester: &Requester) -> bool {
        self.identity.get().is_some_and(|us| us.username == requester.username)
            || self.reconciler_user.as_ref() == Some(&requester.username)
    }

    pub(super) fn mutate(&self, mut review: Review) -> Verdict {
        let Some(mut before) = review.new else { return Verdict::allow() };
        review.requester.is_us = self.is_us(&review.requester);
        // Mutation never sees the data, so it cannot touch it.
        before.data.clear();
        let mut after = before.clone();
        let policy = self.policy.borrow().clone();
        defaults::apply(&mut after, review.old.as_ref(), &policy, Some(&review.requester));
        Verdict::patch(&before, &after)
    }

    pub(super) async fn validate(&self, mut review: Review) -> Verdict {
        review.requester.is_us = self.is_us(&review.requester);
        let is_self_test = self_test::is_self_test(&review);
        let dry_run = review.dry_run;
        let secret_uid = std::mem::take(&mut review.secret_uid);
        let policy = self.policy.borrow().clone();
        let Some(mut decision) = validate::decide(review, &policy, &self.index, &self.hub).await
        else {
            return Verdict::allow();
        };

        if !is_self_test {
            self.report(&decision);
        } else if !decision.is_denied() && decision.facts.is_our_write() {
            decision.findings = vec![self_test::echo()];
        }
        let mut verdict = Verdict::of(&decision.name, &decision.findings);
        if decision.may_miss_duplicate {
            verdict.warnings.push(STALE.into());
        }
        if policy.settings(&decision.namespace).mode == Mode::Audit {
            verdict.warnings.clear();
        }
        if verdict.allowed && !dry_run {
            self.announce_impact(&decision, &secret_uid);
        }
        verdict
    }

    fn report(&self, decision: &Decision) {
        let Decision { namespace, name, findings, facts, .. } = decision;
        if let Some(error) = &decision.claim_error {
            warn!(namespace, name, error, "cannot claim the server and name");
            self.metrics.claim_failures.inc();
        }
        for finding in findings {
            let labels =
                [("rule", finding.rule.clone()), ("action", finding.action.as_str().into())];
            self.metrics.findings.get_or_create(&labels).inc();
        }
        let user = facts.requester.as_ref().map(|requester| &*requester.username);
        let rules = || findings.iter().take(20).map(|it| &*it.rule).collect::<Vec<_>>().join(",");
        if decision.is_denied() {
            info!(namespace, name, user, rules = rules(), "denied");
        } else {
            debug!(namespace, name, user, rules = rules(), "admitted");
        }
    }

    /// Most writers are robots that show nobody a warning, so a destructive change leaves an Event.
    fn announce_impact(&self, decision: &Decision, secret_uid: &str) {
        let Decision { namespace, name, facts, .. } = decision;
        let Some(impact) = facts.impact.as_ref().filter(|impact| !impact.is_empty()) else {
            return;
        };
        let user = facts.requester.as_ref().map_or("", |requester| &requester.username);
        let note = format!("Admitted for {user}: {impact}");
        let about = events::about_secret(namespace, name, secret_uid);
        let events = self.events.clone();
        tokio::spawn(async move {
            let kind = EventType::Warning;
            events.publish(NewEvent { about, kind, reason: "AppsAffected", note: &note }).await;
        });
    }
}
