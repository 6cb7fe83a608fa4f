//! Bounds the reconciles that use the hub at once. Those that wait for a workload cluster, which
//! can hang, do not count.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::api::ClusterRegistration;
use crate::k8s::shares::Shares;
use crate::k8s::weight;

const HUB_PERMITS: usize = 8;
/// A usual registration weighs a twentieth of this.
const LARGE_WEIGHT: usize = 64 << 10;

pub struct Limits {
    hub: Arc<Semaphore>,
    /// A namespace's own permits come first, so only a few of its reconciles are ever ahead of
    /// another namespace's in the queue for the hub.
    namespaces: Shares,
    /// Only one new reconcile of a namespace waits for permits at a time. Those that come back from
    /// a workload cluster hold memory, and so get to finish before many more start.
    entrances: Shares,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            hub: Arc::new(Semaphore::new(HUB_PERMITS)),
            namespaces: Shares::new(HUB_PERMITS),
            entrances: Shares::new(1),
        }
    }
}

impl Limits {
    pub async fn slot(&self, namespace: &str) -> Slot {
        let semaphores = [self.namespaces.of(namespace), self.hub.clone()];
        let mut slot = Slot { semaphores, permits: Vec::new(), kept_while_waiting: 0 };
        let _turn = self.entrances.of(namespace).acquire_owned().await;
        slot.acquire().await;
        slot
    }
}

/// One reconcile's share of the hub.
pub struct Slot {
    semaphores: [Arc<Semaphore>; 2],
    permits: Vec<OwnedSemaphorePermit>,
    kept_while_waiting: usize,
}

impl Slot {
    /// Hundreds of reconciles can wait at once. One that holds much memory keeps its namespace's
    /// permit meanwhile, so that only a few of those do.
    pub fn weigh(&mut self, registration: &ClusterRegistration) {
        let json = serde_json::to_vec(registration).unwrap_or_default();
        self.kept_while_waiting = usize::from(weight::of_bytes(&json) > LARGE_WEIGHT);
    }

    /// Lets another reconcile use the hub while this one waits for a workload cluster.
    pub async fn release_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.permits.truncate(self.kept_while_waiting);
        let result = Box::pin(work).await;
        self.acquire().await;
        result
    }

    async fn acquire(&mut self) {
        for semaphore in &self.semaphores[self.permits.len()..] {
            self.permits.extend(semaphore.clone().acquire_owned().await);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_namespace_does_not_wait_behind_the_backlog_of_another() {
        let limits = Limits::default();
        let mut held = Vec::new();
        for _ in 0..HUB_PERMITS {
            held.push(limits.slot("busy").await);
        }
        let mut waiting = Vec::from_iter((0..50).map(|_| limits.slot("busy").boxed()));
        let mut newcomer = limits.slot("team").boxed();
        assert!(
            waiting.iter_mut().chain([&mut newcomer]).all(|slot| slot.now_or_never().is_none())
        );
        held.pop();
        assert!(newcomer.now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_reconcile_that_resumes_does_not_wait_behind_the_backlog() {
        let limits = Limits::default();
        let mut held = Vec::new();
        for _ in 0..HUB_PERMITS {
            held.push(limits.slot("busy").await);
        }
        let mut backlog = Vec::from_iter((0..50).map(|_| limits.slot("busy").boxed()));
        assert!(backlog.iter_mut().all(|slot| slot.now_or_never().is_none()));
        let mut slot = held.pop().unwrap();
        let mut resuming = slot.release_during(async {}).boxed();
        assert!((&mut resuming).now_or_never().is_none());
        held.pop();
        // A task may take only so many permits between two yields.
        tokio::task::yield_now().await;
        assert!(resuming.now_or_never().is_some());
    }
}
