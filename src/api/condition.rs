//! The conditions of our resources.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub const READY: &str = "Ready";
pub const CONNECTED: &str = "Connected";
pub const SYNCED: &str = "Synced";

/// `holds` is `None` where that is unknown.
pub fn new(
    kind: &str,
    holds: Option<bool>,
    reason: &str,
    message: String,
    now: Timestamp,
) -> Condition {
    let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: None,
        last_transition_time: Time(now),
    }
}

/// Adds or replaces a condition. Its time of transition changes only with its status.
pub fn set(conditions: &mut Vec<Condition>, mut condition: Condition, generation: Option<i64>) {
    condition.observed_generation = generation;
    let Some(before) = conditions.iter_mut().find(|other| other.type_ == condition.type_) else {
        return conditions.push(condition);
    };
    if before.status == condition.status {
        condition.last_transition_time = before.last_transition_time.clone();
    }
    *before = condition;
}
