//! Asks the API server who we are, so that the webhook can recognise the reconciler's writes.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client};

use crate::cluster::Requester;
use crate::k8s::api_error;

const RETRY: Duration = Duration::from_secs(1);

pub async fn learn(client: Client, namespace: &str) -> Requester {
    let api = Api::<SelfSubjectReview>::all(client);
    let user = loop {
        match api.create(&PostParams::default(), &SelfSubjectReview::default()).await {
            Ok(review) => break review.status.and_then(|status| status.user_info),
            // Servers before 1.28 cannot say.
            Err(error) if matches!(api_error::status(&error), Some(403 | 404)) => break None,
            Err(_) => tokio::time::sleep(RETRY).await,
        }
    };
    let user = user.unwrap_or_default();
    let usual = || format!("system:serviceaccount:{namespace}:clusterwarden");
    Requester {
        username: user.username.unwrap_or_else(usual),
        groups: user.groups.unwrap_or_default(),
        is_us: true,
    }
}
