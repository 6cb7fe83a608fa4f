//! The closed set of reasons on a GKECluster's conditions. Users alert on them, so none may change.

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
    /// The cluster runs, and its connection Secret is written.
    Running,
    /// The cluster matches the spec.
    Applied,
    /// Google is creating it.
    Creating,
    /// A change is under way; see `status.operation`.
    Updating,
    /// The deletion waits for the Secrets in `status.waitingFor`.
    StillRegistered,
    /// Google is deleting it.
    Deleting,
    /// Another operation is in the way.
    OperationBlocked,
    /// An operation ended with the error shown, and is tried again. A creation waits at least 5
    /// minutes.
    OperationFailed,
    /// Google's state is `ERROR`. Google deletes such a cluster by itself.
    ClusterError,
    /// Google's state is `DEGRADED`; the message says what to mend.
    Degraded,
    /// Google reports a state that this version does not know.
    UnknownState,
    /// The cluster was deleted elsewhere, and is not made again; delete the object and create it
    /// again. Or there is nothing to import.
    ClusterMissing,
    /// A cluster of this name exists, and is not this object's.
    NotOwned,
    /// The cluster differs from the spec in what cannot be changed.
    SpecMismatch,
    /// The endpoint that the spec names accepts no traffic.
    EndpointClosed,
    /// Another Secret has the connection Secret's name.
    SecretConflict,
    /// The provider is missing, names another project than before, or may not use
    /// `workloadIdentity`.
    ProviderInvalid,
    /// The key is missing or damaged, or Google does not accept it.
    CredentialsInvalid,
    /// The identity lacks the permission that the message names.
    PermissionDenied,
    /// A quota of the project is used up.
    QuotaExceeded,
    /// Google finds the request invalid, such as for an unknown version or network.
    RequestRefused,
    /// Google's API gave no usable answer.
    CloudUnavailable,
    /// A request to the hub failed.
    HubError,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn because(self, message: impl Into<String>) -> Outcome {
        Outcome { reason: self, message: message.into() }
    }

    /// Whether the condition that has this reason is True.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Running | Self::Applied)
    }

    /// Whether it ends by itself.
    pub fn is_progress(self) -> bool {
        use Reason::*;
        matches!(self, Creating | Updating | StillRegistered | Deleting | OperationBlocked)
    }
}

/// What a condition says. The message holds no credential.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub reason: Reason,
    pub message: String,
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_reason_is_documented() {
        let page = std::fs::read_to_string("docs/gke.md").unwrap();
        for reason in Reason::VARIANTS {
            assert!(page.contains(&format!("| `{}` |", reason.as_str())), "{reason:?}");
        }
    }
}
