//! Tries the policy's expressions on a source object in a file.

use kube::api::DynamicObject;

use crate::cli::report::SourceEntry;
use crate::cli::terminal::output;
use crate::cluster::text;
use crate::controllers::preview;
use crate::manifest::JsonManifest;
use crate::policy::Policy;

/// `None` if it is no source. Where that may be a mistake, a note says so.
pub fn preview(file: String, manifest: JsonManifest, policy: &Policy) -> Option<SourceEntry> {
    let line = manifest.line("");
    let note = |message: &str| output::note(text::printable(&format!("{file}:{line}: {message}")));
    let object = serde_json::from_value::<DynamicObject>(manifest.object).ok();
    let named = object.and_then(|it| Some((it.types.clone()?, it.metadata.name.clone()?, it)));
    let Some((types, name, object)) = named else {
        note(
            "the object has no name, or its metadata is not valid, so it is not tried as a source",
        );
        return None;
    };
    let Some(preview) = preview::source(object, policy) else {
        let (group, _) = types.api_version.split_once('/')?;
        let near = preview::near_miss(group, &types.kind, policy)?;
        note(&format!(
            "this is a {}, and the definition {} is of kind {}",
            types.kind, near.name, near.kind
        ));
        return None;
    };
    Some(SourceEntry { file, line, object: format!("{} {name}", types.kind), preview })
}
