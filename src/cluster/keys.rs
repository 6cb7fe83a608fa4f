//! Label and annotation keys. Users store these, so none may change.

/// The label that makes a Secret a cluster to Argo CD, with the value [`TYPE_CLUSTER`].
pub const TYPE: &str = "argocd.argoproj.io/secret-type";
pub const TYPE_CLUSTER: &str = "cluster";
pub const CLUSTER_SELECTOR: &str = "argocd.argoproj.io/secret-type=cluster";
pub const SKIP_RECONCILE: &str = "argocd.argoproj.io/skip-reconcile";
/// argocd-agent's label on the Secret of each agent.
pub const AGENT_NAME: &str = "argocd-agent.argoproj-labs.io/agent-name";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub const MANAGED_BY: &str = "clusterwarden.io/managed-by";
pub const REGISTRATION: &str = "clusterwarden.io/registration";
pub const RECORD: &str = "clusterwarden.io/record";
pub const PROTECTED: &str = "clusterwarden.io/protected";
pub const REPLACES: &str = "clusterwarden.io/replaces";
pub const PAUSED: &str = "clusterwarden.io/paused";
pub const RELEASE: &str = "clusterwarden.io/release";
/// On a generated Secret: names the token Secret whose token is to be replaced.
pub const ROTATE: &str = "clusterwarden.io/rotate";
/// On the leader's Lease: the version of clusterwarden that holds it.
pub const VERSION: &str = "clusterwarden.io/version";
pub const ADOPT: &str = "clusterwarden.io/adopt";
pub const GRANT: &str = "clusterwarden.io/grant";
pub const HUB: &str = "clusterwarden.io/hub";
pub const CLUSTER_SECRET: &str = "clusterwarden.io/cluster-secret";
pub const IGNORE: &str = "clusterwarden.io/ignore";
/// On the policy's ConfigMap: the image that the policy is for.
pub const IMAGE: &str = "clusterwarden.io/image";
pub const REGISTER: &str = "clusterwarden.io/register";

/// The value of [`MANAGED_BY`] on a generated Secret.
pub const MANAGED_BY_US: &str = "clusterwarden";
pub const PROGRAM: &str = "clusterwarden";
/// The controller that our Events name.
pub const CONTROLLER: &str = "clusterwarden";
pub const FIELD_MANAGER: &str = "clusterwarden";
pub const LEADER_LEASE: &str = "clusterwarden";
/// For a webhook whose reconciler runs in another process, and needs the other Lease.
pub const WEBHOOK_LEASE: &str = "clusterwarden-webhook";
pub const GKE_LEASE: &str = "clusterwarden-gke";
pub const POLICY_CONFIG_MAP: &str = "clusterwarden";
pub const LAST_GOOD_CONFIG_MAP: &str = "clusterwarden-last-good-policy";
/// The key of the policy in its ConfigMap.
pub const POLICY_FILE: &str = "policy.yaml";
pub const CERTIFICATE_SECRET: &str = "clusterwarden-tls";
/// The chart's default for the group whose writes skip the webhooks.
pub const BREAK_GLASS_GROUP: &str = "clusterwarden:break-glass";
pub const SERVICE: &str = "clusterwarden";
/// Names both the ValidatingWebhookConfiguration and the MutatingWebhookConfiguration.
pub const WEBHOOK_CONFIGURATION: &str = "clusterwarden";
/// The value of [`MANAGED_BY`] on a Secret whose creation we did not see.
pub const UNKNOWN_MANAGER: &str = "unknown";

/// Annotations that programs keep for themselves, and that no list of changes needs to name.
pub const BOOKKEEPING: &[&str] = &[RECORD, REGISTRATION, GRANT, LAST_APPLIED];

/// Annotations in which deployment tools keep a copy of the whole object, credentials included.
pub const OBJECT_COPIES: &[&str] = &[
    LAST_APPLIED,
    "banzaicloud.com/last-applied",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
];
