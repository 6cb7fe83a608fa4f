//! Sorts Google's errors into reasons, with messages that are safe to show.

use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Code;

use crate::api::gke::{Outcome, Reason};
use crate::cluster::{text, token};

const MAX_MESSAGE_CHARS: usize = 600;
/// Single words would also match the names of the user's own clusters and networks.
const BUSY_PHRASES: [&str; 6] = [
    "incompatible operation",
    "another operation",
    "operation operation-",
    "operation is in progress",
    "is currently being",
    "please wait",
];
/// How every JWT starts.
const JWT_PREFIX: &str = "eyJ";

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub outcome: Outcome,
    /// Google refused the request, so it had no effect and never will.
    pub is_refusal: bool,
}

impl From<Outcome> for Failure {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, is_refusal: false }
    }
}

/// Only Google's own NOT_FOUND counts. A proxy's 404 has no such body.
pub fn is_not_found(error: &Error) -> bool {
    error.status().is_some_and(|status| status.code == Code::NotFound)
}

/// `doing` completes "cannot …". The error's own `Display` can quote a body or a key.
pub fn classify(doing: &str, error: &Error) -> Failure {
    let http = error.http_status_code();
    let message = error.status().map(|status| safe_text(&status.message));
    let says = |word| message.as_ref().is_some_and(|it| it.to_lowercase().contains(word));
    let is_busy = BUSY_PHRASES.into_iter().any(says);
    // Google gives a quota the code of a permission, and a busy cluster that of a bad request.
    let reason = match http.filter(|_| message.is_some()) {
        _ if error.is_authentication() => Reason::CredentialsInvalid,
        Some(401) => Reason::CredentialsInvalid,
        Some(403) if says("quota") && !says("permission") => Reason::QuotaExceeded,
        Some(403) => Reason::PermissionDenied,
        Some(429) => Reason::QuotaExceeded,
        Some(400) if is_busy => Reason::OperationBlocked,
        Some(409 | 412) => Reason::OperationBlocked,
        Some(400 | 404) => Reason::RequestRefused,
        _ => Reason::CloudUnavailable,
    };
    let cause = match (message, http) {
        (Some(message), _) if !message.is_empty() => message,
        (_, Some(code)) => format!("the answer was HTTP {code}, and not from Google's API"),
        _ if error.is_authentication() => "the credentials give no token".into(),
        _ if error.is_timeout() => "Google's API did not answer in time".into(),
        _ if error.is_deserialization() => "the answer was not from Google's API".into(),
        _ => "the connection to Google's API failed".into(),
    };
    Failure {
        outcome: reason.because(format!("cannot {doing}: {cause}")),
        // A 409 can be about an earlier request of ours.
        is_refusal: error.is_connect() || (reason != Reason::CloudUnavailable && http != Some(409)),
    }
}

/// The reason for an operation that ended with this error.
pub fn reason_of_operation(error: &str) -> Reason {
    let is_quota = error.to_lowercase().contains("quota");
    if is_quota { Reason::QuotaExceeded } else { Reason::OperationFailed }
}

/// Text from the other end, which may be a proxy that repeats our request's token.
pub fn safe_text(text: &str) -> String {
    let is_token = |word: &str| word.contains(JWT_PREFIX) || word.contains(token::GOOGLE_PREFIX);
    let words = text.split_whitespace().map(|it| if is_token(it) { "[redacted]" } else { it });
    let joined = words.collect::<Vec<_>>().join(" ");
    text::shorten(&text::printable(&joined), MAX_MESSAGE_CHARS).into_owned()
}

#[cfg(test)]
mod tests {
    use google_cloud_gax::error::rpc::Status;

    use super::*;

    fn googles(http: u16, code: Code, message: &str) -> Error {
        let status = Status::default().set_code(code).set_message(message);
        Error::service_with_http_metadata(status, Some(http), None)
    }

    #[test]
    fn each_error_has_its_reason_and_only_a_refusal_is_sure_to_have_done_nothing() {
        use Reason::*;
        for (http, message, reason, is_refusal) in [
            (400, "Cluster.name must start with a letter", RequestRefused, true),
            (400, "Cluster is running incompatible operation operation-1", OperationBlocked, true),
            (400, "Cluster is currently being created", OperationBlocked, true),
            (400, "Network \"operations\" is not currently supported", RequestRefused, true),
            (403, "Required a permission for clusters/quota", PermissionDenied, true),
            (401, "Request had invalid credentials", CredentialsInvalid, true),
            (403, "Required \"container.clusters.create\" permission", PermissionDenied, true),
            (403, "Insufficient regional quota to satisfy request: CPUS", QuotaExceeded, true),
            (404, "Not found: network x", RequestRefused, true),
            (409, "Already exists", OperationBlocked, false),
            (429, "Too many requests", QuotaExceeded, true),
            (500, "Internal error", CloudUnavailable, false),
        ] {
            let outcome = reason.because(format!("cannot go: {message}"));
            let error = googles(http, Code::Unknown, message);
            assert_eq!(classify("go", &error), Failure { outcome, is_refusal });
        }
    }

    #[test]
    fn only_googles_own_answer_says_that_something_is_gone() {
        let proxys = Error::http(404, Default::default(), "<html>Bearer eyJhbGc</html>".into());
        assert!(is_not_found(&googles(404, Code::NotFound, "")));
        assert!(!is_not_found(&googles(404, Code::Unknown, "")) && !is_not_found(&proxys));
        let message = "cannot go: the answer was HTTP 404, and not from Google's API";
        assert_eq!(classify("go", &proxys), Reason::CloudUnavailable.because(message).into());
    }

    #[test]
    fn a_token_in_a_message_is_not_repeated() {
        let message = "bad header \"Bearer eyJhbGc.e30.c2ln\",\n or token=ya29.abc";
        assert_eq!(safe_text(message), "bad header \"Bearer [redacted] or [redacted]");
    }
}
