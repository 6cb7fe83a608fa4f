//! Which cluster a GKECluster stands for, in its annotation `clusterwarden.io/gke-record`.
//!
//! It is no part of the status, because a restore drops that. It is stored JSON: add fields with
//! defaults, and never rename one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::api::gke::{GKECluster, Outcome, Reason};
use crate::cluster::{Fingerprint, Metadata, text};
use crate::k8s::Key;

pub const ANNOTATION: &str = "clusterwarden.io/gke-record";
/// The resource labels that say whose a cluster is. A restore changes the UID, so that is in neither.
const OBJECT_LABEL: &str = "clusterwarden-object";
const HUB_LABEL: &str = "clusterwarden-hub";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The GKECluster, as `namespace/name`. A copy under another name has the same annotation.
    pub object: String,
    /// The hub that made the cluster. Another hub may have an object of the same name.
    pub hub: String,
    pub project: String,
    pub cluster: String,
    pub stage: Stage,
    /// The address that was last published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// The size that each pool was last given. Google does not report it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pool_sizes: BTreeMap<String, i32>,
    /// The resource labels that came from the spec. All others are left alone.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub managed_labels: BTreeSet<String>,
}

/// How far the cluster has come, which decides what its absence means.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Google has accepted no request to create it.
    Planned,
    /// A request was sent then, and its outcome is not known.
    Requested(Timestamp),
    Accepted,
    /// Its creation was seen to have failed then. Google deletes such a cluster by itself.
    Failed(Timestamp),
    /// It has been seen running.
    Ran,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Owner {
    Us,
    /// An object of our namespace and name on this other hub.
    OtherHub(String),
    Stranger,
}

impl Record {
    /// The record that the object has, if any. `hub` is this hub's ID.
    pub fn stored(object: &GKECluster, hub: &str, now: Timestamp) -> Result<Option<Self>, Outcome> {
        let Some(annotation) = object.annotations().get(ANNOTATION) else {
            return Ok(Self::from_status(object, hub, now));
        };
        let parsed = serde_json::from_str::<Self>(annotation).ok();
        // The name ends up in a URL.
        let cause = match parsed.filter(|record| text::is_dns_label(&record.cluster)) {
            Some(record) if record.object == Key::of(object).to_string() => {
                return Ok(Some(record));
            }
            Some(record) => format!("was copied from {}", text::quoted(&record.object)),
            None => match Self::from_status(object, hub, now) {
                Some(record) => return Ok(Some(record)),
                None => "cannot be read".into(),
            },
        };
        Err(Reason::NotOwned.because(format!(
            "the annotation {ANNOTATION} {cause}. Remove it to give this object a cluster of its \
             own, or use spec.existingCluster to import one"
        )))
    }

    /// `kubectl replace` drops annotations, and keeps the status.
    fn from_status(object: &GKECluster, hub: &str, now: Timestamp) -> Option<Self> {
        let status = object.status.as_ref()?;
        Some(Self {
            cluster: status.cluster_name.clone().filter(|name| text::is_dns_label(name))?,
            stage: if status.endpoint.is_some() { Stage::Ran } else { Stage::Requested(now) },
            endpoint: status.endpoint.clone(),
            ..Self::new(object, &status.provider.as_ref()?.project_id, hub)
        })
    }

    pub fn new(object: &GKECluster, project: &str, hub: &str) -> Self {
        let named = object.spec.existing_cluster.as_ref().or(object.spec.cluster_name.as_ref());
        Self {
            object: Key::of(object).to_string(),
            hub: hub.into(),
            project: project.into(),
            cluster: named.cloned().unwrap_or(format!("gke-{}", object.uid().unwrap_or_default())),
            stage: Stage::Planned,
            endpoint: None,
            pool_sizes: BTreeMap::new(),
            managed_labels: BTreeSet::new(),
        }
    }

    /// In another project the cluster would seem gone, and be leaked or made twice.
    pub fn in_project(self, project: &str) -> Result<Self, Outcome> {
        if self.project == project || self.stage == Stage::Planned {
            return Ok(Self { project: project.into(), ..self });
        }
        let recorded = text::quoted(&self.project);
        Err(Reason::ProviderInvalid.because(format!(
            "the cluster is in project {recorded}, and the GCPProvider names {project}; set its \
             projectID back"
        )))
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn owner_labels(&self) -> Metadata {
        [(OBJECT_LABEL.into(), self.object_id()), (HUB_LABEL.into(), self.hub.clone())].into()
    }

    pub fn owner_of(&self, labels: &Metadata) -> Owner {
        match (labels.get(OBJECT_LABEL), labels.get(HUB_LABEL)) {
            (Some(object), Some(hub)) if *object == self.object_id() && *hub == self.hub => {
                Owner::Us
            }
            // The ID goes into a command.
            (Some(object), Some(hub)) if *object == self.object_id() && text::is_dns_label(hub) => {
                Owner::OtherHub(hub.clone())
            }
            _ => Owner::Stranger,
        }
    }

    /// A label's value has no room for a namespace and a name.
    fn object_id(&self) -> String {
        Fingerprint::of([&self.object]).hex(16)
    }
}
