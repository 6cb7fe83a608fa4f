//! CEL expressions over a view of a cluster Secret, each with a limit on its cost.

pub mod compile;
mod instrument;
pub mod meter;
pub mod view;
