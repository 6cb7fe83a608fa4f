//! Gives Argo CD an account in a workload cluster, and takes it away again.
//!
//! `argocd-manager` may also be in use by `argocd cluster add` or another hub. It is only ever
//! widened, and never deleted; what is ours alone is the token.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Failure, rights, token};
use crate::cluster::record::Grant;
use crate::cluster::{Fingerprint, Redacted, keys};
use crate::runtime::api_error;

pub use token::{next_life, renew, renewal_time};

pub(super) const NAMESPACE: &str = "kube-system";
pub(super) const SHARED_ACCOUNT: &str = "argocd-manager";
/// Marks, with its ID, every object that belongs to one grant.
pub(super) const GRANT_LABEL: &str = "clusterwarden.io/grant";

/// The access that a registration asks for.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Empty means the whole cluster.
    pub namespaces: Vec<String>,
    /// Empty means everything.
    pub rules: Vec<PolicyRule>,
    /// `None` means that the token never expires.
    pub ttl: Option<Duration>,
}

impl Request {
    /// `holder` tells one hub's registration from all others. Each kind of access has an ID of
    /// its own, so that the old one keeps working until the new one is in place.
    pub fn grant(&self, holder: &str) -> Grant {
        let dedicated = !self.namespaces.is_empty() || !self.rules.is_empty();
        let kind = [u8::from(dedicated), u8::from(self.ttl.is_some())];
        Grant { id: Fingerprint::of([holder.as_bytes(), &kind]).hex(6), dedicated, made_with: None }
    }
}

pub(super) fn account_name(grant: &Grant) -> String {
    if grant.dedicated { format!("{SHARED_ACCOUNT}-{}", grant.id) } else { SHARED_ACCOUNT.into() }
}

pub fn token_secret_name(grant: &Grant) -> String {
    format!("{SHARED_ACCOUNT}-token-{}", grant.id)
}

/// Sets the access up, or repairs it, and returns its token: `current` where that is still good.
pub async fn ensure(
    client: &Client,
    grant: &Grant,
    request: &Request,
    current: Option<&Redacted<String>>,
) -> Result<Redacted<String>, Failure> {
    let owner = grant.dedicated.then_some(grant);
    let account = ServiceAccount {
        metadata: metadata(&account_name(grant), owner),
        ..ServiceAccount::default()
    };
    let account =
        ensure_object(&Api::namespaced(client.clone(), NAMESPACE), account, |_| false).await?;
    if grant.dedicated {
        rights::ensure_dedicated(client, grant, request).await?;
    } else {
        rights::ensure_shared(client).await?;
    }
    match request.ttl {
        None => token::lasting(client, grant, &account).await,
        Some(ttl) => token::expiring(client, grant, &account, ttl, current).await,
    }
}

pub async fn has_token(client: &Client, grant: &Grant) -> Result<bool, Failure> {
    let tokens = Api::<Secret>::namespaced(client.clone(), NAMESPACE);
    let found = tokens.get_metadata_opt(&token_secret_name(grant)).await;
    Ok(found.map_err(|error| Failure::of(&error, "read Secrets in kube-system"))?.is_some())
}

pub async fn revoke(client: &Client, grant: &Grant) -> Result<(), Failure> {
    if grant.dedicated {
        rights::remove_dedicated(client, grant).await?;
        delete(&Api::<ServiceAccount>::namespaced(client.clone(), NAMESPACE), &account_name(grant))
            .await?;
    }
    // Last, since it may be what the calls above are made with.
    delete(&Api::<Secret>::namespaced(client.clone(), NAMESPACE), &token_secret_name(grant)).await
}

pub(super) fn metadata(name: &str, owner: Option<&Grant>) -> ObjectMeta {
    let made_by = ("app.kubernetes.io/managed-by".to_owned(), keys::US.to_owned());
    let grant = owner.map(|grant| (GRANT_LABEL.to_owned(), grant.id.clone()));
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some(grant.into_iter().chain([made_by]).collect()),
        ..ObjectMeta::default()
    }
}

pub(super) trait Object:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

/// Creates the object if it is missing. Otherwise `repair` may change it, and says whether it did.
pub(super) async fn ensure_object<K: Object>(
    api: &Api<K>,
    wanted: K,
    repair: impl Fn(&mut K) -> bool,
) -> Result<K, Failure> {
    let (name, params) = (wanted.name_any(), PostParams::default());
    let attempt = async || match api.get_opt(&name).await? {
        None => api.create(&params, &wanted).await,
        Some(mut found) => {
            if repair(&mut found) | restore_mark(&mut found, &wanted) {
                api.replace(&name, &params, &found).await
            } else {
                Ok(found)
            }
        }
    };
    let result = match attempt().await {
        // Another hub, or another registration, was doing the same.
        Err(error) if api_error::status(&error) == Some(409) => attempt().await,
        result => result,
    };
    result.map_err(|error| match api.namespace() {
        Some(namespace) if namespace != NAMESPACE && api_error::status(&error) == Some(404) => {
            Failure::NoNamespace(namespace.to_owned())
        }
        namespace => {
            let place = namespace.map(|name| format!(" in namespace {name}")).unwrap_or_default();
            Failure::of(&error, &format!("set up {} {name}{place}", K::kind(&())))
        }
    })
}

/// Narrowing and revoking find a grant's objects by this label.
fn restore_mark<K: Object>(found: &mut K, wanted: &K) -> bool {
    wanted.labels().get(GRANT_LABEL).is_some_and(|id| {
        found.labels_mut().insert(GRANT_LABEL.into(), id.clone()).as_ref() != Some(id)
    })
}

pub(super) async fn delete<K: Object>(api: &Api<K>, name: &str) -> Result<(), Failure> {
    match api.delete(name, &DeleteParams::default()).await {
        Err(error) if api_error::status(&error) != Some(404) => {
            Err(Failure::of(&error, &format!("delete {} {name}", K::kind(&()))))
        }
        _ => Ok(()),
    }
}

/// Stands in for a token while we find out whether one may be minted at all.
pub fn unminted() -> Redacted<String> {
    "to-be-minted".to_owned().into()
}
