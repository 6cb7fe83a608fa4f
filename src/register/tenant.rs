//! A tenant's limits. They are applied before the core is asked, so no mode or exemption
//! loosens them.

use super::intent::Intent;
use super::{ClusterRegistration, Problem, Reason, metadata};
use crate::cluster::address::{Server, Url};
use crate::cluster::{Metadata, keys, text};
use crate::policy::Policy;
use crate::policy::file::{Tenant, TenantMetadata};
use crate::policy::pattern;

const LONGEST_NAMESPACE: usize = 63;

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

    let is_refused = |limits: &TenantMetadata, key: &str, value: &str| {
        !limits.permits(key, value) || metadata::never_flows(key)
    };
    if let Some((key, value)) =
        spec.labels.iter().flatten().find(|(key, value)| is_refused(&tenant.labels, key, value))
    {
        return refuse(format!(
            "this namespace may not set label {key} to {}",
            text::quoted(value)
        ));
    }
    let mut asked = spec.annotations.iter().flatten().filter(|(key, _)| *key != keys::PROTECTED);
    if let Some((key, _)) = asked.find(|(key, value)| is_refused(&tenant.annotations, key, value)) {
        return refuse(format!("this namespace may not set annotation {key}"));
    }
    let left_out = [
        ("labels", limit(&mut intent.labels, &tenant.labels, |_| false)),
        // What cannot have flowed from the source is ours.
        ("annotations", limit(&mut intent.annotations, &tenant.annotations, metadata::never_flows)),
    ];
    for (noun, keys) in left_out.into_iter().filter(|(_, keys)| !keys.is_empty()) {
        let keys = keys.join(", ");
        intent.notes.push(format!("{noun} not permitted for this namespace were left out: {keys}"));
    }
    check_names(intent, tenant, policy)
}

/// Returns the keys that were dropped.
fn limit(
    metadata: &mut Metadata,
    limits: &TenantMetadata,
    is_spared: fn(&str) -> bool,
) -> Vec<String> {
    let dropped =
        metadata.extract_if(.., |key, value| !is_spared(key) && !limits.permits(key, value));
    let dropped = dropped.map(|(key, _)| key).collect();
    metadata.extend(limits.forced.clone());
    dropped
}

/// Two namespaces under one entry are still two tenants if its templates tell them apart.
pub fn are_one(policy: &Policy, a: &str, b: &str) -> bool {
    let identity = |namespace| {
        let tenant = policy.tenant(namespace)?;
        let project = tenant.project.as_ref().map(|project| project.render(namespace, ""));
        Some((std::ptr::from_ref(tenant), project, prefix(tenant, namespace)))
    };
    identity(a) == identity(b)
}

pub fn prefix(tenant: &Tenant, namespace: &str) -> String {
    tenant.name_prefix.as_ref().map(|prefix| prefix.render(namespace, "")).unwrap_or_default()
}

pub fn check_names(intent: &Intent, tenant: &Tenant, policy: &Policy) -> Result<(), Problem> {
    let own = prefix(tenant, &intent.registration.namespace);
    if !intent.cluster_name.starts_with(&own) {
        return refuse(format!("the names of this namespace's clusters start with {own}"));
    }
    if intent.cluster_name == "in-cluster" {
        return refuse("the name in-cluster is the hub's".into());
    }
    let secret = intent.secret_name.strip_prefix("cluster-").unwrap_or(&intent.secret_name);
    for name in [&intent.cluster_name, secret] {
        let mut claims = policy.spec.tenants.iter().flat_map(|other| claims(other, name, &own));
        if let Some(other) = claims.find(|other| other.len() > own.len() && name.starts_with(other))
        {
            return refuse(format!("names that start with {other} belong to another tenant"));
        }
    }
    Ok(())
}

/// The prefixes of `tenant` that `name` might fall under, for a namespace whose prefix is `own`.
fn claims(tenant: &Tenant, name: &str, own: &str) -> Vec<String> {
    let Some(start) = prefix(tenant, "\0").find('\0') else { return vec![prefix(tenant, "")] };
    // `team-*` matches `team-a-prod` as well as `team-a`, and `*` matches any word. So a pattern
    // reserves names only against those without a prefix, and only if it is not that wide.
    let is_listed = |namespace: &&str| {
        tenant.namespaces.iter().any(|pattern| {
            pattern.to_string() == *namespace
                || own.is_empty() && pattern.matches(namespace) && !pattern.matches("")
        })
    };
    let namespaces = (1..=LONGEST_NAMESPACE).filter_map(|length| name.get(start..start + length));
    namespaces.filter(is_listed).map(|namespace| prefix(tenant, namespace)).collect()
}

pub fn check_server(tenant: &Tenant, server: &str) -> Result<(), Problem> {
    let Ok(server) = Server::parse(server.trim_end_matches('/')) else {
        return refuse("the server is not a valid URL".into());
    };
    // The hub's cluster domain can be anything.
    let is_hub = |url: &Url| url.is_hub() || url.host.starts_with("kubernetes.default.svc.");
    match &tenant.servers {
        _ if server.url().is_some_and(is_hub) => {
            refuse("a tenant may not register the hub's own address".into())
        }
        Some(allowed) if !allowed.iter().any(|pattern| pattern.matches(&server)) => {
            refuse(format!("this namespace may register only {}", pattern::join(allowed)))
        }
        _ => Ok(()),
    }
}

/// For a credential that is not the tenant's own: Argo CD's identity, or a shared Secret. Without
/// this, naming another team's cluster, or a server of one's own, would be enough to be given it.
pub fn check_loan(tenant: &Tenant, can_be_diverted: bool) -> Result<(), Problem> {
    let limit = match tenant.servers {
        None => "only where the policy lists that tenant's servers",
        Some(_) if can_be_diverted => "never with a proxy, a TLS server name or insecure",
        Some(_) => return Ok(()),
    };
    refuse(format!("a credential that is not the tenant's own is used {limit}"))
}
