//! Reviews a Guardrail, so that one that could not be in force is refused when it is applied.

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::respond::Verdict;
use super::review::{self, Malformed};
use crate::api::guardrail::KIND;
use crate::config::NameOnly;
use crate::index::guardrails::{self, Guardrails};
use crate::policy::Guardrail;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    object: Option<Object>,
    old_object: Option<Object>,
}

#[derive(Deserialize)]
struct Object {
    #[serde(default)]
    metadata: NameOnly,
    spec: Option<Box<RawValue>>,
}

impl Object {
    fn spec(&self) -> &str {
        self.spec.as_deref().map_or("null", RawValue::get)
    }
}

/// Returns the body of the answer.
pub fn answer(body: &[u8], hub: &watch::Receiver<Guardrails>) -> Result<Vec<u8>, Malformed> {
    let Request { uid, object, old_object } = review::parse_request(body)?;
    // An update that leaves the spec alone always passes, so that a finalizer can be removed.
    let changed = object.filter(|new| old_object.is_none_or(|old| old.spec() != new.spec()));
    let Some(new) = changed else { return Ok(Verdict::allow().into_body(uid)) };
    let name = &new.metadata.name;
    let cause = match Guardrail::from_json(name, new.spec()) {
        Err(error) => Some((guardrails::field_of(&error).to_owned(), error.problem)),
        Ok(_) if hub.borrow().has_room_for(name) => None,
        Ok(_) => Some(("metadata.name".into(), guardrails::over_the_limit())),
    };
    Ok(Verdict::unless_invalid(KIND, name, cause.as_slice()).into_body(uid))
}
