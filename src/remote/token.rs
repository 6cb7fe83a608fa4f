//! Tokens for an account. Each hangs on a Secret of its own, and dies when that is deleted.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use super::Failure;
use super::access::{NAMESPACE, account_name, delete, ensure_object, metadata, token_secret_name};
use crate::cluster::record::Grant;
use crate::cluster::{RawSecret, Redacted, token};

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
const POLL: Duration = Duration::from_millis(25);
const POLLS: u32 = 16;

/// A token that never expires, which the cluster's controller manager fills in.
pub async fn lasting(
    client: &Client,
    grant: &Grant,
    account: &ServiceAccount,
) -> Result<Redacted<String>, Failure> {
    let (api, name) =
        (Api::<Secret>::namespaced(client.clone(), NAMESPACE), token_secret_name(grant));
    let uid = account.uid().unwrap_or_default();
    let mut wanted = Secret {
        metadata: metadata(&name, Some(grant)),
        type_: Some("kubernetes.io/service-account-token".into()),
        ..Secret::default()
    };
    wanted
        .annotations_mut()
        .extend([(ACCOUNT_NAME.into(), account.name_any()), (ACCOUNT_UID.into(), uid.clone())]);
    for poll in 1..=POLLS {
        let found = RawSecret::from(ensure_object(&api, wanted.clone(), |_| false).await?);
        if found.annotation(ACCOUNT_UID) != Some(&uid) {
            // The account was deleted and made again, so this token is dead.
            delete(&api, &name).await?;
        } else if !found.bytes("token").is_empty() {
            return Ok(found.text("token").into_owned().into());
        }
        tokio::time::sleep(POLL * poll).await;
    }
    Err(Failure::Unusable(
        "its controller manager has not filled in the token Secret; set tokenTTL if it never does",
    ))
}

pub async fn expiring(
    client: &Client,
    grant: &Grant,
    account: &ServiceAccount,
    ttl: Duration,
    current: Option<&Redacted<String>>,
) -> Result<Redacted<String>, Failure> {
    let anchor =
        Secret { metadata: metadata(&token_secret_name(grant), Some(grant)), ..Secret::default() };
    let anchor =
        ensure_object(&Api::namespaced(client.clone(), NAMESPACE), anchor, |_| false).await?;
    // A token dies with the account or Secret that it was issued for, even if one of that name is back.
    let still_bound = |token: &str| bindings(token) == account.uid().zip(anchor.uid());
    match current {
        Some(token)
            if still_bound(token.expose()) && renewal_time(token, ttl) > Timestamp::now() =>
        {
            Ok(token.clone())
        }
        _ => renew(client, grant, ttl).await,
    }
}

/// The UIDs of the account and the Secret that a token is bound to.
fn bindings(token: &str) -> Option<(String, String)> {
    let claims: serde_json::Value = token::payload(token)?;
    let uid = |kind: &str| claims["kubernetes.io"][kind]["uid"].as_str().map(String::from);
    uid("serviceaccount").zip(uid("secret"))
}

/// Asks for a new token. An account may do this for itself.
pub async fn renew(
    client: &Client,
    grant: &Grant,
    ttl: Duration,
) -> Result<Redacted<String>, Failure> {
    let anchor = BoundObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Secret".into()),
        name: Some(token_secret_name(grant)),
        uid: None,
    };
    let spec = TokenRequestSpec {
        bound_object_ref: Some(anchor),
        expiration_seconds: Some(ttl.as_secs() as i64),
        ..TokenRequestSpec::default()
    };
    let request = TokenRequest { spec, ..TokenRequest::default() };
    let (api, account) =
        (Api::<ServiceAccount>::namespaced(client.clone(), NAMESPACE), account_name(grant));
    let issued = api.create_token_request(&account, &PostParams::default(), &request).await;
    let issued =
        issued.map_err(|error| Failure::of(&error, &format!("request a token for {account}")))?;
    let token: Option<String> = issued.status.and_then(|status| status.token.into());
    token
        .filter(|token| token::validity(token).is_some())
        .map(Redacted::from)
        .ok_or(Failure::NotKubernetes)
}

/// Two thirds into the life that the server granted, which can be shorter than we asked for.
/// A token that outlives `ttl` was issued under an earlier setting, and is due at once.
pub fn renewal_time(token: &Redacted<String>, ttl: Duration) -> Timestamp {
    let due = token::validity(token.expose()).and_then(|validity| {
        let life = validity
            .lifetime()
            .filter(|life| life.unsigned_abs() <= ttl + Duration::from_mins(1))?;
        validity.end.checked_sub(life / 3).ok()
    });
    due.unwrap_or(Timestamp::UNIX_EPOCH)
}

/// How long the successor of an expiring token should live. A mistake in the setting must not end
/// its renewal, so without one it is as long again.
pub fn next_life(token: &Redacted<String>, asked: Option<Duration>) -> Option<Duration> {
    let validity = token::validity(token.expose())?;
    asked.or_else(|| Some(validity.lifetime()?.unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renews_by_what_was_granted_not_by_what_was_asked() {
        let claims = base64_simd::URL_SAFE_NO_PAD.encode_to_string(r#"{"iat":1000,"exp":4600}"#);
        let an_hour = Redacted::from(format!("e30.{claims}.c2ln"));
        assert_eq!(renewal_time(&an_hour, Duration::from_hours(720)).as_second(), 3400);
        assert_eq!(renewal_time(&an_hour, Duration::from_mins(10)), Timestamp::UNIX_EPOCH);
        assert_eq!(next_life(&an_hour, None), Some(Duration::from_hours(1)));
        assert_eq!(next_life(&"lasting".to_owned().into(), Some(Duration::MAX)), None);
    }
}
