//! The next step for a Secret whose source may be gone. Pure.

use std::time::Duration;

use jiff::Timestamp;

use super::Farewell;
use crate::cluster::record::{Hold, ReclaimPolicy, Record};
use crate::cluster::{RawSecret, keys};
use crate::policy::{self, Policy};
use crate::register::target::Stored;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Presence {
    Present,
    /// With what was last seen of it, if we saw it go.
    Gone(Farewell),
    /// Its kind cannot vouch for its absence.
    CrdGone,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The source is there, or the removal is held.
    Stay,
    Wait(Duration),
    Due,
}

/// Returns the record as it should now be, and the step.
pub fn decide(
    stored: &Stored,
    presence: Presence,
    policy: &Policy,
    now: Timestamp,
) -> (Record, Step) {
    let (secret, mut record) = (&stored.secret, stored.record());
    match presence {
        Presence::Present => {
            if record.gone_since.take().is_some() {
                (record.held, record.draining_since) = (None, None);
            }
            return (record, Step::Stay);
        }
        Presence::Gone(last) => {
            record.paused |= last.paused;
            if last.retain {
                record.reclaim = ReclaimPolicy::Retain;
            }
        }
        Presence::CrdGone => {}
    }
    let since = *record.gone_since.get_or_insert(now);
    let released = secret.is_marked(keys::RELEASE);
    let holds = [
        (
            Hold::Protected,
            record.reclaim == ReclaimPolicy::Delete && policy::is_protected(secret, policy),
        ),
        (Hold::Restored, !released && !record.uid.is_empty() && record.uid != stored.uid()),
        (Hold::Paused, !released && (record.paused || secret.is_marked(keys::PAUSED))),
        (Hold::CrdGone, !released && presence == Presence::CrdGone),
        (Hold::Budget, !released && record.held == Some(Hold::Budget)),
    ];
    record.held = holds.into_iter().find(|&(_, applies)| applies).map(|(hold, _)| hold);
    let grace = policy.registration_under(&record.overridden_by).grace;
    let elapsed = Duration::try_from(now.duration_since(since)).unwrap_or_default();
    let step = match grace.checked_sub(elapsed) {
        _ if record.held.is_some() => Step::Stay,
        Some(remaining) if !released && !remaining.is_zero() => Step::Wait(remaining),
        _ => Step::Due,
    };
    (record, step)
}

/// Draining has already been paid for, and a person's release needs no budget.
pub fn counts_against_budget(secret: &RawSecret, record: &Record) -> bool {
    record.reclaim == ReclaimPolicy::Delete
        && record.draining_since.is_none()
        && !secret.is_marked(keys::RELEASE)
}
