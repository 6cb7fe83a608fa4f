//! What can be told about a bearer token without asking its issuer.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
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
struct Times {
    exp: Option<f64>,
    iat: Option<f64>,
    nbf: Option<f64>,
}

fn payload<T: DeserializeOwned>(token: &str) -> Option<T> {
    let [_, payload, _] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?).ok()
}

/// The validity of a JWT that expires. The signature is not checked: only the issuer can.
pub fn validity(token: &str) -> Option<Validity> {
    let claims: Times = payload(token)?;
    let instant = |seconds: f64| Timestamp::from_second(seconds as i64).ok();
    Some(Validity {
        start: claims.nbf.or(claims.iat).and_then(instant),
        end: instant(claims.exp?)?,
    })
}

/// What a ServiceAccount's token says of the Secret that it ends with.
#[derive(Debug, PartialEq)]
pub struct Claims {
    pub namespace: String,
    pub secret: String,
    /// A legacy token has none, and so works with any Secret of that name.
    pub secret_uid: Option<String>,
    pub account_uid: String,
}

/// Reads a token that TokenRequest bound to a Secret, or a legacy one.
pub fn claims(token: &str) -> Option<Claims> {
    let all: serde_json::Value = payload(token)?;
    let text = |bound: &str, legacy: &str| {
        let bound = all["kubernetes.io"].pointer(bound);
        let claim = bound.or_else(|| all.get(format!("kubernetes.io/serviceaccount/{legacy}")))?;
        claim.as_str().map(String::from)
    };
    Some(Claims {
        namespace: text("/namespace", "namespace")?,
        secret: text("/secret/name", "secret.name")?,
        secret_uid: text("/secret/uid", "secret.uid"),
        account_uid: text("/serviceaccount/uid", "service-account.uid")?,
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
        payload::<Times>(inner.trim()).is_some()
            || [EKS_PREFIX, GOOGLE_PREFIX].iter().any(|prefix| inner.starts_with(prefix))
    })
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn jwt(claims: &Value) -> String {
        format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
    }

    pub fn legacy(namespace: &str, secret: &str) -> String {
        jwt(&json!({
            "kubernetes.io/serviceaccount/namespace": namespace,
            "kubernetes.io/serviceaccount/secret.name": secret,
            "kubernetes.io/serviceaccount/service-account.uid": "1",
        }))
    }

    #[test]
    fn both_kinds_of_token_name_their_secret() {
        let named = |secret_uid: Option<&str>| Claims {
            namespace: "argo".into(),
            secret: "token".into(),
            secret_uid: secret_uid.map(String::from),
            account_uid: "1".into(),
        };
        let bound = json!({"namespace": "argo", "secret": {"name": "token", "uid": "2"}, "serviceaccount": {"uid": "1"}});
        assert_eq!(claims(&jwt(&json!({"kubernetes.io": bound}))), Some(named(Some("2"))));
        assert_eq!(claims(&legacy("argo", "token")), Some(named(None)));
        assert_eq!(claims(&jwt(&json!({"sub": "someone"}))), None);
    }
}
