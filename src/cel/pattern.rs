//! Regular expressions, compiled when the policy loads.

use regex::bytes::{Regex, RegexBuilder};

use crate::cluster::text;

/// At worst a pattern does work in proportion to its size for each byte.
#[derive(Debug)]
pub struct Pattern {
    pub regex: Regex,
    pub steps_per_byte: usize,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        let within = |size, steps_per_byte| {
            // As in RE2, classes such as \w are ASCII.
            let regex = RegexBuilder::new(source).unicode(false).size_limit(size).build();
            regex.map(|regex| Self { regex, steps_per_byte })
        };
        within(8 << 10, 1).or_else(|_| within(64 << 10, 8)).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default();
            format!("the pattern {} is refused: {cause}", text::quoted(source))
        })
    }
}
