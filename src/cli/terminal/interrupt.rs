//! Lets a command take back what it has half done, when it is told to stop.

use anyhow::anyhow;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Notes Ctrl-C, or the SIGTERM of a CI timeout. Once one exists, neither ends the process, so all
/// that follows needs a deadline.
pub struct Interrupt(CancellationToken);

impl Interrupt {
    pub fn listen() -> anyhow::Result<Self> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let token = CancellationToken::new();
        let guard = token.clone().drop_guard();
        tokio::spawn(async move {
            let _cancels = guard;
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        });
        Ok(Self(token))
    }

    pub fn has_come(&self) -> bool {
        self.0.is_cancelled()
    }

    pub async fn or_fail<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        self.0.run_until_cancelled(work).await.unwrap_or_else(|| Err(anyhow!("interrupted")))
    }
}

pub async fn or_fail<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    Interrupt::listen()?.or_fail(work).await
}
