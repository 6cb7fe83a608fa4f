//! Bounds the reconciles that use the hub at once, and those that mint at one address. Those that
//! wait for a workload cluster, which can hang, do not count against the hub.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::api::ClusterRegistration;
use crate::cluster::address::Url;
use crate::k8s::shares::Shares;
use crate::k8s::weight;

const HUB_PERMITS: usize = 8;
/// A usual registration weighs a twentieth of this.
const LARGE_WEIGHT: usize = 64 << 10;
/// A cluster fills in tokens with five workers. Asked for hundreds, it fills in none before we give up.
const MINTS_AT_ONE_ADDRESS: usize = 16;
/// Clusters behind one gateway share an address, and those that hang must not stop the others.
const LONGEST_WAIT_TO_MINT: Duration = Duration::from_mins(1);
const SLOW_ANSWER: Duration = Duration::from_millis(1500);

pub struct Limits {
    hub: Arc<Semaphore>,
    /// A namespace's own permits come first, so only a few of its reconciles are ever ahead of
    /// another namespace's in the queue for the hub.
    namespaces: Shares,
    /// Only one new reconcile of a namespace waits for permits at a time. Those that come back from
    /// a workload cluster hold memory, and so get to finish before many more start.
    entrances: Shares,
    /// For each namespace and address, so that no tenant waits for another.
    mints: Shares,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            hub: Arc::new(Semaphore::new(HUB_PERMITS)),
            namespaces: Shares::new(HUB_PERMITS),
            entrances: Shares::new(1),
            mints: Shares::new(MINTS_AT_ONE_ADDRESS),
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

    pub async fn turn_to_mint(&self, namespace: &str, server: &str) -> Turn {
        let Ok(url) = Url::parse(server) else { return Turn::default() };
        let turns = self.mints.of(&format!("{namespace}/{}:{}", url.host, url.effective_port()));
        Turn(timeout(LONGEST_WAIT_TO_MINT, turns.acquire_owned()).await.ok().and_then(Result::ok))
    }
}

/// One of the mints that run at an address.
#[derive(Default)]
pub struct Turn(Option<OwnedSemaphorePermit>);

impl Turn {
    /// A cluster that does not answer is not being asked for tokens, so the next may start.
    pub async fn release_if_slow<T>(&mut self, first_call: impl Future<Output = T>) -> T {
        let mut call = pin!(first_call);
        if let Ok(answer) = timeout(SLOW_ANSWER, &mut call).await {
            return answer;
        }
        self.0.take();
        call.await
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
    pub fn release_during<T>(&mut self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        // An `async fn` would keep room for `work` beside the box, in every reconcile that waits.
        let work = Box::pin(work);
        async {
            self.permits.truncate(self.kept_while_waiting);
            let result = work.await;
            self.acquire().await;
            result
        }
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

    #[tokio::test(start_paused = true)]
    async fn a_mint_waits_only_for_its_namespace_at_its_address_and_not_for_ever() {
        let limits = Limits::default();
        let mut held = Vec::new();
        for n in 0..MINTS_AT_ONE_ADDRESS {
            held.push(limits.turn_to_mint("team", &format!("https://a.example/{n}")).await);
        }
        for (namespace, server, wait) in [
            ("other", "https://a.example", Duration::ZERO),
            ("team", "https://a.example:6443", Duration::ZERO),
            ("team", "https://a.example:443?cluster=1", LONGEST_WAIT_TO_MINT),
        ] {
            let asked = tokio::time::Instant::now();
            limits.turn_to_mint(namespace, server).await;
            assert_eq!(asked.elapsed(), wait, "{namespace} at {server}");
        }
        for (answers_after, keeps_its_turn) in [(SLOW_ANSWER / 2, true), (SLOW_ANSWER * 2, false)] {
            held[0].release_if_slow(tokio::time::sleep(answers_after)).await;
            let next = limits.turn_to_mint("team", "https://a.example").now_or_never();
            assert_eq!(next.is_none(), keeps_its_turn);
        }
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
