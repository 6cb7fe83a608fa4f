//! What can be told about a bearer token without asking its issuer.

use base64_simd::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::pem;
use super::validity::Validity;

/// EKS tokens are presigned requests, good for 15 minutes.
pub const EKS_PREFIX: &str = "k8s-aws-v1.";
/// Google's OAuth access tokens, good for an hour.
pub const GOOGLE_PREFIX: &str = "ya29.";

#[derive(Deserialize)]
struct Claims {
    exp: Option<f64>,
    iat: Option<f64>,
    nbf: Option<f64>,
}

pub fn payload<T: DeserializeOwned>(token: &str) -> Option<T> {
    let [_, payload, _] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode_to_vec(payload.trim_end_matches('=')).ok()?).ok()
}

/// The validity of a JWT that expires. The signature is not checked: only the issuer can.
pub fn validity(token: &str) -> Option<Validity> {
    let claims: Claims = payload(token)?;
    let instant = |seconds: f64| Timestamp::from_second(seconds as i64).ok();
    Some(Validity {
        start: claims.nbf.or(claims.iat).and_then(instant),
        end: instant(claims.exp?)?,
    })
}

/// Whether this is a token as `kubectl get secret -o yaml` shows it.
pub fn is_still_base64(token: &str) -> bool {
    // Every kind that we would know has a dot, and base64 has none.
    if token.contains('.') {
        return false;
    }
    let decoded = pem::decode_base64(token).and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.is_some_and(|inner| {
        payload::<Claims>(inner.trim()).is_some()
            || [EKS_PREFIX, GOOGLE_PREFIX].iter().any(|prefix| inner.starts_with(prefix))
    })
}
