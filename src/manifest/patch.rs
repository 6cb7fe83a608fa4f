//! Patches and overlays, which are only a part of the Secret that they change.

use std::collections::HashMap;

use super::tree::{self, Node};
use super::{Manifest, Role, split};
use crate::cluster::config::UNSEEN;
use crate::cluster::{RawSecret, field, keys};

/// The files that a kustomization lists as patches, relative to its folder.
pub fn patch_files(kustomization: &str) -> Vec<String> {
    let mut files = Vec::new();
    for root in split(kustomization).iter().flat_map(tree::parse).flatten() {
        for key in ["patches", "patchesStrategicMerge", "patchesJson6902"] {
            for patch in root.at(&[key]).map_or(&[][..], Node::items) {
                files.push(patch.string().unwrap_or(patch.string_at(&["path"])).to_owned());
            }
        }
    }
    files.retain(|file| !file.is_empty() && !file.contains('\n'));
    files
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

/// Hides in each Secret what a patch of its name sets, and reads a cluster's patch as a cluster.
/// Namespaces are not compared, since a kustomization sets them.
pub fn apply_patches<'m>(manifests: impl IntoIterator<Item = &'m mut Manifest>) {
    let named = manifests.into_iter().filter(|manifest| !manifest.is_anonymous);
    let (patches, bases): (Vec<_>, Vec<_>) = named.partition(|it| it.role == Role::Patch);
    let mut changes: HashMap<String, RawSecret> = HashMap::new();
    for patch in &patches {
        add_keys(changes.entry(patch.secret.name.clone()).or_default(), patch);
    }
    for base in bases {
        if let Some(change) = changes.get_mut(&base.secret.name)
            && (change.is_cluster() || base.secret.is_cluster())
        {
            label_as_cluster(change);
            base.secret.labels.extend(change.labels.clone());
            base.secret.annotations.extend(change.annotations.clone());
            base.secret.data.extend(change.data.clone());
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

/// Adds each key that the patch sets. Its value is hidden, since not every overlay has the patch.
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
