//! The kinds of object that hold a Secret or become one.

use super::placeholder::is_encrypted;
use super::secret::{Draft, Encoding};
use super::tree::{Node, Value};
use super::{Contents, IsSource, JsonManifest, Problem};
use crate::cluster::{field, keys, text};

/// `implied_kind` is for the items of a typed list, which need not state their own.
pub fn collect(
    object: &Node,
    implied_kind: Option<&str>,
    is_source: IsSource,
    contents: &mut Contents,
) {
    if let Value::List(items) = &*object.value {
        return items.iter().for_each(|item| collect(item, implied_kind, is_source, contents));
    }
    if let Some(problem) = missing_separator(object) {
        return contents.problems.push(problem);
    }
    let kind = match object.string_at(&["kind"]) {
        "" => implied_kind.unwrap_or_default(),
        kind => kind,
    };
    let version = object.string_at(&["apiVersion"]);
    let group = version.split_once('/').filter(|_| !is_encrypted(version)).map(|(group, _)| group);
    if is_source(group.unwrap_or_default(), kind) {
        contents.sources.push(JsonManifest::new(object));
    }
    let draft = match (group, kind) {
        (None, "Secret") => match structure_problem(object, implied_kind) {
            Some(problem) => return contents.problems.push(problem),
            None => secret(object),
        },
        (Some("clusterwarden.io"), "ClusterRegistration") => {
            return contents.registrations.push(JsonManifest::new(object));
        }
        (Some("clusterwarden.io"), _) if text::closest(kind, ["ClusterRegistration"]).is_some() => {
            let line = object.entry("kind").map_or(object.line, |kind| kind.line);
            let message = "there is no such kind; write `kind: ClusterRegistration`";
            return contents.problems.push(Problem::new(line, message));
        }
        (Some("bitnami.com"), "SealedSecret") => sealed_secret(object),
        (Some("external-secrets.io"), "ExternalSecret") => external_secret(object),
        // Unless told otherwise, SOPS encrypts every value. The keys still tell a Secret.
        (None, _) if is_encrypted(kind) && object.entry("items").is_none() => secret(object),
        (None, _) if kind != "ConfigMap" && is_meant_as_cluster(object) => {
            let line = object.entry("kind").map_or(object.line, |kind| kind.line);
            let message = "this is labelled as a cluster, but is no Secret; write `kind: Secret`";
            return contents.problems.push(Problem::new(line, message));
        }
        _ => {
            if let Some(items) = object.at(&["items"])
                && (kind.ends_with("List") || is_encrypted(kind))
            {
                collect(items, kind.strip_suffix("List"), is_source, contents);
            }
            return;
        }
    };
    draft.finish(contents);
}

/// Helm values can look much like this, but have no `apiVersion`.
fn is_meant_as_cluster(object: &Node) -> bool {
    let has = |key| object.entry(key).is_some();
    object.string_at(&["metadata", "labels", keys::TYPE]) == keys::TYPE_CLUSTER
        && has("apiVersion")
        && (has("data") || has("stringData"))
}

/// What would otherwise show only as a cluster that lacks everything, or not at all.
fn structure_problem(secret: &Node, implied_kind: Option<&str>) -> Option<Problem> {
    if secret.string_at(&["metadata", "labels", keys::TYPE]) != keys::TYPE_CLUSTER {
        return None;
    }
    let stray = secret.entries().iter().find(|entry| {
        let squashed = entry.key.to_lowercase().replace(['_', '-'], "");
        ["spec", "data", "stringdata"].contains(&&*squashed)
            && !["data", "stringData"].contains(&&*entry.key)
    });
    if let Some(entry) = stray {
        let message = format!(
            "a Secret has no `{}`; its keys go under a top-level `stringData` or `data`",
            entry.key
        );
        return Some(Problem::new(entry.line, message));
    }
    let lacks_version = secret.entry("apiVersion").is_none() && implied_kind != Some("Secret");
    lacks_version
        .then(|| Problem::new(secret.line, "the Secret has no apiVersion; write `apiVersion: v1`"))
}

/// Two objects with no `---` between them are one mapping, in which the last hides the first.
fn missing_separator(object: &Node) -> Option<Problem> {
    let kinds = || object.entries().iter().filter(|entry| entry.key == "kind");
    let second = kinds().nth(1)?;
    let message = "`kind` is a duplicate key; put a `---` line between objects";
    kinds()
        .any(|kind| kind.node.string().is_ok_and(|kind| kind.ends_with("Secret")))
        .then(|| Problem::new(second.line, message))
}

fn secret(object: &Node) -> Draft {
    let mut draft = Draft::new(object);
    draft.metadata(object);
    draft.data(object, "data", Encoding::Base64);
    draft.data(object, "stringData", Encoding::Text);
    draft
}

fn sealed_secret(object: &Node) -> Draft {
    let mut draft = Draft::new(object);
    let template = object.at(&["spec", "template"]);
    let is_templated = template.is_some_and(has_data);
    for entry in object.at(&["spec", "encryptedData"]).map_or(&[][..], Node::entries) {
        // Other keys are there to fill the template, and are no mistake.
        if !is_templated || field::ALL.contains(&&*format!("data.{}", entry.key)) {
            draft.unseen(&entry.key, entry.line);
        }
    }
    if let Some(template) = template {
        draft.metadata(template);
        draft.data(template, "data", Encoding::Text);
    }
    draft
}

fn external_secret(object: &Node) -> Draft {
    let mut draft = Draft::new(object);
    if let Some(name) = object.at(&["spec", "target"]).and_then(|target| target.entry("name")) {
        draft.name(name);
    }
    let template = object.at(&["spec", "target", "template"]);
    // Without a template, the operator copies the ExternalSecret's own labels and annotations.
    draft.metadata(template.unwrap_or(object));

    let list = |path| object.at(path).map_or(&[][..], Node::items);
    let template_from = list(&["spec", "target", "template", "templateFrom"]).first();
    let replaces_fetched = template.is_some_and(|template| {
        (has_data(template) || template_from.is_some())
            && template.string_at(&["mergePolicy"]) != "Merge"
    });
    let data_from = list(&["spec", "dataFrom"]).first().filter(|_| !replaces_fetched);
    // These supply keys that the manifest does not name, so only the label tells a cluster.
    if let Some(source) = template_from.or(data_from).filter(|_| draft.is_cluster()) {
        for path in [field::SERVER, field::NAME, field::CONFIG] {
            draft.unseen(field::leaf(path), source.line);
        }
    }
    if !replaces_fetched {
        for item in list(&["spec", "data"]) {
            draft.unseen(item.string_at(&["secretKey"]), item.line);
        }
    }
    if let Some(template) = template {
        draft.data(template, "data", Encoding::Text);
    }
    draft
}

fn has_data(template: &Node) -> bool {
    template.at(&["data"]).is_some_and(|data| !data.entries().is_empty())
}
