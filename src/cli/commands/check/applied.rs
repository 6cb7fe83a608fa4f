//! What applying a manifest leaves of the Secret that is stored. Pure.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::Value;

use crate::cluster::config::UNSEEN;
use crate::cluster::{Metadata, RawSecret, field, keys};

/// Deployment tools add these to every manifest on its way in, so no file drops them.
const TRACKING: &[&str] = &[
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/tracking-id",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
];

/// A stored Secret, with what its last apply owns.
pub struct AppliedSecret {
    pub secret: RawSecret,
    /// The keys that the last apply set, and that the next removes unless it sets them again.
    labels: BTreeSet<String>,
    annotations: BTreeSet<String>,
    /// Not those that came as `stringData`, which no apply prunes.
    data: BTreeSet<String>,
}

impl From<Secret> for AppliedSecret {
    fn from(mut object: Secret) -> Self {
        let managers = object.metadata.managed_fields.take().unwrap_or_default();
        let secret = RawSecret::from(object);
        let last: Option<Value> =
            secret.annotation(keys::LAST_APPLIED).and_then(|text| serde_json::from_str(text).ok());
        let applied = |pointer: &str| match &last {
            Some(last) => keys_at(last, pointer).cloned().collect(),
            None => managed_by_applier(&managers, pointer),
        };
        Self {
            labels: applied("/metadata/labels"),
            annotations: applied("/metadata/annotations"),
            data: applied("/data"),
            secret,
        }
    }
}

impl AppliedSecret {
    /// A value that the manifest hides is taken to be the stored one. `config` is the exception:
    /// no forecast reads it, and the part of it that can be seen is still to be judged.
    pub fn after_applying(&self, manifest: &RawSecret) -> RawSecret {
        let mut next = self.secret.clone();
        merge_metadata(&mut next.labels, &self.labels, &manifest.labels);
        merge_metadata(&mut next.annotations, &self.annotations, &manifest.annotations);
        merge(&mut next.data, &self.data, &manifest.data, |key, value| {
            key != field::leaf(field::CONFIG)
                && String::from_utf8_lossy(value.expose()).contains(UNSEEN)
        });
        next
    }
}

fn merge_metadata(stored: &mut Metadata, applied: &BTreeSet<String>, manifest: &Metadata) {
    let is_tracking = |key: &&String| {
        TRACKING.iter().any(|mark| key == mark || mark.ends_with('/') && key.starts_with(mark))
    };
    let applied = applied.iter().filter(|key| !is_tracking(key)).cloned().collect();
    merge(stored, &applied, manifest, |_, value| value.contains(UNSEEN));
}

fn merge<V: Clone>(
    stored: &mut BTreeMap<String, V>,
    applied: &BTreeSet<String>,
    manifest: &BTreeMap<String, V>,
    is_hidden: impl Fn(&str, &V) -> bool,
) {
    stored.retain(|key, _| manifest.contains_key(key) || !applied.contains(key));
    for (key, value) in manifest {
        if !is_hidden(key, value) || !stored.contains_key(key) {
            stored.insert(key.clone(), value.clone());
        }
    }
}

fn keys_at<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = &'a String> + use<'a> {
    object.pointer(pointer).and_then(Value::as_object).into_iter().flat_map(|map| map.keys())
}

/// The applier is whoever manages the type label and prunes. A key that it shares survives.
fn managed_by_applier(managers: &[ManagedFieldsEntry], pointer: &str) -> BTreeSet<String> {
    let managed = |entry: &ManagedFieldsEntry, pointer: &str| -> BTreeSet<String> {
        let pointer = pointer.replace('/', "/f:");
        let fields = entry.fields_v1.iter().flat_map(|fields| keys_at(&fields.0, &pointer));
        fields.filter_map(|key| key.strip_prefix("f:").map(String::from)).collect()
    };
    let (appliers, others): (Vec<_>, Vec<_>) = managers.iter().partition(|entry| {
        let prunes = entry.operation.as_deref() == Some("Apply")
            || matches!(entry.manager.as_deref(), Some("helm" | "helm-controller"));
        prunes && managed(entry, "/metadata/labels").contains(keys::TYPE)
    });
    let of = |entries: Vec<_>| -> BTreeSet<_> {
        entries.into_iter().flat_map(|entry| managed(entry, pointer)).collect()
    };
    &of(appliers) - &of(others)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn labels_after_bare_apply(manager: &str, operation: &str) -> Vec<String> {
        let flux = "kustomize.toolkit.fluxcd.io/name";
        let entry = |manager, operation, labels: &[&str]| {
            let labels: BTreeMap<_, _> =
                labels.iter().map(|key| (format!("f:{key}"), json!({}))).collect();
            json!({"manager": manager, "operation": operation, "fieldsV1": {"f:metadata": {"f:labels": labels}}})
        };
        let object = json!({"metadata": {
            "labels": {keys::TYPE: "cluster", "env": "prod", "shared": "yes", flux: "hub"},
            "managedFields": [
                entry(manager, operation, &[keys::TYPE, "env", "shared", flux]),
                entry("other", "Apply", &["shared"]),
            ],
        }});
        let stored = AppliedSecret::from(serde_json::from_value::<Secret>(object).unwrap());
        let labels = [(keys::TYPE.to_owned(), "cluster".to_owned())].into();
        let mut after = stored.after_applying(&RawSecret { labels, ..RawSecret::default() });
        after.labels.remove(keys::TYPE);
        after.labels.into_keys().collect()
    }

    #[test]
    fn only_what_the_applier_alone_set_from_the_file_is_pruned() {
        let kept = ["kustomize.toolkit.fluxcd.io/name", "shared"];
        assert_eq!(labels_after_bare_apply("kustomize-controller", "Apply"), kept);
        assert_eq!(labels_after_bare_apply("helm", "Update"), kept);
        assert_eq!(labels_after_bare_apply("kubectl-create", "Update"), ["env", kept[0], kept[1]]);
    }
}
