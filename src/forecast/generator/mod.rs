//! An ApplicationSet's tree of generators.

mod expand;
mod merge;

use serde_json::Value;

pub use expand::{Expansion, RowBudget};

use super::outcome::Uncertainty;
use super::row::LABELS;
use super::selector::Selector;
use super::template::{Dialect, Template};
use super::{entries, items, string};

/// Argo CD allows a matrix or merge inside another, and no deeper.
const MAX_DEPTH: usize = 2;

#[derive(Debug, Clone, PartialEq)]
pub struct Generator {
    kind: GeneratorKind,
    post_selector: Selector,
    /// It is inside a nested matrix or merge, and its set has no `applyNestedSelectors`.
    is_selector_optional: bool,
    is_go: bool,
}

/// What a set says about how all of its generators are read.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub dialect: Dialect,
    pub applies_nested_selectors: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum GeneratorKind {
    Clusters {
        selector: Selector,
        values: Fields,
        flat: bool,
    },
    /// `clusterDecisionResource`: those of Argo CD's clusters that another controller picks.
    Decision(Template),
    List(Vec<Fields>),
    Matrix(Box<[Generator; 2]>),
    Merge {
        keys: Vec<String>,
        generators: Vec<Generator>,
    },
    /// Git, a plugin and the like. All we know is when its settings change.
    External(Template),
}

/// Templates by the path of the parameter that each one sets.
type Fields = Vec<(String, Template)>;

impl Generator {
    /// The type of a generator, such as `clusters`, and its settings.
    pub fn body(json: &Value) -> Result<(&str, &Value), Uncertainty> {
        let mut bodies = entries(json).filter(|(key, body)| *key != "selector" && !body.is_null());
        match (bodies.next(), bodies.next()) {
            (Some((kind, body)), None) => Ok((kind, body)),
            _ => Err(Uncertainty::NotUnderstood),
        }
    }

    /// `depth` counts the generators around it.
    pub fn parse(json: &Value, syntax: Syntax, depth: usize) -> Result<Self, Uncertainty> {
        let dialect = syntax.dialect;
        let (kind, body) = Self::body(json)?;
        let children = || match depth {
            MAX_DEPTH.. => Err(Uncertainty::NotUnderstood),
            _ => items(&body["generators"])
                .map(|child| Self::parse(child, syntax, depth + 1))
                .collect::<Result<Vec<_>, _>>(),
        };
        let settings = || Template::opaque(fields("", body, dialect).iter().map(|(_, text)| text));
        let kind = match kind {
            "clusters" => GeneratorKind::Clusters {
                selector: Selector::parse(&body["selector"], LABELS, dialect)?,
                values: fields("values", &body["values"], dialect),
                flat: body["flatList"] == true,
            },
            "clusterDecisionResource" => GeneratorKind::Decision(settings()),
            "list" if string(&body["elementsYaml"]).is_empty() => GeneratorKind::List(
                items(&body["elements"]).map(|item| fields("", item, dialect)).collect(),
            ),
            "matrix" => GeneratorKind::Matrix(
                children()?.try_into().map_err(|_| Uncertainty::NotUnderstood)?,
            ),
            "merge" => GeneratorKind::Merge {
                // Go templates nest their parameters, and Argo CD looks for keys only at the top.
                keys: items(&body["mergeKeys"])
                    .map(|key| string(key).to_owned())
                    .filter(|key| dialect == Dialect::Fast || !key.contains('.'))
                    .collect(),
                generators: children()?,
            },
            _ => GeneratorKind::External(settings()),
        };
        Ok(Self {
            kind,
            post_selector: Selector::parse(&json["selector"], "", dialect)?,
            is_selector_optional: depth == MAX_DEPTH && !syntax.applies_nested_selectors,
            is_go: dialect != Dialect::Fast,
        })
    }

    /// Whether a cluster generator in it gives this parameter inside a map of strings.
    fn nests(&self, path: &str) -> bool {
        match &self.kind {
            GeneratorKind::Clusters { values, .. } => {
                path.starts_with("metadata.") || values.iter().any(|(value, _)| value == path)
            }
            GeneratorKind::Matrix(halves) => halves.iter().any(|half| half.nests(path)),
            GeneratorKind::Merge { generators, .. } => generators.iter().any(|it| it.nests(path)),
            _ => false,
        }
    }

    pub fn lists_clusters(&self) -> bool {
        match &self.kind {
            GeneratorKind::Clusters { .. } | GeneratorKind::Decision(_) => true,
            GeneratorKind::List(_) | GeneratorKind::External(_) => false,
            GeneratorKind::Matrix(halves) => halves.iter().any(Self::lists_clusters),
            GeneratorKind::Merge { generators, .. } => generators.iter().any(Self::lists_clusters),
        }
    }

    /// Adds the paths of the parameters that it can depend on.
    pub fn reads(&self, paths: &mut Vec<String>) {
        fn of_fields(fields: &Fields) -> impl Iterator<Item = String> {
            fields.iter().flat_map(|(_, template)| template.reads()).map(String::from)
        }
        self.post_selector.reads(paths);
        match &self.kind {
            GeneratorKind::Clusters { selector, values, flat } => {
                selector.reads(paths);
                paths.extend(of_fields(values));
                paths.extend(flat.then(String::new));
            }
            GeneratorKind::Decision(settings) | GeneratorKind::External(settings) => {
                paths.extend(settings.reads().map(String::from));
            }
            GeneratorKind::List(elements) => paths.extend(elements.iter().flat_map(of_fields)),
            GeneratorKind::Matrix(halves) => halves.iter().for_each(|half| half.reads(paths)),
            GeneratorKind::Merge { keys, generators } => {
                paths.extend_from_slice(keys);
                generators.iter().for_each(|generator| generator.reads(paths));
            }
        }
    }
}

fn fields(path: &str, json: &Value, dialect: Dialect) -> Fields {
    let child = |key: &str, value| match path {
        "" => fields(key, value, dialect),
        _ => fields(&format!("{path}.{key}"), value, dialect),
    };
    match json {
        Value::Null => Vec::new(),
        Value::Object(map) => map.iter().flat_map(|(key, value)| child(key, value)).collect(),
        Value::Array(list) => {
            list.iter().enumerate().flat_map(|(i, value)| child(&i.to_string(), value)).collect()
        }
        Value::String(text) => vec![(path.to_owned(), Template::parse(text, dialect))],
        scalar => vec![(path.to_owned(), Template::parse(&scalar.to_string(), dialect))],
    }
}
