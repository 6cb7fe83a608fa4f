//! The closed set of reasons on the `Ready` condition. Users alert on them, so none may change.

use crate::remote::Failure;
use crate::runtime::api_error;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray)]
pub enum Reason {
    Registered,
    Observed,
    Suspended,
    Paused,
    Ignored,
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
        Problem { reason: self, message: message.into() }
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
}

const RACE: &str = "another writer changed the object first";

impl Problem {
    pub fn is_race(&self) -> bool {
        self.message == RACE
    }
}

impl From<kube::Error> for Problem {
    fn from(error: kube::Error) -> Self {
        let reason = match api_error::status(&error) {
            // How our own webhook, and the API server's validation, refuse.
            Some(422) => Reason::PolicyDenied,
            Some(409) => return Reason::HubError.because(RACE),
            _ => Reason::HubError,
        };
        reason.because(api_error::describe(&error))
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        if failure.is_unreachable() {
            Reason::ClusterUnreachable.because(format!("cannot reach the cluster: {failure}"))
        } else {
            Reason::AccessFailed.because(format!("cannot set up access to the cluster: {failure}"))
        }
    }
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
