//! What a probe finds, and what to do about each result.

use serde::Serialize;

use super::Failure;

/// Users alert on these, as reasons of `Connected` and as metric labels, so none may change.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    strum::IntoStaticStr,
    strum::VariantArray,
    strum::EnumMessage,
)]
#[serde(into = "&'static str")]
pub enum State {
    /// The cluster accepts the credential, and the credential has rights.
    #[strum(message = "Nothing")]
    Connected,
    /// The server answers, but its exec or cloud credential is never run. The in-cluster address is
    /// not dialled.
    #[strum(message = "Look at the cluster's status in Argo CD")]
    Unverified,
    /// The address is not dialled: it is link-local, plain HTTP, an EKS ARN or an agent's
    /// placeholder, or the config cannot be read. From a workstation, so is a name such as `*.svc`.
    #[strum(message = "Look at the cluster's status in Argo CD")]
    NotProbed,
    /// The server's name does not resolve.
    #[strum(message = "Correct the server, or its DNS record")]
    #[strum(serialize = "DNSFailed")]
    Dns,
    /// Nothing listens on the port.
    #[strum(message = "Check the port, and that the cluster's API server runs")]
    Refused,
    /// The server did not answer in time.
    #[strum(message = "Check firewalls and authorised networks")]
    Timeout,
    /// There is no route, or the connection broke.
    #[strum(message = "Check the network and any proxy")]
    Unreachable,
    /// The TLS handshake failed.
    #[strum(message = "Correct `caData` or `serverName`, as the message says")]
    #[strum(serialize = "TLSFailed")]
    Tls,
    /// The token or client certificate is past its end.
    #[strum(message = "Renew it in the source, or run `clusterwarden add --upsert`")]
    Expired,
    /// The cluster does not accept the credential.
    #[strum(
        message = "A minted token is replaced by itself. For a cluster that you added, run `clusterwarden add --upsert`"
    )]
    Unauthorized,
    /// The cluster accepts the credential, which may list nothing.
    #[strum(message = "Restore the account's role binding")]
    Forbidden,
    /// The server answered with an error or a redirect, or is not Kubernetes.
    #[strum(message = "Check that the server is the API server's own address")]
    BadResponse,
}

impl State {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether Argo CD can connect, if we can tell.
    pub fn verdict(self) -> Option<bool> {
        match self {
            Self::Connected => Some(true),
            Self::Unverified | Self::NotProbed => None,
            _ => Some(false),
        }
    }

    pub fn is_failure(self) -> bool {
        self.verdict() == Some(false)
    }

    /// Whether it passed every test that is open to us.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Connected | Self::Unverified)
    }

    pub(super) fn because(self, message: impl Into<String>) -> Connectivity {
        Connectivity { state: self, message: message.into(), version: None }
    }
}

/// The message repeats nothing that the server said, and stays the same while the cause does.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Connectivity {
    pub state: State,
    pub message: String,
    #[serde(skip)]
    pub version: Option<String>,
}

impl From<Failure> for Connectivity {
    fn from(failure: Failure) -> Self {
        let state = match failure {
            Failure::Dns => State::Dns,
            Failure::Refused => State::Refused,
            Failure::Timeout => State::Timeout,
            Failure::Network => State::Unreachable,
            Failure::Tls(_) => State::Tls,
            Failure::Unauthorized | Failure::TokenRefused => State::Unauthorized,
            Failure::Forbidden(_) => State::Forbidden,
            Failure::Status(..)
            | Failure::NoNamespace(_)
            | Failure::NotKubernetes
            | Failure::TooLarge => State::BadResponse,
            Failure::Unusable(_) => State::NotProbed,
        };
        state.because(failure.to_string())
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_state_is_documented() {
        let page = std::fs::read_to_string("docs/reasons.md").unwrap();
        for state in State::VARIANTS {
            assert!(page.contains(&format!("| `{}` |", state.as_str())), "{state:?}");
        }
    }
}
