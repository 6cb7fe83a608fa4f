//! Follows files on disk. Comparing their bytes catches every way of replacing one, including
//! the symlink swap with which kubelet updates a volume.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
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

/// A value, with the bytes of each file that it was parsed from.
pub struct Loaded<T> {
    pub value: T,
    pub contents: Vec<Vec<u8>>,
}

impl<T, P: Fn(&[Vec<u8>]) -> anyhow::Result<T>> Files<P> {
    pub fn load(&self) -> anyhow::Result<Loaded<T>> {
        let contents = self.read()?;
        Ok(Loaded { value: self.parse(&contents)?, contents })
    }

    /// Runs for ever, and passes on each state of the files other than the one last `seen`. While
    /// they do not load, `valid` is 0.
    pub async fn watch(
        self,
        mut seen: Vec<Vec<u8>>,
        valid: Gauge,
        mut apply: impl FnMut(anyhow::Result<Loaded<T>>),
    ) {
        let mut previous = seen.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let contents = self.read().unwrap_or_default();
            // A file being written in place is briefly empty or cut short, and that may well
            // parse. So act only on what two polls in a row have seen.
            if std::mem::replace(&mut previous, contents.clone()) != contents || contents == seen {
                continue;
            }
            let value = if contents.is_empty() || contents.iter().any(Vec::is_empty) {
                Err(anyhow!("the {} file is missing or empty", self.what))
            } else {
                self.parse(&contents)
            };
            valid.set(value.is_ok().into());
            seen = contents.clone();
            let file = self.what;
            let cause = value.as_ref().err().map(|cause| format!("{cause:#}"));
            apply(value.map(|value| Loaded { value, contents }));
            match cause {
                None => info!(file, "reloaded"),
                Some(error) => error!(file, error, "keeping the last good one"),
            }
        }
    }

    pub fn read(&self) -> anyhow::Result<Vec<Vec<u8>>> {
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
