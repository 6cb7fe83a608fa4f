//! Why a call to a workload cluster failed.

use std::error::Error;
use std::io;

use crate::api::{Problem, Reason};
use crate::k8s::client::Unusable;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("the server's name does not resolve")]
    Dns,
    #[error("nothing listens at the server's address")]
    Refused,
    #[error("the server did not answer in time")]
    Timeout,
    #[error("the connection to the server broke")]
    Network,
    #[error("{0}")]
    Tls(&'static str),
    #[error("the cluster does not accept the credential")]
    Unauthorized,
    /// The cluster has just issued the token, so something in front of it refuses.
    #[error("the server's address does not accept the token that the cluster issued")]
    TokenRefused,
    #[error("the credential may not {0}")]
    Forbidden(String),
    #[error("the server answered HTTP {0} when asked to {1}")]
    Status(u16, String),
    #[error("the cluster has no namespace {0}; create that first")]
    NoNamespace(String),
    #[error("the server does not answer as a Kubernetes API server")]
    NotKubernetes,
    #[error("the server's answer is far larger than the request calls for")]
    TooLarge,
    /// We did not dial.
    #[error("{0}")]
    Unusable(&'static str),
}

impl Failure {
    /// `doing` completes "may not ...". A server's own message could echo the credential, so
    /// only its status code is kept.
    pub fn of(error: &kube::Error, doing: &str) -> Self {
        match error {
            kube::Error::Api(status) => Self::of_status(status.code, doing),
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => Self::NotKubernetes,
            other => Self::of_transport(other).unwrap_or(Self::Network),
        }
    }

    pub(super) fn of_status(code: u16, doing: &str) -> Self {
        match code {
            401 => Self::Unauthorized,
            403 => Self::Forbidden(doing.to_owned()),
            code => Self::Status(code, doing.to_owned()),
        }
    }

    fn of_transport(error: &(dyn Error + 'static)) -> Option<Self> {
        if let Some(ours) = error.downcast_ref::<Self>() {
            return Some(ours.clone());
        }
        if let Some(tls) = error.downcast_ref::<rustls::Error>() {
            return Some(Self::Tls(describe_tls(tls)));
        }
        let Some(io) = error.downcast_ref::<io::Error>() else {
            return Self::of_transport(error.source()?);
        };
        match io.kind() {
            io::ErrorKind::ConnectionRefused => Some(Self::Refused),
            io::ErrorKind::TimedOut => Some(Self::Timeout),
            // `source` would skip the error that it wraps.
            _ => Self::of_transport(io.get_ref()?),
        }
    }

    /// Whether the server was reached and turned the credential away.
    pub fn is_about_credential(&self) -> bool {
        matches!(self, Self::Unauthorized | Self::Forbidden(_))
    }

    /// Whether the cluster cannot give what was asked of it, whoever asks.
    pub fn is_about_request(&self) -> bool {
        matches!(self, Self::NoNamespace(_) | Self::Status(400 | 422, _))
    }

    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Dns | Self::Refused | Self::Timeout | Self::Network)
    }
}

impl From<Unusable> for Failure {
    fn from(unusable: Unusable) -> Self {
        Self::Unusable(match unusable {
            Unusable::Setting(cause) => cause,
            Unusable::Plugin(_) => "a credential plugin is never run for a workload cluster",
        })
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::TokenRefused => Reason::TokenRefused.because(
                "the cluster issued a token that its address does not accept, so the token is not \
                 stored; behind a gateway that takes only its own tokens, set credentials: Copy",
            ),
            _ if failure.is_unreachable() => {
                Reason::ClusterUnreachable.because(format!("cannot reach the cluster: {failure}"))
            }
            _ => Reason::AccessFailed
                .because(format!("cannot set up access to the cluster: {failure}")),
        }
    }
}

fn describe_tls(error: &rustls::Error) -> &'static str {
    use rustls::CertificateError as Certificate;
    match error {
        rustls::Error::InvalidCertificate(cause) => match cause {
            Certificate::UnknownIssuer | Certificate::BadSignature => {
                "the CA did not issue the server's certificate"
            }
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => {
                "the server's certificate is for another name"
            }
            Certificate::Expired | Certificate::ExpiredContext { .. } => {
                "the server's certificate has expired"
            }
            _ => "the server's certificate is not valid",
        },
        rustls::Error::AlertReceived(_) => "the server refused the handshake",
        _ => "the server does not speak TLS",
    }
}
