//! Makes tokens, and finds the one that a grant already has.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{BoundObjectReference, TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};

use super::{Token, Untried, renewal, secrets};
use crate::cluster::grant::Grant;
use crate::cluster::{Metadata, RawSecret, Redacted, token};
use crate::k8s::backoff::Backoff;
use crate::workload::account::{self, Request, failed};
use crate::workload::{Failure, rights};

const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
/// Together the polls take up to 6.6 s, which leaves their answers time within the caller's deadline.
const POLL: Backoff = Backoff { first: Duration::from_millis(25), longest: Duration::from_secs(1) };
const POLLS: u32 = 11;

/// The same account, with a token Secret that has never existed.
pub fn with_new_name(grant: &Grant) -> Grant {
    Grant {
        suffix: Some(format!("{:012x}", fastrand::u64(..1 << 48))),
        renewal: None,
        minted: None,
        ..grant.clone()
    }
}

/// An administrator's client, and the access to set up with it.
pub struct Issuer<'a> {
    pub admin: &'a Client,
    pub request: &'a Request,
}

/// What a cluster has for a token that a Secret records.
pub enum Found {
    /// The cluster has the token, and it is not due.
    Same,
    /// The token was due, or was edited on the hub, and this one takes its place.
    Other(Box<Untried>),
    /// The token was revoked, or this is another cluster.
    Nothing,
}

impl Found {
    /// Even a token that is unchanged is to be tried again.
    pub fn into_untried(self, stored: &Token) -> Option<Untried> {
        match self {
            Self::Same => Some(Untried(stored.clone())),
            Self::Other(token) => Some(*token),
            Self::Nothing => None,
        }
    }
}

impl Issuer<'_> {
    /// Looks for a stored token, and repairs its account. Under `is_moved`, the cluster has to
    /// prove that it is the one that issued the token: neither a name nor a CA does.
    pub async fn find(&self, stored: &Token, is_moved: bool) -> Result<Found, Failure> {
        let Token { value, grant } = stored;
        let secret = self.read(grant).await?;
        let Some(secret) = secret.filter(|secret| secret.metadata.deletion_timestamp.is_none())
        else {
            return Ok(Found::Nothing);
        };
        let claims = token::claims(value.expose());
        let is_bound = claims.as_ref().is_some_and(|claims| claims.secret_uid == secret.uid());
        let secret = RawSecret::from(secret);
        let holds_token = !value.is_empty() && secret.bytes("token") == value.expose().as_bytes();
        if is_moved && !is_bound && !holds_token {
            return Ok(Found::Nothing);
        }

        let account_uid = self.ensure_account(grant).await?;
        // A token dies with its account, even if one of that name is back.
        Ok(match self.request.ttl {
            Some(ttl) => {
                let is_alive = is_bound && claims.is_some_and(|it| it.account_uid == account_uid);
                if is_alive && renewal::due(stored, ttl) > Timestamp::now() {
                    Found::Same
                } else {
                    Found::Other(renew(self.admin, grant, ttl).await?.into())
                }
            }
            None if secret.annotation(ACCOUNT_UID) != Some(&account_uid) => Found::Nothing,
            None if holds_token => Found::Same,
            None => filled_in(&secret, grant).map_or(Found::Nothing, |it| Found::Other(it.into())),
        })
    }

    /// Fails where minting is bound to, before anything is made.
    pub async fn check(&self, grant: &Grant) -> Result<(), Failure> {
        account::check_namespaces(self.admin, self.request).await?;
        self.read(grant).await.map(drop)
    }

    /// Returns the account's UID.
    pub async fn ensure_account(&self, grant: &Grant) -> Result<String, Failure> {
        account::ensure(self.admin, grant, self.request).await
    }

    /// `grant` comes from [`with_new_name`], and `annotations` say on the Secret whom it is for.
    pub async fn mint(
        &self,
        grant: &Grant,
        account_uid: &str,
        annotations: Metadata,
    ) -> Result<Untried, Failure> {
        if grant.dedicated {
            rights::allow_revocation(self.admin, grant).await?;
        }
        let api = secrets(self.admin, grant);
        let name = grant.token_secret();
        let mut secret =
            Secret { metadata: account::metadata(&name, Some(grant)), ..Secret::default() };
        secret.annotations_mut().extend(annotations);
        if self.request.ttl.is_none() {
            secret.type_ = Some("kubernetes.io/service-account-token".into());
            let owner = [(ACCOUNT_NAME, grant.account()), (ACCOUNT_UID, account_uid.to_owned())];
            secret.annotations_mut().extend(owner.map(|(key, value)| (key.into(), value)));
        }
        api.create(&PostParams::default(), &secret).await.map_err(failed(&api, "create", &name))?;
        match self.request.ttl {
            Some(ttl) => renew(self.admin, grant, ttl).await,
            None => self.await_token(grant).await,
        }
    }

    /// The cluster's controller manager fills in a token that never expires.
    pub(super) async fn await_token(&self, grant: &Grant) -> Result<Untried, Failure> {
        for earlier in 0..POLLS {
            let secret = self.read(grant).await?.map(RawSecret::from);
            if let Some(token) = secret.and_then(|secret| filled_in(&secret, grant)) {
                return Ok(token);
            }
            tokio::time::sleep(POLL.delay(earlier)).await;
        }
        Err(Failure::Unusable(
            "the cluster's controller manager has not filled in the token Secret; set tokenTTL if it never does",
        ))
    }

    async fn read(&self, grant: &Grant) -> Result<Option<Secret>, Failure> {
        let api = secrets(self.admin, grant);
        let name = grant.token_secret();
        api.get_opt(&name).await.map_err(failed(&api, "read", &name))
    }
}

fn filled_in(secret: &RawSecret, grant: &Grant) -> Option<Untried> {
    let value = Redacted::from(secret.text("token").into_owned());
    (!value.is_empty()).then(|| Untried(Token { value, grant: grant.clone() }))
}

/// The request for a token that ends with a Secret, or after `seconds`.
pub fn bound_request(secret: String, uid: Option<String>, seconds: i64) -> TokenRequest {
    let spec = TokenRequestSpec {
        bound_object_ref: Some(BoundObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Secret".into()),
            name: Some(secret),
            uid,
        }),
        expiration_seconds: Some(seconds),
        ..TokenRequestSpec::default()
    };
    TokenRequest { spec, ..TokenRequest::default() }
}

/// Asks for an expiring token that ends with the grant's Secret. An account may do this for itself.
pub async fn renew(client: &Client, grant: &Grant, ttl: Duration) -> Result<Untried, Failure> {
    let request = bound_request(grant.token_secret(), None, ttl.as_secs().cast_signed());
    let api = Api::<ServiceAccount>::namespaced(client.clone(), grant.namespace());
    let account = grant.account();
    let issued = api.create_token_request(&account, &PostParams::default(), &request).await;
    let issued =
        issued.map_err(|error| Failure::of(&error, &format!("request a token for {account}")))?;
    let value: Option<String> = issued.status.and_then(|status| status.token.into());
    let value = value.ok_or(Failure::NotKubernetes)?;
    let validity = token::validity(&value).ok_or(Failure::NotKubernetes)?;
    let renewal = Some(renewal::schedule(validity, ttl, Timestamp::now()));
    Ok(Untried(Token { value: value.into(), grant: Grant { renewal, ..grant.clone() } }))
}
