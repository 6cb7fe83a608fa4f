//! Kinds that clusterwarden has never heard of.

use lab::{Kind, kind, until};
use serde_json::{Value, json};

use crate::support::stage::Stage;

pub const ACME: Kind = Kind {
    api_version: "acme.example.com/v1",
    kind: "Cluster",
    plural: "clusters",
    namespaced: true,
};

/// Installs a schemaless CRD.
pub fn install(api: &lab::Api, kind: Kind) {
    let (group, version) = kind.api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "names": {"kind": kind.kind, "plural": kind.plural},
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": format!("{}.{group}", kind.plural)});
    api.apply(&json!({"apiVersion": kind::CRD.api_version, "kind": kind::CRD.kind, "metadata": metadata, "spec": spec})).ok();
    await_served(api, kind);
}

pub fn await_served(api: &lab::Api, kind: Kind) {
    until("the kind is served", || api.request("GET", &kind.collection(""), None).is_ok());
}

/// Gives our account the rights that the chart renders with these values.
pub fn grant(stage: &Stage, values: Value) {
    let mut helm = lab::tool("helm");
    helm.current_dir(lab::repository()).args(["template", "manifests/chart", "--values=-"]);
    helm.args(["--namespace=clusterwarden", "--show-only=templates/rbac.yaml"]);
    let roles = lab::run(helm, &values.to_string()).ok();
    stage.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &roles).ok();
}

pub fn grant_acme(stage: &Stage) {
    grant(
        stage,
        json!({"customSources": [{"apiGroups": ["acme.example.com"], "resources": ["clusters"]}]}),
    );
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
