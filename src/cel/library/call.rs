//! One call of a library function: its typed arguments, its meter and its errors.

use std::fmt::Display;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::types::{CelBool, CelInt, CelList, CelString};
use cel::common::value::Val;

use super::{Function, Object};
use crate::cel::meter::Meter;
use crate::cel::pattern::Pattern;

pub type Result<T> = std::result::Result<T, ExecutionError>;
pub type Outcome = Result<Box<dyn Val>>;

pub struct Call<'a> {
    pub function: &'a Function,
    /// The receiver comes first.
    pub operands: &'a [&'a dyn Val],
    pub meter: &'a Meter,
    pub patterns: &'a [Arc<Pattern>],
}

impl<'a> Call<'a> {
    pub fn has(&self, position: usize) -> bool {
        position < self.operands.len()
    }

    pub fn value(&self, position: usize) -> Result<&'a dyn Val> {
        self.operands.get(position).copied().ok_or_else(|| self.wrong_types())
    }

    pub fn text(&self, position: usize) -> Result<&'a str> {
        self.typed(position, |value| value.downcast_ref::<CelString>().map(CelString::inner))
    }

    pub fn int(&self, position: usize) -> Result<i64> {
        self.typed(position, |value| value.downcast_ref::<CelInt>().map(|it| *it.inner()))
    }

    pub fn bool(&self, position: usize) -> Result<bool> {
        self.typed(position, |value| value.downcast_ref::<CelBool>().map(|it| *it.inner()))
    }

    pub fn list(&self, position: usize) -> Result<Vec<&'a dyn Val>> {
        self.typed(position, items)
    }

    pub fn object(&self, position: usize) -> Result<&'a Object> {
        self.typed(position, |value| value.downcast_ref::<Object>())
    }

    /// An optional count of results. Leaving it out, or a negative one, means no limit.
    pub fn limit(&self, position: usize) -> Result<usize> {
        let limit = if self.has(position) { self.int(position)? } else { -1 };
        Ok(usize::try_from(limit).unwrap_or(usize::MAX))
    }

    /// Runs a parser on a string operand.
    pub fn parse<T>(
        &self,
        position: usize,
        parser: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let text = self.text(position)?;
        self.meter.spend(text.len() / PARSED_BYTES_PER_STEP)?;
        parser(text).map_err(|message| self.error(message))
    }

    /// Whether a parser accepts the first operand.
    pub fn accepts<T>(
        &self,
        parser: impl FnOnce(&str) -> std::result::Result<T, String>,
    ) -> Outcome {
        boolean(self.parse(0, |text| Ok(parser(text).is_ok()))?)
    }

    pub fn error(&self, message: impl Display) -> ExecutionError {
        ExecutionError::function_error(self.function.name, message)
    }

    pub fn wrong_types(&self) -> ExecutionError {
        let types = self.operands.iter().map(|it| it.get_type().name().to_owned()).collect();
        match self.function.is_method {
            true => ExecutionError::no_such_member_overload(self.function.name, types),
            false => ExecutionError::no_such_overload(self.function.name, types),
        }
    }

    fn typed<T>(&self, position: usize, cast: impl Fn(&'a dyn Val) -> Option<T>) -> Result<T> {
        cast(self.value(position)?).ok_or_else(|| self.wrong_types())
    }
}

/// Parsing looks at each byte, which is slower than copying it.
pub const PARSED_BYTES_PER_STEP: usize = 4;

pub fn items<'a>(value: &'a (dyn Val + 'a)) -> Option<Vec<&'a dyn Val>> {
    Some(value.downcast_ref::<CelList>()?.inner().iter().map(AsRef::as_ref).collect())
}

pub fn boolean(value: bool) -> Outcome {
    Ok(Box::new(CelBool::from(value)))
}

pub fn int(value: impl Into<i64>) -> Outcome {
    Ok(Box::new(CelInt::from(value.into())))
}

pub fn string(value: impl Into<String>) -> Outcome {
    Ok(Box::new(CelString::from(value.into())))
}

pub fn list(items: impl IntoIterator<Item = Outcome>) -> Outcome {
    Ok(Box::new(CelList::from(items.into_iter().collect::<Result<Vec<_>>>()?)))
}

/// A position in a string or a list, or -1.
pub fn position(found: Option<usize>) -> Outcome {
    int(found.map_or(-1, |position| position as i64))
}
