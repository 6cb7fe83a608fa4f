//! Builds a Secret from the parts of a manifest, noting what the API server would refuse.

use std::collections::HashMap;

use super::placeholder::{Placeholders, is_encrypted};
use super::scalar::NotString;
use super::tree::{Entry, Node, Style, Value};
use super::{Contents, Lines, Manifest, Problem};
use crate::cluster::config::UNSEEN;
use crate::cluster::{Metadata, RawSecret, field, keys, pem};

const MAX_DATA_BYTES: usize = 1 << 20;
const VAULT_PLUGIN_PATH: &str = "avp.kubernetes.io/path";

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Text,
    Base64,
}

/// A later value replaces an earlier one, as `stringData` does `data`.
pub struct Draft {
    manifest: Manifest,
    placeholders: Placeholders,
    problems: Vec<Problem>,
}

impl Draft {
    /// Starts with the object's name and namespace.
    pub fn new(object: &Node) -> Self {
        let mut draft = Self {
            manifest: Manifest {
                secret: RawSecret::default(),
                lines: Lines { object: object.line, ..Lines::default() },
                has_unseen: false,
                is_anonymous: true,
            },
            placeholders: Placeholders {
                bare_names: object.at(&["metadata", "annotations", VAULT_PLUGIN_PATH]).is_some(),
            },
            problems: Vec::new(),
        };
        draft.refuse_duplicates(object, "the object");
        let Some(metadata) = object.at(&["metadata"]) else { return draft };
        draft.refuse_duplicates(metadata, "metadata");
        if let Some(prefix) = metadata.entry("generateName") {
            draft.name(prefix);
            draft.manifest.secret.name.push('*');
            draft.manifest.is_anonymous = true;
        }
        if let Some(name) = metadata.entry("name") {
            draft.name(name);
        }
        if let Some(entry) = metadata.entry("namespace")
            && let Some(namespace) = draft.string(entry, "metadata")
            && draft.placeholders.mask(namespace).is_none()
        {
            draft.manifest.secret.namespace = namespace.to_owned();
        }
        draft
    }

    pub fn name(&mut self, entry: &Entry) {
        if let Some(name) = self.string(entry, "metadata").filter(|name| !name.is_empty()) {
            self.manifest.is_anonymous = is_encrypted(name);
            self.manifest.secret.name =
                if is_encrypted(name) { "(encrypted)" } else { name }.into();
        }
    }

    /// Takes the labels and annotations from the `metadata` of `parent`.
    pub fn metadata(&mut self, parent: &Node) {
        let Some(metadata) = parent.entry("metadata") else { return };
        self.locate("metadata", metadata.line);
        self.manifest.secret.labels = self.strings(&metadata.node, "labels");
        self.manifest.secret.annotations = self.strings(&metadata.node, "annotations");
    }

    fn strings(&mut self, metadata: &Node, key: &str) -> Metadata {
        let mut strings = Metadata::new();
        let Some(section) = metadata.entry(key) else { return strings };
        let path = format!("metadata.{key}");
        self.locate(&path, section.line);
        for entry in self.entries(section, &path) {
            let Some(value) = self.string(entry, &path) else { continue };
            self.locate(format!("{path}[{}]", entry.key), entry.line);
            // A copy of the object repeats its placeholders, and no rule reads it.
            let is_restored = keys::OBJECT_COPIES.contains(&&*entry.key);
            let masked = self.placeholders.mask(value).filter(|_| !is_restored);
            self.manifest.has_unseen |= masked.is_some();
            strings.insert(entry.key.to_string(), masked.unwrap_or_else(|| value.to_owned()));
        }
        strings
    }

    /// Takes data from the mapping at `key` of `parent`.
    pub fn data(&mut self, parent: &Node, key: &str, encoding: Encoding) {
        let Some(section) = parent.entry(key) else { return };
        self.locate("data", section.line);
        for entry in self.entries(section, key) {
            let value = self.string(entry, key).and_then(|text| match encoding {
                Encoding::Text => Some(text.as_bytes().to_vec()),
                Encoding::Base64 => self.decode(text, entry),
            });
            // A refused value still shows that the key is there.
            let value = value.unwrap_or_else(|| UNSEEN.into());
            let is_config = entry.key == field::leaf(field::CONFIG);
            let mask = if is_config { Placeholders::mask_json } else { Placeholders::mask };
            let masked = str::from_utf8(&value).ok().and_then(|text| mask(self.placeholders, text));
            self.manifest.has_unseen |= masked.is_some();
            self.insert(&entry.key, masked.map_or(value, String::into_bytes), entry.line);
            if is_config {
                let is_block = matches!(*entry.node.value, Value::Scalar(_, Style::Literal));
                self.manifest.lines.config_block =
                    (is_block && encoding == Encoding::Text).then_some(entry.node.line);
            }
        }
    }

