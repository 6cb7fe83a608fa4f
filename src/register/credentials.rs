//! Chooses how Argo CD authenticates. Pure.
//!
//! A source chooses the server, so it must not also be able to choose what is sent there: Argo
//! CD's own identity goes only to approved servers, with role and environment from the policy.

use std::time::Duration;

use super::intent::Intent;
use super::{ClusterRegistration, Problem, Reason, tenant};
use crate::cluster::address::{self, Server, Url};
use crate::cluster::config::{Auth, Aws, BUILTIN_PLUGIN, Config, EXEC_V1BETA1, Exec};
use crate::cluster::validity::{self, Validity};
use crate::cluster::{Redacted, text, token};
use crate::policy::file::{self, Credentials};
use crate::policy::pattern::Period;
use crate::policy::{Policy, RegistrationSettings};
use crate::remote::access;
use crate::source::Connection;
use crate::source::cloud::Cloud;

const SHORTEST_TTL: Duration = Duration::from_mins(10);
/// A copied credential that lives no longer than this earns a warning.
const SHORT_LIFE: Duration = Duration::from_hours(24);

/// How the Secret connects.
#[derive(Debug, Clone)]
pub struct Route {
    pub server: Redacted<String>,
    /// With `mint`, this holds no credential yet.
    pub config: Config,
    pub mint: Option<Mint>,
}

/// A token is to be minted in the cluster.
#[derive(Debug, Clone)]
pub struct Mint {
    /// The source's own credential.
    pub with: Config,
    pub origin: Option<(String, String)>,
    pub request: access::Request,
}

pub fn choose(
    mut connection: Connection,
    registration: &ClusterRegistration,
    intent: &mut Intent,
    settings: &RegistrationSettings,
    policy: &Policy,
) -> Result<Route, Problem> {
    if let Some(server) = &intent.server {
        check_override(server, &connection.config)?;
        connection.server = server.trim().to_owned().into();
    }
    let holds_credential = connection.config.auth() != Auth::None;
    let asked = registration.spec.credentials;
    let mode = asked.unwrap_or(match settings.credentials {
        _ if !holds_credential => Credentials::Cloud,
        _ if connection.for_consumer => Credentials::Copy,
        Credentials::Cloud if connection.cloud.is_none() => Credentials::ServiceAccount,
        default => default,
    });
    let (mut config, mut mint) = (connection.config.without_credentials(), None);
    let server = connection.server.expose();
    match (mode, connection.provider.take(), &connection.cloud) {
        (Credentials::Cloud | Credentials::Copy, Some(plugin), _) => {
            if let Some(cloud) = Cloud::of_plugin(&plugin, "") {
                approve(&cloud, server, &config, settings.cloud)?;
            }
            config.exec = Some(plugin);
        }
        (Credentials::Cloud, _, Some(cloud)) => {
            approve(cloud, server, &config, settings.cloud)?;
            use_identity(&mut config, cloud, settings.cloud)?;
        }
        // Argo CD reaches its own cluster with its pod's account.
        _ if !holds_credential
            && asked.is_none()
            && server.trim_end_matches('/') == address::IN_CLUSTER => {}
        (Credentials::Cloud, ..) if asked.is_some() => {
            let message =
                "credentials: Cloud is for EKS, GKE and AKS, and the source is none of them";
            return Err(Reason::NoCredential.because(message));
        }
        (_, _, cloud) if !holds_credential => {
            let advice = if cloud.is_some() { "; use credentials: Cloud" } else { "" };
            return Err(Reason::NoCredential
                .because(format!("the source holds no token or client certificate{advice}")));
        }
        (Credentials::Copy, ..) => {
            if is_short_lived(&connection) {
                let note = "the copied credential is short-lived, and each rotation makes Argo CD \
                            rebuild its cache of the cluster; prefer credentials: Cloud or ServiceAccount";
                intent.notes.push(note.into());
            }
            config = connection.config.clone();
        }
        _ => {
            let request = request(registration, settings)?;
            if !request.namespaces.is_empty() && registration.spec.cluster_resources == Some(true) {
                let note = "spec.clusterResources is set, but the account has rights in its \
                            namespaces only; bind it to a ClusterRole in the cluster";
                intent.notes.push(note.into());
            }
            mint = Some(Mint {
                with: connection.config.clone(),
                origin: connection.origin.clone(),
                request,
            });
        }
    }
    if mint.is_none()
        && (registration.spec.rules.is_some() || registration.spec.token_ttl.is_some())
    {
        return Err(Reason::SpecInvalid
            .because("spec.rules and spec.tokenTTL need credentials: ServiceAccount"));
    }
    if let Some(tenant) = policy.tenant(&intent.registration.namespace) {
        tenant::check_server(tenant, server)?;
        if connection.is_borrowed || matches!(config.auth(), Auth::Aws | Auth::Exec) {
            tenant::check_loan(tenant, can_divert(&config))?;
        }
    }
    Ok(Route { server: connection.server, config, mint })
}

/// Only a private CA ties the source's credential to its cluster wherever that is reached.
fn check_override(server: &str, config: &Config) -> Result<(), Problem> {
    let cause = if !server.trim().to_ascii_lowercase().starts_with("https://") {
        "it is not https"
    } else if config.tls.insecure || config.tls.ca.is_empty() {
        "the source has no CA of its own to verify it with"
    } else {
        return Ok(());
    };
    Err(Reason::ServerUnverified.because(format!("the server override is refused: {cause}")))
}

