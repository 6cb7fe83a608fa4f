//! The closed set of reasons on a GKECluster's conditions. Users alert on them, so none may change.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
pub enum Reason {
    Running,
    Applied,
    Creating,
    Updating,
    StillRegistered,
    Deleting,
    OperationBlocked,
    OperationFailed,
    ClusterError,
    Degraded,
    UnknownState,
    ClusterMissing,
    NotOwned,
    SpecMismatch,
    EndpointClosed,
    SecretConflict,
    ProviderInvalid,
    CredentialsInvalid,
    PermissionDenied,
    QuotaExceeded,
    RequestRefused,
    CloudUnavailable,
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
