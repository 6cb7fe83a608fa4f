//! Builds a Secret from the parts of a manifest, noting what the API server would refuse.
//!
//! Only a whole Secret reaches the API server as it is written. In a patch or inside another
//! object, a value that would be refused counts as filled in later.

use std::collections::HashMap;

use super::json::to_json;
use super::placeholder::{Placeholders, is_blank, is_encrypted};
use super::scalar::NotString;
use super::tree::{Entry, Node, Style, Value};
use super::{Coverage, Lines, Manifest, Problem};
use crate::cluster::config::UNSEEN;
use crate::cluster::form::{Form, Operator};
use crate::cluster::{Metadata, RawSecret, field, keys, pem};

const MAX_DATA_BYTES: usize = 1 << 20;
const VAULT_PLUGIN_PATH: &str = "avp.kubernetes.io/path";

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Text,
    Base64,
    /// Base64 if that gives text.
    Either,
}

/// A later value replaces an earlier one, as `stringData` does `data`.
pub struct Draft {
    manifest: Manifest,
    placeholders: Placeholders,
    problems: Vec<Problem>,
}

/// Stands for the Secret that a type label on this line belongs to.
pub fn label_only(line: usize) -> Manifest {
    let mut draft = Draft::new(line, Coverage::LabelOnly);
    draft.label_as_cluster(line);
    draft.infer_what_is_hidden();
    draft.manifest
}

impl Draft {
    pub fn new(line: usize, coverage: Coverage) -> Self {
        let form = match coverage {
            Coverage::Whole => Form::Plain,
            Coverage::Embedded => Form::Embedded,
            Coverage::Patch => Form::Patch,
            Coverage::LabelOnly => Form::LabelOnly,
        };
        let manifest = Manifest {
            secret: RawSecret::default(),
            lines: Lines { object: line, ..Lines::default() },
            coverage,
            form,
            has_unseen: false,
            has_unseen_metadata: matches!(coverage, Coverage::Patch | Coverage::LabelOnly),
            is_anonymous: true,
        };
        let placeholders =
            Placeholders { bare_names: false, is_enclosed: coverage != Coverage::Whole };
        Self { manifest, placeholders, problems: Vec::new() }
    }

    /// Starts with the object's name and namespace.
    pub fn of_object(object: &Node, coverage: Coverage) -> Self {
        let mut draft = Self::new(object.line, coverage);
        draft.placeholders.bare_names =
            object.at(&["metadata", "annotations", VAULT_PLUGIN_PATH]).is_some();
        if coverage == Coverage::Whole && object.entry("sops").is_some() {
            draft.manifest.form = Form::Sops;
        }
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
        {
            draft.set_namespace(namespace);
        }
        draft
    }

    pub fn name(&mut self, entry: &Entry) {
        if let Some(name) = self.string(entry, "metadata").filter(|name| *name != UNSEEN) {
            self.set_name(name);
            self.locate("metadata.name", entry.line);
        }
    }

    pub fn set_name(&mut self, name: &str) {
        if !name.is_empty() {
            self.manifest.is_anonymous = is_encrypted(name);
            self.manifest.secret.name =
                if is_encrypted(name) { "(encrypted)" } else { name }.into();
        }
    }

    /// One that is filled in later is left open.
    pub fn set_namespace(&mut self, namespace: &str) {
        if !namespace.is_empty() && self.mask(namespace).is_none() {
            self.manifest.secret.namespace = namespace.to_owned();
        }
    }

    /// Takes the labels and annotations from the `metadata` of `parent`.
    pub fn metadata(&mut self, parent: &Node) {
        let Some(metadata) = parent.entry("metadata") else { return };
        self.locate("metadata", metadata.line);
        self.labels_and_annotations(&metadata.node);
    }

    pub fn labels_and_annotations(&mut self, parent: &Node) {
        parent.entry("labels").into_iter().for_each(|section| self.labels(section));
        parent.entry("annotations").into_iter().for_each(|section| self.annotations(section));
    }

