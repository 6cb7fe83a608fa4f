//! Bounds the reconciles that use the hub at once. Those that wait for a workload cluster, which
//! can hang, do not count.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use compact_str::CompactString;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const HUB_PERMITS: usize = 8;

pub struct Limits {
    hub: Arc<Semaphore>,
    /// A namespace's own permits come first, so only a few of its reconciles are ever ahead of
    /// another namespace's in the queue for the hub.
    namespaces: Mutex<HashMap<CompactString, Weak<Semaphore>>>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { hub: Arc::new(Semaphore::new(HUB_PERMITS)), namespaces: Mutex::default() }
    }
}

impl Limits {
    pub async fn slot(&self, namespace: &str) -> Slot {
        let own = {
            let mut all = self.namespaces.lock();
            all.retain(|_, permits| permits.strong_count() > 0);
            let own = all.get(namespace).and_then(Weak::upgrade);
            let own = own.unwrap_or_else(|| Arc::new(Semaphore::new(HUB_PERMITS)));
            all.insert(namespace.into(), Arc::downgrade(&own));
            own
        };
        let mut slot = Slot { semaphores: [own, self.hub.clone()], permits: Vec::new() };
        slot.acquire().await;
        slot
    }
}

/// One reconcile's share of the hub.
pub struct Slot {
    semaphores: [Arc<Semaphore>; 2],
    permits: Vec<OwnedSemaphorePermit>,
}

impl Slot {
    /// Lets another reconcile use the hub while this one waits for a workload cluster.
    pub async fn release_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.permits.clear();
        let result = Box::pin(work).await;
        self.acquire().await;
        result
    }

    async fn acquire(&mut self) {
        for semaphore in &self.semaphores {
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
}
