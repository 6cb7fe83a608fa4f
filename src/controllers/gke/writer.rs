//! The writes to a GKECluster: its record, its finalizer, its status and its Events.

use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::EventType;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::plan::Ending;
use super::record::{ANNOTATION, Record};
use crate::api::condition::{self, READY, SYNCED};
use crate::api::gke::{GKECluster, Outcome, Reason, Status};
use crate::cluster::keys;
use crate::k8s::events::{Events, NewEvent};
use crate::k8s::{Key, api_error};

pub const FINALIZER: &str = "clusterwarden.io/gke-cluster";

/// A GKECluster as it was last read or written.
pub struct ObjectWriter<'a> {
    pub object: GKECluster,
    pub api: Api<GKECluster>,
    pub events: &'a Events,
}

/// The conditions that a reconcile ends with.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub ready: Outcome,
    pub synced: Option<Outcome>,
    /// The cluster ran when last seen, and could not be looked at now.
    pub is_unknown: bool,
}

impl Report {
    /// The reason that most needs attention.
    pub fn reason(&self) -> Reason {
        let synced = self.synced.as_ref().map(|it| it.reason).filter(|it| !it.is_settled());
        synced.filter(|_| self.ready.reason.is_settled()).unwrap_or(self.ready.reason)
    }
}

impl From<kube::Error> for Outcome {
    fn from(error: kube::Error) -> Self {
        Reason::HubError.because(api_error::describe(&error))
    }
}

impl ObjectWriter<'_> {
    pub fn has_finalizer(&self) -> bool {
        self.object.finalizers().iter().any(|it| it == FINALIZER)
    }

    /// Adds the finalizer in the same write, so that no record is ever without it.
    pub async fn save_record(&mut self, record: &Record) -> kube::Result<()> {
        let annotation = record.to_annotation();
        if self.has_finalizer() && self.object.annotations().get(ANNOTATION) == Some(&annotation) {
            return Ok(());
        }
        let mut finalizers = self.object.finalizers().to_vec();
        finalizers.extend((!self.has_finalizer()).then(|| FINALIZER.into()));
        self.patch_metadata(
            json!({"annotations": {ANNOTATION: annotation}, "finalizers": finalizers}),
        )
        .await
    }

    /// `note` says what became of the cluster.
    pub async fn remove_finalizer(&mut self, ending: Ending, note: &str) -> kube::Result<()> {
        let others = self.object.finalizers().iter().filter(|it| *it != FINALIZER);
        self.patch_metadata(json!({"finalizers": Vec::from_iter(others)})).await?;
        let is_normal = ending != Ending::NotDeleted;
        self.publish(is_normal, ending.into(), note).await;
        Ok(())
    }

    /// Fails if the object has changed since it was read.
    async fn patch_metadata(&mut self, mut metadata: Value) -> kube::Result<()> {
        metadata["resourceVersion"] = json!(self.object.resource_version());
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.object = self.api.patch(&self.object.name_any(), &params(), &patch).await?;
        Ok(())
    }

    /// Whether it is still the same object, with the same spec.
    pub async fn is_current(&self) -> kube::Result<bool> {
        let now = self.api.get_metadata(&self.object.name_any()).await?.metadata;
        let before = &self.object.metadata;
        Ok(now.uid == before.uid && now.generation == before.generation)
    }

    /// An edit of the object does not fail this, since the name of an operation would be lost.
    pub async fn save_status(&mut self, status: Status) -> kube::Result<()> {
        if self.object.status.as_ref() == Some(&status) {
            return Ok(());
        }
        let patch = serde_json::from_value(json!([
            {"op": "test", "path": "/metadata/uid", "value": self.object.uid()},
            {"op": "add", "path": "/status", "value": status},
        ]));
        let patch = Patch::Json::<()>(patch.map_err(kube::Error::SerdeError)?);
        let written = self.api.patch_status(&self.object.name_any(), &params(), &patch).await?;
        // If someone else has edited the object, keep our stale resource version. The next write of
        // metadata then fails, and does not act on a spec that we have not read.
        let is_unedited = written.metadata.generation == self.object.metadata.generation
            && written.metadata.annotations == self.object.metadata.annotations
            && written.metadata.finalizers == self.object.metadata.finalizers;
        if is_unedited {
            self.object.metadata = written.metadata;
        }
        self.object.status = written.status;
        Ok(())
    }

    /// Saves the status with these conditions, and writes an Event for each new reason.
    pub async fn report(&mut self, mut status: Status, report: &Report) -> kube::Result<()> {
        let generation = self.object.metadata.generation;
        status.observed_generation = generation;
        status.conditions.retain(|it| it.type_ != SYNCED || report.synced.is_some());
        let mut changed = Vec::new();
        for (kind, outcome) in [(READY, Some(&report.ready)), (SYNCED, report.synced.as_ref())] {
            let Some(outcome @ Outcome { reason, message }) = outcome else { continue };
            let before = status.conditions.iter().find(|it| it.type_ == kind);
            // A first Applied says no more than Running does.
            if before.map_or(Reason::Applied.as_str(), |it| &it.reason) != reason.as_str() {
                changed.push(outcome);
            }
            let holds = (!report.is_unknown).then_some(reason.is_settled());
            let new =
                condition::new(kind, holds, reason.as_str(), message.clone(), Timestamp::now());
            condition::set(&mut status.conditions, new, generation);
        }
        self.save_status(status).await?;
        for Outcome { reason, message } in changed {
            self.publish(reason.is_settled() || reason.is_progress(), reason.as_str(), message)
                .await;
        }
        Ok(())
    }

    async fn publish(&self, is_normal: bool, reason: &str, note: &str) {
        let object = Key::of(&self.object);
        let kind = if is_normal {
            tracing::info!(%object, reason, "{note}");
            EventType::Normal
        } else {
            tracing::warn!(%object, reason, "{note}");
            EventType::Warning
        };
        self.events
            .publish(NewEvent { about: self.object.object_ref(&()), kind, reason, note })
            .await;
    }
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some(keys::FIELD_MANAGER.into()), ..PatchParams::default() }
}
