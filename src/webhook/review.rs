//! The parts of an AdmissionReview that we read. The rest, such as managed fields, is skipped
//! without being built.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};

use crate::cluster::{Metadata, RawSecret, Requester, pem};

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not JSON (line {0}, column {1})")]
    Syntax(usize, usize),
    #[error("the body is not an AdmissionReview with a request (line {0}, column {1})")]
    Shape(usize, usize),
    #[error("the request has no uid")]
    NoUid,
    #[error("a {0} request must carry {1}")]
    NoObject(&'static str, &'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// A write as Argo CD will experience it: to Argo CD, gaining the type label is a creation and
/// losing it a deletion. So each side is present only if it is a cluster Secret.
#[derive(Debug)]
pub struct Review {
    pub uid: String,
    pub operation: Operation,
    pub requester: Requester,
    pub dry_run: bool,
    pub new: Option<RawSecret>,
    pub old: Option<RawSecret>,
    pub secret_uid: String,
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let request: Request = parse_request(body)?;
        let operation = request.operation;
        match (operation, &request.object, &request.old_object) {
            _ if request.uid.is_empty() => return Err(Malformed::NoUid),
            (Operation::Create | Operation::Update, None, _) => {
                return Err(Malformed::NoObject(operation.as_str(), "object"));
            }
            (Operation::Update | Operation::Delete, _, None) => {
                return Err(Malformed::NoObject(operation.as_str(), "oldObject"));
            }
            _ => {}
        }
        let is_secret = request.kind.is_none_or(|kind| kind.kind == "Secret");
        let secret_uid = request.old_object.as_ref().and_then(|old| old.metadata.uid.clone());
        let namespace = request.namespace.unwrap_or_default();
        let read =
            |object: Option<Object>| object.filter(|_| is_secret).map(|o| o.into_raw(&namespace));
        Ok(Self {
            uid: request.uid,
            operation,
            requester: request.user_info.unwrap_or_default(),
            dry_run: request.dry_run.unwrap_or(false),
            new: read(request.object)
                .filter(|new| new.is_cluster() && operation != Operation::Delete),
            old: read(request.old_object).filter(RawSecret::is_cluster),
            secret_uid: secret_uid.unwrap_or_default(),
        })
    }
}

/// The `request` of an AdmissionReview.
///
/// serde's message can quote the value at fault, so only its position is passed on.
pub(super) fn parse_request<T: de::DeserializeOwned>(body: &[u8]) -> Result<T, Malformed> {
    let envelope: Envelope<T> = serde_json::from_slice(body).map_err(|error| {
        let kind = if error.is_data() { Malformed::Shape } else { Malformed::Syntax };
        kind(error.line(), error.column())
    })?;
    Ok(envelope.request)
}

#[derive(Deserialize)]
struct Envelope<T> {
    request: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    kind: Option<GroupVersionKind>,
    namespace: Option<String>,
    operation: Operation,
    user_info: Option<Requester>,
    dry_run: Option<bool>,
    object: Option<Object>,
    old_object: Option<Object>,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    kind: String,
}

#[derive(Deserialize)]
struct Object {
    #[serde(default)]
    metadata: Meta,
    data: Option<BTreeMap<String, Option<Base64>>>,
}

#[derive(Default, Deserialize)]
struct Meta {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    labels: Option<Metadata>,
    annotations: Option<Metadata>,
}

impl Object {
    fn into_raw(self, namespace: &str) -> RawSecret {
        let data = self.data.into_iter().flatten();
        RawSecret {
            namespace: self.metadata.namespace.unwrap_or_else(|| namespace.to_owned()),
            name: self.metadata.name.unwrap_or_default(),
            labels: self.metadata.labels.unwrap_or_default(),
            annotations: self.metadata.annotations.unwrap_or_default(),
            data: data.map(|(key, value)| (key, value.unwrap_or_default().0.into())).collect(),
        }
    }
}

/// Decodes straight from the request's buffer.
#[derive(Default)]
struct Base64(Vec<u8>);

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Self::default())
    }
}

impl Visitor<'_> for Base64 {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("base64")
    }

    fn visit_bytes<E: de::Error>(self, text: &[u8]) -> Result<Self, E> {
        pem::decode_base64(text).map(Self).ok_or_else(|| E::custom("not base64"))
    }
}
