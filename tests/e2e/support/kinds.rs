//! Kinds that clusterwarden has never heard of.

use lab::Kind;
use serde_json::{Value, json};

use crate::support::stage::Stage;

pub fn grant_acme(stage: &Stage) {
    let rule = json!({"apiGroups": ["acme.example.com"], "resources": ["clusters"]});
    stage.hub.grant(&json!({"customSources": [rule]}));
}

/// An object in the team's namespace, unless its kind has none, with these further fields.
pub fn object(stage: &Stage, kind: Kind, name: &str, fields: Value) -> Value {
    let mut object =
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}});
    if kind.namespaced {
        object["metadata"]["namespace"] = json!(stage.team);
    }
    json_patch::merge(&mut object, &fields);
    object
}

/// The series that says how the watch of a kind is doing.
pub fn state_series(kind: Kind, state: &str) -> String {
    let (group, _) = kind.api_version.split_once('/').unwrap();
    format!(r#"clusterwarden_source_kinds{{group="{group}",kind="{}",state="{state}"}}"#, kind.kind)
}
