//! A tenant's limits. They are applied before the core is asked, so no mode or exemption
//! loosens them.

use super::intent::Intent;
use super::{ClusterRegistration, Problem, Reason, metadata};
use crate::cluster::address::Server;
use crate::cluster::{keys, text};
use crate::policy::Policy;
use crate::policy::file::{Tenant, permits};
use crate::policy::pattern;

fn refuse<T>(message: String) -> Result<T, Problem> {
    Err(Reason::TenantRefused.because(message))
}

/// `None` while the policy has no tenants.
pub fn of<'a>(namespace: &str, policy: &'a Policy) -> Result<Option<&'a Tenant>, Problem> {
    match policy.tenant(namespace) {
        None if !policy.spec.tenants.is_empty() => refuse(format!(
            "namespace {namespace} may not register clusters; list it under tenants in the policy"
        )),
        tenant => Ok(tenant),
    }
}

/// What a spec asks for and may not have is refused. What merely flows from a source is dropped.
pub fn confine(
    intent: &mut Intent,
    registration: &ClusterRegistration,
    tenant: &Tenant,
    policy: &Policy,
) -> Result<(), Problem> {
    let (namespace, spec) = (&*intent.registration.namespace, &registration.spec);
    if let Some(project) =
        tenant.project.as_ref().map(|project| project.render(namespace, &intent.source.name))
    {
        if intent.project.as_ref().is_some_and(|asked| *asked != project) {
            return refuse(format!("clusters of this namespace belong to project {project}"));
        }
        intent.project = Some(project);
    }

    let permitted =
        |key: &str, value: &str| match (tenant.labels.forced.get(key), &tenant.labels.allowed) {
            (Some(forced), _) => forced == value,
            (None, Some(allowed)) => allowed.get(key).is_some_and(|values| permits(values, value)),
            (None, None) => true,
        };
    let mut asked = spec.labels.iter().flatten();
    if let Some((key, value)) =
        asked.find(|(key, value)| !permitted(key, value) || metadata::is_reserved(key))
    {
        return refuse(format!(
            "this namespace may not set label {key} to {}",
            text::quoted(value)
        ));
    }
    let mut asked = spec.annotations.iter().flatten();
    if let Some((key, _)) =
        asked.find(|(key, _)| metadata::is_reserved(key) && *key != keys::PROTECTED)
    {
        return refuse(format!("this namespace may not set annotation {key}"));
    }
    let dropped: Vec<_> = intent
        .labels
        .extract_if(.., |key, value| !permitted(key, value))
        .map(|(key, _)| key)
        .collect();
    if !dropped.is_empty() {
        intent.notes.push(format!(
            "labels not permitted for this namespace were left out: {}",
            dropped.join(", ")
        ));
    }
    intent.labels.extend(tenant.labels.forced.clone());

    let prefix_of =
        |tenant: &Tenant| tenant.name_prefix.as_ref().map(|prefix| prefix.render(namespace, ""));
    let own = prefix_of(tenant).unwrap_or_default();
    let mut others = policy.spec.tenants.iter().filter_map(prefix_of);
    match others.find(|other| other.len() > own.len() && intent.cluster_name.starts_with(other)) {
        Some(other) => refuse(format!("names that start with {other} belong to another tenant")),
        None if intent.cluster_name == "in-cluster" => {
            refuse("the name in-cluster is the hub's".into())
        }
        None => Ok(()),
    }
}

pub fn check_server(tenant: &Tenant, server: &str, uses_hub_identity: bool) -> Result<(), Problem> {
    let Ok(server) = Server::parse(server.trim_end_matches('/')) else {
        return refuse("the server is not a valid URL".into());
    };
    match &tenant.servers {
        _ if server.url().is_some_and(|url| url.is_hub()) => refuse("a tenant may not register the hub's own address".into()),
        Some(allowed) if !allowed.iter().any(|pattern| pattern.matches(&server)) => {
            refuse(format!("this namespace may register only {}", pattern::join(allowed)))
        }
        // Otherwise naming another team's cluster would be enough to be given it.
        None if uses_hub_identity => refuse(
            "Argo CD's own identity is used for a tenant only where the policy lists that tenant's servers".into(),
        ),
        _ => Ok(()),
    }
}
