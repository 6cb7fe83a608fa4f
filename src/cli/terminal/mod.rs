//! All that talks to the terminal: output, tables, questions and Ctrl-C.

pub mod interrupt;
pub mod output;
pub mod prompt;
pub mod table;
