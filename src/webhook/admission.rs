//! Answers a review of a cluster Secret.

use std::sync::Arc;

use tokio::sync::{SetOnce, watch};

use super::hub::LiveHub;
use super::record::{Recorder, Write};
use super::respond::Verdict;
use super::review::Review;
use super::self_test;
use super::validate;
use crate::cluster::Requester;
use crate::config::Mode;
use crate::index::Index;
use crate::index::guardrails::Guardrails;
use crate::k8s::reload::Current;
use crate::policy::{Policy, defaults};
use crate::telemetry::metrics::Metrics;

const STALE: &str = "clusterwarden's view of the other cluster Secrets may be out of date, so a duplicate could go unnoticed";

pub struct Admission {
    pub policy: Current<Policy>,
    pub guardrails: watch::Receiver<Guardrails>,
    /// Who the API server says we are.
    pub identity: Arc<SetOnce<Requester>>,
    /// The user of a reconciler that runs in another process.
    pub reconciler_user: Option<String>,
    pub index: Arc<Index>,
    pub hub: LiveHub,
    pub recorder: Recorder,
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
        let policy = self.policy.borrow().clone();
        // Only a computed default reads the data, and no patch is ever made from it.
        if policy.settings(&before.namespace).computed.is_empty() {
            before.data.clear();
        }
        let mut after = before.clone();
        defaults::apply(&mut after, review.old.as_ref(), &policy, Some(&review.requester));
        Verdict::patch(&before, &after)
    }

    pub(super) async fn validate(&self, mut review: Review) -> Verdict {
        review.requester.is_us = self.is_us(&review.requester);
        let is_self_test = self_test::is_self_test(&review);
        let write = Write {
            operation: review.operation.as_str(),
            dry_run: review.dry_run,
            secret_uid: std::mem::take(&mut review.secret_uid),
        };
        let policy = self.policy.borrow().clone();
        let Some(mut decision) = validate::decide(review, &policy, &self.index, &self.hub).await
        else {
            return Verdict::allow();
        };

        if !is_self_test {
            self.recorder.record(&decision, &write);
        } else if !decision.is_denied() {
            decision.findings = vec![self_test::echo()];
        }
        let mut verdict = Verdict::of(&decision.name, &decision.findings);
        if decision.may_miss_duplicate {
            verdict.warnings.push(STALE.into());
        }
        if policy.settings(&decision.namespace).mode == Mode::Audit {
            verdict.warnings.clear();
        }
        verdict
    }
}
