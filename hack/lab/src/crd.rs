//! Other projects' CRDs.
//!
//! `tests/crds` has schemaless stand-ins. To test against the real schemas, put them in a folder
//! under the names below and set `CLUSTERWARDEN_UPSTREAM_CRDS` to it.

use std::path::PathBuf;

use serde_json::json;

use crate::{Api, Kind, kind, repository, until};

/// Two versions of one kind cannot be installed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crd {
    CapiCluster,
    CapiClusterV1beta1,
    ClusterProfile,
    ClusterProfileV1alpha2,
    GkeCluster,
    EksClusterAuth,
    EksClusterAuthClusterScoped,
    Application,
    ApplicationSet,
    AppProject,
    Report,
    PolicyReport,
}

impl Crd {
    pub const ARGO_CD: &[Self] = &[Self::Application, Self::ApplicationSet, Self::AppProject];

    /// Every source of clusters, at its usual version.
    pub const SOURCES: &[Self] = &[
        Self::CapiCluster,
        Self::ClusterProfile,
        Self::GkeCluster,
        Self::EksClusterAuth,
        Self::EksClusterAuthClusterScoped,
    ];

    pub fn kind(self) -> Kind {
        self.describe().0
    }

    /// The kind, the stand-in's file name, and the upstream file's.
    fn describe(self) -> (Kind, &'static str, &'static str) {
        match self {
            Self::CapiCluster => (kind::CAPI_CLUSTER, "capi-cluster", "capi-cluster-v1.14.0"),
            Self::CapiClusterV1beta1 => {
                (kind::CAPI_CLUSTER_V1BETA1, "capi-cluster-v1beta1", "capi-cluster-v1.10.10")
            }
            Self::ClusterProfile => {
                (kind::CLUSTER_PROFILE, "clusterprofile", "clusterprofile-v0.1.2")
            }
            Self::ClusterProfileV1alpha2 => (
                kind::CLUSTER_PROFILE_V1ALPHA2,
                "clusterprofile-v1alpha2",
                "clusterprofile-v1alpha2",
            ),
            Self::GkeCluster => (
                kind::CROSSPLANE_GKE_CLUSTER,
                "crossplane-gke-cluster",
                "crossplane-gke-cluster-namespaced-v3.0.0",
            ),
            Self::EksClusterAuth => (
                kind::EKS_CLUSTER_AUTH,
                "crossplane-eks-clusterauth",
                "crossplane-eks-clusterauth-namespaced-v2.6.0",
            ),
            Self::EksClusterAuthClusterScoped => (
                kind::EKS_CLUSTER_AUTH_CLUSTER_SCOPED,
                "crossplane-eks-clusterauth-clusterscoped",
                "crossplane-eks-clusterauth-clusterscoped-v2.6.0",
            ),
            Self::Application => {
                (kind::APPLICATION, "argocd-application", "argocd-application-v3.4.3")
            }
            Self::ApplicationSet => {
                (kind::APPLICATION_SET, "argocd-applicationset", "argocd-applicationset-v3.4.3")
            }
            Self::AppProject => {
                (kind::APP_PROJECT, "argocd-appproject", "argocd-appproject-v3.4.3")
            }
            Self::Report => (kind::REPORT, "openreports-report", "openreports-report"),
            Self::PolicyReport => {
                (kind::POLICY_REPORT, "wgpolicy-policyreport", "wgpolicy-policyreport")
            }
        }
    }

    fn file(self) -> PathBuf {
        let (_, stand_in, upstream) = self.describe();
        upstream_crd(upstream)
            .unwrap_or_else(|| repository().join(format!("tests/crds/{stand_in}.yaml")))
    }
}

/// The real CRD of this name, if the tests have been given it.
pub fn upstream_crd(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("CLUSTERWARDEN_UPSTREAM_CRDS")?;
    Some(repository().join(folder).join(format!("{name}.yaml"))).filter(|file| file.exists())
}

/// Installs a CRD that accepts any object.
#[track_caller]
pub fn install_schemaless(api: &Api, kind: Kind) {
    let (group, version) = kind.api_version.split_once('/').expect("a CRD has a group");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "names": {"kind": kind.kind, "plural": kind.plural},
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": format!("{}.{group}", kind.plural)});
    api.apply(&json!({"apiVersion": kind::CRD.api_version, "kind": kind::CRD.kind, "metadata": metadata, "spec": spec})).ok();
    await_served(api, kind);
}

#[track_caller]
pub fn await_served(api: &Api, kind: Kind) {
    until("the kind is served", || api.request("GET", &kind.collection(""), None).is_ok());
}

/// Applies manifests, and waits until every CRD is served.
#[track_caller]
pub(crate) fn install(admin: &Api, crds: &[Crd], manifests: &[PathBuf]) {
    let files = crds.iter().map(|crd| crd.file()).chain(manifests.iter().cloned());
    let flags: Vec<String> = files.map(|file| format!("--filename={}", file.display())).collect();
    if flags.is_empty() {
        return;
    }
    // Client-side apply cannot hold the largest CRDs in its annotation.
    let mut args = vec!["apply", "--server-side", "--validate=false"];
    args.extend(flags.iter().map(String::as_str));
    admin.kubectl(&args, "").ok();

    until("every CRD is established", || {
        admin.list(kind::CRD, "").iter().all(|crd| {
            let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|it| it["type"] == "Established" && it["status"] == "True")
        })
    });
}
