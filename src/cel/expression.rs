//! A compiled expression, and its result as a Rust value.

use std::sync::Arc;

use cel::common::types::{CelBool, CelOptional, CelString};
use cel::common::value::Val;

use super::compile::Program;
use super::run::{self, Tables};
use super::{Budget, Failure, Inputs};

#[derive(Debug)]
pub struct Expression {
    pub(super) program: Program,
    pub(super) tables: Arc<Tables>,
    /// Whether `text` takes an optional.
    pub(super) is_optional: bool,
}

impl Expression {
    /// The inputs that it reads, such as `["cluster", "labels", "env"]`, also through variables.
    pub fn reads(&self) -> &[Vec<String>] {
        &self.program.reads
    }

    /// The weight of its own regular expressions. A small one is 1, and a large one is 8.
    pub fn pattern_weight(&self) -> usize {
        self.program.pattern_weight
    }

    pub fn is_true(&self, inputs: &Inputs, budget: &Budget) -> Result<bool, Failure> {
        let value = self.value(inputs, budget)?;
        let verdict = value.downcast_ref::<CelBool>().ok_or(Failure::WrongResult("boolean"))?;
        Ok(*verdict.inner())
    }

    /// `None` is an empty optional.
    pub fn text(&self, inputs: &Inputs, budget: &Budget) -> Result<Option<String>, Failure> {
        let value = self.value(inputs, budget)?;
        let present = match value.downcast_ref::<CelOptional>() {
            Some(optional) if self.is_optional => optional.inner(),
            _ => Some(value.as_ref()),
        };
        let Some(present) = present else { return Ok(None) };
        let text = present.downcast_ref::<CelString>().ok_or(Failure::WrongResult("string"))?;
        Ok(Some(text.inner().to_owned()))
    }

    pub(super) fn value(&self, inputs: &Inputs, budget: &Budget) -> Result<Box<dyn Val>, Failure> {
        run::evaluate(&self.program.tree, &self.tables, inputs, budget)
    }
}
