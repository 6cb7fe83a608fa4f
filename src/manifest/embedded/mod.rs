//! Finds the cluster Secrets inside other objects, by their shape.
//!
//! Where the type label is set and no Secret can be read around it, its line is still reported.

mod chart;
mod kustomize;
mod shape;

use std::collections::{BTreeSet, HashSet};

use super::secret::{self, Draft};
use super::tree::{self, Entry, Node, Style, Value};
use super::{Coverage, Document, Manifest, Target, json_patch, object, scan, split};
use crate::cluster::{field, keys};

/// A document with none of these holds no cluster, and no patch of one.
const SIGNS: [&str; 5] =
    ["secret-type", "clusterCredentials", "secretGenerator", "patch", "replacements"];
/// How many times its own size is parsed again as YAML inside strings, which aliases can repeat.
const MAX_REPARSED: usize = 4;

pub fn find(nodes: &[Node], document: &Document, coverage: Coverage) -> Vec<Manifest> {
    if nodes.is_empty() || !SIGNS.iter().any(|sign| document.text.contains(sign)) {
        return Vec::new();
    }
    let coverage = if coverage == Coverage::Patch { Coverage::Patch } else { Coverage::Embedded };
    let mut search = Search::new(document.text.len().saturating_mul(MAX_REPARSED));
    for node in nodes {
        search.visit(node, Enclosing { coverage, name: "", namespace: "" });
    }
    search.finish()
}

/// A Secret that is no cluster can hold manifests in base64, as for a ClusterResourceSet.
pub fn find_encoded(manifests: &[Manifest], document: &Document) -> Vec<Manifest> {
    let mut found = Vec::new();
    // What is written out has been searched already.
    if ["secret-type", "clusterCredentials"].iter().any(|sign| document.text.contains(sign)) {
        return found;
    }
    for Manifest { secret, lines, .. } in manifests.iter().filter(|it| !it.secret.is_cluster()) {
        for (key, value) in &secret.data {
            let Ok(text) = str::from_utf8(value.expose()) else { continue };
            if !scan::declarations(&Document { text, line: 1 }).is_empty() {
                found.push(secret::label_only(lines.find(&format!("data.{key}"), secret)));
            }
        }
    }
    found
}

/// What the enclosing objects say of a Secret inside them.
#[derive(Clone, Copy)]
struct Enclosing<'n> {
    coverage: Coverage,
    name: &'n str,
    namespace: &'n str,
}

impl<'n> Enclosing<'n> {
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
        Self { coverage: if is_patch { Coverage::Patch } else { self.coverage }, ..self }
    }
}

struct Search {
    manifests: Vec<Manifest>,
    /// The lines on which a cluster is declared, whether or not its Secret was read.
    declarations: BTreeSet<usize>,
    /// How many more bytes of strings may be parsed.
    bytes_left: usize,
}

impl Search {
    fn new(bytes_left: usize) -> Self {
        Self { manifests: Vec::new(), declarations: BTreeSet::new(), bytes_left }
    }

    fn visit(&mut self, node: &Node, enclosing: Enclosing) {
        match &*node.value {
            Value::Scalar(text, style) => self.visit_string(text, *style, node.line, enclosing),
            Value::List(items) => items.iter().for_each(|item| self.visit(item, enclosing)),
            // A JSON patch names its place in `path`.
            Value::Map(_)
                if node.string_at(&["path"]).split('/').any(is_selector_or_text)
                    && node.entry("op").is_some() => {}
            Value::Map(_) => self.visit_mapping(node, enclosing.within(node)),
        }
    }

    fn visit_mapping(&mut self, mapping: &Node, enclosing: Enclosing) {
        // Without metadata, a mapping with a kind is only a reference.
        let object = mapping
            .at(&["metadata"])
            .and_then(|_| object::draft(mapping, mapping.string_at(&["kind"]), enclosing.coverage));
        match object {
            Some(object) if object.is_cluster() => return self.add([object]),
            object => self.add(object.or_else(|| shape::read(mapping, enclosing))),
        }
        self.add(kustomize::generated(mapping, enclosing.coverage));
        self.add(kustomize::replaced(mapping));
        self.add_json_patch(mapping);
        let value = mapping.string_at(&["value"]);
        for entry in mapping.entries().iter().filter(|entry| !is_selector_or_text(&entry.key)) {
            let text = entry.node.string().unwrap_or_default();
            self.note_label(&entry.key, text, entry.line);
            self.note_label(text, value, entry.line);
            match entry.node.entry(chart::CLUSTERS).filter(|_| entry.key == chart::PARENT) {
                Some(clusters) => self.visit_chart(clusters),
                None => self.visit(&entry.node, enclosing.under(&entry.key)),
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
        if key.trim_end_matches([')', ']']).ends_with("secret-type")
            || key.contains("clusterCredentials.")
        {
            let text = format!("{key}: {value}");
            self.declarations.extend(scan::declarations(&Document { text: &text, line }));
        }
    }

    /// A string can hold manifests, chart values, a template or a script.
    fn visit_string(&mut self, text: &str, style: Style, line: usize, enclosing: Enclosing) {
        if enclosing.coverage != Coverage::Patch && !SIGNS.iter().any(|sign| text.contains(sign)) {
            return;
        }
        let may_parse = text.len() <= self.bytes_left;
        let mut inner = Search::new(self.bytes_left.saturating_sub(text.len()));
        for mut document in split(text) {
            document.line += line - 1;
            let roots = if may_parse { tree::parse(&document).ok() } else { None };
            match roots.as_deref() {
                Some([root]) if !matches!(*root.value, Value::Scalar(..)) => {
                    inner.visit(root, enclosing)
                }
                _ => inner.declarations.extend(scan::declarations(&document)),
            }
        }
        self.bytes_left = inner.bytes_left;
        // Only in a `|` block are the lines those of the file.
        if style != Style::Literal {
            inner.manifests.iter_mut().for_each(|manifest| manifest.lines.move_to(line));
            inner.declarations = inner.declarations.first().map(|_| line).into_iter().collect();
        }
        self.manifests.append(&mut inner.manifests);
        self.declarations.extend(inner.declarations);
    }

    /// An entry of a kustomization's `patches`.
    fn add_json_patch(&mut self, entry: &Node) {
        let target = entry.at(&["target"]).and_then(Target::of);
        let Some((target, text)) = target.zip(entry.at(&["patch"])) else { return };
        let document = Document { text: text.string_at(&[]), line: text.line };
        self.manifests.extend(json_patch(&document, &target));
    }

    fn add(&mut self, drafts: impl IntoIterator<Item = Draft>) {
        self.manifests.extend(drafts.into_iter().filter_map(|draft| draft.finish().ok()));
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
fn is_selector_or_text(key: &str) -> bool {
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
    key.trim_end_matches('s').ends_with("selector") || KEYS.contains(&&*key)
}
