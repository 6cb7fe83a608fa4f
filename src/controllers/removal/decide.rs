//! The next step for a Secret whose source may be gone. Pure.

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::record::{Hold, ReclaimPolicy, Record};
use crate::cluster::{RawSecret, keys};
use crate::k8s::StoredSecret;
use crate::policy::{self, Policy};
use crate::source::Tombstone;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Presence {
    Present,
    /// With what was last seen of it, if we saw it go.
    Gone(Tombstone),
    /// Its CRD is missing or new, so its absence proves nothing.
    CrdGone,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The source is there, or the removal is held.
    Keep,
    Wait(Duration),
    Due,
}

/// Returns the record as it should now be, and the step.
pub fn decide(
    stored: &StoredSecret,
    presence: Presence,
    policy: &Policy,
    now: Timestamp,
) -> (Record, Step) {
    let secret = &stored.secret;
    let mut record = stored.record();
    match presence {
        Presence::Present => {
            if record.gone_since.take().is_some() {
                record.held = None;
                record.draining_since = None;
            }
            return (record, Step::Keep);
        }
        Presence::Gone(last) => {
            record.paused |= last.paused;
            if last.retain {
                record.reclaim = ReclaimPolicy::Retain;
            }
        }
        Presence::CrdGone => {}
    }
    // Turning to Retain is how a person keeps clusters that are already on their way out.
    let settings = policy.registration_under(&record.overridden_by);
    if settings.reclaim == ReclaimPolicy::Retain && !record.reclaim_in_spec {
        record.reclaim = ReclaimPolicy::Retain;
    }
    // A CRD can seem gone for a moment, as when the API server starts. If that took the place of
    // the budget's hold, the removal would go ahead afterwards with nobody's release.
    let awaits_release = record.gone_since.is_some() && record.held == Some(Hold::Budget);
    let since = *record.gone_since.get_or_insert(now);
    let released = secret.is_marked(keys::RELEASE);
    let is_deletion = record.reclaim == ReclaimPolicy::Delete;
    let holds = [
        (Hold::Protected, is_deletion && policy::is_protected(secret, policy)),
        (Hold::Restored, !released && stored.is_restored()),
        (Hold::Paused, !released && (record.paused || secret.is_marked(keys::PAUSED))),
        (Hold::CrdGone, !released && !awaits_release && presence == Presence::CrdGone),
        (Hold::Budget, !released && record.held == Some(Hold::Budget)),
    ];
    record.held = holds.into_iter().find(|&(_, applies)| applies).map(|(hold, _)| hold);
    let elapsed = Duration::try_from(now.duration_since(since)).unwrap_or_default();
    let step = match settings.grace.checked_sub(elapsed) {
        _ if record.held.is_some() => Step::Keep,
        Some(remaining) if !released && !remaining.is_zero() => Step::Wait(remaining),
        _ => Step::Due,
    };
    (record, step)
}

/// Draining has already been paid for, and a person's release needs no budget.
pub fn counts_against_budget(secret: &RawSecret, record: &Record) -> bool {
    record.reclaim == ReclaimPolicy::Delete
        && record.held.is_none()
        && record.draining_since.is_none()
        && !secret.is_marked(keys::RELEASE)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_budget_hold_outlasts_a_crd_that_seems_gone() {
        let mut record = Record {
            gone_since: Some(Timestamp::UNIX_EPOCH),
            held: Some(Hold::Budget),
            ..Record::default()
        };
        record.source.name = "edge".into();
        for presence in [Presence::CrdGone, Presence::Gone(Tombstone::default())] {
            let annotations = json!({keys::MANAGED_BY: keys::MANAGED_BY_US, keys::RECORD: record.to_annotation()});
            let secret: Secret =
                serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
            let step;
            (record, step) = decide(&secret.into(), presence, &Policy::default(), Timestamp::now());
            assert_eq!((record.held, step), (Some(Hold::Budget), Step::Keep));
        }
    }
}
