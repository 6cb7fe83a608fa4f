//! Finds out whether we really enforce, by offering the API server a Secret that we must refuse.
//!
//! A blocked port under `failurePolicy: Ignore`, or a deleted webhook configuration, is otherwise
//! silent.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use super::review::Review;
use crate::cluster::keys;
use crate::policy::file::Mode;
use crate::runtime::api_error;
use crate::runtime::server::Shared;

const NAME: &str = "clusterwarden-self-test";
/// The API server puts the name of the webhook that denied in its message.
const WEBHOOK: &str = "validate.clusterwarden.io";
const EVERY: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// The self-test is left out of the metrics and logs. A real write of the same name is not.
pub(super) fn is_self_test(review: &Review) -> bool {
    review.dry_run && review.new.as_ref().is_some_and(|new| new.name == NAME)
}

/// Another admission controller may refuse the Secret too, which says nothing about us.
fn is_our_denial(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 422 && status.message.contains(WEBHOOK))
}

/// Without the reconciler's rights, we can create Secrets only in our own namespace.
pub async fn run(shared: Shared, may_write_to_instances: bool) {
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let broken = Secret {
        metadata: ObjectMeta {
            name: Some(NAME.into()),
            labels: Some([(keys::TYPE.into(), keys::TYPE_CLUSTER.into())].into()),
            ..ObjectMeta::default()
        },
        string_data: Some([("config".into(), "{".into())].into()),
        ..Secret::default()
    };
    let mut pause = FIRST_RETRY;
    loop {
        tokio::time::sleep(pause).await;
        let policy = shared.policy();
        let instance = may_write_to_instances.then(|| &policy.first_instance().namespace);
        let (mut refusal, mut expected) = (None, false);
        for namespace in instance.into_iter().chain([&shared.namespace]) {
            let api = Api::namespaced(shared.client.clone(), namespace);
            expected = policy.settings(namespace).mode == Mode::Enforce;
            refusal = api.create(&dry_run, &broken).await.err();
            // Argo CD's namespace may not exist yet.
            if refusal.as_ref().and_then(api_error::status) != Some(404) {
                break;
            }
        }
        let enforcing = refusal.as_ref().is_some_and(is_our_denial);
        shared.metrics.enforcement_expected.get_or_create(&[]).set(expected.into());
        shared.metrics.enforcing.get_or_create(&[]).set(enforcing.into());
        if expected && !enforcing {
            let outcome = refusal.as_ref().map_or("admitted".into(), api_error::describe);
            tracing::warn!(outcome, "the self-test was not denied");
        }
        pause = if enforcing { EVERY } else { (pause * 2).min(EVERY) };
    }
}
