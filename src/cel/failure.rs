//! Why an expression gave no result.

use cel::ExecutionError;

use crate::cluster::text;

/// The CEL crate's errors quote whole values.
pub const MAX_MESSAGE: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it needs more than {0} steps")]
    TooCostly(usize),
    #[error("it gave no {0}")]
    WrongResult(&'static str),
    #[error("{}", text::shorten(&.0.to_string(), MAX_MESSAGE))]
    Cel(#[from] ExecutionError),
}

impl Failure {
    /// Whether it would fail like this for any input.
    pub(super) fn is_certain(&self) -> bool {
        matches!(
            self,
            Self::TooCostly(_)
                | Self::WrongResult(_)
                | Self::Cel(
                    ExecutionError::NoSuchOverload(_)
                        | ExecutionError::UndeclaredReference(_)
                        | ExecutionError::UnsupportedBinaryOperator(..)
                        | ExecutionError::ValuesNotComparable(..)
                )
        )
    }
}
