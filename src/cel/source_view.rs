//! What an expression about a source sees. Its fields are a promise to users.

use serde_json::{Value, json};

use super::{Budget, Expression, Inputs, Returns, Scope};
use crate::cluster::{keys, text};

pub const OBJECT: &str = "object";
pub const KUBERNETES_VERSION: &str = "kubernetesVersion";
/// The types of the object's conditions that are `True`.
const CONDITIONS: &str = "conditions";
/// Each stands for its own name, so that `cloud: aws` means what it seems to.
const CLOUDS: [&str; 3] = ["aws", "azure", "gcp"];

/// One source object, ready for expressions.
pub struct SourceView {
    json: Value,
    inputs: Inputs,
}

impl SourceView {
    /// No Secret's contents get in, neither its own nor a copy in an annotation.
    pub fn new(mut object: Value, kubernetes_version: Option<&str>) -> Self {
        let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
        metadata.remove("managedFields");
        for map in ["labels", "annotations"] {
            let mut entries =
                metadata.get(map).and_then(Value::as_object).cloned().unwrap_or_default();
            entries.retain(|key, _| !keys::OBJECT_COPIES.contains(&key.as_str()));
            metadata.insert(map.into(), entries.into());
        }
        if !object.is_object() || (object["apiVersion"] == "v1" && object["kind"] == "Secret") {
            object = json!({"apiVersion": "v1", "kind": "Secret"});
        }
        object["metadata"] = metadata.into();
        let conditions = object["status"][CONDITIONS].as_array().into_iter().flatten();
        let conditions =
            conditions.filter(|it| it["status"] == "True").map(|it| it["type"].clone());
        let mut json = constants(conditions.collect());
        json[OBJECT] = object;
        json[KUBERNETES_VERSION] = kubernetes_version.into();
        Self { inputs: Inputs::new(&json), json }
    }

    pub fn is_true(&self, expression: &Expression) -> Result<bool, String> {
        expression.is_true(&self.inputs, &Budget::new(Budget::DEFAULT)).map_err(|it| it.to_string())
    }

    /// `None` is an empty optional.
    pub fn text(&self, expression: &Expression) -> Result<Option<String>, String> {
        expression.text(&self.inputs, &Budget::new(Budget::DEFAULT)).map_err(|it| it.to_string())
    }

    /// The value at one of the paths that an expression reads.
    pub fn at(&self, path: &[String]) -> &Value {
        path.iter().fold(&self.json, |value, key| &value[key])
    }
}

/// `has_version` is for what is computed again once the cluster has answered a probe.
pub fn compile(source: &str, returns: Returns, has_version: bool) -> Result<Expression, String> {
    let mut sample = constants(json!(["Ready"]));
    sample[OBJECT] = json!({});
    if has_version {
        sample[KUBERNETES_VERSION] = "v1.34.0".into();
    }
    let is_bare_word = source.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c))
        && text::closest(
            source.split('.').next().unwrap_or_default(),
            [OBJECT, CONDITIONS, KUBERNETES_VERSION],
        )
        .is_none();
    Scope::new(sample).compile(source, returns).map_err(|problem| {
        if is_bare_word && returns != Returns::Bool {
            format!(
                "this is CEL, in which a fixed text needs quotes of its own; write '\"{source}\"'"
            )
        } else {
            problem
        }
    })
}

fn constants(conditions: Value) -> Value {
    let mut all: Value = CLOUDS.into_iter().map(|name| (name, name)).collect();
    all[CONDITIONS] = conditions;
    all
}
