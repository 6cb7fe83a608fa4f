//! Notices a background task that has ended, or a thread that no longer runs its tasks.
//!
//! The process stays up, so that the webhook goes on answering until the kubelet replaces it.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const HEARTBEAT: Duration = Duration::from_secs(3);
const STUCK_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Supervisor {
    /// The first task to end.
    ended: Arc<OnceLock<&'static str>>,
    /// One for each task that still runs.
    heartbeats: Arc<Mutex<Vec<Weak<Heartbeat>>>>,
}

struct Heartbeat {
    thread: Thread,
    last: Mutex<Instant>,
}

impl Supervisor {
    /// Starts a task that is meant to run for ever.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.clone().supervise(name, task));
    }

    /// Starts a task that is meant to run until `stop`. The receiver tells when it has ended.
    pub fn spawn_until(
        &self,
        name: &'static str,
        stop: CancellationToken,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> oneshot::Receiver<()> {
        let (ended, has_ended) = oneshot::channel();
        self.spawn(name, async move {
            task.await;
            let _ = ended.send(());
            if stop.is_cancelled() {
                std::future::pending().await
            }
        });
        has_ended
    }

    /// Resolves if the task ends or panics. Dropping it stops the task, and is no fault.
    pub async fn supervise(self, name: &'static str, task: impl Future<Output = ()>) {
        tokio::select! {
            _ = AssertUnwindSafe(task).catch_unwind() => {}
            never = self.beat() => match never {},
        }
        tracing::error!(task = name, "the task {name} has stopped; /healthz fails until a restart");
        let _ = self.ended.set(name);
    }

    async fn beat(&self) -> Infallible {
        let heartbeat =
            Arc::new(Heartbeat { thread: thread::current(), last: Mutex::new(Instant::now()) });
        self.heartbeats.lock().push(Arc::downgrade(&heartbeat));
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            *heartbeat.last.lock() = Instant::now();
        }
    }

    /// Why this process should be restarted.
    pub fn fault(&self) -> Option<String> {
        if let Some(name) = self.ended.get() {
            return Some(format!("the task \"{name}\" has stopped"));
        }
        let mut heartbeats = self.heartbeats.lock();
        heartbeats.retain(|heartbeat| heartbeat.strong_count() > 0);
        let mut running = heartbeats.iter().filter_map(Weak::upgrade);
        let stuck = running.find(|heartbeat| heartbeat.last.lock().elapsed() > STUCK_AFTER)?;
        Some(format!("the thread \"{}\" is stuck", stuck.thread.name().unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_ends_or_panics_is_a_fault_and_one_that_is_dropped_is_not() {
        for panics in [false, true] {
            let supervisor = Supervisor::default();
            let dropped = supervisor.clone().supervise("leader", std::future::pending());
            assert_eq!(dropped.now_or_never(), None);
            tokio::time::sleep(STUCK_AFTER * 2).await;
            assert_eq!(supervisor.fault(), None);
            supervisor.spawn("audit", async move { assert!(!panics) });
            tokio::time::sleep(HEARTBEAT).await;
            assert_eq!(supervisor.fault().unwrap(), "the task \"audit\" has stopped");
        }
    }

    #[tokio::test]
    async fn a_task_may_end_only_once_it_is_told_to_stop() {
        for is_told in [false, true] {
            let (supervisor, stop) = (Supervisor::default(), CancellationToken::new());
            if is_told {
                stop.cancel();
            }
            supervisor.spawn_until("election", stop, async {}).await.unwrap();
            assert_eq!(supervisor.fault().is_none(), is_told);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_whose_thread_never_comes_back_to_it_is_a_fault_while_others_run() {
        let supervisor = Supervisor::default();
        supervisor.spawn("index", std::future::pending());
        let mut starved = supervisor.clone().supervise("audit", std::future::pending()).boxed();
        assert_eq!((&mut starved).now_or_never(), None);
        tokio::time::sleep(STUCK_AFTER * 2).await;
        assert!(supervisor.fault().unwrap().ends_with("is stuck"));
        drop(starved);
        assert_eq!(supervisor.fault(), None);
    }
}
