//! Tells an outcome in the status and in Events, and only when it is news.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::events::EventType;
use kube::{Api, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use super::Registrar;
use super::outcome::Outcome;
use crate::api::condition::{self, CONNECTED, READY};
use crate::api::{ClusterRegistration, Reason, Status};
use crate::cluster::{address, field, text};
use crate::k8s::decode::{self, Undecodable};
use crate::k8s::events::NewEvent;
use crate::k8s::{Key, kinds};
use crate::policy::Policy;
use crate::workload::connectivity::Connectivity;

const MAX_MESSAGE_CHARS: usize = 4000;

pub async fn publish(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    outcome: &Outcome,
    policy: &Policy,
) -> kube::Result<()> {
    if outcome.problems.iter().any(|problem| problem.is_race) {
        return Ok(());
    }
    let secrets = outcome.secrets.iter().map(|stored| stored.secret.raw());
    let probed = secrets.filter(|secret| policy.probe_interval(secret).is_some());
    let probes = probed.map(|secret| registrar.connections.of(secret)).collect();
    let status = status(registration, outcome, probes, Timestamp::now());
    let key = Key::of(registration);
    if registration.status.as_ref() != Some(&status) {
        let patch = json!([
            { "op": "test", "path": "/metadata/uid", "value": registration.uid() },
            { "op": "add", "path": "/status", "value": status },
        ]);
        let patch =
            Patch::Json::<()>(serde_json::from_value(patch).map_err(kube::Error::SerdeError)?);
        let api = registrar.registrations(&key.namespace);
        let patched = api.patch_status(&key.name, &PatchParams::default(), &patch).await;
        if kinds::optional(patched)?.is_none() {
            return Ok(());
        }
    }
    for (kind, reason, note) in events(registration, outcome) {
        tracing::info!(registration = %key, reason, "{note}");
        let about = registration.object_ref(&());
        registrar.events.publish(NewEvent { about, kind, reason, note: &note }).await;
    }
    Ok(())
}

/// Says why a registration that we cannot decode is not reconciled. Its Secrets stay as they are.
pub async fn publish_undecodable(
    registrar: &Registrar,
    object: &Undecodable,
) -> kube::Result<Outcome> {
    let Undecodable { key, uid, generation, .. } = object;
    let problem = Reason::SpecInvalid.because(format!("{object}; correct it"));
    let reason = problem.reason.as_str();
    let resource = ApiResource::erase::<ClusterRegistration>(&());
    let client = registrar.client.clone();
    let api = Api::<DynamicObject>::namespaced_with(client, &key.namespace, &resource);
    let stored = decode::get(api.clone(), &key.name).await?.and_then(Result::ok);
    let before = stored.and_then(|it| Vec::deserialize(&it.data["status"]["conditions"]).ok());
    let before = before.unwrap_or_default();
    let mut conditions = before.clone();
    let message = problem.message.clone();
    let ready = condition::new(READY, Some(false), reason, message, Timestamp::now());
    condition::set(&mut conditions, ready, *generation);
    if conditions != before {
        let status = json!({ "conditions": conditions, "observedGeneration": generation });
        let patch = Patch::Merge(json!({ "metadata": { "uid": uid }, "status": status }));
        api.patch_status(&key.name, &PatchParams::default(), &patch).await?;
        let about = object.reference(&resource.api_version, &resource.kind);
        let event = NewEvent { about, kind: EventType::Warning, reason, note: &problem.message };
        registrar.events.publish(event).await;
    }
    Ok(Outcome::failed(problem))
}

/// `probes` has the result for each Secret that is probed, or is `None` until all have one.
pub fn status(
    registration: &ClusterRegistration,
    outcome: &Outcome,
    probes: Option<Vec<Connectivity>>,
    now: Timestamp,
) -> Status {
    let mut status = registration.status.clone().unwrap_or_default();
    let generation = registration.metadata.generation;
    let reason = outcome.reason();
    let is_ready = Some(reason == Reason::Registered);
    let ready = condition::new(READY, is_ready, reason.as_str(), message(outcome), now);
    condition::set(&mut status.conditions, ready, generation);
    status.observed_generation = generation;
    status.invitation = outcome.invitation.clone().or(status.invitation);
    status.plan = Some(outcome.plan.clone()).filter(|plan| !plan.is_empty());

    // Without a Secret, the names stay, so that a Secret that was deleted returns under them.
    let first = outcome.secrets.first();
    if let Some(first) = first {
        status.name = Some(first.secret.text(field::NAME).into_owned());
        status.secrets = Some(outcome.secrets.iter().map(|stored| stored.secret.id()).collect());
    } else if reason == Reason::SourceNotFound {
        status.secrets = None;
    }
    if let Some(server) =
        first.map(|first| first.secret.server()).or_else(|| outcome.server.clone())
    {
        status.server =
            Some(text::shorten(&text::printable(&address::redact(&server)), 500).into_owned());
    }
    let record = first
        .map(|first| first.record())
        .filter(|record| !outcome.is_source_gone && !record.unlisted);
    let grant = record.and_then(|record| record.grant).filter(|grant| grant.is_well_formed());
    status.token_secret =
        grant.map(|grant| format!("{}/{}", grant.namespace(), grant.token_secret()));
    status.credential_expiry =
        outcome.secrets.iter().filter_map(|stored| stored.secret.expiry()).min().map(Time);

    // Until there is a result, as after a restart, the status keeps the last one.
    match probes.map(|all| all.into_iter().min_by_key(|result| !result.state.is_failure())) {
        None => {}
        Some(None) => {
            status.conditions.retain(|condition| condition.type_ != CONNECTED);
            status.kubernetes_version = None;
        }
        Some(Some(Connectivity { state, message, version, .. })) => {
            let connected =
                condition::new(CONNECTED, state.verdict(), state.as_str(), message, now);
            condition::set(&mut status.conditions, connected, generation);
            status.kubernetes_version = version.or(status.kubernetes_version);
        }
    }
    status
}

fn message(outcome: &Outcome) -> String {
    let mut parts: Vec<_> =
        outcome.problems.iter().map(|problem| problem.message.clone()).collect();
    if parts.is_empty() {
        let secrets: Vec<_> = outcome.secrets.iter().map(|stored| stored.secret.id()).collect();
        parts.push(match &outcome.plan[..] {
            [] => format!("registered as Secret {}", secrets.join(", ")),
            plan => format!("observing only: {}", plan.join("; ")),
        });
    }
    parts.extend(outcome.notes.iter().cloned());
    parts.dedup();
    text::shorten(&text::printable(&parts.join("; ")), MAX_MESSAGE_CHARS).into_owned()
}

/// One for each write, and one for a new reason unless a write has already told of it.
pub fn events(
    registration: &ClusterRegistration,
    outcome: &Outcome,
) -> Vec<(EventType, &'static str, String)> {
    let writes = outcome.writes.iter().cloned();
    let mut events = Vec::from_iter(writes.map(|(reason, note)| (EventType::Normal, reason, note)));
    let reason = outcome.reason();
    let is_new = registration.ready().is_none_or(|ready| ready.reason != reason.as_str());
    if is_new && (reason != Reason::Registered || events.is_empty()) {
        let kind = if reason.is_normal() { EventType::Normal } else { EventType::Warning };
        events.push((kind, reason.as_str(), message(outcome)));
    }
    events
}
