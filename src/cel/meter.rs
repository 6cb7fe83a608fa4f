//! Runs a compiled expression on a budget, so that no rule can stall admission.
//!
//! The budget counts work, not time: a rule gives the same verdict on every machine.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, Env, ExecutionError, FunctionContext, IdedExpr, Value};
use regex::bytes::{Regex, RegexBuilder};

pub const CHARGE: &str = "@charge";
pub const MATCHES: &str = "@matches";

/// One unit is a value handled, or [`BYTES_PER_UNIT`] of text.
const BUDGET: usize = 100_000;
const BYTES_PER_UNIT: usize = 32;

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    // This fails only on a name clash, and a test calls these functions.
    let _ = env.add_extension(cel::extensions::strings);
    Arc::new(env)
});

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it needs more than {BUDGET} steps")]
    TooCostly,
    #[error(transparent)]
    Cel(#[from] ExecutionError),
}

impl Failure {
    /// Whether it would fail like this for any Secret.
    pub fn is_certain(&self) -> bool {
        matches!(
            self,
            Self::TooCostly
                | Self::Cel(
                    ExecutionError::NoSuchOverload(_)
                        | ExecutionError::UndeclaredReference(_)
                        | ExecutionError::UnsupportedBinaryOperator(..)
                        | ExecutionError::ValuesNotComparable(..)
                )
        )
    }
}

/// A regular expression. At worst it does work in proportion to its size for each byte.
#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    pub units_per_byte: usize,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, regex::Error> {
        let within = |size, units_per_byte| {
            // As in RE2, classes such as \w are ASCII.
            let regex = RegexBuilder::new(source).unicode(false).size_limit(size).build()?;
            Ok(Self { regex, units_per_byte })
        };
        within(8 << 10, 1).or_else(|_| within(64 << 10, 8))
    }
}

/// The crate's form for a function that takes its arguments without copying them.
type Function = Box<
    dyn for<'a, 'b> Fn(&mut FunctionContext<'a, 'b>) -> Result<CowVal<'a, 'b>, ExecutionError>
        + Send
        + Sync,
>;

#[derive(Clone, Default)]
struct Meter(Arc<AtomicUsize>);

impl Meter {
    fn spend(&self, units: usize) -> Result<(), ExecutionError> {
        self.0.fetch_add(units, Ordering::Relaxed);
        if self.is_spent() { Err(ExecutionError::function_error(CHARGE, "spent")) } else { Ok(()) }
    }

    fn is_spent(&self) -> bool {
        self.0.load(Ordering::Relaxed) > BUDGET
    }
}

pub fn run(
    program: &IdedExpr,
    patterns: &Arc<[Pattern]>,
    variables: &serde_json::Value,
) -> Result<Value, Failure> {
    let mut context = Context::with_env(ENV.clone());
    for (name, value) in variables.as_object().into_iter().flatten() {
        context.add_variable_from_value(name, to_cel(value));
    }
    let meter = Meter::default();
    let charging = meter.clone();
    let matching = meter.clone();
    let patterns = patterns.clone();
    let charge: Function = Box::new(move |call| {
        let value = call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
        // Weighing is work too, so none is done once the budget is gone.
        charging.spend(0)?;
        charging.spend(weight(value.as_ref())).map(|()| value)
    });
    let matches = move |text: Arc<String>, index: i64| -> Result<bool, ExecutionError> {
        let Some(pattern) = patterns.get(index as usize) else { return Ok(false) };
        matching.spend(text.len() * pattern.units_per_byte)?;
        Ok(pattern.regex.is_match(text.as_bytes()))
    };
    let declared = context.add_function(CHARGE, charge).and(context.add_function(MATCHES, matches));
    declared.map_err(|error| ExecutionError::InternalError(error.to_string()))?;
    let result = context.resolve(program);
    // `||` can swallow the error that stopped a loop.
    if meter.is_spent() { Err(Failure::TooCostly) } else { Ok(result?) }
}

fn weight(value: &dyn Val) -> usize {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / BYTES_PER_UNIT
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() / BYTES_PER_UNIT
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| weight(key.inner()) + weight(value.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, weight)
    }
}

/// The crate's own conversion makes numbers unsigned, on which `shard - 1` fails.
fn to_cel(value: &serde_json::Value) -> Value {
    match value {
        serde_json::Value::Null => Value::Null,
        serde_json::Value::Bool(value) => Value::Bool(*value),
        serde_json::Value::Number(number) => Value::Int(number.as_i64().unwrap_or_default()),
        serde_json::Value::String(text) => text.as_str().into(),
        serde_json::Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        serde_json::Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), to_cel(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}
