//! Work on the hub is quick and work on a workload cluster can hang, so each has its own limit.

use tokio::sync::{Semaphore, SemaphorePermit};

const HUB: usize = 8;
const REMOTE: usize = 256;
/// A reconcile holds credentials and runs against a deadline, also while it waits for a permit.
pub const RECONCILES: u16 = (HUB + REMOTE) as u16;

pub struct Limits {
    hub: Semaphore,
    remote: Semaphore,
}

impl Default for Limits {
    fn default() -> Self {
        Self { hub: Semaphore::new(HUB), remote: Semaphore::new(REMOTE) }
    }
}

impl Limits {
    pub async fn slot(&self) -> Slot<'_> {
        Slot { limits: self, hub: self.hub.acquire().await.ok() }
    }
}

/// One reconcile's share of the hub.
pub struct Slot<'a> {
    limits: &'a Limits,
    hub: Option<SemaphorePermit<'a>>,
}

impl Slot<'_> {
    /// Lets another reconcile use the hub while this one waits for a workload cluster.
    pub async fn remotely<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.hub = None;
        let remote = self.limits.remote.acquire().await;
        let result = Box::pin(work).await;
        drop(remote);
        self.hub = self.limits.hub.acquire().await.ok();
        result
    }
}
