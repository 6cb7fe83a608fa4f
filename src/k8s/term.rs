//! One term as leader.
//!
//! Its work has a thread of its own, so the renewal of the Lease never waits for it. That thread
//! keeps the deadline itself, and every task and connection on it ends with the term.

use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

/// Work that has left this many renewals unread is stuck, and another replica should lead.
const UNREAD_RENEWALS: usize = 4;

/// Which ended first.
#[derive(Debug, PartialEq)]
pub enum Ended {
    Term,
    Work,
}

pub struct Term {
    deadline: Instant,
    renewals: mpsc::Receiver<Instant>,
}

impl Term {
    /// The sender takes later deadlines, and is full if the work is stuck. Dropping it ends the term.
    pub fn until(deadline: Instant) -> (Self, mpsc::Sender<Instant>) {
        let (sender, renewals) = mpsc::channel(UNREAD_RENEWALS);
        (Self { deadline, renewals }, sender)
    }

    /// Resolves once the work has stopped. Fails if its thread cannot start, or panics.
    pub async fn run<F: Future<Output = ()>>(
        self,
        work: impl FnOnce() -> F + Send + 'static,
    ) -> std::io::Result<Ended> {
        let (report, ended) = oneshot::channel();
        let thread = move || report.send(self.run_on_this_thread(work));
        std::thread::Builder::new().name("leader".into()).spawn(thread)?;
        ended.await.map_err(std::io::Error::other)?
    }

    fn run_on_this_thread<F: Future<Output = ()>>(
        self,
        work: impl FnOnce() -> F,
    ) -> std::io::Result<Ended> {
        // The deadline is checked after each task, so a thread that was held up starts no late write.
        let runtime = Builder::new_current_thread().enable_all().event_interval(1).build()?;
        let ended = runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.end() => Ended::Term,
                () = work() => Ended::Work,
            }
        });
        // A name lookup that hangs must not hold up the next term.
        runtime.shutdown_background();
        Ok(ended)
    }

    async fn end(mut self) {
        while let Ok(Some(later)) = timeout_at(self.deadline, self.renewals.recv()).await {
            self.deadline = later;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{TryRecvError, channel};
    use std::time::Duration;

    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[tokio::test]
    async fn work_that_is_stuck_takes_no_renewal_and_writes_nothing_after_its_term() {
        for is_handed_over in [true, false] {
            let (term, renewals) = Term::until(Instant::now() + HOUR);
            let (started, has_started) = oneshot::channel();
            let (resume, stuck) = channel::<()>();
            let (connection, written) = channel();
            let term = tokio::spawn(term.run(move || async move {
                started.send(()).unwrap();
                let _ = stuck.recv();
                // A request passes through the client's task, and then the connection's.
                tokio::spawn(async {
                    tokio::spawn(async move { connection.send("a write") }).await
                });
                std::future::pending().await
            }));
            has_started.await.unwrap();
            let lapsed = Instant::now() - Duration::from_secs(1);
            let deadline = if is_handed_over { Instant::now() + HOUR } else { lapsed };
            let taken = (0..10).take_while(|_| renewals.try_send(deadline).is_ok());
            assert_eq!(taken.count(), UNREAD_RENEWALS);
            let _renewals = (!is_handed_over).then_some(renewals);
            drop(resume);
            assert_eq!(term.await.unwrap().unwrap(), Ended::Term);
            assert_eq!(written.try_recv(), Err(TryRecvError::Disconnected));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_renewal_moves_the_deadline() {
        let began = Instant::now();
        let (term, renewals) = Term::until(began + HOUR);
        let end = tokio::spawn(term.end());
        tokio::time::sleep(HOUR / 2).await;
        renewals.try_send(began + HOUR * 2).unwrap();
        end.await.unwrap();
        assert_eq!(began.elapsed(), HOUR * 2);
    }

    #[tokio::test]
    async fn work_that_ends_is_told_from_a_term_that_ends() {
        let (term, _renewals) = Term::until(Instant::now() + HOUR);
        assert_eq!(term.run(|| async {}).await.unwrap(), Ended::Work);
    }
}
