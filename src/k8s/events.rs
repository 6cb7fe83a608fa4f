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

use super::api_error;
use crate::cluster::{keys, text};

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

    /// An Event that already has this name is left as it is.
    pub async fn publish_as(&self, name: String, new: NewEvent<'_>) -> bool {
        let note = text::printable(new.note);
        let api = Api::namespaced(
            self.client.clone(),
            new.about.namespace.as_deref().unwrap_or_default(),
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
        uid: Some(uid.to_owned()),
        ..ObjectReference::default()
    }
}
