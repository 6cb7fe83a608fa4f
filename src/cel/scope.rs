//! What expressions may read: the inputs, and named variables.

use std::fmt;
use std::sync::Arc;

use cel::ExecutionError;
use serde_json::Value;

use super::compile::{self, is_untyped};
use super::run::{Tables, Variable};
use super::{Budget, Expression, Failure, Inputs};
use crate::cluster::text;

const MAX_NAME: usize = 63;
/// CEL cannot read these after a dot.
const KEYWORDS: [&str; 4] = ["false", "in", "null", "true"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Bool,
    Text,
    /// A string, or an optional of one.
    OptionalText,
}

pub struct Scope {
    sample: Value,
    /// The sample without its untyped inputs.
    trial: Inputs,
    max_steps: usize,
    tables: Tables,
}

impl Scope {
    /// `sample` has a key for each input, with every field present. Maps called `labels` or
    /// `annotations` may have any key. An input that is `null` or `{}` is untyped, and may have any
    /// field. The input `now` is an RFC 3339 string in JSON and a timestamp in CEL.
    pub fn new(sample: Value) -> Self {
        let mut typed = sample.as_object().cloned().unwrap_or_default();
        typed.retain(|_, input| !is_untyped(input));
        let trial = Inputs::new(&typed.into());
        Self { sample, trial, max_steps: Budget::DEFAULT, tables: Tables::default() }
    }

    /// An expression that needs more steps than this, even on the sample, is refused.
    pub fn with_max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Adds `variables.<name>`, which later variables and expressions may read.
    pub fn declare(&mut self, name: &str, source: &str) -> Result<(), String> {
        if !is_name(name) {
            return Err(format!(
                "{} is not a name; use up to {MAX_NAME} letters, digits and _, start with a letter, and avoid CEL's keywords",
                text::quoted(name)
            ));
        }
        if self.tables.variables.iter().any(|variable| variable.name == name) {
            return Err(format!("there is already a variable {name}"));
        }
        let expression = self.build(source, false)?;
        if let Some(failure) =
            self.certain(expression.value(&self.trial, &self.trial_budget()).err())
        {
            return Err(failure.to_string());
        }
        let Expression { program, tables, .. } = expression;
        self.tables = Arc::unwrap_or_clone(tables);
        self.tables.variables.push(Arc::new(Variable { name: name.into(), program }));
        Ok(())
    }

    /// CEL has no type checker here, so a trial run on the sample stands in for one.
    pub fn compile(&self, source: &str, returns: Returns) -> Result<Expression, String> {
        let expression = self.build(source, returns == Returns::OptionalText)?;
        let (failure, wanted) = match returns {
            Returns::Bool => {
                (expression.is_true(&self.trial, &self.trial_budget()).err(), "true or false")
            }
            _ => (expression.text(&self.trial, &self.trial_budget()).err(), "a string"),
        };
        match self.certain(failure) {
            None => Ok(expression),
            Some(Failure::WrongResult(_)) => Err(format!("it must give {wanted}")),
            Some(failure) => Err(failure.to_string()),
        }
    }

    /// The weight of the variables' regular expressions. A small one is 1, and a large one is 8.
    pub fn pattern_weight(&self) -> usize {
        self.tables.variables.iter().map(|variable| variable.program.pattern_weight).sum()
    }

    pub(super) fn build(&self, source: &str, is_optional: bool) -> Result<Expression, String> {
        let mut tables = self.tables.clone();
        let program = compile::compile(source, &self.sample, &mut tables)?;
        Ok(Expression { program, tables: Arc::new(tables), is_optional })
    }

    fn trial_budget(&self) -> Budget {
        Budget::new(self.max_steps)
    }

    /// A missing key or an untyped input may be the sample's fault; a wrong type is not.
    fn certain(&self, failure: Option<Failure>) -> Option<Failure> {
        failure.filter(|failure| match failure {
            Failure::Cel(ExecutionError::UndeclaredReference(name)) => {
                !self.sample.get(name.as_str()).is_some_and(is_untyped)
            }
            _ => failure.is_certain(),
        })
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("tables", &self.tables).finish_non_exhaustive()
    }
}

fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !KEYWORDS.contains(&name)
}
