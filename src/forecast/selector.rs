//! A generator's label selector. Unlike a policy's, its keys and values can be templates, and
//! whether it matches can be unknown.

use serde_json::Value;

use super::outcome::Uncertainty;
use super::row::Row;
use super::template::{Dialect, Template};
use super::term::{Term, UnknownId};
use super::{entries, items, string};
use crate::cluster::selector::Operator;

#[derive(Debug, Clone, PartialEq)]
pub struct Selector {
    /// What turns a key into the path of a parameter.
    prefix: &'static str,
    requirements: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq)]
struct Requirement {
    key: Template,
    operator: Operator,
    values: Vec<Template>,
}

impl Selector {
    pub fn parse(
        json: &Value,
        prefix: &'static str,
        dialect: Dialect,
    ) -> Result<Self, Uncertainty> {
        let template = |value| Template::parse(string(value), dialect);
        let labels = entries(&json["matchLabels"]).map(|(key, value)| {
            let key = Template::parse(key, dialect);
            Ok(Requirement { key, operator: Operator::In, values: vec![template(value)] })
        });
        let expressions = items(&json["matchExpressions"]).map(|expression| {
            Ok(Requirement {
                key: template(&expression["key"]),
                operator: serde::Deserialize::deserialize(&expression["operator"])
                    .map_err(|_| Uncertainty::NotUnderstood)?,
                values: items(&expression["values"]).map(template).collect(),
            })
        });
        Ok(Self { prefix, requirements: labels.chain(expressions).collect::<Result<_, _>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    /// Adds the paths of the parameters that it can depend on.
    pub fn reads(&self, paths: &mut Vec<String>) {
        for Requirement { key, values, .. } in &self.requirements {
            let path = [self.prefix, key.constant().unwrap_or_default()].concat();
            paths.push(path.trim_end_matches('.').to_owned());
            paths.extend(values.iter().chain([key]).flat_map(Template::reads).map(String::from));
        }
    }

    /// The row unless it is ruled out, with a condition for each requirement that is undecided.
    /// A key that `is_hidden` counts as absent.
    pub fn filter(
        &self,
        mut row: Row,
        context: Option<&Row>,
        is_hidden: impl Fn(&str) -> bool,
    ) -> Result<Option<Row>, Uncertainty> {
        for Requirement { key, operator, values } in &self.requirements {
            let key = key.interpolate(context)?;
            let values = values.iter().map(|value| value.interpolate(context));
            let values = values.collect::<Result<Vec<_>, _>>()?;
            let actual = match key.known() {
                Some(key) if is_hidden(key) => None,
                Some(key) => row.get(&[self.prefix, key].concat()).map(|value| value.into_owned()),
                None => {
                    let candidates = self.prefix.trim_end_matches('.').to_owned();
                    Some(Term::unknown((&key, row.digest(&[candidates]))))
                }
            };
            match holds(*operator, actual.as_ref(), &values) {
                Some(true) => {}
                Some(false) => return Ok(None),
                None => row.conditions.push(UnknownId::of((*operator as u8, actual, values))),
            }
        }
        Ok(Some(row))
    }
}

fn holds(operator: Operator, actual: Option<&Term>, values: &[Term]) -> Option<bool> {
    let found = match (operator, actual) {
        (_, None) => false,
        // An unknown parameter may also be an absent one.
        (Operator::Exists | Operator::DoesNotExist, Some(actual)) => {
            actual.known().is_some().then_some(true)?
        }
        (Operator::In | Operator::NotIn, Some(actual)) => {
            let any = |answer| values.iter().any(|value| value.equals(actual) == answer);
            any(Some(true)) || (!any(None)).then_some(false)?
        }
    };
    Some(found == matches!(operator, Operator::In | Operator::Exists))
}
