//! Notices a background task that has ended, or a thread that no longer runs its tasks.
//!
//! The process stays up, so that the webhook goes on answering until the kubelet replaces it.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

const HEARTBEAT: Duration = Duration::from_secs(1);
const STUCK_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Supervisor {
    /// The first task to end.
    ended: Arc<OnceLock<&'static str>>,
    last_heartbeat: Arc<Mutex<Instant>>,
}

impl Supervisor {
    /// Watches over the thread that calls this.
    pub fn start() -> Self {
        let last_heartbeat = Arc::new(Mutex::new(Instant::now()));
        let supervisor = Self { ended: Arc::default(), last_heartbeat: last_heartbeat.clone() };
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                *last_heartbeat.lock() = Instant::now();
            }
        });
        supervisor
    }

    /// Starts a task that is meant to run for ever.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.clone().supervise(name, task));
    }

    /// Resolves if the task ends or panics. Dropping it stops the task, and is no fault.
    pub async fn supervise(self, name: &'static str, task: impl Future<Output = ()>) {
        let _ = AssertUnwindSafe(task).catch_unwind().await;
        tracing::error!(task = name, "the task {name} has stopped; /healthz fails until a restart");
        let _ = self.ended.set(name);
    }

    /// Why this process should be restarted.
    pub fn fault(&self) -> Option<String> {
        let is_stuck = self.last_heartbeat.lock().elapsed() > STUCK_AFTER;
        let ended = self.ended.get().map(|name| format!("the task \"{name}\" has stopped"));
        ended.or(is_stuck.then(|| "the thread of the watches and the reconciler is stuck".into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_ends_or_panics_is_a_fault_and_one_that_is_dropped_is_not() {
        for panics in [false, true] {
            let supervisor = Supervisor::start();
            let dropped = supervisor.clone().supervise("leader", std::future::pending());
            assert_eq!(dropped.now_or_never(), None);
            tokio::time::sleep(STUCK_AFTER * 2).await;
            assert_eq!(supervisor.fault(), None);
            supervisor.spawn("audit", async move { assert!(!panics) });
            tokio::time::sleep(HEARTBEAT).await;
            assert_eq!(supervisor.fault().unwrap(), "the task \"audit\" has stopped");
        }
    }
}
