//! A file or folder for each command.

pub mod add;
pub mod adopt;
pub mod approve;
pub mod audit;
pub mod check;
pub mod completions;
pub mod doctor;
pub mod explain;
pub mod generate;
pub mod get;
pub mod invite;
pub mod join;
pub mod list;
pub mod pause;
pub mod presets;
pub mod release;
pub mod rm;
pub mod rotate;
pub mod serve;
pub mod set;
pub mod test;
