//! Tests of the language. `src/tests/custom.rs` tests the rules that are written in it.

mod metering;
mod oracle;
mod scope;

use serde_json::{Value, json};

use super::{Budget, Inputs, Returns, Scope};

fn sample() -> Value {
    json!({
        "cluster": {"host": "a.example", "text": "", "names": [], "labels": {}},
        "operation": "CREATE",
        "now": "2030-01-01T00:00:00Z",
        "object": null,
    })
}

/// The sample, with these fields of `cluster` replaced.
fn inputs(fields: Value) -> Inputs {
    let mut json = sample();
    json_patch::merge(&mut json["cluster"], &fields);
    Inputs::new(&json)
}

fn verdict(scope: &Scope, source: &str, inputs: &Inputs) -> Result<bool, String> {
    let expression = scope.compile(source, Returns::Bool)?;
    expression.is_true(inputs, &Budget::new(Budget::DEFAULT)).map_err(|it| it.to_string())
}

fn on_a_worker_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(test).unwrap().join().unwrap();
}
