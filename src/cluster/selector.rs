//! Kubernetes label selectors.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::Metadata;

/// A Kubernetes label selector. An empty one matches everything.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Selector {
    /// Labels that must all have these values.
    pub match_labels: Metadata,
    /// Requirements that must all hold.
    pub match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn matches(&self, labels: &Metadata) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }

    /// Whether it looks at no label but these.
    pub fn is_decided_by(&self, labels: &Metadata) -> bool {
        let in_expressions = self.match_expressions.iter().map(|requirement| &requirement.key);
        self.match_labels.keys().chain(in_expressions).all(|key| labels.contains_key(key))
    }
}

/// As the API server takes it.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(
            |Requirement { key, operator, values }| match operator {
                Operator::In => format!("{key} in ({})", values.join(",")),
                Operator::NotIn => format!("{key} notin ({})", values.join(",")),
                Operator::Exists => key.clone(),
                Operator::DoesNotExist => format!("!{key}"),
            },
        );
        f.write_str(&Vec::from_iter(labels.chain(expressions)).join(","))
    }
}

impl Requirement {
    fn matches(&self, labels: &Metadata) -> bool {
        let value = labels.get(&self.key);
        let listed = || value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}
