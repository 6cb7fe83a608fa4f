//! Making and reading objects.

use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// A name that this process has not used. All have one length, so none contains another.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{:05}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Parses one YAML document.
#[track_caller]
pub fn yaml(text: &str) -> Value {
    match serde_saphyr::from_str(text) {
        Ok(value) => value,
        Err(error) => panic!("not YAML: {error}"),
    }
}

/// One key of a Secret's `data`, decoded.
#[track_caller]
pub fn secret_text(secret: &Value, key: &str) -> String {
    let Some(encoded) = secret["data"][key].as_str() else {
        panic!("Secret {} has no key {key}", secret["metadata"]["name"]);
    };
    decode(encoded)
}

#[track_caller]
pub(crate) fn decode(base64: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(base64).expect("base64")).expect("UTF-8")
}

pub(crate) fn encode(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// A string field, or "" when it is absent.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// An object's namespace and name.
pub(crate) fn address(object: &Value) -> (&str, &str) {
    (text(object, "/metadata/namespace"), text(object, "/metadata/name"))
}
