//! The Guardrail resource. Its spec is [`GuardrailSpec`], which files use too.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::GuardrailSpec;

pub const GROUP: &str = "clusterwarden.io";
pub const VERSION: &str = "v1alpha1";
pub const KIND: &str = "Guardrail";

/// Reasons of the condition `Ready`. Users alert on these, so none may change.
#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr)]
pub enum Reason {
    Compiled,
    SpecInvalid,
    LimitExceeded,
}

/// Whether the Guardrail is in force, and what it finds in the stored cluster Secrets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// Ready is False if the Guardrail is not in force, and says why.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation that this status is about.
    pub observed_generation: Option<i64>,
    /// How many stored cluster Secrets it selects.
    pub matching: Option<i64>,
    /// How many of those have a finding of it, a warning included, that no exemption covers.
    pub violating: Option<i64>,
}

pub fn crd() -> Value {
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let mut spec = schema_of::<GuardrailSpec>(true);
    spec["properties"]["mode"]["default"] = "enforce".into();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("guardrails.{GROUP}")},
        "spec": {
            "group": GROUP,
            "names": {"kind": KIND, "plural": "guardrails", "singular": "guardrail"},
            "scope": "Cluster",
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "Ready", "type": "string", "jsonPath": ready("status")},
                    {"name": "Mode", "type": "string", "jsonPath": ".spec.mode"},
                    {"name": "Matching", "type": "integer", "jsonPath": ".status.matching"},
                    {"name": "Violating", "type": "integer", "jsonPath": ".status.violating"},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                    {"name": "Message", "type": "string", "priority": 1, "jsonPath": ready("message")},
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "A part of clusterwarden's policy for Argo CD's cluster Secrets \
                                    that has an owner of its own. Guardrails add up, and any denial wins.",
                    "required": ["spec"],
                    "properties": {"spec": spec, "status": schema_of::<Status>(false)},
                }},
            }],
        },
    })
}

fn schema_of<T: JsonSchema>(keeps_unknown_fields: bool) -> Value {
    let settings = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    structural(&schema, keeps_unknown_fields)
}

/// Kubernetes' subset of JSON Schema.
///
/// The API server drops an unknown field without a word, and a misspelled limit would then allow
/// everything. Kept, it reaches the webhook, which refuses it with a suggestion. For the same
/// reason required fields and the values of enums are left to the webhook.
fn structural(schema: &Value, keeps_unknown_fields: bool) -> Value {
    const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
    let convert = |schema| structural(schema, keeps_unknown_fields);
    let choices = ["allOf", "anyOf", "oneOf"].iter().find_map(|key| schema[key].as_array());
    let mut out = choices.and_then(|choices| choices.first()).map_or(json!({}), convert);
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
    match types.iter().filter(|it| it.is_string() && *it != "null").collect::<Vec<_>>()[..] {
        [] => {}
        [only] => out["type"] = only.clone(),
        // Unquoted, 1.30 would arrive as 1.3. Only `off`, which arrives as false, has to pass.
        _ if schema["enum"].is_null() => out["type"] = "string".into(),
        _ => out[PRESERVE] = true.into(),
    }
    if let Some(properties) = schema["properties"].as_object() {
        out["properties"] = properties.iter().map(|(name, it)| (name, convert(it))).collect();
        if keeps_unknown_fields {
            out[PRESERVE] = true.into();
        }
    }
    for key in ["items", "additionalProperties"].into_iter().filter(|key| schema[key].is_object()) {
        out[key] = convert(&schema[key]);
    }
    for key in ["required", "x-kubernetes-list-type", "x-kubernetes-list-map-keys"] {
        if !schema[key].is_null() && !keeps_unknown_fields {
            out[key] = schema[key].clone();
        }
    }
    // A null would be dropped too, and an exemption for nobody become one for everybody.
    if keeps_unknown_fields && (out["type"] == "array" || out["type"] == "object") {
        out["nullable"] = true.into();
    }
    if let Some(description) = schema["description"].as_str() {
        out["description"] = description.replace('\n', " ").into();
    }
    out
}
