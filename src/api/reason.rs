//! The closed set of reasons on the `Ready` condition. Users alert on them, so none may change.
//!
//! `explain` and the reference print the comment of each, and its `message` as the next step.

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
pub enum Reason {
    /// Every Secret is as it should be.
    #[strum(message = "Nothing")]
    Registered,
    /// The registration is in observe mode, so nothing is written.
    #[strum(
        message = "Read `status.plan`. To apply it, set `registration.mode: apply` in the policy"
    )]
    Observed,
    /// `spec.suspend` is set.
    #[strum(message = "Remove `spec.suspend`")]
    Suspended,
    /// The Secret is annotated `clusterwarden.io/paused`.
    #[strum(message = "Run `clusterwarden resume`")]
    Paused,
    /// The source is labelled `clusterwarden.io/ignore`. Its Secret is retained.
    #[strum(message = "To follow the source again, remove the label")]
    Ignored,
    /// A registration that you wrote for the same source has the Secret.
    #[strum(message = "Delete this discovered registration")]
    Superseded,
    /// A field of the registration is not valid.
    #[strum(message = "Correct the field that the message names")]
    SpecInvalid,
    /// The source, or its CRD, does not exist.
    #[strum(
        message = "Create the source in the registration's namespace, or correct `spec.source`"
    )]
    SourceNotFound,
    /// The source has no control plane, address or Secret yet.
    #[strum(message = "Wait. If it takes long, look at the source's own status")]
    SourceNotReady,
    /// The source is being deleted.
    #[strum(message = "Nothing. The Secret is removed after the grace period")]
    SourceDeleting,
    /// The source's kubeconfig cannot be read, or is ambiguous.
    #[strum(
        message = "Correct the kubeconfig, or choose its `key` and `context` in `spec.source.secret`"
    )]
    SourceInvalid,
    /// The source asks to run a program, read a file or another namespace, or impersonate a user.
    /// Or it names the hub's own address.
    #[strum(
        message = "Give the source a token or a client certificate. For the hub, set `allowInCluster` in the policy"
    )]
    SourceRefused,
    /// The source holds no token or client certificate.
    #[strum(message = "Add a credential to the source, or set `credentials: Cloud`")]
    NoCredential,
    /// Argo CD's cloud identity is not approved for this server.
    #[strum(message = "List the server under `registration.cloud.servers` in the policy")]
    CloudRefused,
    /// A limit of the namespace's tenant forbids the registration.
    #[strum(message = "Stay within the limit, or have it changed under `tenants` in the policy")]
    TenantRefused,
    /// The source's CA does not verify `spec.server`.
    #[strum(message = "Correct `spec.server`, or add its name to the cluster's certificate")]
    ServerUnverified,
    /// The Secret would break the rules that the message names.
    #[strum(
        message = "Apply each fix in the source or the registration, or exempt the Secret in the policy"
    )]
    PolicyDenied,
    /// Another Secret has this server, name or inventory member.
    #[strum(
        message = "Keep one of the two. To keep a hand-written Secret, hand it over with `clusterwarden adopt`"
    )]
    Duplicate,
    /// A Secret of the same name is not this registration's.
    #[strum(message = "Set `spec.name`, or hand the Secret over with `clusterwarden adopt`")]
    Conflict,
    /// A change would affect Applications, and waits for a person. Credentials still rotate.
    #[strum(message = "Run the command in the message, or undo the change in the source")]
    ChangeHeld,
    /// The workload cluster does not answer. It is retried with backoff.
    #[strum(message = "Check the cluster, and the route to it from clusterwarden's Pods")]
    ClusterUnreachable,
    /// The workload cluster answers, but the account or token cannot be set up.
    #[strum(message = "Give the source's credential the rights that the message names")]
    AccessFailed,
    /// The cluster issued a token that its address does not accept.
    #[strum(message = "Behind a gateway, set `credentials: Copy`")]
    TokenRefused,
    /// The policy requires a working connection before the first Secret.
    #[strum(message = "Repair the connection, or turn `probe.required` off")]
    NotConnected,
    /// A call to the hub's API server failed. It is retried with backoff.
    #[strum(message = "If it lasts, run `clusterwarden doctor`")]
    HubError,
    /// The invitation is open.
    #[strum(
        message = "Run `clusterwarden join` on the cluster. `clusterwarden rm` withdraws the invitation"
    )]
    AwaitingJoin,
    /// A cluster has joined, and waits for approval.
    #[strum(message = "Ask the joiner for the digest, and run `clusterwarden approve`")]
    AwaitingApproval,
    /// No cluster joined in time.
    #[strum(message = "Run `clusterwarden rm`, and invite again")]
    InvitationExpired,
    /// The invitation's inbox Secret was deleted.
    #[strum(message = "Run `clusterwarden rm`, and invite again")]
    InvitationClosed,
    /// Neither the invitation nor the policy gives the hub's address.
    #[strum(message = "Set `join.hubURL` in the policy, or pass `--hub-url` to `invite`")]
    HubAddressMissing,
    /// The hub refuses to make or remove the invitation's objects. It is retried with backoff.
    #[strum(message = "Check the chart's `join.enabled`")]
    RBACFailed,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: self, message: message.into(), is_race: false }
    }

    /// Whether trying again can help even though nothing that we watch has changed.
    pub fn is_transient(self) -> bool {
        use Reason::*;
        matches!(
            self,
            ServerUnverified
                | PolicyDenied
                | Duplicate
                | Conflict
                | ClusterUnreachable
                | AccessFailed
                | TokenRefused
                | NotConnected
                | HubError
                | RBACFailed
        )
    }

    /// Whether it is an ordinary stage of life, which nobody has to act on.
    pub fn is_normal(self) -> bool {
        use Reason::*;
        matches!(
            self,
            Registered
                | Observed
                | Suspended
                | Paused
                | Ignored
                | Superseded
                | SourceNotReady
                | SourceDeleting
                | AwaitingJoin
                | AwaitingApproval
        )
    }
}

/// Why a registration is not ready. The message says what to do, and holds no credential.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
    /// Another writer came first. That is no news, and the retry will tell the real outcome.
    pub is_race: bool,
}