    pub fn labels(&mut self, section: &Entry) {
        let labels = self.strings(section, "metadata.labels");
        self.manifest.secret.labels.extend(labels);
    }

    pub fn annotations(&mut self, section: &Entry) {
        let annotations = self.strings(section, "metadata.annotations");
        self.manifest.secret.annotations.extend(annotations);
    }

    pub fn label_as_cluster(&mut self, line: usize) {
        self.locate(field::label(keys::TYPE), line);
        self.manifest.secret.labels.insert(keys::TYPE.into(), keys::TYPE_CLUSTER.into());
    }

    /// Notes that the Secret gets labels or annotations that the manifest does not name.
    pub fn hide_metadata(&mut self) {
        self.manifest.has_unseen_metadata = true;
    }

    /// `own_type_label` is the line on which the operator's object has the type label.
    pub fn made_by(&mut self, operator: Operator, own_type_label: Option<usize>) {
        if self.manifest.coverage == Coverage::Patch {
            return;
        }
        let outside = own_type_label.filter(|_| !self.is_cluster());
        self.manifest.form = Form::Template { operator, has_label_outside: outside.is_some() };
        outside.into_iter().for_each(|line| self.locate(field::label(keys::TYPE), line));
    }

    /// Notes that an operator adds these keys to a Secret that something else makes.
    pub fn merge_into_existing(&mut self) {
        self.manifest.coverage = Coverage::Patch;
        self.hide_metadata();
    }

    fn strings(&mut self, section: &Entry, path: &str) -> Metadata {
        let mut strings = Metadata::new();
        self.locate(path, section.line);
        if !self.is_whole() && section.node.string().is_ok_and(|text| !text.is_empty()) {
            self.hide_metadata();
        }
        for entry in self.entries(section, path) {
            let Some(value) = self.string(entry, path) else { continue };
            // ytt leaves a value that it fills in empty.
            let value = if entry.node.is_null() && !self.is_whole() { UNSEEN } else { value };
            if self.mask(&entry.key).is_some() || is_directive(&entry.key) {
                self.hide_metadata();
                continue;
            }
            self.locate(format!("{path}[{}]", entry.key), entry.line);
            // A copy of the object repeats its placeholders, and no rule reads it.
            let is_copy = keys::OBJECT_COPIES.contains(&&*entry.key);
            let masked = self.mask(value).filter(|_| !is_copy);
            self.manifest.has_unseen |= masked.is_some();
            strings.insert(entry.key.to_string(), masked.unwrap_or_else(|| value.to_owned()));
        }
        strings
    }

    /// Takes data from the mapping at `key` of `parent`.
    pub fn data(&mut self, parent: &Node, key: &str, encoding: Encoding) {
        let Some(section) = parent.entry(key) else { return };
        self.locate("data", section.line);
        for entry in self.entries(section, key).iter().filter(|it| !is_directive(&it.key)) {
            let text = self.string(entry, key);
            self.store(&entry.key, text, entry, encoding);
        }
    }

    /// Takes the value of `entry` for the data key `key`.
    pub fn value(&mut self, key: &str, entry: &Entry, encoding: Encoding) {
        let text = self.string(entry, "data");
        self.store(key, text, entry, encoding);
    }

    fn store(&mut self, key: &str, text: Option<&str>, entry: &Entry, encoding: Encoding) {
        let value = text.and_then(|text| match encoding {
            Encoding::Text => Some(text.into()),
            Encoding::Base64 => self.decode(text, entry),
            Encoding::Either => {
                let decoded = pem::decode_base64(text).filter(|it| it.is_ascii());
                decoded.or_else(|| Some(text.into()))
            }
        });
        match value.map(String::from_utf8) {
            Some(Ok(text)) => self.text(key, &text, entry.line),
            Some(Err(binary)) => self.insert(key, binary.into_bytes(), entry.line),
            // A refused value still shows that the key is there.
            None => self.unseen(key, entry.line),
        }
        if key == field::leaf(field::CONFIG) {
            let is_block = matches!(*entry.node.value, Value::Scalar(_, Style::Literal));
            self.manifest.lines.config_block =
                (is_block && encoding != Encoding::Base64).then_some(entry.node.line);
        }
    }

