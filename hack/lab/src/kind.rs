//! The kinds of object that tests address, and their paths on an API server.

use serde_json::Value;

use crate::object::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

pub const SECRET: Kind = namespaced("v1", "Secret", "secrets");
pub const CONFIG_MAP: Kind = namespaced("v1", "ConfigMap", "configmaps");
pub const NAMESPACE: Kind = global("v1", "Namespace", "namespaces");
pub const SERVICE: Kind = namespaced("v1", "Service", "services");
pub const SERVICE_ACCOUNT: Kind = namespaced("v1", "ServiceAccount", "serviceaccounts");
pub const POD: Kind = namespaced("v1", "Pod", "pods");
pub const EVENT: Kind = namespaced("v1", "Event", "events");
pub const DEPLOYMENT: Kind = namespaced("apps/v1", "Deployment", "deployments");
pub const LEASE: Kind = namespaced("coordination.k8s.io/v1", "Lease", "leases");
pub const CRD: Kind =
    global("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");

pub const ROLE: Kind = namespaced("rbac.authorization.k8s.io/v1", "Role", "roles");
pub const ROLE_BINDING: Kind =
    namespaced("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings");
pub const CLUSTER_ROLE: Kind =
    global("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles");
pub const CLUSTER_ROLE_BINDING: Kind =
    global("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings");

pub const VALIDATING_WEBHOOK: Kind = global(
    "admissionregistration.k8s.io/v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);
pub const MUTATING_WEBHOOK: Kind = global(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);

pub const REGISTRATION: Kind =
    namespaced("clusterwarden.io/v1alpha1", "ClusterRegistration", "clusterregistrations");
pub const GUARDRAIL: Kind = global("clusterwarden.io/v1alpha1", "Guardrail", "guardrails");

pub const GKE_CLUSTER: Kind = namespaced("clusterwarden.io/v1alpha1", "GKECluster", "gkeclusters");
pub const GCP_PROVIDER: Kind =
    namespaced("clusterwarden.io/v1alpha1", "GCPProvider", "gcpproviders");

pub const REPORT: Kind = namespaced("openreports.io/v1alpha1", "Report", "reports");
pub const POLICY_REPORT: Kind =
    namespaced("wgpolicyk8s.io/v1alpha2", "PolicyReport", "policyreports");

pub const CAPI_CLUSTER: Kind = namespaced("cluster.x-k8s.io/v1beta2", "Cluster", "clusters");
pub const CAPI_CLUSTER_V1BETA1: Kind =
    namespaced("cluster.x-k8s.io/v1beta1", "Cluster", "clusters");
pub const CLUSTER_PROFILE: Kind =
    namespaced("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", "clusterprofiles");
pub const CLUSTER_PROFILE_V1ALPHA2: Kind =
    namespaced("multicluster.x-k8s.io/v1alpha2", "ClusterProfile", "clusterprofiles");
pub const CROSSPLANE_GKE_CLUSTER: Kind =
    namespaced("container.gcp.m.upbound.io/v1beta1", "Cluster", "clusters");
pub const EKS_CLUSTER_AUTH: Kind =
    namespaced("eks.aws.m.upbound.io/v1beta1", "ClusterAuth", "clusterauths");
pub const EKS_CLUSTER_AUTH_CLUSTER_SCOPED: Kind =
    global("eks.aws.upbound.io/v1beta1", "ClusterAuth", "clusterauths");

/// A kind that clusterwarden has never heard of.
pub const ACME: Kind = namespaced("acme.example.com/v1", "Cluster", "clusters");
pub const APPLICATION: Kind = namespaced("argoproj.io/v1alpha1", "Application", "applications");
pub const APPLICATION_SET: Kind =
    namespaced("argoproj.io/v1alpha1", "ApplicationSet", "applicationsets");
pub const APP_PROJECT: Kind = namespaced("argoproj.io/v1alpha1", "AppProject", "appprojects");

const fn namespaced(api_version: &'static str, kind: &'static str, plural: &'static str) -> Kind {
    Kind { api_version, kind, plural, namespaced: true }
}

const fn global(api_version: &'static str, kind: &'static str, plural: &'static str) -> Kind {
    Kind { api_version, kind, plural, namespaced: false }
}

impl Kind {
    /// The path of the collection. An empty namespace means all of them.
    pub fn collection(self, namespace: &str) -> String {
        collection(self.api_version, if self.namespaced { namespace } else { "" }, self.plural)
    }

    /// The path of one object. A cluster-scoped kind ignores the namespace.
    pub fn path(self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(namespace))
    }
}

/// The collection that an object of any kind belongs to, going by English plurals.
#[track_caller]
pub(crate) fn collection_of(object: &Value) -> String {
    let (api_version, kind) = (text(object, "/apiVersion"), text(object, "/kind").to_lowercase());
    assert!(!api_version.is_empty() && !kind.is_empty(), "an object needs apiVersion and kind");
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    collection(api_version, text(object, "/metadata/namespace"), &plural)
}

fn collection(api_version: &str, namespace: &str, plural: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    match namespace {
        "" => format!("/{root}/{api_version}/{plural}"),
        _ => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
    }
}
