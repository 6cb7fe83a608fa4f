//! Lets a command take back what it has half done, when it is told to stop.

use anyhow::bail;
use tokio::signal::unix::{SignalKind, signal};

/// Fails on Ctrl-C, or on the SIGTERM of a CI timeout. From here on neither ends the process, so
/// all that follows needs a deadline.
pub async fn or_fail<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = work => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
    }
}
