//! Which of a source's labels and annotations reach its Secret.

use crate::cluster::{Metadata, keys};
use crate::config::Propagation;
use crate::config::pattern::any_matches;

/// Keys by which other tools track an object. Copied, they would have that tool prune the Secret.
/// An entry matches every key that starts with it.
const TRACKING_KEYS: &[&str] = &[
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd-cluster-registrar/",
    "capi-to-argocd/",
    "clusterctl.cluster.x-k8s.io",
    "clusterprofile.x-k8s.io/origin",
    "config.k8s.io/",
    "configmanagement.gke.io/",
    "configsync.gke.io/",
    "crossplane.io/claim-",
    "crossplane.io/composite",
    "fleet.gke.io/managed-by-",
    "generate.kyverno.io/",
    "helm.sh/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "kubectl.kubernetes.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "multicluster.x-k8s.io/managed-by-",
    "objectset.rio.cattle.io/",
    "reconcile.external-secrets.io/",
    "topology.cluster.x-k8s.io/owned",
    TAKE_ALONG_LABEL,
    TAKE_ALONG_ANNOTATION,
];

/// capi2argo's way for a Cluster to name a key that should be copied.
const TAKE_ALONG_LABEL: &str = "take-along-label.capi-to-argocd.";
const TAKE_ALONG_ANNOTATION: &str = "take-along-annotation.capi-to-argocd.";

type Setting<'a> = Option<&'a Propagation>;

/// Ours and Argo CD's: they change how the Secret is treated.
fn is_reserved(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_within = |ours: &str| domain == ours || domain.ends_with(&format!(".{ours}"));
    key == "managed-by" || is_within("clusterwarden.io") || is_within("argocd.argoproj.io")
}

pub fn never_propagates(key: &str) -> bool {
    is_reserved(key)
        || keys::OBJECT_COPIES.contains(&key)
        || TRACKING_KEYS.iter().any(|start| key.starts_with(start))
}

/// By default all labels propagate. A take-along marker for a missing label is added to `notes`.
pub fn labels(source: &Metadata, setting: Setting, notes: &mut Vec<String>) -> Metadata {
    for key in source.keys().filter_map(|marker| marker.strip_prefix(TAKE_ALONG_LABEL)) {
        if !source.contains_key(key) {
            notes.push(format!(
                "label {key} is marked to be taken along, but the source has no such label"
            ));
        }
    }
    propagate(source, setting, true, |key| source.contains_key(&format!("{TAKE_ALONG_LABEL}{key}")))
}

/// By default no annotation propagates.
pub fn annotations(source: &Metadata, labels: &Metadata, setting: Setting) -> Metadata {
    propagate(source, setting, false, |key| {
        let marker = format!("{TAKE_ALONG_ANNOTATION}{key}");
        source.contains_key(&marker) || labels.contains_key(&marker)
    })
}

fn propagate(
    source: &Metadata,
    setting: Setting,
    by_default: bool,
    marked: impl Fn(&str) -> bool,
) -> Metadata {
    let include = setting.and_then(|setting| setting.include.as_deref());
    let propagates = |key: &str| {
        (include.map_or(by_default, |globs| any_matches(globs, key)) || marked(key))
            && !setting.is_some_and(|setting| any_matches(&setting.exclude, key))
            && !never_propagates(key)
    };
    let mut copied = source.clone();
    copied.retain(|key, _| propagates(key));
    copied
}
