//! The roles and bindings behind an account.

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::Failure;
use super::access::{
    GRANT_LABEL, NAMESPACE, Object, Request, SHARED_ACCOUNT, account_name, delete, ensure_object,
    metadata,
};
use crate::cluster::record::Grant;

/// The names that `argocd cluster add` uses.
pub(super) const SHARED_ROLE: &str = "argocd-manager-role";
pub(super) const SHARED_BINDING: &str = "argocd-manager-role-binding";
/// For when that binding points at another role, which cannot be changed.
pub(super) const SPARE_BINDING: &str = "argocd-manager-clusterwarden";

pub async fn ensure_shared(client: &Client) -> Result<(), Failure> {
    let rules = [
        every_resource(),
        PolicyRule { non_resource_urls: Some(all()), verbs: all(), ..PolicyRule::default() },
    ];
    let role = ClusterRole {
        metadata: metadata(SHARED_ROLE, None),
        rules: Some(rules.to_vec()),
        ..ClusterRole::default()
    };
    ensure_object(&Api::all(client.clone()), role, |found| add_missing(&mut found.rules, &rules))
        .await?;
    let (role_ref, subjects) = (role_ref("ClusterRole", SHARED_ROLE), [subject(SHARED_ACCOUNT)]);
    for name in [SHARED_BINDING, SPARE_BINDING] {
        let binding = ClusterRoleBinding {
            metadata: metadata(name, None),
            role_ref: role_ref.clone(),
            subjects: Some(subjects.to_vec()),
        };
        let repair = |found: &mut ClusterRoleBinding| {
            found.role_ref == role_ref && add_missing(&mut found.subjects, &subjects)
        };
        if ensure_object(&Api::all(client.clone()), binding, repair).await?.role_ref == role_ref {
            break;
        }
    }
    Ok(())
}

/// One ClusterRole holds the rules. Bound in a namespace, it grants nothing outside it.
pub async fn ensure_dedicated(
    client: &Client,
    grant: &Grant,
    request: &Request,
) -> Result<(), Failure> {
    let name = account_name(grant);
    let meta = || metadata(&name, Some(grant));
    let subjects = Some(vec![subject(&name)]);
    let cluster_bindings = Api::<ClusterRoleBinding>::all(client.clone());

    // What is no longer wanted goes first, so that new rules never apply in the old places.
    let renewal = renewal_name(grant);
    for (namespace, binding) in role_bindings(client, grant).await? {
        if binding != renewal && !request.namespaces.contains(&namespace) {
            delete(&Api::<RoleBinding>::namespaced(client.clone(), &namespace), &binding).await?;
        }
    }
    if !request.namespaces.is_empty()
        && !matches!(cluster_bindings.get_metadata_opt(&name).await, Ok(None))
    {
        delete(&cluster_bindings, &name).await?;
    }

    let rules =
        Some(if request.rules.is_empty() { vec![every_resource()] } else { request.rules.clone() });
    let role = ClusterRole { metadata: meta(), rules: rules.clone(), ..ClusterRole::default() };
    let repair = |found: &mut ClusterRole| {
        // Such a label would lend these rules to `view`, `edit` or `admin`.
        let lent =
            found.labels_mut().extract_if(.., |key, _| key.contains("aggregate-to-")).count();
        set(&mut found.rules, &rules) | set(&mut found.aggregation_rule, &None) | (lent > 0)
    };
    ensure_object(&Api::all(client.clone()), role, repair).await?;
    let own_role = role_ref("ClusterRole", &name);
    if request.namespaces.is_empty() {
        let binding = ClusterRoleBinding {
            metadata: meta(),
            role_ref: own_role.clone(),
            subjects: subjects.clone(),
        };
        ensure_binding(&cluster_bindings, binding, |it| (&it.role_ref, &mut it.subjects)).await?;
    }
    let mut bindings: Vec<_> = request
        .namespaces
        .iter()
        .map(|namespace| (&**namespace, &name, own_role.clone()))
        .collect();
    if request.ttl.is_some() {
        let rules = Some(vec![PolicyRule {
            api_groups: Some(vec![String::new()]),
            resources: Some(vec!["serviceaccounts/token".into()]),
            resource_names: Some(vec![name.clone()]),
            verbs: vec!["create".into()],
            ..PolicyRule::default()
        }]);
        let role = Role { metadata: metadata(&renewal, Some(grant)), rules: rules.clone() };
        ensure_object(&Api::namespaced(client.clone(), NAMESPACE), role, |found| {
            set(&mut found.rules, &rules)
        })
        .await?;
        bindings.push((NAMESPACE, &renewal, role_ref("Role", &renewal)));
    }
    // One missing namespace must not cost the account its rights in the others.
    let mut outcome = Ok(());
    for (namespace, name, role_ref) in bindings {
        let binding = RoleBinding {
            metadata: metadata(name, Some(grant)),
            role_ref,
            subjects: subjects.clone(),
        };
        let api = Api::namespaced(client.clone(), namespace);
        outcome =
            outcome.and(ensure_binding(&api, binding, |it| (&it.role_ref, &mut it.subjects)).await);
    }
    outcome
}

