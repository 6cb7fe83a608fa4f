//! The labels, annotations, name and project that the policy computes from a source object.

use std::collections::BTreeMap;
use std::ops::Deref;

use crate::cel::source_view::{self, KUBERNETES_VERSION, SourceView};
use crate::cel::{Expression, Returns};
use crate::cluster::config::UNSEEN;
use crate::cluster::{Metadata, RawSecret, field, keys, text};
use crate::config::Computed;
use crate::config::read::Invalid;

const MAX_KEYS: usize = 100;
const MAX_PATTERNS_EACH: usize = 8;
const MAX_ANNOTATION_BYTES: usize = 16 << 10;

/// What one definition, override or the general settings compute.
#[derive(Debug, Default)]
pub struct MetadataExpressions {
    labels: BTreeMap<String, Expression>,
    annotations: BTreeMap<String, Expression>,
    name: Option<Expression>,
    project: Option<Expression>,
    /// For when `project` gives none.
    fixed_project: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct ComputedMetadata {
    pub labels: ComputedMap,
    pub annotations: ComputedMap,
    pub name: Option<ComputedName>,
    pub project: Option<String>,
    /// What could not be computed, and why.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ComputedMap {
    pub values: Metadata,
    /// The keys whose expression failed. Each keeps the value that it has on the Secret.
    pub failed: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum ComputedName {
    New(String),
    /// The cluster is registered under this name, so the expression is no longer asked.
    Kept(String),
}

/// The fields that a registration's spec leaves unset. Only those are computed, so that one that
/// the spec sets never waits for an expression.
#[derive(Clone, Copy)]
pub struct Unset {
    pub name: bool,
    pub project: bool,
}

pub(super) fn compile(
    path: &str,
    source: &str,
    returns: Returns,
    has_version: bool,
) -> Result<Expression, Invalid> {
    match source_view::compile(source, returns, has_version) {
        Ok(expression) if expression.pattern_weight() <= MAX_PATTERNS_EACH => Ok(expression),
        Ok(_) => Err(Invalid::in_spec(path, "it has too many regular expressions; use fewer")),
        Err(problem) => Err(Invalid::in_spec(path, problem)),
    }
}

impl MetadataExpressions {
    /// `path` is that of the field that holds `computed`.
    pub(super) fn compile(
        path: &str,
        computed: &Computed,
        fixed_project: Option<&str>,
    ) -> Result<Self, Invalid> {
        let path = format!("{path}.computed");
        if computed.labels.len() + computed.annotations.len() > MAX_KEYS {
            return Err(Invalid::in_spec(path, format!("at most {MAX_KEYS} keys can be computed")));
        }
        let map = |name: &str, sources: &Metadata| {
            let entry = |(key, source): (&String, &String)| {
                let path = format!("{path}.{name}.{key}");
                if !text::is_metadata_key(key) {
                    return Err(Invalid::in_spec(path, "Kubernetes refuses this key"));
                }
                if key == keys::TYPE
                    || (key.starts_with("clusterwarden.io/") && key != keys::PROTECTED)
                {
                    return Err(Invalid::in_spec(path, "clusterwarden sets this itself"));
                }
                Ok((key.clone(), compile(&path, source, Returns::OptionalText, true)?))
            };
            sources.iter().map(entry).collect::<Result<_, _>>()
        };
        // A Secret needs these before its cluster can be probed.
        let single = |name: &str, source: &Option<String>| {
            let path = format!("{path}.{name}");
            source.as_ref().map(|it| compile(&path, it, Returns::OptionalText, false)).transpose()
        };
        Ok(Self {
            labels: map("labels", &computed.labels)?,
            annotations: map("annotations", &computed.annotations)?,
            name: single("name", &computed.name)?,
            project: single("project", &computed.project)?,
            fixed_project: fixed_project.map(String::from),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.expressions().next().is_none()
    }

    /// Texts that change whenever the object changes what any expression gives.
    pub fn results(&self, view: &SourceView) -> Vec<String> {
        let result = |expression: &Expression| {
            if reads_version(expression) {
                expression.reads().iter().map(|path| view.at(path).to_string()).collect()
            } else {
                format!("{:?}{:?}", expression.reads(), view.text(expression))
            }
        };
        self.expressions().map(result).collect()
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let maps = self.labels.values().chain(self.annotations.values());
        maps.chain(&self.name).chain(&self.project)
    }
}

fn reads_version(expression: &Expression) -> bool {
    expression.reads().iter().any(|path| path[0] == KUBERNETES_VERSION)
}

impl ComputedMetadata {
    /// For each key, the first of `layers` that has it decides. `stored` is the Secret made earlier.
    ///
    /// Without one, a name or project that fails is an error. A name is never changed, and a cluster
    /// without its project is open to every project.
    pub fn new(
        layers: &[&MetadataExpressions],
        view: &impl Deref<Target = SourceView>,
        unset: Unset,
        stored: Option<&RawSecret>,
    ) -> Result<Self, String> {
        let mut notes = Vec::new();
        let mut note = |what: &str, cause| {
            notes.push(format!("computed {what} keeps its last value, if any: {cause}"))
        };
        // A note quotes no value, or one that keeps changing would keep rewriting the status.
        let mut map = |noun: &str,
                       expressions: BTreeMap<&String, &Expression>,
                       is_valid: fn(&str) -> bool,
                       limit: &str| {
            let mut map = ComputedMap::default();
            for (key, expression) in expressions {
                let checked = |value: Option<String>| {
                    if value.as_deref().is_none_or(is_valid) {
                        Ok(value)
                    } else {
                        Err(format!("the result is {limit}"))
                    }
                };
                match evaluate(view, expression).and_then(checked) {
                    Ok(value) => map.values.extend(value.map(|value| (key.clone(), value))),
                    Err(cause) => {
                        note(&format!("{noun} {key}"), cause);
                        map.failed.push(key.clone());
                    }
                }
            }
            map
        };
        let labels = map(
            "label",
            by_key(layers, |it| &it.labels),
            text::is_label_value,
            "not a valid label value",
        );
        let fits = |value: &str| value.len() <= MAX_ANNOTATION_BYTES;
        let annotations =
            map("annotation", by_key(layers, |it| &it.annotations), fits, "over 16 KiB");

        let waiting = |what, cause| format!("the {what} cannot be computed yet: {cause}");
        let projects = layers.iter().filter(|_| unset.project).flat_map(|layer| {
            layer.project.iter().map(|it| view.text(it)).chain([Ok(layer.fixed_project.clone())])
        });
        let project = match (first(projects), stored) {
            (Ok(project), _) => project,
            (Err(cause), None) => return Err(waiting("project", cause)),
            (Err(cause), Some(stored)) => {
                note("project", cause);
                let owns = stored.record().unwrap_or_default().owns;
                owns.data
                    .contains(field::leaf(field::PROJECT))
                    .then(|| stored.text(field::PROJECT).into_owned())
            }
        };
        let mut names = layers.iter().filter_map(|it| it.name.as_ref()).filter(|_| unset.name);
        let name = match stored {
            Some(stored) => {
                names.next().map(|_| ComputedName::Kept(stored.text(field::NAME).into_owned()))
            }
            None => {
                let name = first(names.map(|it| view.text(it)));
                name.map_err(|cause| waiting("name", cause))?.map(ComputedName::New)
            }
        };
        Ok(Self { labels, annotations, name, project, notes })
    }

    /// For a source that cannot be read: [`UNSEEN`] stands for each value.
    pub fn unseen(layers: &[&MetadataExpressions]) -> Self {
        let unseen = |all: BTreeMap<&String, _>| ComputedMap {
            values: all.into_keys().map(|key| (key.clone(), UNSEEN.into())).collect(),
            failed: Vec::new(),
        };
        let project = |layer: &&MetadataExpressions| {
            layer.project.as_ref().map(|_| UNSEEN.into()).or(layer.fixed_project.clone())
        };
        Self {
            labels: unseen(by_key(layers, |layer| &layer.labels)),
            annotations: unseen(by_key(layers, |layer| &layer.annotations)),
            name: layers
                .iter()
                .any(|it| it.name.is_some())
                .then(|| ComputedName::New(UNSEEN.into())),
            project: layers.iter().find_map(project),
            notes: Vec::new(),
        }
    }
}

impl ComputedMap {
    /// A key that failed is taken out, or making an expression fail would let the source choose.
    pub fn lay_over(&self, metadata: &mut Metadata) {
        metadata.retain(|key, _| !self.failed.contains(key));
        metadata.extend(self.values.clone());
    }
}

fn by_key<'a>(
    layers: &[&'a MetadataExpressions],
    map: fn(&MetadataExpressions) -> &BTreeMap<String, Expression>,
) -> BTreeMap<&'a String, &'a Expression> {
    layers.iter().rev().flat_map(|layer| map(layer)).collect()
}

fn evaluate(view: &SourceView, expression: &Expression) -> Result<Option<String>, String> {
    if reads_version(expression) && view.at(&[KUBERNETES_VERSION.into()]).is_null() {
        return Err("no probe has found the cluster's version yet".into());
    }
    view.text(expression)
}

/// The first value that is not empty, unless a failure comes before it.
fn first(
    values: impl Iterator<Item = Result<Option<String>, String>>,
) -> Result<Option<String>, String> {
    values.filter_map(Result::transpose).find(|value| value.as_deref() != Ok("")).transpose()
}
