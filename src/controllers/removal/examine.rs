//! One look, by live reads, at a Secret whose source may be gone.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use super::Remover;
use super::apis::ApiChecks;
use super::decide::{self, Step};
use crate::index::Entry;
use crate::k8s::{Key, StoredSecret, api_error};
use crate::policy::Policy;

/// How often a Secret that is held, or was wrongly suspected, is looked at again.
pub const RECHECK: Duration = Duration::from_mins(1);
const RETRY: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(30);

/// The result of the last look at a Secret.
pub struct LastCheck {
    resource_version: String,
    pub next: Instant,
    /// The Secret is on course to be deleted, and so counts against the budget.
    pub pending: bool,
}

impl LastCheck {
    pub fn is_current(&self, entry: &Entry) -> bool {
        self.resource_version == entry.resource_version && self.next > Instant::now()
    }
}

struct Verdict {
    wait: Duration,
    pending: bool,
    due: Option<StoredSecret>,
}

impl Verdict {
    const KEEP: Self = Self { wait: RECHECK, pending: false, due: None };
}

impl Remover {
    /// Also returns the Secret, if it is due.
    pub(super) async fn examine(
        &self,
        policy: &Policy,
        apis: &ApiChecks,
        entry: Arc<Entry>,
    ) -> (Key, LastCheck, Option<StoredSecret>) {
        let verdict = match timeout(DEADLINE, self.look(policy, apis, &entry.key)).await {
            Ok(result) => result.map_err(|error| api_error::describe(&error)),
            Err(_) => Err("timed out".to_owned()),
        };
        // An error proves nothing, so the Secret stays. It still counts against the budget, or a bad
        // moment would let a mass removal through a few at a time.
        let Verdict { wait, pending, due } = verdict.unwrap_or_else(|error| {
            tracing::warn!(secret = %entry.key, error, "cannot tell whether the source is gone");
            Verdict { wait: RETRY, pending: true, due: None }
        });
        let resource_version = entry.resource_version.clone();
        (
            entry.key.clone(),
            LastCheck { resource_version, next: Instant::now() + wait, pending },
            due,
        )
    }

    async fn look(&self, policy: &Policy, apis: &ApiChecks, key: &Key) -> kube::Result<Verdict> {
        // A Secret that only waits for somebody's finalizer must not spend the budget over and over.
        let is_ours_to_remove = |stored: &StoredSecret| {
            stored.secret.record().is_some() && stored.rest.metadata.deletion_timestamp.is_none()
        };
        let Some(stored) = self.secrets.read(key).await?.filter(is_ours_to_remove) else {
            return Ok(Verdict::KEEP);
        };
        let presence = self.presence(policy, apis, &stored).await?;
        let (record, step) = decide::decide(&stored, presence, policy, Timestamp::now());
        let stored = self.store_record(&stored, &record).await?;
        let pending = decide::counts_against_budget(&stored.secret, &record);
        Ok(match step {
            Step::Keep => Verdict::KEEP,
            Step::Wait(remaining) => Verdict { wait: remaining.min(RECHECK), pending, due: None },
            Step::Due => Verdict { wait: RETRY, pending, due: Some(stored) },
        })
    }
}
