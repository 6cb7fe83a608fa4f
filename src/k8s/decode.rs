//! Decodes objects one at a time, so that one that does not fit our types fails alone.
//!
//! kube's `DeserializeGuard` does that too, but it builds the whole object as a tree first, fails
//! on one that is nested too deeply, and keeps the parser's message, which can quote a credential.

use std::borrow::Cow;
use std::fmt;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::GetParams;
use kube::core::Request;
use kube::{Api, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Key, kinds, weight};
use crate::cluster::text;

const MAX_FIELD_CHARS: usize = 200;
/// Some twenty times that of a large Cluster API Cluster.
const MAX_WEIGHT: usize = 2 << 20;
/// Argo CD's objects list all that they deploy. This is more than a real one that fits in etcd has.
const MAX_ARGO_WEIGHT: usize = 16 << 20;

pub trait Decodable: Resource + Clone + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource + Clone + DeserializeOwned + Send + Sync + 'static> Decodable for K {}

pub type Decoded<K> = Result<K, Box<Undecodable>>;

/// An object that the API server holds and that we cannot decode.
#[derive(Debug, Clone, PartialEq)]
pub struct Undecodable {
    pub key: Key,
    pub uid: Option<String>,
    pub generation: Option<i64>,
    /// The path of the first field at fault, or `None` if the whole has too many values.
    pub field: Option<String>,
}

impl Undecodable {
    pub fn reference(&self, api_version: &str, kind: &str) -> ObjectReference {
        ObjectReference {
            api_version: Some(api_version.into()),
            kind: Some(kind.into()),
            namespace: Some(self.key.namespace.to_string()).filter(|it| !it.is_empty()),
            name: Some(self.key.name.to_string()),
            uid: self.uid.clone(),
            ..ObjectReference::default()
        }
    }
}

impl fmt::Display for Undecodable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => {
                write!(f, "{field} is out of range, of the wrong type or nested too deeply")
            }
            None => f.write_str("the object has too many values to be held in memory"),
        }
    }
}

pub fn key_of<K: Resource>(object: &Decoded<K>) -> Key {
    object.as_ref().map_or_else(|undecodable| undecodable.key.clone(), Key::of)
}

/// What every object has, whatever else is in it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outline<'a> {
    #[serde(default, borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    name: String,
    uid: Option<String>,
    generation: Option<i64>,
    pub resource_version: Option<String>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl<'a> Outline<'a> {
    pub fn of(json: &'a str) -> kube::Result<Self> {
        serde_json::from_str(json).map_err(kube::Error::SerdeError)
    }

    /// `json` is what the outline was made from. The managed fields are left out: any writer can
    /// fill them, and decoded they take many times their size.
    pub fn decode<K: DeserializeOwned>(self, json: &str) -> Decoded<K> {
        let Metadata { namespace, name, uid, generation, managed_fields, .. } = self.metadata;
        let json = managed_fields.map_or(Cow::Borrowed(json), |fields| {
            let start = fields.get().as_ptr().addr() - json.as_ptr().addr();
            [&json[..start], "null", &json[start + fields.get().len()..]].concat().into()
        });
        let undecodable = |field| {
            Box::new(Undecodable { key: Key::new(&namespace, &name), uid, generation, field })
        };
        let is_argo = self.api_version.starts_with("argoproj.io/");
        if weight::of_structure(&json) > if is_argo { MAX_ARGO_WEIGHT } else { MAX_WEIGHT } {
            return Err(undecodable(None));
        }
        let mut parser = serde_json::Deserializer::from_str(&json);
        serde_path_to_error::deserialize(&mut parser).map_err(|error| {
            let path = text::printable(&error.path().to_string()).into_owned();
            undecodable(Some(text::shorten(&path, MAX_FIELD_CHARS).into_owned()))
        })
    }
}

/// Fails only if `json` is not a Kubernetes object at all.
pub fn decode<K: DeserializeOwned>(json: &str) -> kube::Result<Decoded<K>> {
    Ok(Outline::of(json)?.decode(json))
}

pub fn decode_with_managed_fields<K: DeserializeOwned>(json: &str) -> kube::Result<Decoded<K>> {
    let mut outline = Outline::of(json)?;
    outline.metadata.managed_fields = None;
    // They are left out after all if they are what cannot be decoded.
    outline.decode(json).map_or_else(|_| decode(json), |object| Ok(Ok(object)))
}

/// `None` if the object, or its whole kind, is not there.
pub async fn get<K: Decodable>(api: Api<K>, name: &str) -> kube::Result<Option<Decoded<K>>> {
    let request = Request::new(api.resource_url()).get(name, &GetParams::default());
    let json = api.into_client().request_text(request.map_err(kube::Error::BuildRequest)?).await;
    kinds::optional(json)?.map(|json| decode(&json)).transpose()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use kube::api::DynamicObject;

    use super::*;
    use crate::api::ClusterRegistration;

    #[test]
    fn an_object_that_does_not_fit_is_named_with_its_field_and_without_its_value() {
        let json = r#"{"metadata": {"namespace": "team", "name": "a", "generation": 2},
            "spec": {"source": {}, "shard": 3000000000}}"#;
        let found = decode::<ClusterRegistration>(json).unwrap().unwrap_err();
        assert_eq!((&found.key, found.generation), (&Key::new("team", "a"), Some(2)));
        assert!(found.to_string().starts_with("spec.shard is out of range"), "{found}");
        assert!(!found.to_string().contains("3000000000"));
    }

    #[test]
    fn nesting_of_any_depth_fails_only_the_object() {
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        let json = format!(r#"{{"metadata": {{"name": "a"}}, "spec": {deep}}}"#);
        assert_eq!(decode::<DynamicObject>(&json).unwrap().unwrap_err().key.name, "a");
    }

    #[test]
    fn an_object_that_would_fill_memory_is_not_parsed() {
        for (group, objects, is_decoded) in [
            ("a.example", 5_000, true),
            ("a.example", 10_000, false),
            ("argoproj.io", 40_000, true),
            ("argoproj.io", 150_000, false),
        ] {
            let spec = vec![r#"{"a":0}"#; objects].join(",");
            let json =
                format!(r#"{{"apiVersion": "{group}/v1", "metadata": {{}}, "spec": [{spec}]}}"#);
            let found = decode::<DynamicObject>(&json).unwrap().map(drop).map_err(|it| it.field);
            assert_eq!(found, if is_decoded { Ok(()) } else { Err(None) }, "{group} {objects}");
        }
    }

    #[test]
    fn managed_fields_cannot_make_an_object_undecodable() {
        let json = r#"{"metadata": {"managedFields": [{"time": "9999-12-31T23:59:59Z"}],
            "name": "é"}, "type": "Opaque"}"#;
        let secret = decode::<Secret>(json).unwrap().unwrap();
        assert_eq!(secret.metadata.managed_fields, None);
        assert_eq!(secret.type_.as_deref(), Some("Opaque"));
    }
}
