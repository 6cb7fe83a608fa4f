//! Chooses how Argo CD authenticates. Pure.
//!
//! A source chooses the server, so it must not also be able to choose what is sent there: Argo
//! CD's own identity goes only to approved servers, with role and environment from the policy.

use std::sync::Arc;
use std::time::Duration;

use crate::api::{Problem, Reason, Spec};
use crate::cluster::address::{self, Server, Url};
use crate::cluster::config::{Auth, Aws, BUILTIN_PLUGIN, Config, EXEC_V1BETA1, Exec};
use crate::cluster::grant::Grant;
use crate::cluster::validity::{self, Validity};
use crate::cluster::{Endpoint, text, token};
use crate::config::scalar::HumanDuration;
use crate::config::{Cloud as CloudPolicy, Credentials};
use crate::policy::RegistrationSettings;
use crate::source::cloud::Cloud;
use crate::source::{Connection, CredentialIssuer};
use crate::workload::Request;
use crate::workload::token::renewal::SHORTEST_TTL;

/// A copied credential that lives no longer than this earns a warning.
const SHORT_LIFE: Duration = Duration::from_hours(24);
/// Rancher's proxy serves each cluster under this path, and takes only Rancher's own tokens.
const RANCHER_PATH: &str = "/k8s/clusters/";

/// How Argo CD is to connect.
#[derive(Debug, Clone)]
pub struct Route {
    /// With `mint`, this holds no credential yet.
    pub endpoint: Endpoint,
    /// What there is in the cluster for the credential, or is to be.
    pub grant: Option<Grant>,
    pub mint: Option<Box<Mint>>,
    /// The server is not the one that the source's credential came with.
    pub is_overridden: bool,
    /// The credential is not the source's own: it is Argo CD's identity, or from a shared Secret.
    pub uses_shared_credential: bool,
    pub note: Option<&'static str>,
}

/// A token is to be minted in the cluster.
#[derive(Debug, Clone)]
pub struct Mint {
    /// The server, with the source's own credential.
    pub admin: Endpoint,
    /// Gives that credential, if the source stores none.
    pub issuer: Option<Arc<dyn CredentialIssuer>>,
    pub request: Request,
    /// The age at which a token is replaced.
    pub rotate_every: Option<Duration>,
}

/// What decides besides the source.
pub struct Choices<'a> {
    pub spec: &'a Spec,
    pub settings: &'a RegistrationSettings<'a>,
    /// What a grant's ID derives from.
    pub holder: String,
    /// A Secret of the registration already has a minted token.
    pub has_stored_grant: bool,
}

