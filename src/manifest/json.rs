//! An object in a file other than a cluster Secret, as the API server would receive it.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::placeholder::Placeholders;
use super::scalar::NotString;
use super::tree::{Node, Value};

#[derive(Debug)]
pub struct JsonManifest {
    /// In its strings, [`UNSEEN`](crate::cluster::config::UNSEEN) stands for each placeholder.
    pub object: Json,
    /// By paths such as `spec.labels.env`. The empty path is the object's own.
    lines: BTreeMap<String, usize>,
}

impl JsonManifest {
    pub(super) fn new(object: &Node) -> Self {
        let mut lines = BTreeMap::from([(String::new(), object.line)]);
        Self { object: to_json(object, "", &mut lines), lines }
    }

    /// The line of the field at `path`, or else of its nearest parent.
    pub fn line(&self, path: &str) -> usize {
        let parents = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
        let mut candidates = [path].into_iter().chain(parents).chain([""]);
        candidates.find_map(|path| self.lines.get(path).copied()).unwrap_or(1)
    }
}

/// Notes in `lines` where each field is, by its path below `path`.
pub(super) fn to_json(node: &Node, path: &str, lines: &mut BTreeMap<String, usize>) -> Json {
    const MAX_PATH_BYTES: usize = 400;
    match (&*node.value, node.string()) {
        _ if node.is_null() => Json::Null,
        (Value::List(items), _) => items.iter().map(|item| to_json(item, path, lines)).collect(),
        (Value::Map(entries), _) => {
            let fields = entries.iter().map(|entry| {
                let path = if path.len() > MAX_PATH_BYTES {
                    path.into()
                } else {
                    format!("{path}.{}", entry.key)
                };
                let path = path.trim_start_matches('.');
                lines.entry(path.into()).or_insert(entry.line);
                (&*entry.key, to_json(&entry.node, path, lines))
            });
            fields.collect()
        }
        (_, Ok(text)) => Placeholders::default().mask(text).unwrap_or_else(|| text.into()).into(),
        (_, Err(NotString::Boolean)) => node.is_true().into(),
        (Value::Scalar(text, _), Err(_)) => {
            text.parse::<i64>().map_or_else(|_| text.parse().unwrap_or(0.5).into(), Json::from)
        }
    }
}