fn approve(
    cloud: &Cloud,
    server: &str,
    config: &Config,
    policy: Option<&file::Cloud>,
) -> Result<(), Problem> {
    let url = Url::parse(server).ok().filter(|url| url.scheme == "https");
    let approved =
        url.clone().is_some_and(|url| match policy.and_then(|policy| policy.servers.as_ref()) {
            Some(patterns) => {
                patterns.iter().any(|pattern| pattern.matches(&Server::Url(url.clone())))
            }
            None => cloud.runs(&url),
        });
    let cause = if !approved {
        let shown = url.map_or("a server that is not https".into(), |url| url.to_string());
        format!("{shown}; list it under registration.cloud.servers in the policy")
    } else if can_divert(config) {
        "a source that sets a proxy, a TLS server name or insecure".into()
    } else {
        return Ok(());
    };
    Err(Reason::CloudRefused
        .because(format!("Argo CD's cloud identity is not approved for {cause}")))
}

/// Whether a credential could end up elsewhere than at the server that is named.
fn can_divert(config: &Config) -> bool {
    !config.proxy_url.is_empty() || !config.tls.server_name.is_empty() || config.tls.insecure
}

fn use_identity(
    config: &mut Config,
    cloud: &Cloud,
    policy: Option<&file::Cloud>,
) -> Result<(), Problem> {
    let unset = file::Cloud::default();
    let policy = policy.unwrap_or(&unset);
    let (name, identity) = match cloud {
        // It becomes an argument of the plugin.
        Cloud::Aws(cluster) if !cluster.starts_with(|c: char| c.is_ascii_alphanumeric()) => {
            return Err(
                Reason::SourceInvalid.because("the source does not give the cluster's name in EKS")
            );
        }
        Cloud::Aws(cluster) => {
            let (role_arn, profile) = (policy.aws.role_arn.clone(), policy.aws.profile.clone());
            config.aws = Some(Aws { cluster_name: cluster.clone(), role_arn, profile });
            return Ok(());
        }
        Cloud::Gcp => ("gcp", &policy.gcp),
        Cloud::Azure => ("azure", &policy.azure),
    };
    let mut env = identity.env.clone();
    if *cloud == Cloud::Azure {
        // kubelogin's own default would wait for a person.
        env.entry("AAD_LOGIN_METHOD".into())
            .or_insert_with(|| "workloadidentity".to_owned().into());
    }
    config.exec = Some(Exec {
        command: BUILTIN_PLUGIN.into(),
        args: vec![name.to_owned()].into(),
        env,
        api_version: EXEC_V1BETA1.into(),
        ..Exec::default()
    });
    Ok(())
}

/// Whether every credential of the source ends soon after it is issued.
fn is_short_lived(connection: &Connection) -> bool {
    let is_short = |validity: &Validity| {
        validity.lifetime().is_some_and(|life| life.unsigned_abs() <= SHORT_LIFE)
    };
    let Config { token, username, tls, .. } = &connection.config;
    // The clouds' tokens are opaque, and last an hour at most.
    let token_is_short = token::validity(token.expose())
        .filter(|validity| validity.lifetime().is_some())
        .map_or(connection.cloud.is_some(), |validity| is_short(&validity));
    username.is_empty()
        && (token.is_empty() || token_is_short)
        && (tls.cert.is_empty() || validity::of_bundle(tls.cert.expose()).iter().any(is_short))
}

pub fn request(
    registration: &ClusterRegistration,
    settings: &RegistrationSettings,
) -> Result<access::Request, Problem> {
    let spec = &registration.spec;
    let invalid =
        |problem: String| Reason::SpecInvalid.because(format!("spec.tokenTTL: {problem}"));
    let ttl = spec.token_ttl.as_deref().map(str::parse::<Period>).transpose().map_err(invalid)?;
    if ttl.is_some_and(|ttl| ttl.0 < SHORTEST_TTL) {
        return Err(invalid("Kubernetes issues no token under 10m".into()));
    }
    // A template that renders no rules must not end in an account that may do everything.
    if spec.rules.as_ref().is_some_and(Vec::is_empty) {
        return Err(
            Reason::SpecInvalid.because("spec.rules is empty; leave it out to grant all rights")
        );
    }
    let is_set = |list: &Option<Vec<String>>| list.as_ref().is_some_and(|list| !list.is_empty());
    let incomplete = spec.rules.iter().flatten().position(|rule| {
        let has_object =
            is_set(&rule.api_groups) && is_set(&rule.resources) || is_set(&rule.non_resource_urls);
        rule.verbs.is_empty() || !has_object
    });
    if let Some(index) = incomplete {
        return Err(Reason::SpecInvalid.because(format!(
            "spec.rules[{index}] needs verbs, resources and apiGroups; the core group is \"\""
        )));
    }
    let namespaces = spec.namespaces.clone().unwrap_or_default();
    // Whatever the policy's mode, these go into URLs.
    if let Some(name) = namespaces.iter().find(|name| !text::is_dns_label(name)) {
        let name = text::quoted(name);
        return Err(Reason::PolicyDenied.because(format!(
            "data.namespaces: [namespaces-invalid] {name} is not a namespace name"
        )));
    }
    Ok(access::Request {
        namespaces,
        rules: spec.rules.clone().unwrap_or_default(),
        ttl: ttl.map(|ttl| ttl.0).or(settings.token_ttl),
    })
}