pub fn choose(mut connection: Connection, choices: &Choices) -> Result<Route, Problem> {
    let Choices { spec, settings, .. } = *choices;
    let server_override = spec.server.clone().or(connection.server_override.take());
    let server_override = server_override.filter(|server| !server.is_empty());
    if let Some(server) = &server_override {
        check_override(server, &connection.config)?;
        connection.server = server.trim().to_owned().into();
    }
    let holds_credential = connection.config.auth() != Auth::None || connection.issuer.is_some();
    let is_in_cluster = connection.server.expose().trim_end_matches('/') == address::IN_CLUSTER;
    let server = connection.server.expose();
    let mut route = Route {
        endpoint: connection.endpoint().without_credentials(),
        grant: connection.grant.clone(),
        mint: None,
        is_overridden: server_override.is_some(),
        uses_shared_credential: connection.uses_shared_credential,
        note: None,
    };
    let config = &mut route.endpoint.config;
    let unset = CloudPolicy::default();
    let policy = settings.cloud.unwrap_or(&unset);
    let mode = spec.credentials.unwrap_or_else(|| default_mode(&connection, choices));
    match (mode, &connection.provider, &connection.cloud) {
        (Credentials::Cloud | Credentials::Copy, Some(plugin), _) => {
            if let Some(cloud) = Cloud::of_plugin(plugin, "") {
                approve(&cloud, server, config, policy)?;
            }
            config.exec = Some(plugin.clone());
        }
        (Credentials::Cloud, _, Some(cloud)) => {
            approve(cloud, server, config, policy)?;
            use_identity(config, cloud, policy)?;
        }
        // Argo CD reaches its own cluster with its pod's account.
        _ if !holds_credential && spec.credentials.is_none() && is_in_cluster => {}
        (Credentials::Cloud, ..) if spec.credentials.is_some() => {
            let message =
                "credentials: Cloud is for EKS, GKE and AKS, and the source is none of them";
            return Err(Reason::NoCredential.because(message));
        }
        (_, _, cloud) if !holds_credential => {
            let advice = if cloud.is_some() { "; use credentials: Cloud" } else { "" };
            return Err(Reason::NoCredential
                .because(format!("the source holds no token or client certificate{advice}")));
        }
        (Credentials::Copy, ..) if connection.issuer.is_some() => {
            let message =
                "the source stores no credential to copy; use credentials: ServiceAccount";
            return Err(Reason::NoCredential.because(message));
        }
        (Credentials::Copy, ..) => {
            *config = connection.config.clone();
            route.note = is_short_lived(&connection).then_some(
                "the copied credential is short-lived, and each rotation makes Argo CD rebuild its \
                 cache of the cluster; prefer credentials: Cloud or ServiceAccount",
            );
        }
        _ => {
            let request = request(spec, settings)?;
            route.note = (!request.namespaces.is_empty() && spec.cluster_resources == Some(true)).then_some(
                "spec.clusterResources is set, but the account has rights in its namespaces only; \
                 bind it to a ClusterRole in the cluster",
            );
            route.grant = Some(Grant {
                made_with: connection.origin.clone(),
                rights: connection.issuer.as_ref().map(|_| request.digest()),
                ..request.grant(&choices.holder)
            });
            let (admin, issuer) = (connection.endpoint(), connection.issuer.clone());
            let rotate_every = period("spec.rotateEvery", &spec.rotate_every)?;
            route.mint = Some(Mint { admin, issuer, request, rotate_every }.into());
        }
    }
    if route.mint.is_none() {
        if asks_for_minting(spec) {
            let message = "spec.rules and spec.tokenTTL need credentials: ServiceAccount, and so do spec.systemNamespace and spec.rotateEvery";
            return Err(Reason::SpecInvalid.because(message));
        }
        route.uses_shared_credential |= match route.endpoint.config.auth() {
            Auth::Aws | Auth::Exec => true,
            // At the in-cluster address, Argo CD ignores a certificate.
            Auth::Certificate | Auth::None => is_in_cluster,
            Auth::Token | Auth::Basic => false,
        };
    }
    Ok(route)
}

fn default_mode(connection: &Connection, choices: &Choices) -> Credentials {
    let is_behind_rancher =
        Url::parse(connection.server.expose()).is_ok_and(|url| url.path.contains(RANCHER_PATH));
    let wants_token = choices.has_stored_grant
        || asks_for_minting(choices.spec)
        || choices.settings.token_ttl.is_some();
    match choices.settings.credentials {
        _ if connection.issuer.is_some() => Credentials::ServiceAccount,
        _ if connection.config.auth() == Auth::None => Credentials::Cloud,
        _ if connection.is_issued_for_argo => Credentials::Copy,
        Some(Credentials::Cloud) if connection.cloud.is_some() => Credentials::Cloud,
        Some(Credentials::Cloud) | None if is_behind_rancher && !wants_token => Credentials::Copy,
        Some(Credentials::Copy) => Credentials::Copy,
        _ => Credentials::ServiceAccount,
    }
}

