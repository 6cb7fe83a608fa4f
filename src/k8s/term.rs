//! One term as leader.
//!
//! Its work has a thread of its own, so the renewal of the Lease never waits for it. That thread
//! keeps the deadline itself, and every task and connection on it ends with the term.

use tokio::runtime::Builder;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout_at};

/// Which ended first.
#[derive(Debug, PartialEq)]
pub enum Ended {
    Term,
    Work,
}

/// Runs `work` until `deadline` passes or its sender is dropped. Resolves once the work has stopped.
pub async fn run<F: Future<Output = ()>>(
    deadline: watch::Receiver<Instant>,
    work: impl FnOnce() -> F + Send + 'static,
) -> std::io::Result<Ended> {
    let (report, ended) = oneshot::channel();
    let thread = move || report.send(run_on_this_thread(deadline, work));
    std::thread::Builder::new().name("leader".into()).spawn(thread)?;
    ended.await.map_err(std::io::Error::other)?
}

fn run_on_this_thread<F: Future<Output = ()>>(
    deadline: watch::Receiver<Instant>,
    work: impl FnOnce() -> F,
) -> std::io::Result<Ended> {
    // The deadline is checked after each task, so a thread that was held up starts no late write.
    let runtime = Builder::new_current_thread().enable_all().event_interval(1).build()?;
    let ended = runtime.block_on(async {
        tokio::select! {
            biased;
            () = passed(deadline) => Ended::Term,
            () = work() => Ended::Work,
        }
    });
    // A name lookup that hangs must not hold up the next term.
    runtime.shutdown_background();
    Ok(ended)
}

async fn passed(mut deadline: watch::Receiver<Instant>) {
    loop {
        let until = *deadline.borrow_and_update();
        if !matches!(timeout_at(until, deadline.changed()).await, Ok(Ok(()))) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[tokio::test]
    async fn work_that_was_held_up_past_its_term_writes_nothing() {
        for is_lost in [true, false] {
            let (renewals, deadline) = watch::channel(Instant::now() + HOUR);
            let (started, has_started) = oneshot::channel();
            let (resume, held_up) = mpsc::channel::<()>();
            let (connection, written) = mpsc::channel();
            let term = tokio::spawn(run(deadline, move || async move {
                started.send(()).unwrap();
                let _ = held_up.recv();
                // A request passes through the client's task, and then the connection's.
                tokio::spawn(async {
                    tokio::spawn(async move { connection.send("a write") }).await
                });
                std::future::pending().await
            }));
            has_started.await.unwrap();
            // This thread still runs while the other is held up.
            let renewals = (!is_lost).then_some(renewals);
            renewals
                .iter()
                .for_each(|it| it.send(Instant::now() - Duration::from_secs(1)).unwrap());
            drop(resume);
            assert_eq!(term.await.unwrap().unwrap(), Ended::Term);
            assert_eq!(written.try_recv(), Err(mpsc::TryRecvError::Disconnected));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_renewal_moves_the_deadline() {
        let began = Instant::now();
        let (renewals, deadline) = watch::channel(began + HOUR);
        let end = tokio::spawn(passed(deadline));
        tokio::time::sleep(HOUR / 2).await;
        renewals.send(began + HOUR * 2).unwrap();
        end.await.unwrap();
        assert_eq!(began.elapsed(), HOUR * 2);
    }

    #[tokio::test]
    async fn work_that_ends_is_told_from_a_term_that_ends() {
        let (_renewals, deadline) = watch::channel(Instant::now() + HOUR);
        assert_eq!(run(deadline, || async {}).await.unwrap(), Ended::Work);
    }
}
