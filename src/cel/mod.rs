//! CEL expressions over JSON inputs, each with a limit on its cost.

mod compile;
mod copy;
mod expression;
mod failure;
mod inputs;
mod instrument;
mod library;
mod link;
mod meter;
mod parse;
mod pattern;
mod run;
mod scope;
pub mod source_view;
#[cfg(test)]
mod tests;
mod tree;
pub mod view;

pub use expression::Expression;
pub use failure::Failure;
pub use inputs::Inputs;
pub use meter::Budget;
pub use scope::{Returns, Scope};
