//! The roles and bindings behind an account.

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::Failure;
use super::account::{Request, delete, ensure_object, exists, metadata};
use crate::cluster::grant::Grant;
use crate::cluster::text;
use crate::k8s::objects::{Object, Repair};

/// The names that `argocd cluster add` uses.
pub(super) const SHARED_ROLE: &str = "argocd-manager-role";
pub(super) const SHARED_BINDING: &str = "argocd-manager-role-binding";
/// For when that binding points at another role, which cannot be changed.
pub(super) const SPARE_BINDING: &str = "argocd-manager-clusterwarden";

/// The Roles by which a dedicated account may act on its own token.
const RENEWAL: &str = "renewal";
const REVOCATION: &str = "revocation";

type Result<T = ()> = std::result::Result<T, Failure>;

pub async fn ensure_shared(client: &Client, grant: &Grant) -> Result {
    let rules = [
        every_resource(),
        PolicyRule { non_resource_urls: Some(all()), verbs: all(), ..PolicyRule::default() },
    ];
    let role = ClusterRole {
        metadata: metadata(SHARED_ROLE, None),
        rules: Some(rules.to_vec()),
        ..ClusterRole::default()
    };
    let widen = |found: &mut ClusterRole| Repair::update_if(add_missing(&mut found.rules, &rules));
    ensure_object(&Api::all(client.clone()), role, widen).await?;
    let role_ref = role_ref("ClusterRole", SHARED_ROLE);
    let subjects = [subject(grant.namespace(), grant.account())];
    for name in [SHARED_BINDING, SPARE_BINDING] {
        let binding = ClusterRoleBinding {
            metadata: metadata(name, None),
            role_ref: role_ref.clone(),
            subjects: Some(subjects.to_vec()),
        };
        let repair = |found: &mut ClusterRoleBinding| {
            Repair::update_if(
                found.role_ref == role_ref && add_missing(&mut found.subjects, &subjects),
            )
        };
        if ensure_object(&Api::all(client.clone()), binding, repair).await?.role_ref == role_ref {
            break;
        }
    }
    Ok(())
}

/// One ClusterRole holds the rules. Bound in a namespace, it grants nothing outside it.
pub async fn ensure_dedicated(client: &Client, grant: &Grant, request: &Request) -> Result {
    // What is no longer wanted goes first, so that new rules never apply in the old places.
    unbind_elsewhere(client, grant, &request.namespaces).await?;
    ensure_cluster_role(client, grant, request).await?;
    if request.ttl.is_some() {
        let rule = on_one("serviceaccounts/token", grant.account(), &["create"]);
        allow_on_own_token(client, grant, RENEWAL, rule).await?;
    }
    let name = grant.account();
    let own_role = role_ref("ClusterRole", &name);
    if request.namespaces.is_empty() {
        let binding = ClusterRoleBinding {
            metadata: metadata(&name, Some(grant)),
            role_ref: own_role,
            subjects: Some(vec![subject(grant.namespace(), grant.account())]),
        };
        let api = Api::all(client.clone());
        return ensure_binding(&api, binding, |it| (&it.role_ref, &mut it.subjects)).await;
    }
    // One missing namespace must not cost the account its rights in the others.
    let mut outcome = Ok(());
    for namespace in &request.namespaces {
        outcome = outcome.and(bind(client, grant, namespace, own_role.clone()).await);
    }
    outcome
}

/// Lets a dedicated account's token revoke itself, since no other credential may be left by then.
pub async fn allow_revocation(client: &Client, grant: &Grant) -> Result {
    let rule = on_one("secrets", grant.token_secret(), &["get", "delete"]);
    allow_on_own_token(client, grant, REVOCATION, rule).await
}

pub async fn remove_dedicated(client: &Client, grant: &Grant) -> Result {
    for (namespace, name) in role_bindings(client, grant).await? {
        delete(&Api::<RoleBinding>::namespaced(client.clone(), &namespace), &name).await?;
    }
    for purpose in [RENEWAL, REVOCATION] {
        let roles = Api::<Role>::namespaced(client.clone(), grant.namespace());
        delete(&roles, &role_name(grant, purpose)).await?;
    }
    delete(&Api::<ClusterRoleBinding>::all(client.clone()), &grant.account()).await?;
    delete(&Api::<ClusterRole>::all(client.clone()), &grant.account()).await
}

async fn unbind_elsewhere(client: &Client, grant: &Grant, wanted: &[String]) -> Result {
    let on_own_token = [RENEWAL, REVOCATION].map(|purpose| role_name(grant, purpose));
    for (namespace, name) in role_bindings(client, grant).await? {
        if !on_own_token.contains(&name) && !wanted.contains(&namespace) {
            delete(&Api::<RoleBinding>::namespaced(client.clone(), &namespace), &name).await?;
        }
    }
    let cluster_wide = Api::<ClusterRoleBinding>::all(client.clone());
    if !wanted.is_empty() && exists(&cluster_wide, &grant.account()).await != Ok(false) {
        delete(&cluster_wide, &grant.account()).await?;
    }
    Ok(())
}

