//! Temporary folders.

use std::fs;
use std::path::{Path, PathBuf};

use crate::watchdog::Watchdog;

/// A server that is being killed at the same moment may still add a file, hence the second try.
const REMOVE: &str = r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

/// A folder that is removed when it is dropped or this process dies.
pub struct Scratch {
    path: PathBuf,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("clusterwarden-lab-").tempdir();
        let folder = folder.expect("create a temporary folder");
        let watchdog = Watchdog::new(REMOVE, &[folder.path().as_os_str()]);
        Self { path: folder.keep(), _watchdog: watchdog }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file, and the folders above it. No reader sees half of it.
    #[track_caller]
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        let draft = self.path.join(crate::unique(".draft"));
        fs::create_dir_all(path.parent().expect("a file has a folder")).expect("create a folder");
        fs::write(&draft, contents).expect("write a scratch file");
        fs::rename(&draft, &path).expect("move a scratch file into place");
        path
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}
