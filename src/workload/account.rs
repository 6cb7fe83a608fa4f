//! The ServiceAccount that Argo CD acts as in a workload cluster.
//!
//! `argocd-manager` may also be in use by `argocd cluster add` or another hub. It is only ever
//! widened, and never deleted; what is ours alone is the token.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};

use super::{Failure, rights};
use crate::cluster::Fingerprint;
use crate::cluster::grant::Grant;
use crate::cluster::keys;
use crate::k8s::api_error;
use crate::k8s::objects::{self, Object, Repair};

/// The access that is asked for.
#[derive(Debug, Clone)]
pub struct Request {
    /// Where the account and its token go.
    pub system_namespace: String,
    /// Empty means the whole cluster.
    pub namespaces: Vec<String>,
    /// Empty means everything.
    pub rules: Vec<PolicyRule>,
    /// `None` means that the token never expires.
    pub ttl: Option<Duration>,
}

impl Request {
    /// All rights in these namespaces, with a token that never expires.
    pub fn non_expiring(system_namespace: &str, namespaces: Vec<String>) -> Self {
        Self { system_namespace: system_namespace.into(), namespaces, rules: Vec::new(), ttl: None }
    }

    /// Changes whenever the account's rights or the token's life would.
    pub fn digest(&self) -> String {
        let ttl = self.ttl.map(|ttl| ttl.as_secs());
        Fingerprint::of([serde_json::json!([self.namespaces, self.rules, ttl]).to_string()]).hex(8)
    }

    pub fn grant(&self, holder: &str) -> Grant {
        let dedicated = !self.namespaces.is_empty() || !self.rules.is_empty();
        Grant::new(holder, &self.system_namespace, dedicated, self.ttl.is_some())
    }
}

/// Fails where setting up is bound to. A credential that may not read namespaces finds out later.
pub(super) async fn check_namespaces(admin: &Client, request: &Request) -> Result<(), Failure> {
    for name in request.namespaces.iter().chain([&request.system_namespace]) {
        match exists(&Api::<Namespace>::all(admin.clone()), name).await {
            Ok(false) => return Err(Failure::NoNamespace(name.clone())),
            Ok(true) | Err(Failure::Forbidden(_)) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(())
}

/// Sets the account and its rights up, or repairs them. Returns the account's UID.
pub(super) async fn ensure(
    admin: &Client,
    grant: &Grant,
    request: &Request,
) -> Result<String, Failure> {
    let metadata = metadata(&grant.account(), grant.dedicated.then_some(grant));
    let account = ServiceAccount { metadata, ..ServiceAccount::default() };
    let api = Api::namespaced(admin.clone(), grant.namespace());
    let account = ensure_object(&api, account, |_| Repair::None).await?;
    if grant.dedicated {
        rights::ensure_dedicated(admin, grant, request).await?;
    } else {
        rights::ensure_shared(admin, grant).await?;
    }
    Ok(account.uid().unwrap_or_default())
}

pub(super) async fn remove_dedicated(admin: &Client, grant: &Grant) -> Result<(), Failure> {
    rights::remove_dedicated(admin, grant).await?;
    delete(&Api::<ServiceAccount>::namespaced(admin.clone(), grant.namespace()), &grant.account())
        .await
}

pub(super) fn metadata(name: &str, owner: Option<&Grant>) -> ObjectMeta {
    let made_by = ("app.kubernetes.io/managed-by".to_owned(), keys::MANAGED_BY_US.to_owned());
    let grant = owner.map(|grant| (keys::GRANT.to_owned(), grant.id.clone()));
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some(grant.into_iter().chain([made_by]).collect()),
        ..ObjectMeta::default()
    }
}

/// Also puts the grant's label back, because narrowing and revoking find objects by it.
pub(super) async fn ensure_object<K: Object>(
    api: &Api<K>,
    wanted: K,
    repair: impl Fn(&mut K) -> Repair,
) -> Result<K, Failure> {
    let id = wanted.labels().get(keys::GRANT);
    let relabel = |found: &mut K| match (repair(found), id) {
        (Repair::Recreate, _) => Repair::Recreate,
        (_, Some(id)) if found.labels().get(keys::GRANT) != Some(id) => {
            found.labels_mut().insert(keys::GRANT.into(), id.clone());
            Repair::Update
        }
        (repair, _) => repair,
    };
    objects::ensure(api, &wanted, relabel).await.map_err(|error| match api.namespace() {
        Some(namespace) if api_error::status(&error) == Some(404) => {
            Failure::NoNamespace(namespace.into())
        }
        _ => failed(api, "set up", &wanted.name_any())(error),
    })
}

pub(super) async fn exists<K: Object>(api: &Api<K>, name: &str) -> Result<bool, Failure> {
    Ok(api.get_metadata_opt(name).await.map_err(failed(api, "read", name))?.is_some())
}

pub(super) async fn delete<K: Object>(api: &Api<K>, name: &str) -> Result<(), Failure> {
    objects::delete(api, name, None).await.map_err(failed(api, "delete", name))
}

pub(super) fn failed<K: Object>(
    api: &Api<K>,
    verb: &str,
    name: &str,
) -> impl FnOnce(kube::Error) -> Failure + use<K> {
    let place = api.namespace().map(|name| format!(" in namespace {name}")).unwrap_or_default();
    // A token Secret's name differs in each attempt, and a message should stay while its cause does.
    let object = match &*K::kind(&()) {
        "Secret" => "Secrets".into(),
        kind => format!("{kind} {name}"),
    };
    let doing = format!("{verb} {object}{place}");
    move |error| Failure::of(&error, &doing)
}
