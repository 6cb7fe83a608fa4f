//! The kinds of object that hold a Secret or become one.

use super::placeholder::is_encrypted;
use super::secret::{Draft, Encoding};
use super::tree::{Node, Value};
use super::{Contents, Coverage, IsSource, JsonManifest, Problem, operator, patch};
use crate::cluster::{keys, text};

/// Where a Secret that is no cluster can hold the manifest or the chart values of one.
const TEXT_SECTIONS: [&[&str]; 3] =
    [&["stringData"], &["spec", "template", "data"], &["spec", "target", "template", "data"]];

pub struct Reader<'r, 'a> {
    pub coverage: Coverage,
    pub is_source: IsSource<'r>,
    pub contents: &'r mut Contents,
    /// What is no cluster Secret, but may have one inside.
    pub to_search: Vec<Node<'a>>,
}

impl<'a> Reader<'_, 'a> {
    /// `implied_kind` is for the items of a typed list, which need not state their own.
    pub fn collect(&mut self, object: &Node<'a>, implied_kind: Option<&str>) {
        if let Value::List(items) = &*object.value {
            return items.iter().for_each(|item| self.collect(item, implied_kind));
        }
        if let Some(problem) = missing_separator(object) {
            return self.contents.parse_problems.push(problem);
        }
        let kind = match object.string_at(&["kind"]) {
            "" => implied_kind.unwrap_or_default(),
            kind => kind,
        };
        let group = group(object);
        if (self.is_source)(group.unwrap_or_default(), kind) {
            self.contents.sources.push(JsonManifest::new(object));
        }
        let coverage = if patch::has_directive(object) { Coverage::Patch } else { self.coverage };
        if (group, kind, coverage) == (None, "Secret", Coverage::Whole)
            && let Some(problem) = structure_problem(object, implied_kind)
        {
            return self.contents.problems.push(problem);
        }
        if let Some(draft) = draft(object, kind, coverage) {
            if !draft.is_cluster() {
                self.to_search
                    .extend(TEXT_SECTIONS.iter().filter_map(|path| object.at(path).cloned()));
            }
            return match draft.finish() {
                Ok(manifest) => self.contents.manifests.push(manifest),
                Err(problems) => self.contents.problems.extend(problems),
            };
        }
        let is_list = kind.ends_with("List") || is_encrypted(kind);
        match (group, kind, object.at(&["items"])) {
            (Some("clusterwarden.io"), "ClusterRegistration", _) => {
                self.contents.registrations.push(JsonManifest::new(object));
            }
            (_, _, Some(items)) if is_list => self.collect(items, kind.strip_suffix("List")),
            (Some("clusterwarden.io"), ..) => {
                if text::closest(kind, ["ClusterRegistration"]).is_some() {
                    self.refuse_kind(
                        object,
                        "there is no such kind; write `kind: ClusterRegistration`",
                    );
                }
            }
            // No controller copies the labels of these to a Secret.
            (None, "ConfigMap", _) => self.to_search.extend(object.at(&["data"]).cloned()),
            (Some(_), "Secret", _) => self.to_search.extend(object.at(&["spec"]).cloned()),
            (None, ..) if is_meant_as_cluster(object) => self.refuse_kind(
                object,
                "this is labelled as a cluster, but is no Secret; write `kind: Secret`",
            ),
            _ => self.to_search.push(object.clone()),
        }
    }

    fn refuse_kind(&mut self, object: &Node, message: &str) {
        let line = object.entry("kind").map_or(object.line, |kind| kind.line);
        self.contents.problems.push(Problem::new(line, message));
    }
}

/// The Secret that an object of this kind is, or becomes.
pub fn draft(object: &Node, kind: &str, coverage: Coverage) -> Option<Draft> {
    match (group(object), kind) {
        (None, "Secret") => Some(secret(object, coverage)),
        (Some("bitnami.com"), "SealedSecret") => Some(operator::sealed_secret(object, coverage)),
        (Some("external-secrets.io"), "ExternalSecret") => {
            Some(operator::external_secret(object, coverage))
        }
        // Unless told otherwise, SOPS encrypts every value. The keys still tell a Secret.
        (None, _) if is_encrypted(kind) && object.entry("items").is_none() => {
            Some(secret(object, coverage))
        }
        _ => None,
    }
}

fn group<'n>(object: &'n Node) -> Option<&'n str> {
    let version = object.string_at(&["apiVersion"]);
    version.split_once('/').filter(|_| !is_encrypted(version)).map(|(group, _)| group)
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

fn secret(object: &Node, coverage: Coverage) -> Draft {
    let mut draft = Draft::of_object(object, coverage);
    draft.metadata(object);
    draft.data(object, "data", Encoding::Base64);
    draft.data(object, "stringData", Encoding::Text);
    draft
}
