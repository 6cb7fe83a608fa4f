//! Follows files on disk. Comparing their bytes catches every way of replacing one, including
//! the symlink swap with which kubelet updates a volume.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;
use tracing::{error, info};
use walkdir::{DirEntry, WalkDir};

use crate::config::read::InputFile;

/// As much as a ConfigMap holds.
const MAX_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 1000;
const POLL: Duration = Duration::from_millis(500);

pub type Current<T> = watch::Receiver<Arc<T>>;

/// Files that together make one value.
pub struct Files<P> {
    /// Names it in logs.
    pub what: &'static str,
    pub paths: Vec<PathBuf>,
    pub parse: P,
}

/// A value, with the files that it was parsed from.
pub struct Loaded<T> {
    pub value: T,
    pub contents: Vec<InputFile>,
}

impl<T, P: Fn(&[InputFile]) -> anyhow::Result<T>> Files<P> {
    pub fn load(&self) -> anyhow::Result<Loaded<T>> {
        let contents = read_all(&self.paths)?;
        Ok(Loaded { value: (self.parse)(&contents)?, contents })
    }

    /// Runs for ever, and passes on each state of the files other than the one last `seen`. While
    /// they do not load, `valid` is 0.
    pub async fn watch(
        self,
        mut seen: Vec<InputFile>,
        valid: Gauge,
        mut apply: impl FnMut(anyhow::Result<Loaded<T>>),
    ) {
        let mut previous = seen.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let contents = read_all(&self.paths).unwrap_or_default();
            // A file being written in place is briefly empty or cut short, and that may well
            // parse. So act only on what two polls in a row have seen.
            if std::mem::replace(&mut previous, contents.clone()) != contents || contents == seen {
                continue;
            }
            let is_emptied = |file: &InputFile| file.bytes.is_empty() && !file.is_in_folder;
            let value = if contents.is_empty() || contents.iter().any(is_emptied) {
                Err(anyhow!("the {} file is missing or empty", self.what))
            } else {
                (self.parse)(&contents)
            };
            valid.set(value.is_ok().into());
            seen = contents.clone();
            let file = self.what;
            let cause = value.as_ref().err().map(|cause| format!("{cause:#}"));
            apply(value.map(|value| Loaded { value, contents }));
            match cause {
                None => info!(file, "reloaded the {file}"),
                Some(error) => error!(
                    file,
                    error, "the {file} file does not load; keeping the last good {file}"
                ),
            }
        }
    }
}

/// Resolves when the value changes; never, if it no longer can.
pub async fn changed<T>(current: &mut watch::Receiver<T>) {
    if current.changed().await.is_err() {
        std::future::pending::<()>().await;
    }
}

/// A folder stands for the YAML and JSON files under it, in order.
pub fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<InputFile>> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for path in paths {
        let is_in_folder = path.is_dir();
        let found = if is_in_folder { manifests_under(path)? } else { vec![path.clone()] };
        for path in found {
            // Paths can overlap, and links can lead to one file by several routes.
            if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                let name = path.display().to_string();
                files.push(InputFile { bytes: read(&path)?, name, is_in_folder });
            }
        }
    }
    Ok(files)
}

fn manifests_under(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    // That passes over Git's folder, and kubelet's copies of a volume's files.
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut found = Vec::new();
    for entry in walk.filter_entry(is_shown) {
        let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        {
            found.push(entry.into_path());
        }
        ensure!(found.len() <= MAX_FILES, "{} holds over {MAX_FILES} files", folder.display());
    }
    ensure!(!found.is_empty(), "{} holds no YAML or JSON file", folder.display());
    Ok(found)
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{} is over the limit of 1 MiB", path.display());
    Ok(bytes)
}
