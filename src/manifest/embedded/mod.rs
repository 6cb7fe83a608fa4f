//! Finds the cluster Secrets inside other objects, by their shape.
//!
//! Where the type label is set and no Secret can be read around it, its line is still reported.

mod chart;
mod kustomize;
mod shape;

use std::collections::{BTreeSet, HashSet};

use super::secret::{self, Draft};
use super::tree::{self, Entry, Node, Style, Value};
use super::{Document, Manifest, Role, object, scan, split};
use crate::cluster::{field, keys};

/// A document with none of these holds no cluster, and no patch of one.
const SIGNS: [&str; 4] = ["secret-type", "clusterCredentials", "secretGenerator", "patch"];
/// How many times its own size is parsed again as YAML inside strings, which aliases can repeat.
const MAX_REPARSED: usize = 4;

pub fn find(nodes: &[Node], document: &Document, role: Role) -> Vec<Manifest> {
    if nodes.is_empty() || !SIGNS.iter().any(|sign| document.text.contains(sign)) {
        return Vec::new();
    }
    let role = if role == Role::Patch { Role::Patch } else { Role::Embedded };
    let mut search = Search::new(document.text.len().saturating_mul(MAX_REPARSED));
    for node in nodes {
        search.visit(node, Around { role, name: "", namespace: "" });
    }
    search.finish()
}

/// What the enclosing objects say of a Secret inside them.
#[derive(Clone, Copy)]
struct Around<'n> {
    role: Role,
    name: &'n str,
    namespace: &'n str,
}

impl<'n> Around<'n> {
    fn within(self, mapping: &'n Node) -> Self {
        let first = |paths: &[&[&str]], outer| {
            paths
                .iter()
                .map(|path| mapping.string_at(path))
                .find(|it| !it.is_empty())
                .unwrap_or(outer)
        };
        Self {
            name: first(
                &[&["metadata", "name"], &["secretName"], &["target", "name"], &["name"]],
                self.name,
            ),
            namespace: first(&[&["metadata", "namespace"], &["namespace"]], self.namespace),
            ..self
        }
    }

    fn under(self, key: &str) -> Self {
        let is_patch = matches!(key, "patch" | "patchesStrategicMerge" | "patchStrategicMerge");
        Self { role: if is_patch { Role::Patch } else { self.role }, ..self }
    }
}

struct Search {
    manifests: Vec<Manifest>,
    /// The lines on which a cluster is declared, whether or not its Secret was read.
    declarations: BTreeSet<usize>,
    /// How many more bytes of strings may be parsed.
    allowance: usize,
}

impl Search {
    fn new(allowance: usize) -> Self {
        Self { manifests: Vec::new(), declarations: BTreeSet::new(), allowance }
    }

    fn visit(&mut self, node: &Node, around: Around) {
        match &*node.value {
            Value::Scalar(text, style) => self.visit_string(text, *style, node.line, around),
            Value::List(items) => {
                if around.role == Role::Patch {
                    self.add(kustomize::json_patch(node, around.name));
                }
                items.iter().for_each(|item| self.visit(item, around));
            }
            // A JSON patch names its place in `path`.
            Value::Map(_)
                if node.string_at(&["path"]).split('/').any(only_reads)
                    && node.entry("op").is_some() => {}
            Value::Map(_) => self.visit_mapping(node, around.within(node)),
        }
    }

    fn visit_mapping(&mut self, mapping: &Node, around: Around) {
        // Without metadata, a mapping with a kind is only a reference.
        let object = mapping
            .at(&["metadata"])
            .and_then(|_| object::draft(mapping, mapping.string_at(&["kind"]), around.role));
        if self.add(object.or_else(|| shape::read(mapping, around))) {
            return;
        }
        self.add(kustomize::generated(mapping, around.role));
        let value = mapping.string_at(&["value"]);
        for entry in mapping.entries().iter().filter(|entry| !only_reads(&entry.key)) {
            let text = entry.node.string().unwrap_or_default();
            self.note_label(&entry.key, text, entry.line);
            self.note_label(text, value, entry.line);
            match entry.node.entry(chart::CLUSTERS).filter(|_| entry.key == chart::PARENT) {
                Some(clusters) => self.visit_chart(clusters),
                None => self.visit(&entry.node, around.under(&entry.key)),
            }
        }
    }

    fn visit_chart(&mut self, clusters: &Entry) {
        if clusters.node.string().is_ok_and(|text| !text.is_empty()) {
            self.declarations.insert(clusters.line);
        }
        self.add(chart::clusters(&clusters.node));
    }

    /// A key with its value, or a pair such as `{name: KEY, value: VALUE}`.
    fn note_label(&mut self, key: &str, value: &str, line: usize) {
        if key.trim_end_matches([')', ']']).ends_with("secret-type") {
            let text = format!("{key}: {value}");
            self.declarations.extend(scan::declarations(&Document { text: &text, line }));
        }
    }

    /// A string can hold manifests, chart values, a template or a script.
    fn visit_string(&mut self, text: &str, style: Style, line: usize, around: Around) {
        if around.role != Role::Patch && !SIGNS.iter().any(|sign| text.contains(sign)) {
            return;
        }
        let may_parse = text.len() <= self.allowance;
        let mut inner = Search::new(self.allowance.saturating_sub(text.len()));
        for mut document in split(text) {
            document.line += line - 1;
            let roots = if may_parse { tree::parse(&document).ok() } else { None };
            match roots.as_deref() {
                Some([root]) if !matches!(*root.value, Value::Scalar(..)) => {
                    inner.visit(root, around)
                }
                _ => inner.declarations.extend(scan::declarations(&document)),
            }
        }
        self.allowance = inner.allowance;
        // Only in a `|` block are the lines those of the file.
        if style != Style::Literal {
            inner.manifests.iter_mut().for_each(|manifest| manifest.lines.move_to(line));
            inner.declarations = inner.declarations.first().map(|_| line).into_iter().collect();
        }
        self.manifests.append(&mut inner.manifests);
        self.declarations.extend(inner.declarations);
    }

    /// Says whether one of them is a cluster.
    fn add(&mut self, drafts: impl IntoIterator<Item = Draft>) -> bool {
        let before = self.manifests.len();
        self.manifests.extend(drafts.into_iter().filter_map(|draft| draft.finish().ok()));
        self.manifests[before..].iter().any(|manifest| manifest.secret.is_cluster())
    }

    fn finish(mut self) -> Vec<Manifest> {
        let label = field::label(keys::TYPE);
        let read: HashSet<_> =
            self.manifests.iter().filter_map(|it| it.lines.fields.get(&label).copied()).collect();
        self.declarations.retain(|line| !read.contains(line));
        self.manifests.extend(self.declarations.into_iter().map(secret::label_only));
        self.manifests
    }
}

/// Whether a label under this key is selected, tested or described, and not set.
fn only_reads(key: &str) -> bool {
    const KEYS: [&str; 13] = [
        "annotations",
        "anypattern",
        "assert",
        "conditions",
        "description",
        "exclude",
        "match",
        "matchexpressions",
        "matchlabels",
        "message",
        "pattern",
        "preconditions",
        "status",
    ];
    let key = key.to_lowercase();
    key.contains("selector") || KEYS.contains(&&*key)
}