async fn ensure_cluster_role(client: &Client, grant: &Grant, request: &Request) -> Result {
    let rules =
        Some(if request.rules.is_empty() { vec![every_resource()] } else { request.rules.clone() });
    let metadata = metadata(&grant.account(), Some(grant));
    let role = ClusterRole { metadata, rules: rules.clone(), ..ClusterRole::default() };
    let repair = |found: &mut ClusterRole| {
        let before = found.clone();
        // Such a label would lend these rules to `view`, `edit` or `admin`.
        found.labels_mut().retain(|key, _| !key.contains("aggregate-to-"));
        found.rules = rules.clone();
        found.aggregation_rule = None;
        Repair::update_if(*found != before)
    };
    ensure_object(&Api::all(client.clone()), role, repair).await.map(drop)
}

async fn allow_on_own_token(
    client: &Client,
    grant: &Grant,
    purpose: &str,
    rule: PolicyRule,
) -> Result {
    let name = role_name(grant, purpose);
    let rules = Some(vec![rule]);
    let role = Role { metadata: metadata(&name, Some(grant)), rules: rules.clone() };
    let repair = |found: &mut Role| set(&mut found.rules, &rules);
    ensure_object(&Api::namespaced(client.clone(), grant.namespace()), role, repair).await?;
    bind(client, grant, grant.namespace(), role_ref("Role", &name)).await
}

/// The binding is named after its role.
async fn bind(client: &Client, grant: &Grant, namespace: &str, role_ref: RoleRef) -> Result {
    let metadata = metadata(&role_ref.name, Some(grant));
    let binding = RoleBinding {
        metadata,
        role_ref,
        subjects: Some(vec![subject(grant.namespace(), grant.account())]),
    };
    let api = Api::namespaced(client.clone(), namespace);
    ensure_binding(&api, binding, |it| (&it.role_ref, &mut it.subjects)).await
}

/// A binding's role cannot be changed, so one that points at another is made anew.
async fn ensure_binding<K: Object>(
    api: &Api<K>,
    mut wanted: K,
    parts: fn(&mut K) -> (&RoleRef, &mut Option<Vec<Subject>>),
) -> Result {
    let (role, subjects) = parts(&mut wanted);
    let role = role.clone();
    let subjects = subjects.clone();
    let repair = |found: &mut K| match parts(found) {
        (their_role, _) if *their_role != role => Repair::Recreate,
        (_, their_subjects) => set(their_subjects, &subjects),
    };
    ensure_object(api, wanted, repair).await.map(drop)
}

fn role_name(grant: &Grant, purpose: &str) -> String {
    format!("{}-{purpose}", grant.account())
}

pub fn on_one(resource: &str, name: String, verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec![resource.into()]),
        resource_names: Some(vec![name]),
        verbs: verbs.iter().map(ToString::to_string).collect(),
        ..PolicyRule::default()
    }
}

async fn role_bindings(client: &Client, grant: &Grant) -> Result<Vec<(String, String)>> {
    let ours = ListParams::default().labels(&grant.selector());
    let listed = Api::<RoleBinding>::all(client.clone()).list_metadata(&ours).await;
    let listed = listed.map_err(|error| Failure::of(&error, "list RoleBindings"))?;
    Ok(listed
        .iter()
        .map(|binding| (binding.namespace().unwrap_or_default(), binding.name_any()))
        // The server chose these names, and they go into URLs and messages.
        .filter(|(namespace, name)| text::is_dns_label(namespace) && text::is_dns_label(name))
        .collect())
}

fn all() -> Vec<String> {
    vec!["*".into()]
}

fn every_resource() -> PolicyRule {
    PolicyRule {
        api_groups: Some(all()),
        resources: Some(all()),
        verbs: all(),
        ..PolicyRule::default()
    }
}

pub fn role_ref(kind: &str, name: &str) -> RoleRef {
    RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: kind.into(), name: name.into() }
}

pub fn subject(namespace: &str, name: String) -> Subject {
    let namespace = Some(namespace.into());
    Subject { kind: "ServiceAccount".into(), name, namespace, api_group: None }
}

fn add_missing<T: PartialEq + Clone>(list: &mut Option<Vec<T>>, wanted: &[T]) -> bool {
    let list = list.get_or_insert_default();
    let missing: Vec<_> = wanted.iter().filter(|item| !list.contains(item)).cloned().collect();
    list.extend_from_slice(&missing);
    !missing.is_empty()
}

fn set<T: PartialEq + Clone>(field: &mut T, wanted: &T) -> Repair {
    Repair::update_if(std::mem::replace(field, wanted.clone()) != *wanted)
}
