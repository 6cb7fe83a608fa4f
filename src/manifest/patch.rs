//! Patches and overlays, which are only a part of the Secret that they change.

use std::collections::HashMap;

use super::placeholder::is_blank;
use super::secret::{Draft, Encoding};
use super::tree::{self, Node};
use super::{Coverage, Document, Manifest, split};
use crate::cluster::config::UNSEEN;
use crate::cluster::{RawSecret, field, keys};

/// The Secrets that a kustomization aims a patch at.
#[derive(Clone, Default)]
pub struct Target {
    pub(super) name: String,
    pub(super) selects_clusters: bool,
}

impl Target {
    /// `None` if it names another kind.
    pub(super) fn of(selector: &Node) -> Option<Self> {
        matches!(selector.string_at(&["kind"]), "Secret" | "").then(|| Self {
            name: selector.string_at(&["name"]).into(),
            selects_clusters: selector
                .string_at(&["labelSelector"])
                .contains(keys::CLUSTER_SELECTOR),
        })
    }
}

/// The files that a kustomization lists as patches, relative to its folder.
pub fn patch_files(kustomization: &str) -> Vec<(String, Option<Target>)> {
    let mut files = Vec::new();
    for root in split(kustomization).iter().flat_map(tree::parse).flatten() {
        for key in ["patches", "patchesStrategicMerge", "patchesJson6902"] {
            for patch in root.at(&[key]).map_or(&[][..], Node::items) {
                let file = patch.string().unwrap_or(patch.string_at(&["path"]));
                files.push((file.to_owned(), patch.at(&["target"]).and_then(Target::of)));
            }
        }
    }
    files.retain(|(file, _)| !file.is_empty() && !file.contains('\n'));
    files
}

/// What a JSON patch sets in the data of its target. `None` for any other text.
pub fn json_patch(document: &Document, target: &Target) -> Option<Manifest> {
    let roots = tree::parse(document).ok()?;
    let mut draft = None;
    for operation in roots.first()?.items() {
        let path: Vec<_> = operation.string_at(&["path"]).split('/').collect();
        let (encoding, key) = match path[..] {
            ["", "stringData", ref key @ ..] => (Encoding::Text, key.first()),
            ["", "data", ref key @ ..] => (Encoding::Base64, key.first()),
            _ => continue,
        };
        let draft = draft.get_or_insert_with(|| patch_of(target, operation.line));
        match key.zip(operation.entry("value")) {
            Some((key, value)) => draft.value(key, value, encoding),
            None => draft.data(operation, "value", encoding),
        }
    }
    draft?.finish().ok()
}

/// An empty patch.
pub(super) fn patch_of(target: &Target, line: usize) -> Draft {
    let mut draft = Draft::new(line, Coverage::Patch);
    draft.set_name(&target.name);
    if target.selects_clusters {
        draft.label_as_cluster(line);
    }
    draft
}

/// ytt's overlays and values are comments to YAML, so such a file parses with parts missing.
pub fn is_ytt(text: &str) -> bool {
    let is_annotation = |line: &str| line.trim_start().starts_with("#@") || line.contains(": #@ ");
    text.contains("#@") && text.lines().any(is_annotation)
}

/// Only a strategic merge patch has the key `$patch`.
pub fn has_directive(object: &Node) -> bool {
    let sections: [&[&str]; 4] = [&[], &["metadata", "labels"], &["data"], &["stringData"]];
    sections.iter().filter_map(|path| object.at(path)).any(|it| it.entry("$patch").is_some())
}

/// Counts what a Secret lacks as filled in later if a patch of its name sets it, and reads a
/// cluster's patch as a cluster. A value that the Secret has is still judged, since some overlay
/// may not have the patch.
/// Namespaces are not compared, since a kustomization sets them.
pub fn apply_patches<'m>(manifests: impl IntoIterator<Item = &'m mut Manifest>) {
    let named = manifests.into_iter().filter(|manifest| !manifest.is_anonymous);
    let (patches, bases): (Vec<_>, Vec<_>) = named.partition(|it| it.coverage == Coverage::Patch);
    let mut changes: HashMap<String, RawSecret> = HashMap::new();
    for patch in &patches {
        add_keys(changes.entry(patch.secret.name.clone()).or_default(), patch);
    }
    for base in bases {
        if let Some(change) = changes.get_mut(&base.secret.name)
            && (change.is_cluster() || base.secret.is_cluster())
        {
            label_as_cluster(change);
            let secret = &mut base.secret;
            for (own, added) in [
                (&mut secret.labels, &change.labels),
                (&mut secret.annotations, &change.annotations),
            ] {
                *own = added.clone().into_iter().chain(std::mem::take(own)).collect();
            }
            for path in field::DATA.into_iter().filter(|path| !change.bytes(path).is_empty()) {
                if is_blank(field::leaf(path), &secret.text(path)) {
                    secret.set(path, UNSEEN);
                }
            }
            base.has_unseen = true;
        }
    }
    for patch in patches {
        if changes.get(&patch.secret.name).is_some_and(RawSecret::is_cluster) {
            label_as_cluster(&mut patch.secret);
            patch.hide_missing_keys();
        }
    }
}

/// Adds each key that the patch sets, without its value.
fn add_keys(change: &mut RawSecret, Manifest { secret, lines, .. }: &Manifest) {
    let hidden = |key: &String| (key.clone(), UNSEEN.to_owned());
    change.labels.extend(secret.labels.keys().filter(|key| *key != keys::TYPE).map(hidden));
    change.annotations.extend(secret.annotations.keys().map(hidden));
    for path in field::DATA.into_iter().filter(|path| lines.fields.contains_key(*path)) {
        change.set(path, UNSEEN);
    }
    if secret.is_cluster() {
        label_as_cluster(change);
    }
}

fn label_as_cluster(secret: &mut RawSecret) {
    secret.labels.insert(keys::TYPE.into(), keys::TYPE_CLUSTER.into());
}
