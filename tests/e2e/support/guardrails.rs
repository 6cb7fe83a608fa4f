//! Applying Guardrails, and waiting for what they lead to.

use lab::{Warden, eventually, kind, until};
use serde_json::{Value, json};

use crate::support::stage::{Stage, condition};

pub fn guardrail(name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name});
    json!({"apiVersion": kind::GUARDRAIL.api_version, "kind": "Guardrail", "metadata": metadata, "spec": spec})
}

/// The spec of a Guardrail that wants this label on every cluster Secret.
pub fn requiring(label: &str) -> Value {
    json!({"labels": {"required": {label: []}}})
}

/// Returns the Guardrail once its status is about its spec, and holds.
#[track_caller]
pub fn await_status(stage: &Stage, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("Guardrail {name} has the expected status"), || {
        let found = stage.get(kind::GUARDRAIL, "", name)?;
        let is_current = found["status"]["observedGeneration"] == found["metadata"]["generation"];
        (is_current && holds(&found["status"])).then_some(found)
    })
}

/// With one replica, a Guardrail that is ready is also enforced.
#[track_caller]
pub fn put_in_force(stage: &Stage, name: &str, spec: Value) {
    stage.apply(&guardrail(name, spec)).ok();
    let found = await_status(stage, name, |_| true);
    assert_eq!(condition(&found, "Ready").unwrap()["status"], "True", "{found}");
}

#[track_caller]
pub fn await_metric(warden: &Warden, series: &str, value: f64) {
    until(&format!("{series} is {value}"), || warden.metric(series) == Some(value));
}

/// The results in all our reports of this kind.
pub fn results(stage: &Stage, reports: lab::Kind) -> Vec<Value> {
    let reports = stage.list(reports, &stage.argocd);
    reports.iter().flat_map(|it| it["results"].as_array().cloned().unwrap_or_default()).collect()
}

/// Waits until the results are these, each as `SECRET RESULT POLICY RULE`.
#[track_caller]
pub fn await_results(stage: &Stage, reports: lab::Kind, expected: &[&str]) {
    let mut last = Vec::new();
    until(&format!("the reports say {expected:?}"), || {
        let line = |it: &Value| {
            let words = [&it["resources"][0]["name"], &it["result"], &it["policy"], &it["rule"]];
            words.map(|word| word.as_str().unwrap()).join(" ")
        };
        let mut lines = Vec::from_iter(results(stage, reports).iter().map(line));
        lines.sort();
        if lines != last {
            println!("the reports say {lines:?}");
            last = lines;
        }
        last == expected
    });
}
