//! The closed set of reasons on the `Ready` condition. Users alert on them, so none may change.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
pub enum Reason {
    Registered,
    Observed,
    Suspended,
    Paused,
    Ignored,
    Superseded,
    SpecInvalid,
    SourceNotFound,
    SourceNotReady,
    SourceDeleting,
    SourceInvalid,
    SourceRefused,
    NoCredential,
    CloudRefused,
    TenantRefused,
    ServerUnverified,
    PolicyDenied,
    Duplicate,
    Conflict,
    ChangeHeld,
    ClusterUnreachable,
    AccessFailed,
    TokenRefused,
    NotConnected,
    HubError,
    AwaitingJoin,
    AwaitingApproval,
    InvitationExpired,
    InvitationClosed,
    HubAddressMissing,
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

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_reason_is_documented() {
        let page = std::fs::read_to_string("docs/registration.md").unwrap();
        for reason in Reason::VARIANTS {
            assert!(page.contains(&format!("| `{}` |", reason.as_str())), "{reason:?}");
        }
    }
}
