//! Kubernetes Events. They are a courtesy: failing to write one fails nothing else.
//!
//! kube's `Recorder` merges Events of one reason and keeps only the first note, which would lose
//! the name of a token that could not be revoked.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::PostParams;
use kube::runtime::events::EventType;
use kube::{Api, Client};
use tokio::sync::Semaphore;

use super::api_error;
use super::decode::Undecodable;
use crate::cluster::{Fingerprint, keys, text};

/// The API server refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Events {
    pub client: Client,
    /// This replica's name.
    pub instance: String,
}

pub struct NewEvent<'a> {
    pub about: ObjectReference,
    pub kind: EventType,
    pub reason: &'a str,
    pub note: &'a str,
}

impl Events {
    /// Says whether the Event was stored.
    pub async fn publish(&self, new: NewEvent<'_>) -> bool {
        self.publish_as(format!("{}.{:016x}", keys::CONTROLLER, fastrand::u64(..)), new).await
    }

    /// Says that a watch passes an object over.
    pub fn report_undecodable(&self, object: &Undecodable, api_version: &str, kind: &str) {
        tracing::warn!(kind, object = %object.key, cause = %object, "cannot decode an object");
        let note = format!("clusterwarden ignores this object until it is corrected: {object}");
        self.warn_once(object.reference(api_version, kind), "Undecodable", note);
    }

    /// Every replica may call this at every list, and there is still one Event.
    pub fn warn_once(&self, about: ObjectReference, reason: &'static str, note: String) {
        static WRITERS: Semaphore = Semaphore::const_new(2);
        let id = Fingerprint::of([about.uid.as_deref().unwrap_or_default(), &note]);
        let name = format!("{}.{}", keys::CONTROLLER, id.hex(8));
        let events = self.clone();
        tokio::spawn(async move {
            let _permit = WRITERS.acquire().await;
            let event = NewEvent { about, kind: EventType::Warning, reason, note: &note };
            events.publish_as(name, event).await;
        });
    }

    /// An Event that already has this name is left as it is.
    pub async fn publish_as(&self, name: String, new: NewEvent<'_>) -> bool {
        let note = text::printable(new.note);
        let api = Api::namespaced(
            self.client.clone(),
            // An Event about a cluster-scoped object belongs there.
            new.about.namespace.as_deref().unwrap_or("default"),
        );
        let event = Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(format!("{:?}", new.kind)),
            reason: Some(new.reason.to_owned()),
            action: Some(new.reason.to_owned()),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].to_owned()),
            regarding: Some(new.about),
            reporting_controller: Some(keys::CONTROLLER.to_owned()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        };
        match api.create(&PostParams::default(), &event).await {
            Err(error) if !api_error::is_conflict(&error) => {
                let error = api_error::describe(&error);
                tracing::warn!(reason = new.reason, error, "cannot write an Event");
                false
            }
            _ => true,
        }
    }
}

pub fn about_secret(namespace: &str, name: &str, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Secret".into()),
        namespace: Some(namespace.to_owned()),
        name: Some(name.to_owned()),
        uid: Some(uid.to_owned()).filter(|uid| !uid.is_empty()),
        ..ObjectReference::default()
    }
}
