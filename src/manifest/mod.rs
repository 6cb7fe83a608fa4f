//! Finds the Secrets, ClusterRegistrations and sources in manifests, as kubectl and the API server would read them.
//!
//! Everything here is pure. A manifest holds credentials, so no [`Problem`] quotes one.

mod embedded;
mod json;
mod lines;
mod object;
mod operator;
mod patch;
mod placeholder;
mod scalar;
mod scan;
mod secret;
mod syntax;
mod tree;

pub use json::JsonManifest;
pub use lines::Lines;
pub use patch::{Target, apply_patches, is_ytt, json_patch, patch_files};

use crate::cluster::config::UNSEEN;
use crate::cluster::form::Form;
use crate::cluster::{ClusterSecret, RawSecret, field, text};
pub use crate::config::document::{Document, split};

/// Room for 10,000 Secrets as `kubectl get` prints them.
pub const MAX_FILE_BYTES: usize = 128 << 20;

/// The Secret that a manifest becomes.
#[derive(Debug)]
pub struct Manifest {
    /// Its namespace is empty where the manifest leaves it open.
    pub secret: RawSecret,
    pub lines: Lines,
    pub coverage: Coverage,
    pub form: Form,
    /// Some value is replaced by [`UNSEEN`].
    has_unseen: bool,
    /// The Secret may have more labels and annotations than these.
    has_unseen_metadata: bool,
    /// The name is generated or hidden, so an equal one does not mean the same object.
    pub is_anonymous: bool,
}

/// How much of the Secret a manifest is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Coverage {
    Whole,
    /// The object around it may add keys, and may send it to another cluster.
    Embedded,
    /// It changes the Secret of its name.
    Patch,
    /// Only the type label can be read.
    LabelOnly,
}

impl Manifest {
    /// Reads a Secret that came of this manifest, and so may hold its placeholders.
    pub fn parse(&self, secret: RawSecret) -> ClusterSecret {
        let mut secret =
            if self.has_unseen { ClusterSecret::from_template(secret) } else { secret.into() };
        if self.has_unseen_metadata {
            secret.unseen.retain(|path| !path.starts_with("metadata."));
            secret.unseen.extend(["metadata.labels", "metadata.annotations"].map(String::from));
        }
        secret
    }

    /// Whether it stands for a cluster Secret, and not only for a part of one.
    pub fn is_cluster(&self) -> bool {
        self.secret.is_cluster() && matches!(self.coverage, Coverage::Whole | Coverage::Embedded)
    }

    /// Something else may supply the keys that every cluster has.
    fn hide_missing_keys(&mut self) {
        for path in [field::SERVER, field::NAME, field::CONFIG] {
            if self.secret.bytes(path).is_empty() {
                self.secret.set(path, UNSEEN);
                self.has_unseen = true;
            }
        }
    }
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
    /// Of documents that cannot be parsed. One that shows a sign of a cluster moves to `problems`.
    pub parse_problems: Vec<Problem>,
    /// A template or commented JSON was passed over, since it is about something else.
    pub has_skipped: bool,
}

impl Contents {
    /// For a file that is not text.
    pub fn of_bytes(bytes: &[u8], error: text::NotText) -> Self {
        // UTF-16 has a zero beside each ASCII character.
        let text = String::from_utf8_lossy(bytes).replace('\0', "");
        let mut contents = Self { parse_problems: vec![error.into()], ..Self::default() };
        contents.raise_problems_if_about_cluster(&Document { text: &text, line: 1 });
        contents
    }

    /// For a file in another language, such as Terraform or Jsonnet.
    pub fn of_other_language(text: &str) -> Self {
        let lines = scan::declarations(&Document { text, line: 1 });
        Self { manifests: lines.into_iter().map(secret::label_only).collect(), ..Self::default() }
    }

    fn raise_problems_if_about_cluster(&mut self, document: &Document) {
        if !self.parse_problems.is_empty() && scan::may_hold_cluster(document) {
            self.problems.append(&mut self.parse_problems);
        }
    }
}

impl FromIterator<Contents> for Contents {
    fn from_iter<I: IntoIterator<Item = Contents>>(parts: I) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.manifests.extend(part.manifests);
            all.registrations.extend(part.registrations);
            all.sources.extend(part.sources);
            all.problems.extend(part.problems);
            all.parse_problems.extend(part.parse_problems);
            all.has_skipped |= part.has_skipped;
        }
        all
    }
}

/// Says whether objects of a group and kind are to be kept as sources.
pub type IsSource<'a> = &'a (dyn Fn(&str, &str) -> bool + Sync);

/// Documents are independent, so a caller may read them in parallel. `coverage` is that of the objects
/// at the top level.
pub fn read(document: Document, coverage: Coverage, is_source: IsSource) -> Contents {
    let mut contents = Contents::default();
    match tree::parse(&document).map_err(|fault| syntax::explain(&fault, &document)) {
        Ok(roots) => {
            let mut reader = object::Reader {
                coverage,
                is_source,
                contents: &mut contents,
                to_search: Vec::new(),
            };
            roots.iter().for_each(|root| reader.collect(root, None));
            let embedded = embedded::find(&reader.to_search, &document, coverage);
            let encoded = embedded::find_encoded(&contents.manifests, &document);
            contents.manifests.extend(embedded.into_iter().chain(encoded));
        }
        Err(Some(problem)) => contents.parse_problems.push(problem),
        Err(None) => {
            let lines = scan::declarations(&document);
            contents.has_skipped = lines.is_empty();
            contents.manifests.extend(lines.into_iter().map(secret::label_only));
        }
    }
    contents.raise_problems_if_about_cluster(&document);
    contents
}
