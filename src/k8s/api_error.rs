//! Errors from the Kubernetes client, in a form that is safe to show.

use std::error::Error;

use crate::api::{Problem, Reason};

/// The client's own `Display` can quote a response body or a proxy's password.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("{} (HTTP {})", status.message, status.code),
        kube::Error::SerdeError(_) => "the server's answer is not the object expected".into(),
        kube::Error::ProxyProtocolUnsupported { .. }
        | kube::Error::ProxyProtocolDisabled { .. } => "the proxy's scheme is not supported".into(),
        other => {
            let causes = std::iter::successors(Some(other as &dyn Error), |&cause| cause.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
    }
}

/// The HTTP status with which the server refused, if it answered.
pub fn status(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Someone else's write came first.
pub fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_conflict() || status.is_already_exists())
}

impl From<kube::Error> for Problem {
    fn from(error: kube::Error) -> Self {
        // This is how our own webhook, and the API server's validation, refuse.
        let reason =
            if status(&error) == Some(422) { Reason::PolicyDenied } else { Reason::HubError };
        Self { is_race: is_conflict(&error), ..reason.because(describe(&error)) }
    }
}
