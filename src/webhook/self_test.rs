//! Finds out whether the API server reaches us, and whether we really enforce, by offering it a
//! Secret that we must refuse.
//!
//! A blocked port under `failurePolicy: Ignore`, or a deleted webhook configuration, is otherwise
//! silent.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use super::review::Review;
use crate::cluster::keys;
use crate::config::Mode;
use crate::k8s::api_error;
use crate::k8s::reload::Current;
use crate::policy::{Action, Finding, Policy};
use crate::telemetry::metrics::Metrics;

const NAME: &str = "clusterwarden-self-test";
/// The API server puts the name of the webhook that denied in its message.
const WEBHOOK: &str = "validate.clusterwarden.io";
const ECHO: &str = "self-test";
const EVERY: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// The self-test is left out of the metrics and logs. A real write of the same name is not.
pub(super) fn is_self_test(review: &Review) -> bool {
    review.dry_run && review.new.as_ref().is_some_and(|new| new.name == NAME)
}

/// In a mode that denies nothing, this is how the self-test hears from us.
pub(super) fn echo() -> Finding {
    Finding::new(Action::Deny, ECHO, "metadata.name", "the webhook was reached", "none is needed")
}

/// What the self-test is given.
#[derive(Clone)]
pub struct Handles {
    pub client: Client,
    /// Our own namespace.
    pub namespace: String,
    pub policy: Current<Policy>,
    pub metrics: Arc<Metrics>,
}

/// What came of one namespace's test.
struct Attempt {
    expects_denial: bool,
    refusal: Option<kube::Error>,
}

impl Attempt {
    /// Another admission controller may refuse the Secret too, which says nothing about us.
    fn our_answer(&self) -> Option<&str> {
        match &self.refusal {
            Some(kube::Error::Api(status))
                if status.code == 422 && status.message.contains(WEBHOOK) =>
            {
                Some(&status.message)
            }
            _ => None,
        }
    }

    fn is_reached(&self) -> bool {
        self.our_answer().is_some()
    }

    fn is_denied(&self) -> bool {
        self.our_answer().is_some_and(|message| !message.contains(&format!("[{ECHO}]")))
    }

    fn has_passed(&self) -> bool {
        if self.expects_denial { self.is_denied() } else { self.is_reached() }
    }
}

/// Without the reconciler's rights, we can create Secrets only in our own namespace.
pub async fn run(handles: Handles, may_write_to_instances: bool) {
    let mut pause = FIRST_RETRY;
    loop {
        tokio::time::sleep(pause).await;
        let policy = handles.policy.borrow().clone();
        let mut attempts = Vec::new();
        for instance in policy.instances().iter().filter(|_| may_write_to_instances) {
            attempts.extend(try_in(&handles, &instance.namespace).await);
        }
        if attempts.is_empty() {
            attempts.extend(try_in(&handles, &handles.namespace).await);
        }
        let enforced: Vec<_> = attempts.iter().filter(|attempt| attempt.expects_denial).collect();
        let expected = !enforced.is_empty();
        let metrics = &handles.metrics;
        for (gauge, holds) in [
            (&metrics.reachable, attempts.iter().all(Attempt::is_reached)),
            (&metrics.enforcement_expected, expected),
            (&metrics.enforcing, expected && enforced.iter().all(|attempt| attempt.is_denied())),
        ] {
            gauge.get_or_create(&[]).set(holds.into());
        }
        pause =
            if attempts.iter().all(Attempt::has_passed) { EVERY } else { (pause * 2).min(EVERY) };
    }
}

/// `None` if the namespace does not exist yet.
async fn try_in(handles: &Handles, namespace: &str) -> Option<Attempt> {
    let broken = Secret {
        metadata: ObjectMeta {
            name: Some(NAME.into()),
            labels: Some([(keys::TYPE.into(), keys::TYPE_CLUSTER.into())].into()),
            ..ObjectMeta::default()
        },
        string_data: Some([("config".into(), "{".into())].into()),
        ..Secret::default()
    };
    let expects_denial = handles.policy.borrow().settings(namespace).mode == Mode::Enforce;
    let api = Api::namespaced(handles.client.clone(), namespace);
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let attempt = Attempt { expects_denial, refusal: api.create(&dry_run, &broken).await.err() };
    if attempt.refusal.as_ref().and_then(api_error::status) == Some(404) {
        return None;
    }
    if !attempt.has_passed() {
        let outcome = attempt.refusal.as_ref().map_or("admitted".into(), api_error::describe);
        tracing::warn!(namespace, outcome, "the self-test failed");
    }
    Some(attempt)
}
