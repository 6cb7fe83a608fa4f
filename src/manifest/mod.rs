//! Finds the Secrets, ClusterRegistrations and sources in manifests, as kubectl and the API server would read them.
//!
//! Everything here is pure. A manifest holds credentials, so no [`Problem`] quotes one.

mod json;
mod lines;
mod object;
mod placeholder;
mod scalar;
mod secret;
mod syntax;
mod tree;

pub use json::JsonManifest;
pub use lines::Lines;

use crate::cluster::{RawSecret, text};
pub use crate::config::document::{Document, split};

/// Room for 10,000 Secrets as `kubectl get` prints them.
pub const MAX_FILE_BYTES: usize = 128 << 20;

/// The Secret that a manifest becomes.
#[derive(Debug)]
pub struct Manifest {
    /// Its namespace is empty where the manifest leaves it open.
    pub secret: RawSecret,
    pub lines: Lines,
    /// Some value is replaced by [`UNSEEN`](crate::cluster::config::UNSEEN).
    pub has_unseen: bool,
    /// The name is generated or hidden, so an equal one does not mean the same object.
    pub is_anonymous: bool,
}

/// Why part of a file cannot be checked.
#[derive(Debug, PartialEq)]
pub struct Problem {
    pub line: usize,
    /// The cause, then the fix.
    pub message: String,
}

impl Problem {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

impl From<text::NotText> for Problem {
    fn from(error: text::NotText) -> Self {
        Self::new(error.line, error.to_string())
    }
}

#[derive(Debug, Default)]
pub struct Contents {
    pub manifests: Vec<Manifest>,
    pub registrations: Vec<JsonManifest>,
    pub sources: Vec<JsonManifest>,
    pub problems: Vec<Problem>,
}

impl FromIterator<Contents> for Contents {
    fn from_iter<I: IntoIterator<Item = Contents>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.manifests.extend(part.manifests);
            all.registrations.extend(part.registrations);
            all.sources.extend(part.sources);
            all.problems.extend(part.problems);
        }
        all
    }
}

/// Says whether objects of a group and kind are to be kept as sources.
pub type IsSource<'a> = &'a (dyn Fn(&str, &str) -> bool + Sync);

/// Documents are independent, so a caller may read them in parallel.
pub fn read(document: Document, is_source: IsSource) -> Contents {
    let mut contents = Contents::default();
    match tree::parse(&document) {
        Ok(roots) => {
            roots.iter().for_each(|root| object::collect(root, None, is_source, &mut contents))
        }
        Err(fault) => contents.problems.extend(syntax::explain(&fault, &document)),
    }
    contents
}
