//! Takes rights away from the reconciler.

use lab::{Kind, kind, until};
use serde_json::{Value, json};

use crate::support::stage::Stage;

/// Takes a kind's whole API group out of our ClusterRole, and returns the rules as they were.
pub fn withdraw_rights(stage: &Stage, from: Kind) -> Value {
    let (group, _) = from.api_version.split_once('/').unwrap();
    let rules = stage.get(kind::CLUSTER_ROLE, "", "clusterwarden").unwrap()["rules"].take();
    let kept = rules.as_array().unwrap().iter().filter(|rule| rule["apiGroups"][0] != group);
    let kept: Vec<_> = kept.collect();
    stage.patch(kind::CLUSTER_ROLE, "", "clusterwarden", &json!({"rules": kept})).ok();
    let us = stage.hub.as_service_account("clusterwarden", "clusterwarden");
    until("we are refused", || us.request("GET", &from.collection(""), None).code == 403);
    rules
}