fn asks_for_minting(spec: &Spec) -> bool {
    spec.rules.is_some()
        || spec.token_ttl.is_some()
        || spec.system_namespace.is_some()
        || spec.rotate_every.is_some()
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
    policy: &CloudPolicy,
) -> Result<(), Problem> {
    let url = Url::parse(server).ok().filter(|url| url.scheme == "https");
    let approved = url.as_ref().is_some_and(|url| match &policy.servers {
        Some(patterns) => patterns.iter().any(|pattern| pattern.matches(&Server::Url(url.clone()))),
        None => cloud.runs(url),
    });
    let cause = if !approved {
        let shown = url.map_or("a server that is not https".into(), |url| url.to_string());
        format!("{shown}; list it under registration.cloud.servers in the policy")
    } else if can_redirect(config) {
        "a source that sets a proxy, a TLS server name or insecure".into()
    } else {
        return Ok(());
    };
    Err(Reason::CloudRefused
        .because(format!("Argo CD's cloud identity is not approved for {cause}")))
}

/// Whether a credential could end up elsewhere than at the server that is named.
pub fn can_redirect(config: &Config) -> bool {
    !config.proxy_url.is_empty() || !config.tls.server_name.is_empty() || config.tls.insecure
}

fn use_identity(config: &mut Config, cloud: &Cloud, policy: &CloudPolicy) -> Result<(), Problem> {
    let (name, identity) = match cloud {
        // It becomes an argument of the plugin.
        Cloud::Aws(cluster) if !cluster.starts_with(|c: char| c.is_ascii_alphanumeric()) => {
            let message = "the source does not give the cluster's name in EKS";
            return Err(Reason::SourceInvalid.because(message));
        }
        Cloud::Aws(cluster) => {
            let role_arn = policy.aws.role_arn.clone();
            let profile = policy.aws.profile.clone();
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

pub fn token_ttl(
    spec: &Spec,
    settings: &RegistrationSettings,
) -> Result<Option<Duration>, Problem> {
    Ok(period("spec.tokenTTL", &spec.token_ttl)?.or(settings.token_ttl))
}

fn period(field: &str, text: &Option<String>) -> Result<Option<Duration>, Problem> {
    let invalid = |problem: String| Reason::SpecInvalid.because(format!("{field}: {problem}"));
    match text.as_deref().map(str::parse::<HumanDuration>).transpose().map_err(invalid)? {
        Some(period) if period.0 < SHORTEST_TTL => {
            Err(invalid("a token lasts at least 10m".into()))
        }
        period => Ok(period.map(|period| period.0)),
    }
}

fn request(spec: &Spec, settings: &RegistrationSettings) -> Result<Request, Problem> {
    let ttl = token_ttl(spec, settings)?;
    let system_namespace = spec.system_namespace.as_deref().unwrap_or(settings.system_namespace);
    if !text::is_dns_label(system_namespace) {
        let name = text::quoted(system_namespace);
        return Err(Reason::SpecInvalid
            .because(format!("spec.systemNamespace: {name} is not a namespace name")));
    }
    // A template that renders no rules must not end in an account that may do everything.
    if spec.rules.as_ref().is_some_and(Vec::is_empty) {
        let message = "spec.rules is empty; leave it out to grant all rights";
        return Err(Reason::SpecInvalid.because(message));
    }
    let is_set = |list: &Option<Vec<String>>| list.as_ref().is_some_and(|list| !list.is_empty());
    let incomplete = spec.rules.iter().flatten().position(|rule| {
        let has_object = (is_set(&rule.api_groups) && is_set(&rule.resources))
            || is_set(&rule.non_resource_urls);
        rule.verbs.is_empty() || !has_object
    });
    if let Some(index) = incomplete {
        return Err(Reason::SpecInvalid.because(format!(
            "spec.rules[{index}] needs verbs, resources and apiGroups; the core group is \"\""
        )));
    }
    let namespaces = settings.namespaces(&spec.namespaces);
    // Whatever the policy's mode, these go into URLs.
    if let Some(name) = namespaces.iter().find(|name| !text::is_dns_label(name)) {
        let name = text::quoted(name);
        return Err(Reason::PolicyDenied.because(format!(
            "data.namespaces: [namespaces-invalid] {name} is not a namespace name"
        )));
    }
    let rules = spec.rules.clone().unwrap_or_default();
    Ok(Request { system_namespace: system_namespace.into(), namespaces, rules, ttl })
}