/// A binding's role cannot be changed, so one that points at another is made anew.
async fn ensure_binding<K: Object>(
    api: &Api<K>,
    mut wanted: K,
    parts: fn(&mut K) -> (&RoleRef, &mut Option<Vec<Subject>>),
) -> Result<(), Failure> {
    let (role, subjects) = parts(&mut wanted);
    let (role, subjects) = (role.clone(), subjects.clone());
    let repair = |found: &mut K| {
        let (their_role, their_subjects) = parts(found);
        *their_role == role && set(their_subjects, &subjects)
    };
    let mut found = ensure_object(api, wanted.clone(), repair).await?;
    if *parts(&mut found).0 != role {
        delete(api, &wanted.name_any()).await?;
        ensure_object(api, wanted, repair).await?;
    }
    Ok(())
}

pub async fn remove_dedicated(client: &Client, grant: &Grant) -> Result<(), Failure> {
    for (namespace, name) in role_bindings(client, grant).await? {
        delete(&Api::<RoleBinding>::namespaced(client.clone(), &namespace), &name).await?;
    }
    let name = account_name(grant);
    delete(&Api::<Role>::namespaced(client.clone(), NAMESPACE), &renewal_name(grant)).await?;
    delete(&Api::<ClusterRoleBinding>::all(client.clone()), &name).await?;
    delete(&Api::<ClusterRole>::all(client.clone()), &name).await
}

/// Names the Role that lets an account renew its own token, and its binding.
fn renewal_name(grant: &Grant) -> String {
    format!("{}-renewal", account_name(grant))
}

async fn role_bindings(client: &Client, grant: &Grant) -> Result<Vec<(String, String)>, Failure> {
    let ours = ListParams::default().labels(&format!("{GRANT_LABEL}={}", grant.id));
    let listed = Api::<RoleBinding>::all(client.clone()).list_metadata(&ours).await;
    let listed = listed.map_err(|error| Failure::of(&error, "list RoleBindings"))?;
    Ok(listed
        .iter()
        .map(|binding| (binding.namespace().unwrap_or_default(), binding.name_any()))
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

fn role_ref(kind: &str, name: &str) -> RoleRef {
    RoleRef { api_group: "rbac.authorization.k8s.io".into(), kind: kind.into(), name: name.into() }
}

fn subject(account: &str) -> Subject {
    Subject {
        kind: "ServiceAccount".into(),
        name: account.into(),
        namespace: Some(NAMESPACE.into()),
        api_group: None,
    }
}

fn add_missing<T: PartialEq + Clone>(list: &mut Option<Vec<T>>, wanted: &[T]) -> bool {
    let list = list.get_or_insert_default();
    let missing: Vec<_> = wanted.iter().filter(|item| !list.contains(item)).cloned().collect();
    list.extend_from_slice(&missing);
    !missing.is_empty()
}

fn set<T: PartialEq + Clone>(field: &mut T, wanted: &T) -> bool {
    std::mem::replace(field, wanted.clone()) != *wanted
}