    /// Adds a data key whose value the manifest does not hold.
    pub fn unseen(&mut self, key: &str, line: usize) {
        self.manifest.has_unseen = true;
        self.insert(key, UNSEEN.into(), line);
    }

    pub fn is_cluster(&self) -> bool {
        self.manifest.secret.is_cluster()
    }

    /// The faults of other Secrets are not ours to report.
    pub fn finish(mut self, contents: &mut Contents) {
        let secret = &mut self.manifest.secret;
        // Repository Secrets have the type label too, but no server.
        if !secret.bytes(field::SERVER).is_empty()
            && let Some(value) = secret.labels.get_mut(keys::TYPE)
            && value.contains(UNSEEN)
        {
            *value = keys::TYPE_CLUSTER.to_owned();
        }
        if secret.data.values().map(|value| value.expose().len()).sum::<usize>() > MAX_DATA_BYTES {
            let message = "the data is over the API server's limit of 1 MiB; shorten it";
            self.refuse(self.manifest.lines.object, message);
        }
        if self.manifest.secret.name.is_empty() && self.problems.is_empty() {
            let message = "the Secret has no name; set metadata.name";
            self.refuse(self.manifest.lines.object, message);
        }
        if self.is_cluster() && !self.problems.is_empty() {
            contents.problems.append(&mut self.problems);
        } else {
            contents.manifests.push(self.manifest);
        }
    }

    fn insert(&mut self, key: &str, value: Vec<u8>, line: usize) {
        self.locate(format!("data.{key}"), line);
        self.manifest.secret.data.insert(key.to_owned(), value.into());
    }

    fn locate(&mut self, path: impl Into<String>, line: usize) {
        self.manifest.lines.fields.insert(path.into(), line);
    }

    fn decode(&mut self, text: &str, entry: &Entry) -> Option<Vec<u8>> {
        let decoded = pem::decode_base64(text);
        if decoded.is_none() && self.placeholders.mask(text).is_some() {
            self.manifest.has_unseen = true;
        } else if decoded.is_none() {
            let name = field::child("data", &entry.key);
            let fix = "encode it with `base64 -w0`, or move it to stringData";
            self.refuse(entry.line, format!("{name} is not base64; {fix}"));
        }
        decoded
    }

    fn entries<'n, 'a>(&mut self, section: &'n Entry<'a>, path: &str) -> &'n [Entry<'a>] {
        if !matches!(*section.node.value, Value::Map(_)) && !section.node.is_null() {
            self.refuse(section.line, format!("{path} is not a mapping; write `key: value` lines"));
        }
        self.refuse_duplicates(&section.node, path);
        section.node.entries()
    }

    fn string<'n>(&mut self, entry: &'n Entry, parent: &str) -> Option<&'n str> {
        let (found, fix) = match entry.node.string() {
            Ok(text) => return Some(text),
            Err(NotString::Boolean) => ("a boolean", "put it in quotes"),
            Err(NotString::Number) => ("a number", "put it in quotes"),
            Err(NotString::List) => ("a list", "write one string, with commas between the items"),
            Err(NotString::Mapping) => ("a mapping", "write it as JSON in a `|` block"),
        };
        let name = match field::child(parent, &entry.key) {
            name if name.ends_with(&*entry.key) => name,
            _ => format!("a value in {parent}"),
        };
        self.refuse(entry.line, format!("{name} is {found}, but must be a string; {fix}"));
        None
    }

    fn refuse_duplicates(&mut self, mapping: &Node, name: &str) {
        let mut lines = HashMap::new();
        for Entry { key, line, .. } in mapping.entries() {
            if let Some(earlier) = lines.insert(key, line) {
                let message =
                    format!("{name} has a duplicate key, also on line {earlier}; keep one");
                self.refuse(*line, message);
            }
        }
    }

    fn refuse(&mut self, line: usize, message: impl Into<String>) {
        self.problems.push(Problem::new(line, message));
    }
}
