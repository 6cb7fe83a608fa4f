//! The values that expressions read, converted from JSON once for a review.

use std::collections::HashMap;

use cel::Context;
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString,
};
use cel::common::value::Val;
use serde_json::Value;

use super::library::{Object, Timestamp};
use super::run;

/// The one input that is not plain JSON.
const NOW: &str = "now";

pub struct Inputs(pub(super) Context<'static, 'static>);

impl Inputs {
    /// `json` is an object with a key for each input.
    pub fn new(json: &Value) -> Self {
        let mut context = run::root_context();
        for (name, value) in json.as_object().into_iter().flatten() {
            let value = match value.as_str().filter(|_| name == NOW).and_then(Timestamp::parse) {
                Some(now) => Box::new(Object::Timestamp(now)),
                None => to_cel(value),
            };
            context.add_variable_as_val(name, value);
        }
        Self(context)
    }
}

/// The crate's own conversion makes numbers unsigned, on which `shard - 1` fails.
pub fn to_cel(value: &Value) -> Box<dyn Val> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(value) => Box::new(CelBool::from(*value)),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
        },
        Value::String(text) => Box::new(CelString::from(text.clone())),
        Value::Array(items) => {
            Box::new(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>()))
        }
        Value::Object(fields) => {
            let key = |key: &String| CelMapKey::String(key.clone().into());
            let fields = fields.iter().map(|(name, value)| (key(name), to_cel(value)));
            Box::new(CelMap::from(fields.collect::<HashMap<_, _>>()))
        }
    }
}
