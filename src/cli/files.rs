//! Finds and reads the files that a path argument stands for.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::cli::report::Failure;
use crate::manifest::MAX_FILE_BYTES;

pub const STDIN: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The manifests under a folder, in order. Anything else stands for itself, whatever its name.
pub fn find(argument: &Path, failures: &mut Vec<Failure>) -> Vec<PathBuf> {
    if !is_folder(argument) {
        return vec![argument.to_owned()];
    }
    walk(argument, |path, is_folder| is_folder || is_manifest(path), failures)
}

pub fn is_folder(argument: &Path) -> bool {
    argument != STDIN && argument.is_dir()
}

/// The files under a folder, in order and with any dangling links. `is_wanted` is asked about each
/// file and subfolder, and is told which of the two it is.
pub fn walk(
    folder: &Path,
    mut is_wanted: impl FnMut(&Path, bool) -> bool,
    failures: &mut Vec<Failure>,
) -> Vec<PathBuf> {
    // Links can lead to one folder by many routes.
    let mut visited = HashSet::from_iter(folder.canonicalize());
    let mut files = Vec::new();
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    let mut walk = walk.into_iter();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => {
                let path = entry.path();
                if name_starts_with(path, ".")
                    || !is_wanted(path, true)
                    || !is_new(path, &mut visited)
                {
                    walk.skip_current_dir();
                }
            }
            Ok(entry) if entry.file_type().is_file() && is_wanted(entry.path(), false) => {
                files.push(entry.into_path());
            }
            Ok(_) => {}
            Err(error) => match (error.path().unwrap_or(folder), error.io_error()) {
                (path, Some(cause)) if path.is_dir() => failures.push(unreadable(path, cause)),
                (path, Some(_)) if is_wanted(path, false) => files.push(path.to_owned()),
                // A loop has no I/O error.
                _ => {}
            },
        }
    }
    files
}

fn is_new(folder: &Path, visited: &mut HashSet<PathBuf>) -> bool {
    folder.canonicalize().map_or(true, |real| visited.insert(real))
}

/// The folder and those above it, up to the root of its Git repository.
pub fn folders_up_from(folder: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(folder), |it| it.parent().filter(|_| !it.join(".git").exists()))
}

pub fn is_manifest(path: &Path) -> bool {
    has_extension(path, &EXTENSIONS)
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    // macOS leaves a binary `._` twin beside each file that it archives.
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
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
