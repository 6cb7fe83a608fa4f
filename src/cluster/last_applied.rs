//! Blanks credentials in the copy of a Secret that `kubectl apply` keeps in an annotation.
//!
//! Argo CD passes annotations to ApplicationSet templates. Removing the annotation would stop
//! kubectl from pruning, so the keys stay and only their values go.

use serde_json::Value;

use super::{field, pem};

/// The annotation without credentials, or `None` if it holds none.
pub fn blank(annotation: &str) -> Option<String> {
    let mut applied: Value = serde_json::from_str(annotation).ok()?;
    let mut changed = false;
    for (section, encoded) in [("data", true), ("stringData", false)] {
        let entries = applied.get_mut(section).and_then(Value::as_object_mut);
        for (key, value) in entries.into_iter().flatten() {
            if value.as_str().is_some_and(|text| is_sensitive(key, text, encoded)) {
                *value = "".into();
                changed = true;
            }
        }
    }
    changed.then(|| format!("{applied}\n"))
}

/// A key that Argo CD does not know could hold anything.
fn is_sensitive(key: &str, value: &str, encoded: bool) -> bool {
    match &*format!("data.{key}") {
        field::SERVER if encoded => pem::decode_base64(value).is_none_or(|url| url.contains(&b'@')),
        field::SERVER => value.contains('@'),
        field::NAME | field::PROJECT | field::SHARD => false,
        field::NAMESPACES | field::CLUSTER_RESOURCES => false,
        _ => !value.is_empty(),
    }
}
