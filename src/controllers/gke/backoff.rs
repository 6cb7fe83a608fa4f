//! When to look at a GKECluster again.

use std::time::Duration;

use crate::api::gke::Reason;
use crate::k8s::backoff::Backoff;

/// What an object's reconciles have ended with since it was last settled or edited.
#[derive(Default)]
pub struct History {
    last: Option<Reason>,
    /// How many times in a row the last reason has come back.
    repeats: u32,
    /// An operation that fails again and again is under way in between, which does not reset this.
    failures: u32,
}

impl History {
    pub fn delay_after(&mut self, reason: Reason) -> Duration {
        let is_repeat = self.last.replace(reason) == Some(reason);
        self.repeats = if is_repeat { self.repeats.saturating_add(1) } else { 0 };
        if reason.is_settled() {
            self.failures = 0;
        }
        let mut earlier = self.repeats;
        if matches!(reason, Reason::OperationFailed | Reason::QuotaExceeded) {
            earlier = self.failures;
            self.failures = self.failures.saturating_add(1);
        }
        backoff(reason).delay(earlier)
    }
}

fn backoff(reason: Reason) -> Backoff {
    use Reason::*;
    let (first, longest) = match reason {
        Creating | Updating | StillRegistered | Deleting | OperationBlocked => (1, 10),
        CloudUnavailable | HubError => (1, 15),
        // No watch tells of a Secret that is not ours.
        CredentialsInvalid | SecretConflict => (2, 60),
        UnknownState => (5, 60),
        ClusterError => (10, 120),
        Degraded | EndpointClosed => (15, 180),
        // A new role takes minutes to reach all of Google.
        PermissionDenied => (5, 300),
        QuotaExceeded => (10, 600),
        RequestRefused => (10, 900),
        OperationFailed => (10, 1800),
        ClusterMissing | NotOwned | ProviderInvalid => (30, 300),
        Running | Applied | SpecMismatch => (180, 180),
    };
    Backoff { first: Duration::from_secs(first), longest: Duration::from_secs(longest) }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn what_is_under_way_is_looked_at_within_15_seconds_and_nothing_is_given_up() {
        for &reason in Reason::VARIANTS {
            let mut history = History::default();
            let longest = (0..100).map(|_| history.delay_after(reason)).max().unwrap();
            assert!(
                longest.as_secs() <= if reason.is_progress() { 15 } else { 1800 },
                "{reason:?}"
            );
        }
    }

    #[test]
    fn an_operation_that_keeps_failing_is_tried_ever_less_often_until_one_succeeds() {
        let mut history = History::default();
        let mut fail = |before| {
            history.delay_after(before);
            history.delay_after(Reason::OperationFailed)
        };
        let delays = [(); 5].map(|()| fail(Reason::Updating));
        assert!(delays.is_sorted() && delays[4].as_secs() > 100, "{delays:?}");
        assert!(fail(Reason::Running).as_secs() <= 10);
    }
}