    pub fn text(&mut self, key: &str, text: &str, line: usize) {
        if !self.is_whole() && is_blank(key, text) {
            return self.unseen(key, line);
        }
        let is_config = key == field::leaf(field::CONFIG);
        let mask = if is_config { Placeholders::mask_json } else { Placeholders::mask };
        let masked = mask(self.placeholders, text);
        self.manifest.has_unseen |= masked.is_some();
        self.insert(key, masked.unwrap_or_else(|| text.into()).into(), line);
    }

    /// Takes a `config` that a tool turns into JSON. A string stays one, which Argo CD cannot read.
    pub fn config_from_mapping(&mut self, entry: &Entry) {
        let key = field::leaf(field::CONFIG);
        let json = to_json(&entry.node, field::CONFIG, &mut self.manifest.lines.fields);
        if json.is_null() || json == UNSEEN {
            return self.unseen(key, entry.line);
        }
        let json = json.to_string();
        self.manifest.has_unseen |= json.contains(UNSEEN);
        self.insert(key, json.into(), entry.line);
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
    pub fn finish(mut self) -> Result<Manifest, Vec<Problem>> {
        self.infer_what_is_hidden();
        let secret = &self.manifest.secret;
        if secret.data.values().map(|value| value.expose().len()).sum::<usize>() > MAX_DATA_BYTES {
            let message = "the data is over the API server's limit of 1 MiB; shorten it";
            self.refuse(self.manifest.lines.object, message);
        }
        if self.manifest.secret.name.is_empty() && self.problems.is_empty() {
            let message = "the Secret has no name; set metadata.name";
            self.refuse(self.manifest.lines.object, message);
        }
        if self.is_cluster() && !self.problems.is_empty() {
            return Err(self.problems);
        }
        Ok(self.manifest)
    }

    /// Decides whether a hidden type label is that of a cluster, and fills what a part lacks.
    fn infer_what_is_hidden(&mut self) {
        let Manifest { secret, has_unseen_metadata, coverage, .. } = &mut self.manifest;
        // A patch has a base to tell by, so only what it shows counts.
        let starts = |path, start: &str| {
            let value = secret.text(path);
            value.trim_start().starts_with(start) || *coverage != Coverage::Patch && value == UNSEEN
        };
        // Repository Secrets have the type label too, but no server.
        let seems_cluster = match secret.labels.get(keys::TYPE) {
            Some(value) => value.contains(UNSEEN) && !secret.bytes(field::SERVER).is_empty(),
            None => {
                *has_unseen_metadata && starts(field::SERVER, "http") && starts(field::CONFIG, "{")
            }
        };
        if seems_cluster {
            secret.labels.insert(keys::TYPE.into(), keys::TYPE_CLUSTER.into());
        }
        if !self.is_whole() && self.manifest.secret.name.is_empty() {
            self.manifest.secret.name = "(unnamed)".into();
        }
        if !self.is_whole() && self.is_cluster() {
            self.manifest.hide_missing_keys();
        }
    }

    fn is_whole(&self) -> bool {
        self.manifest.coverage == Coverage::Whole
    }

    fn mask(&self, text: &str) -> Option<String> {
        if text == UNSEEN { Some(UNSEEN.into()) } else { self.placeholders.mask(text) }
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
        if decoded.is_none() && self.placeholders.mask(text).is_none() {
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
            Err(_) if !self.is_whole() => {
                return Some(if let Value::Scalar(text, _) = &*entry.node.value {
                    text
                } else {
                    UNSEEN
                });
            }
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
        if self.is_whole() {
            self.problems.push(Problem::new(line, message));
        }
    }
}

fn is_directive(key: &str) -> bool {
    key == "$patch"
}
