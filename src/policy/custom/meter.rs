//! Runs a compiled expression on a budget, so that no rule can stall admission.
//!
//! The budget counts work, not time: a rule gives the same verdict on every machine.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr, Value};
use regex::bytes::Regex;

pub const CHARGE: &str = "@charge";
pub const MATCHES: &str = "@matches";

/// One unit is a value handled, or [`BYTES_PER_UNIT`] of text.
const BUDGET: usize = 50_000;
const BYTES_PER_UNIT: usize = 16;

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
    patterns: &Arc<[Regex]>,
    variables: &serde_json::Value,
) -> Result<Value, Failure> {
    let mut context = Context::with_env(ENV.clone());
    for (name, value) in variables.as_object().into_iter().flatten() {
        context.add_variable_from_value(name, to_cel(value));
    }
    let meter = Meter::default();
    let (charging, matching, patterns) = (meter.clone(), meter.clone(), patterns.clone());
    let charge = move |value: Value| charging.spend(weight(&value)).map(|()| value);
    let matches = move |text: Arc<String>, index: i64| -> Result<bool, ExecutionError> {
        // A pattern can cost much more than a comparison for each byte.
        matching.spend(text.len())?;
        Ok(patterns.get(index as usize).is_some_and(|regex| regex.is_match(text.as_bytes())))
    };
    let declared = context.add_function(CHARGE, charge).and(context.add_function(MATCHES, matches));
    declared.map_err(|error| ExecutionError::InternalError(error.to_string()))?;
    let result = context.resolve(program);
    // `||` can swallow the error that stopped a loop.
    if meter.is_spent() { Err(Failure::TooCostly) } else { Ok(result?) }
}

fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / BYTES_PER_UNIT,
        Value::Bytes(bytes) => bytes.len() / BYTES_PER_UNIT,
        Value::List(items) => items.iter().map(weight).sum(),
        Value::Map(map) => {
            map.map.iter().map(|(key, value)| weight(&key.into()) + weight(value)).sum()
        }
        Value::Opaque(_) => <&cel::objects::OptionalValue>::try_from(value)
            .map_or(0, |optional| optional.value().map_or(0, weight)),
        _ => 0,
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
