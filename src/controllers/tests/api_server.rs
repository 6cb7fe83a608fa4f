//! As much of an API server as the reconciler uses, in memory.

use std::collections::BTreeMap;

use http::Method;
use serde_json::{Value, json};

/// The resource, the namespace and the name. The last two may be empty.
pub type Path = (String, String, String);

pub fn path(resource: &str, namespace: &str, name: &str) -> Path {
    (resource.into(), namespace.into(), name.into())
}

pub struct Call {
    pub method: Method,
    pub path: Path,
    pub subresource: String,
    /// A label and its value.
    pub selector: Option<(String, String)>,
    pub body: Value,
}

/// An error is its HTTP status.
pub type Reply = Result<Value, u16>;

impl Call {
    pub fn new(head: &http::request::Parts, body: &[u8]) -> Self {
        let parts: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let after_version = if parts[0] == "api" { 2 } else { 3 };
        let (namespace, rest) = match parts.get(after_version..).unwrap_or_default() {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default();
        let query = head.uri.query().unwrap_or_default().replace("%2F", "/");
        let selector = query.split('&').find_map(|pair| pair.strip_prefix("labelSelector="));
        Self {
            method: head.method.clone(),
            path: path(part(0), namespace, part(1)),
            subresource: part(2).into(),
            selector: selector
                .and_then(|selector| selector.split_once("%3D"))
                .map(|(label, value)| (label.into(), value.into())),
            body: serde_json::from_slice(body).unwrap_or_default(),
        }
    }
}

#[derive(Default)]
pub struct ApiServer {
    pub objects: BTreeMap<Path, Value>,
    revision: u64,
}

impl ApiServer {
    pub fn serve(&mut self, call: &Call) -> Reply {
        let (resource, namespace, name) = &call.path;
        let stored = self.objects.get(&call.path).cloned().ok_or(404_u16);
        match call.method {
            Method::GET if name.is_empty() => {
                let is_selected = |object: &&Value| {
                    let labels = &object["metadata"]["labels"];
                    call.selector.as_ref().is_none_or(|(label, value)| labels[label] == **value)
                };
                let items: Vec<_> = self.list(resource, namespace).filter(is_selected).collect();
                Ok(json!({"metadata": {}, "items": items}))
            }
            Method::GET => stored,
            Method::POST => {
                let name = call.body["metadata"]["name"].as_str().unwrap_or_default();
                let path = path(resource, namespace, name);
                if self.objects.contains_key(&path) {
                    return Err(409);
                }
                Ok(self.put(path, call.body.clone()))
            }
            Method::PUT => {
                check_preconditions(&stored?, &call.body["metadata"])?;
                Ok(self.put(call.path.clone(), call.body.clone()))
            }
            Method::PATCH => {
                let mut object = stored?;
                match serde_json::from_value::<json_patch::Patch>(call.body.clone()) {
                    Ok(patch) => json_patch::patch(&mut object, &patch).map_err(|_| 422_u16)?,
                    Err(_) => json_patch::merge(&mut object, &call.body),
                }
                Ok(self.put(call.path.clone(), object))
            }
            _ => {
                let stored = stored?;
                check_preconditions(&stored, &call.body["preconditions"])?;
                if call.body["dryRun"].is_null() {
                    self.delete(&call.path);
                }
                Ok(stored)
            }
        }
    }

    pub fn put(&mut self, path: Path, mut object: Value) -> Value {
        self.revision += 1;
        let uid = self.objects.get(&path).map(|old| old["metadata"]["uid"].clone());
        let metadata = &mut object["metadata"];
        metadata["name"] = json!(path.2);
        metadata["namespace"] = json!(path.1);
        metadata["uid"] = uid.unwrap_or_else(|| json!(format!("uid-{:x}", fastrand::u64(..))));
        metadata["resourceVersion"] = json!(self.revision.to_string());
        metadata["creationTimestamp"] = json!("2026-01-01T00:00:00Z");
        self.objects.insert(path, object.clone());
        object
    }

    pub fn delete(&mut self, path: &Path) {
        self.objects.remove(path);
    }

    /// An empty namespace stands for all.
    pub fn list(&self, resource: &str, namespace: &str) -> impl Iterator<Item = &Value> {
        let is_listed =
            move |path: &Path| path.0 == resource && (namespace.is_empty() || path.1 == namespace);
        self.objects.iter().filter(move |(path, _)| is_listed(path)).map(|(_, object)| object)
    }
}

fn check_preconditions(stored: &Value, expected: &Value) -> Result<(), u16> {
    let holds = |key: &&str| expected[key].is_null() || expected[key] == stored["metadata"][key];
    if ["uid", "resourceVersion"].iter().all(holds) { Ok(()) } else { Err(409) }
}
