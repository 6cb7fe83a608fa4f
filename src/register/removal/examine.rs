//! One look, by live reads, at a Secret under suspicion.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use super::decide::{self, Step};
use super::notice;
use super::presence::{self, Crds};
use crate::fleet::{Entry, Key};
use crate::policy::Policy;
use crate::register::Context;
use crate::register::target::{self, Stored};
use crate::runtime::api_error;

/// How often a Secret that is held, or was wrongly suspected, is looked at again.
pub const RECHECK: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(30);

/// A Secret under suspicion, as last examined.
pub struct Tracked {
    pub resource_version: String,
    pub next: Instant,
    /// It is on course to be deleted, and so counts against the budget.
    pub pending: bool,
}

struct Verdict {
    wait: Duration,
    pending: bool,
    due: Option<Stored>,
}

impl Verdict {
    const STAYS: Self = Self { wait: RECHECK, pending: false, due: None };
}

/// Also returns the Secret, if it is due.
pub async fn examine(
    context: &Context,
    policy: &Policy,
    crds: &Crds,
    entry: Arc<Entry>,
) -> (Key, Tracked, Option<Stored>) {
    let verdict = match timeout(DEADLINE, look(context, policy, crds, &entry.key)).await {
        Ok(result) => result.map_err(|error| api_error::describe(&error)),
        Err(_) => Err("timed out".to_owned()),
    };
    // An error proves nothing, so the Secret stays. It still counts against the budget, or a bad
    // moment would let a mass removal through a few at a time.
    let Verdict { wait, pending, due } = verdict.unwrap_or_else(|error| {
        tracing::warn!(secret = %entry.key, error, "cannot tell whether the source is gone");
        Verdict { wait: RETRY, pending: true, due: None }
    });
    let (resource_version, next) = (entry.resource_version.clone(), Instant::now() + wait);
    (entry.key.clone(), Tracked { resource_version, next, pending }, due)
}

async fn look(context: &Context, policy: &Policy, crds: &Crds, key: &Key) -> kube::Result<Verdict> {
    // One that only waits for somebody's finalizer must not spend the budget over and over.
    let is_ours_to_remove = |stored: &Stored| {
        stored.secret.record().is_some() && stored.shell.metadata.deletion_timestamp.is_none()
    };
    let Some(stored) = target::read(context, key).await?.filter(is_ours_to_remove) else {
        return Ok(Verdict::STAYS);
    };
    let presence = presence::check(context, crds, &stored).await?;
    let (record, step) = decide::decide(&stored, presence, policy, Timestamp::now());
    let stored = notice::note(context, &stored, &record).await?;
    let pending = decide::counts_against_budget(&stored.secret, &record);
    Ok(match step {
        Step::Stay => Verdict::STAYS,
        Step::Wait(remaining) => Verdict { wait: remaining.min(RECHECK), pending, due: None },
        Step::Due => Verdict { wait: RETRY, pending, due: Some(stored) },
    })
}
