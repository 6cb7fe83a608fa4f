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
    pub labels: Metadata,
    pub annotations: Metadata,
    pub name: Option<String>,
    pub project: Option<String>,
    /// What could not be computed, and what was done instead.
    pub notes: Vec<String>,
}

/// What a registration leaves to be computed. Its own choice must not wait for an expression.
#[derive(Clone, Copy)]
pub struct Wanted {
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

    /// Changes whenever the object changes what any expression gives.
    pub fn digest(&self, view: &SourceView) -> Vec<String> {
        let digest = |expression: &Expression| {
            if reads_version(expression) {
                expression.reads().iter().map(|path| view.at(path).to_string()).collect()
            } else {
                format!("{:?}{:?}", expression.reads(), view.text(expression))
            }
        };
        self.expressions().map(digest).collect()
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
    /// For each key, the first of `layers` that has it decides. `stored` is the Secret made earlier,
    /// whose values stand in for those that fail.
    ///
    /// Without one, a name or project that fails is an error. A name is never changed, and a cluster
    /// without its project is open to every project.
    pub fn new(
        layers: &[&MetadataExpressions],
        view: &impl Deref<Target = SourceView>,
        wanted: Wanted,
        stored: Option<&RawSecret>,
    ) -> Result<Self, String> {
        let record = stored.and_then(RawSecret::record).unwrap_or_default();
        let mut computed = Self::default();
        for (key, expression) in by_key(layers, |layer| &layer.labels) {
            let last = stored
                .and_then(|it| it.labels.get(key))
                .filter(|_| record.owns.labels.contains(key));
            let value = evaluate(view, expression, |value| {
                (!text::is_label_value(value))
                    .then(|| format!("{} is not a valid label value", text::quoted(value)))
            });
            let value = computed.or_last(value, last.cloned(), &format!("label {key}"));
            computed.labels.extend(value.map(|value| (key.clone(), value)));
        }
        for (key, expression) in by_key(layers, |layer| &layer.annotations) {
            let last = stored.and_then(|it| it.annotations.get(key));
            let last = last.filter(|_| record.owns.annotations.contains(key));
            let value = evaluate(view, expression, |value| {
                (value.len() > MAX_ANNOTATION_BYTES).then(|| "its value is over 16 KiB".into())
            });
            let value = computed.or_last(value, last.cloned(), &format!("annotation {key}"));
            computed.annotations.extend(value.map(|value| (key.clone(), value)));
        }
        let project = first(layers.iter().filter(|_| wanted.project).flat_map(|layer| {
            let expression = layer.project.iter().map(|it| view.text(it));
            expression.chain([Ok(layer.fixed_project.clone())])
        }));
        let names = layers.iter().filter_map(|it| it.name.as_ref()).filter(|_| wanted.name);
        let name = first(names.map(|it| view.text(it)));
        if let Some(stored) = stored {
            let is_ours = record.owns.data.contains(field::leaf(field::PROJECT));
            let last = is_ours.then(|| stored.text(field::PROJECT).into_owned());
            computed.project = computed.or_last(project, last, "project");
            // A name is for a new Secret alone, as in one more instance.
            computed.name = name.unwrap_or(Some(record.name));
        } else {
            let waiting = |what, cause| format!("the {what} cannot be computed yet: {cause}");
            computed.project = project.map_err(|cause| waiting("project", cause))?;
            computed.name = name.map_err(|cause| waiting("name", cause))?;
        }
        Ok(computed)
    }

    /// For a source that cannot be read: [`UNSEEN`] stands for each value.
    pub fn unseen(layers: &[&MetadataExpressions]) -> Self {
        let unseen = |all: BTreeMap<&String, _>| {
            all.into_keys().map(|key| (key.clone(), UNSEEN.into())).collect()
        };
        let project = |layer: &&MetadataExpressions| {
            layer.project.as_ref().map(|_| UNSEEN.into()).or(layer.fixed_project.clone())
        };
        Self {
            labels: unseen(by_key(layers, |layer| &layer.labels)),
            annotations: unseen(by_key(layers, |layer| &layer.annotations)),
            name: layers.iter().find_map(|layer| layer.name.as_ref().map(|_| UNSEEN.into())),
            project: layers.iter().find_map(project),
            notes: Vec::new(),
        }
    }

    fn or_last(
        &mut self,
        value: Result<Option<String>, String>,
        last: Option<String>,
        what: &str,
    ) -> Option<String> {
        value.unwrap_or_else(|cause| {
            let outcome = if last.is_some() { "keeps its last value" } else { "is not set" };
            self.notes.push(format!("computed {what} {outcome}: {cause}"));
            last
        })
    }
}

fn by_key<'a>(
    layers: &[&'a MetadataExpressions],
    map: fn(&MetadataExpressions) -> &BTreeMap<String, Expression>,
) -> BTreeMap<&'a String, &'a Expression> {
    layers.iter().rev().flat_map(|layer| map(layer)).collect()
}

/// `objection` says why a value cannot be stored.
fn evaluate(
    view: &SourceView,
    expression: &Expression,
    objection: fn(&str) -> Option<String>,
) -> Result<Option<String>, String> {
    if reads_version(expression) && view.at(&[KUBERNETES_VERSION.into()]).is_null() {
        return Err("no probe has found the cluster's version yet".into());
    }
    let value = view.text(expression)?;
    value.as_deref().and_then(objection).map_or(Ok(value), Err)
}

/// The first value that is not empty, unless a failure comes before it.
fn first(
    values: impl Iterator<Item = Result<Option<String>, String>>,
) -> Result<Option<String>, String> {
    values.filter_map(Result::transpose).find(|value| value.as_deref() != Ok("")).transpose()
}
