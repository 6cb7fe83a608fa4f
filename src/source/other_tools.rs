//! Recognises Secrets that other tools generated from a given source. Pure.
//!
//! Five tools name their Secrets `cluster-<name>`, so a name proves nothing; only a marker that
//! names the source does.

use crate::cluster::RawSecret;
use crate::cluster::record::SourceRef;
use crate::source::Kind;

pub const SYNCER_MARK: &str = "multicluster.x-k8s.io/managed-by-cp-syncer";
pub const SYNCER_ORIGIN: &str = "clusterprofile.x-k8s.io/origin";

const PROFILE_NAME: &str = "argocd.argoproj.io/cluster-profile-name";
const PROFILE_NAMESPACE: &str = "argocd.argoproj.io/cluster-profile-namespace";

/// The tool that made `secret` from `source`, if any did.
pub fn maker(secret: &RawSecret, source: &SourceRef) -> Option<&'static str> {
    let label = |key: &str| secret.labels.get(key).map(String::as_str);
    let namespace = Some(&*source.namespace);
    let name = Some(&*source.name);
    match Kind::of(&source.group) {
        Kind::Profile => {
            let origin = format!("{}/{}", source.namespace, source.name);
            let in_namespace = label(PROFILE_NAMESPACE).or(Some(&secret.namespace)) == namespace;
            if secret.is_marked(SYNCER_MARK) && secret.annotation(SYNCER_ORIGIN) == Some(&origin) {
                Some("Google's ClusterProfile syncer")
            } else {
                // The label holds a shortened name when the real one is too long for it.
                (in_namespace && secret.annotation(PROFILE_NAME).or(label(PROFILE_NAME)) == name)
                    .then_some("the argoproj-labs ClusterProfile controller")
            }
        }
        kind @ (Kind::Capi | Kind::Secret) => {
            let kubeconfig = if kind == Kind::Capi {
                format!("{}-kubeconfig", source.name)
            } else {
                source.name.to_string()
            };
            if label("capi-to-argocd/owned") == Some("true")
                && label("capi-to-argocd/cluster-namespace") == namespace
                && label("capi-to-argocd/cluster-secret-name") == Some(&kubeconfig)
            {
                Some("capi2argo")
            } else {
                // It registers one cluster a namespace; the matching server says which that is.
                (label("argocd-cluster-registrar/managed-by").is_some()
                    && label("argocd-cluster-registrar/source-namespace") == namespace)
                    .then_some("argocd-cluster-registrar")
            }
        }
        Kind::Crossplane => None,
    }
}
