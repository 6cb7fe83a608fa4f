//! Follows files on disk. Comparing their bytes catches every way of replacing one, including
//! the symlink swap with which kubelet updates a volume.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tracing::{error, info};

/// As much as a ConfigMap holds.
const MAX_BYTES: u64 = 1 << 20;
const POLL: Duration = Duration::from_millis(500);

pub type Current<T> = watch::Receiver<Arc<T>>;

/// Files that together make one value.
pub struct Files<P> {
    /// Names it in logs.
    pub what: &'static str,
    pub paths: Vec<PathBuf>,
    pub parse: P,
}

impl<T, P> Files<P>
where
    T: Send + Sync + 'static,
    P: Fn(&[Vec<u8>]) -> anyhow::Result<T> + Send + 'static,
{
    /// Loads the value, or fails. After that, a bad change keeps the last good value, and sets
    /// `valid` to 0.
    pub fn watch(self, valid: Gauge) -> anyhow::Result<Current<T>> {
        let mut loaded = self.read()?;
        let (sender, receiver) = watch::channel(Arc::new(self.parse(&loaded)?));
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
        self.paths.iter().map(|path| read(path)).collect()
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

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{} is over the limit of 1 MiB", path.display());
    Ok(bytes)
}
