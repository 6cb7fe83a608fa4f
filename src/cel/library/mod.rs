//! Kubernetes' CEL libraries, under their own names.
//!
//! A function's arguments are charged before it runs, and its result when something reads it. A
//! function that works or allocates beyond a small multiple of its arguments pays that first.

mod call;
mod cidr;
mod duration;
mod format;
mod ip;
mod lists;
mod object;
mod regex;
mod semver;
mod sets;
mod strings;
mod timestamp;
mod url;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

pub use call::{Call, Outcome};
pub use object::{Object, add_conversions};
pub use timestamp::Timestamp;

/// What the CEL crate provides in linear time and space.
const BUILT_IN: &[&str] = &[
    "bool",
    "bytes",
    "charAt",
    "contains",
    "double",
    "dyn",
    "endsWith",
    "hasValue",
    "int",
    "join",
    "lowerAscii",
    "optional.none",
    "optional.of",
    "optional.ofNonZeroValue",
    "or",
    "orValue",
    "size",
    "startsWith",
    "string",
    "strings.quote",
    "substring",
    "trim",
    "uint",
    "upperAscii",
    "value",
];

/// The parser expands these, so a call that is left has the wrong arguments.
pub const MACROS: &[&str] =
    &["all", "cel.bind", "exists", "exists_one", "filter", "has", "map", "optFlatMap", "optMap"];

/// A compiled tree names a function by its index here.
pub static FUNCTIONS: LazyLock<Vec<&Function>> = LazyLock::new(|| {
    [
        cidr::FUNCTIONS,
        duration::FUNCTIONS,
        format::FUNCTIONS,
        ip::FUNCTIONS,
        lists::FUNCTIONS,
        regex::FUNCTIONS,
        semver::FUNCTIONS,
        sets::FUNCTIONS,
        strings::FUNCTIONS,
        timestamp::FUNCTIONS,
        url::FUNCTIONS,
    ]
    .into_iter()
    .flatten()
    .collect()
});

pub struct Function {
    pub name: &'static str,
    /// Whether it is written `receiver.name(...)`.
    pub is_method: bool,
    /// How many arguments it takes, counting the receiver.
    pub operands: RangeInclusive<usize>,
    pub literals: Literals,
    pub run: fn(&Call) -> Outcome,
}

/// What can be checked when the expression is compiled.
#[derive(Clone, Copy)]
pub enum Literals {
    Unchecked,
    /// The call must succeed if all its operands are literals.
    Parsed,
    /// The operand at this position must pass if it is a literal string.
    At(usize, fn(&str) -> Result<(), String>),
    /// The second operand must be a literal pattern. The call gets its index instead.
    Pattern,
}

impl Function {
    const fn global(
        name: &'static str,
        operands: RangeInclusive<usize>,
        run: fn(&Call) -> Outcome,
    ) -> Self {
        Self { name, is_method: false, operands, literals: Literals::Unchecked, run }
    }

    const fn method(
        name: &'static str,
        operands: RangeInclusive<usize>,
        run: fn(&Call) -> Outcome,
    ) -> Self {
        Self { is_method: true, ..Self::global(name, operands, run) }
    }

    const fn with(self, literals: Literals) -> Self {
        Self { literals, ..self }
    }
}

pub fn is_built_in(name: &str) -> bool {
    BUILT_IN.contains(&name)
}

/// Every name that can be called.
pub fn names() -> impl Iterator<Item = &'static str> + Clone {
    FUNCTIONS.iter().map(|function| function.name).chain(BUILT_IN.iter().chain(MACROS).copied())
}
