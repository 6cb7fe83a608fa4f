//! A tenant's limits. They are applied before the core is asked, so no mode or exemption
//! loosens them.

use super::propagation::never_propagates;
use super::template::{Names, Template};
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::address::{Server, Url};
use crate::cluster::{Metadata, keys, text};
use crate::config::{Tenant, TenantMetadata, pattern};
use crate::policy::Policy;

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

/// What a spec asks for and may not have is refused. What merely propagates from a source is dropped.
pub(super) fn confine(
    template: &mut Template,
    registration: &ClusterRegistration,
    tenant: &Tenant,
    policy: &Policy,
) -> Result<(), Problem> {
    let namespace = &*template.registration.namespace;
    let spec = &registration.spec;
    if let Some(project) =
        tenant.project.as_ref().map(|project| project.render(namespace, &template.source.name))
    {
        if template.project.as_ref().is_some_and(|asked| *asked != project) {
            return refuse(format!("clusters of this namespace belong to project {project}"));
        }
        template.project = Some(project);
    }

    let is_refused = |limits: &TenantMetadata, key: &str, value: &str| {
        !limits.permits(key, value) || never_propagates(key)
    };
    if let Some((key, value)) =
        spec.labels.iter().flatten().find(|(key, value)| is_refused(&tenant.labels, key, value))
    {
        let value = text::quoted(value);
        return refuse(format!("this namespace may not set label {key} to {value}"));
    }
    let mut asked = spec.annotations.iter().flatten().filter(|(key, _)| *key != keys::PROTECTED);
    if let Some((key, _)) = asked.find(|(key, value)| is_refused(&tenant.annotations, key, value)) {
        return refuse(format!("this namespace may not set annotation {key}"));
    }
    let labels = limit(&mut template.labels, &tenant.labels, |_| false);
    // What can have been neither copied nor computed from the source is ours.
    let computed = &template.computed_annotations.values;
    let is_ours = |key: &str| never_propagates(key) && !computed.contains_key(key);
    let annotations = limit(&mut template.annotations, &tenant.annotations, is_ours);
    for (noun, keys) in [("labels", labels), ("annotations", annotations)] {
        if !keys.is_empty() {
            let keys = keys.join(", ");
            let note = format!("{noun} not permitted for this namespace were left out: {keys}");
            template.notes.push(note);
        }
    }
    check_names(&template.names, &template.registration.namespace, tenant, policy)
}

/// Returns the keys that were dropped.
fn limit(
    metadata: &mut Metadata,
    limits: &TenantMetadata,
    is_spared: impl Fn(&str) -> bool,
) -> Vec<String> {
    let dropped =
        metadata.extract_if(.., |key, value| !is_spared(key) && !limits.permits(key, value));
    let dropped = dropped.map(|(key, _)| key).collect();
    metadata.extend(limits.forced.clone());
    dropped
}

pub(super) fn check_names(
    names: &Names,
    namespace: &str,
    tenant: &Tenant,
    policy: &Policy,
) -> Result<(), Problem> {
    let own = tenant.prefix(namespace);
    if !names.cluster.starts_with(&own) {
        return refuse(format!("the names of this namespace's clusters start with {own}"));
    }
    if names.cluster == "in-cluster" {
        return refuse("the name in-cluster is the hub's".into());
    }
    let secret = names.secret.strip_prefix("cluster-").unwrap_or(&names.secret);
    for name in [&names.cluster, secret] {
        let mut reserved =
            policy.spec.tenants.iter().flat_map(|other| reserved_prefixes(other, name, &own));
        if let Some(other) =
            reserved.find(|other| other.len() > own.len() && name.starts_with(other))
        {
            return refuse(format!("names that start with {other} belong to another tenant"));
        }
    }
    Ok(())
}

/// The prefixes of `tenant` that `name` might fall under, for a namespace whose prefix is `own`.
fn reserved_prefixes(tenant: &Tenant, name: &str, own: &str) -> Vec<String> {
    let Some(start) = tenant.prefix("\0").find('\0') else { return vec![tenant.prefix("")] };
    // `team-*` matches `team-a-prod` as well as `team-a`, and `*` matches any word. So a pattern
    // reserves names only against those without a prefix, and only if it is not that wide.
    let is_listed = |namespace: &&str| {
        tenant.namespaces.iter().any(|pattern| {
            pattern.to_string() == *namespace
                || (own.is_empty() && pattern.matches(namespace) && !pattern.matches(""))
        })
    };
    let namespaces = (1..=LONGEST_NAMESPACE).filter_map(|length| name.get(start..start + length));
    namespaces.filter(is_listed).map(|namespace| tenant.prefix(namespace)).collect()
}

pub fn check_server(tenant: &Tenant, server: &str) -> Result<(), Problem> {
    let Ok(server) = Server::parse(server.trim_end_matches('/')) else {
        return refuse("the server is not a valid URL".into());
    };
    match &tenant.servers {
        _ if server.url().is_some_and(Url::may_be_hub) => {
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
pub fn check_shared_credential(tenant: &Tenant, can_be_diverted: bool) -> Result<(), Problem> {
    let limit = match tenant.servers {
        None => "only where the policy lists that tenant's servers",
        Some(_) if can_be_diverted => "never with a proxy, a TLS server name or insecure",
        Some(_) => return Ok(()),
    };
    refuse(format!("a credential that is not the tenant's own is used {limit}"))
}
