//! Finds and reads the files that a path argument stands for.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::cli::report::Failure;
use crate::manifest::MAX_FILE_BYTES;

const STDIN: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The manifests under a folder, in order. Anything else stands for itself, whatever its name.
pub fn find(argument: &Path, failures: &mut Vec<Failure>) -> Vec<PathBuf> {
    if argument == STDIN || !argument.is_dir() {
        return vec![argument.to_owned()];
    }
    // Links can lead to one folder by many routes.
    let mut visited = HashSet::new();
    let mut enters = |folder: &DirEntry| {
        let is_hidden = folder.depth() > 0 && name_starts_with(folder.path(), ".");
        !is_hidden && folder.path().canonicalize().map_or(true, |real| visited.insert(real))
    };
    let walk = WalkDir::new(argument).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !entry.file_type().is_dir() || enters(entry)) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                files.push(entry.into_path());
            }
            Ok(_) => {}
            Err(error) => {
                // A loop has no I/O error, and a dangling link to something else is harmless.
                let path = error.path().unwrap_or(argument);
                if let Some(cause) = error.io_error()
                    && (is_manifest(path) || path.is_dir())
                {
                    failures.push(unreadable(path, cause));
                }
            }
        }
    }
    files
}

fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    // macOS leaves a binary `._` twin beside each file that it archives.
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
        && !name_starts_with(path, "._")
}

fn name_starts_with(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

pub fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    let bytes = if path == STDIN {
        read_within_limit(io::stdin().lock(), 0)
    } else {
        File::open(path).and_then(|file| read_within_limit(&file, file.metadata()?.len()))
    };
    bytes.map_err(|cause| unreadable(path, &cause))
}

/// A pipe states no length, so the limit holds while reading too.
fn read_within_limit(source: impl Read, stated_length: u64) -> io::Result<Vec<u8>> {
    let limit = MAX_FILE_BYTES as u64;
    if stated_length <= limit {
        let mut bytes = Vec::with_capacity(stated_length as usize);
        if source.take(limit + 1).read_to_end(&mut bytes)? <= MAX_FILE_BYTES {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(format!("it is over the limit of {} MiB; split it", limit >> 20)))
}

fn unreadable(path: &Path, cause: &io::Error) -> Failure {
    Failure { file: Some(name(path)), line: None, message: format!("cannot read it: {cause}") }
}

/// Without a leading `./`, which code hosts do not match with their own paths.
pub fn name(path: &Path) -> String {
    if path == STDIN {
        return "<stdin>".to_owned();
    }
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}
