//! Asks the API server who we are, so that the webhook can recognise the reconciler's writes.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::Api;
use kube::api::PostParams;

use super::server::Shared;
use crate::k8s::api_error;
use crate::policy::Requester;

const RETRY: Duration = Duration::from_secs(1);

pub async fn learn(shared: Shared) {
    let api = Api::<SelfSubjectReview>::all(shared.client.clone());
    let user = loop {
        match api.create(&PostParams::default(), &SelfSubjectReview::default()).await {
            Ok(review) => break review.status.and_then(|status| status.user_info),
            // Servers before 1.28 cannot say.
            Err(error) if matches!(api_error::status(&error), Some(403 | 404)) => break None,
            Err(_) => tokio::time::sleep(RETRY).await,
        }
    };
    let user = user.unwrap_or_default();
    let usual = || format!("system:serviceaccount:{}:clusterwarden", shared.namespace);
    let us = Requester {
        username: user.username.unwrap_or_else(usual),
        groups: user.groups.unwrap_or_default(),
        is_us: true,
    };
    // Only this sets it.
    let _ = shared.identity.set(us);
}
