//! The fuzz target for what the GKE controller reads. It panics if a property does not hold.

use google_cloud_container_v1::model;
use jiff::Timestamp;

use super::credentials::service_account_key;
use super::observed::Cluster;
use super::plan::{Action, Answer, plan};
use super::record::{Owner, Record};
use crate::api::gke::GKECluster;
use crate::cluster::text;

/// Any bytes as a key file, as a GKECluster with its record, and as Google's cluster.
pub fn gke(bytes: &[u8]) {
    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    assert!(service_account_key(bytes).iter().all(|key| key.get("token_uri").is_none()));

    let Ok(document) = serde_json::from_slice::<serde_json::Value>(bytes) else { return };
    let Ok(object) = serde_json::from_value::<GKECluster>(document.clone()) else { return };
    let Ok(Some(record)) = Record::stored(&object, "hub", NOW) else { return };
    assert!(text::is_dns_label(&record.cluster));

    let cluster = serde_json::from_value::<model::Cluster>(document["cluster"].clone());
    let cluster = cluster.ok().map(Cluster::from);
    let is_ours = cluster.as_ref().is_some_and(|it| record.owner_of(&it.labels) == Owner::Us);
    let action = plan(&object, record, Answer { cluster, ..Answer::default() }, NOW).action;
    assert!(is_ours || !matches!(action, Some(Action::Change(_) | Action::Delete { .. })));
}
