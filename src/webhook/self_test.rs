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

/// In a mode that denies nothing, this is how the self-test and `doctor` hear from us.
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

/// What the API server makes of a broken cluster Secret.
pub enum Answer {
    /// A rule of ours denies it.
    Denied,
    /// We were called, and the policy denies nothing.
    Reached,
    Admitted,
    /// RBAC or another admission controller refused, or we could not be called.
    Failed(Box<kube::Error>),
}

impl Answer {
    fn is_reached(&self) -> bool {
        matches!(self, Self::Denied | Self::Reached)
    }
}

/// Offers one in a dry run.
pub async fn offer(client: &Client, namespace: &str) -> Answer {
    let broken = Secret {
        metadata: ObjectMeta {
            name: Some(NAME.into()),
            labels: Some([(keys::TYPE.into(), keys::TYPE_CLUSTER.into())].into()),
            ..ObjectMeta::default()
        },
        string_data: Some([("config".into(), "{".into())].into()),
        ..Secret::default()
    };
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match Api::namespaced(client.clone(), namespace).create(&dry_run, &broken).await {
        Ok(_) => Answer::Admitted,
        Err(kube::Error::Api(status)) if status.code == 422 && status.message.contains(WEBHOOK) => {
            let is_echo = status.message.contains(&format!("[{ECHO}]"));
            if is_echo { Answer::Reached } else { Answer::Denied }
        }
        Err(error) => Answer::Failed(error.into()),
    }
}

/// The cause, if the API server's message says that it could not call one of our webhooks.
pub fn call_failure(message: &str) -> Option<&str> {
    let (_, call) = message.split_once("failed calling webhook \"")?;
    let (webhook, cause) = call.split_once("\": ")?;
    webhook
        .ends_with(".clusterwarden.io")
        .then(|| cause.trim_start_matches("failed to call webhook: "))
}

/// What came of one namespace's test.
struct Attempt {
    expects_denial: bool,
    answer: Answer,
}

impl Attempt {
    fn is_denied(&self) -> bool {
        matches!(self.answer, Answer::Denied)
    }

    fn has_passed(&self) -> bool {
        if self.expects_denial { self.is_denied() } else { self.answer.is_reached() }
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
            (&metrics.reachable, attempts.iter().all(|attempt| attempt.answer.is_reached())),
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
    let expects_denial = handles.policy.borrow().settings(namespace).mode == Mode::Enforce;
    let attempt = Attempt { expects_denial, answer: offer(&handles.client, namespace).await };
    let outcome = match &attempt.answer {
        Answer::Failed(error) if api_error::status(error) == Some(404) => return None,
        _ if attempt.has_passed() => return Some(attempt),
        Answer::Failed(error) => api_error::describe(error),
        _ => "admitted".into(),
    };
    tracing::warn!(
        namespace,
        outcome,
        "the self-test failed: the webhook did not deny a broken Secret; run `clusterwarden doctor`"
    );
    Some(attempt)
}
