//! Tells people of access that stays in a workload cluster against our will.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use kube::runtime::events::EventType;

use super::{IssuedToken, journal};
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::k8s::events::{Events, NewEvent};
use crate::telemetry::metrics::Metrics;
use crate::workload::Failure;

#[derive(Clone)]
pub struct Reporter {
    /// Our own.
    pub namespace: String,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

impl Reporter {
    /// Returns the note. This fails if no Event was stored, since the token must then stay on record.
    pub async fn not_revoked(&self, token: &IssuedToken, cause: &str) -> Result<String, Problem> {
        let remedy = token.grant.how_to_revoke(token.value().expose());
        let server = token.shown_server();
        let note = format!(
            "The token for {server} was not revoked: {cause}. If that cluster lives on, {remedy}"
        );
        if !self.publish(token, "NotRevoked", &note).await {
            return Err(Reason::HubError.because("cannot write the Event about a token that stays"));
        }
        self.metrics.tokens_not_revoked.inc();
        Ok(note)
    }

    pub async fn still_accepted(&self, token: &IssuedToken) {
        let note = format!(
            "The token for {} was not revoked: its Secret {}/{} is deleted, but the cluster still \
             accepts it. Start the API server with --service-account-lookup=true, or delete \
             ServiceAccount {} there",
            token.shown_server(),
            token.grant.namespace(),
            token.grant.token_secret(),
            token.grant.account(),
        );
        self.metrics.tokens_not_revoked.inc();
        self.publish(token, "NotRevoked", &note).await;
    }

    pub async fn account_stays(&self, token: &IssuedToken, failure: &Failure) {
        let remedy = token.grant.how_to_remove_account().unwrap_or_default();
        let server = token.shown_server();
        let note = format!(
            "The token for {server} is revoked, but its account stays: {failure}. To tidy up, {remedy}"
        );
        self.publish(token, "AccountNotRemoved", &note).await;
    }

    async fn publish(&self, token: &IssuedToken, reason: &str, note: &str) -> bool {
        tracing::warn!(registration = %token.registration, reason, "{note}");
        let registration = ObjectReference {
            api_version: Some(ClusterRegistration::api_version(&()).into()),
            kind: Some(ClusterRegistration::kind(&()).into()),
            namespace: Some(token.registration.namespace.to_string()),
            name: Some(token.registration.name.to_string()),
            ..ObjectReference::default()
        };
        // The registration's namespace may have gone with it.
        let journal = ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("ConfigMap".into()),
            namespace: Some(self.namespace.clone()),
            name: Some(journal::NAME.into()),
            ..ObjectReference::default()
        };
        let notice = |about| NewEvent { about, kind: EventType::Warning, reason, note };
        self.events.publish(notice(registration)).await
            || self.events.publish(notice(journal)).await
    }
}
