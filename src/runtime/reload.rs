//! Follows files on disk. Comparing their bytes catches every way of replacing one, including
//! the symlink swap with which kubelet updates a volume.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::watch;
use tracing::{error, info};

use super::policy_file;
use crate::telemetry::metrics::Metrics;

const POLL: Duration = Duration::from_millis(500);

pub type Current<T> = watch::Receiver<Arc<T>>;

/// Files that together make one value.
pub struct Files<P> {
    /// Names it in logs and metrics.
    pub what: &'static str,
    pub paths: Vec<PathBuf>,
    pub parse: P,
}

impl<T, P> Files<P>
where
    T: Send + Sync + 'static,
    P: Fn(&[Vec<u8>]) -> anyhow::Result<T> + Send + 'static,
{
    /// Loads the value, or fails. After that, a bad change keeps the last good value.
    pub fn follow(self, metrics: &Metrics) -> anyhow::Result<Current<T>> {
        let mut loaded = self.read()?;
        let (sender, receiver) = watch::channel(Arc::new(self.parse(&loaded)?));
        let valid = metrics.config_valid.get_or_create_owned(&[("file", self.what.to_owned())]);
        valid.set(1);
        tokio::spawn(async move {
            let mut previous = loaded.clone();
            loop {
                tokio::time::sleep(POLL).await;
                let contents = self.read().unwrap_or_default();
                // A file being written in place is briefly empty or cut short, and that may
                // well parse. So act only on what two polls in a row have seen.
                if std::mem::replace(&mut previous, contents.clone()) != contents
                    || contents == loaded
                {
                    continue;
                }
                let value =
                    if contents.iter().all(|bytes| !bytes.is_empty()) && !contents.is_empty() {
                        self.parse(&contents)
                    } else {
                        Err(anyhow::anyhow!("the {} file is missing or empty", self.what))
                    };
                valid.set(value.is_ok().into());
                match value {
                    Ok(value) => {
                        sender.send_replace(Arc::new(value));
                        info!(file = self.what, "reloaded");
                    }
                    Err(cause) => {
                        error!(
                            file = self.what,
                            error = format!("{cause:#}"),
                            "keeping the last good one"
                        );
                    }
                }
                loaded = contents;
            }
        });
        Ok(receiver)
    }

    fn read(&self) -> anyhow::Result<Vec<Vec<u8>>> {
        self.paths.iter().map(|path| policy_file::read(path)).collect()
    }

    fn parse(&self, contents: &[Vec<u8>]) -> anyhow::Result<T> {
        (self.parse)(contents).with_context(|| {
            let paths: Vec<_> = self.paths.iter().map(|path| path.display().to_string()).collect();
            format!("{} {}", self.what, paths.join(" and "))
        })
    }
}

/// Resolves when the value changes; never, if it no longer can.
pub async fn changed<T>(current: &mut watch::Receiver<T>) {
    if current.changed().await.is_err() {
        std::future::pending::<()>().await;
    }
}
