//! Where the credentials are sent.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::address::{AddressError, Url, without_userinfo};
use crate::cluster::config::Auth;
use crate::cluster::{ClusterSecret, field, keys};
use crate::config::Servers;
use crate::config::pattern;
use crate::policy::Neighbour;

pub const INVALID: Rule = Rule {
    id: "server-invalid",
    subject: "Server",
    severity: Severity::Deny,
    since: 1,
    summary: "`server` is missing, is neither a URL nor an EKS ARN, or leads to a Service",
    why: "Argo CD trims nothing but trailing slashes, so a stray newline fails every sync. A \
          password in the URL would be shown to everyone who can see an Application.",
    fix: "set server to the API server's URL, like https://api.example.com:6443",
    check: invalid,
};

fn invalid(&Subject { secret, .. }: &Subject, report: &mut Report) {
    let problem = match (&secret.address, secret.url()) {
        (Err(AddressError::NoScheme), _) => return,
        (Err(_), _) if secret.server().contains('<') && secret.server().contains('>') => {
            "holds a placeholder that was never filled in".into()
        }
        (Err(error), _) => error.to_string(),
        (_, Some(url)) if !matches!(&*url.scheme, "https" | "http") => "is not https".into(),
        (_, Some(url)) if url.has_userinfo => "holds a user or password".into(),
        (_, Some(url)) => return service_proxy(url, report),
        _ => return,
    };
    let found = report.add(field::SERVER, format!("server {problem}"));
    // Rotating a password in a URL does not make the finding a new one.
    found.value([without_userinfo(&secret.server())]);
    if matches!(secret.address, Err(AddressError::Character(_))) {
        found.fix("remove it; `echo` without -n, and `|` in YAML, each add a newline");
    }
}

/// `kubectl cluster-info` prints these for the Services of kube-system, below the API server's
/// own address. Elsewhere, the Service can be a virtual cluster's API server.
fn service_proxy(url: &Url, report: &mut Report) {
    let Some((_, path)) = url.path.split_once("/api/v1/") else { return };
    let (["namespaces", namespace, "services", _, "proxy", ..]
    | ["proxy", "namespaces", namespace, "services", ..]) = path.split('/').collect::<Vec<_>>()[..]
    else {
        return;
    };
    let message =
        "server is the proxy URL of a Service, as `kubectl cluster-info` prints for CoreDNS";
    let found = report.add(field::SERVER, message).value([&url.path]).since(2);
    if namespace == "kube-system" {
        found.fix("use the control plane's address, which is the part before /api/v1");
    } else {
        found.fix("unless that Service is an API server, use the part before /api/v1");
        found.severity = Severity::Warn;
    }
}

pub const PLAINTEXT: Rule = Rule {
    id: "server-plaintext",
    subject: "Server",
    severity: Severity::Deny,
    since: 1,
    summary: "`server` is `http://`, or has no scheme",
    why: "Argo CD sends the token in clear text, even when `caData` is set. A tunnel inside the \
          hub that carries no credential only gets a warning.",
    fix: "start server with https://",
    check: plaintext,
};

fn plaintext(&Subject { secret, .. }: &Subject, report: &mut Report) {
    let has_credential = secret.config().is_none_or(|config| config.auth() != Auth::None);
    let problem = match secret.url() {
        None if secret.address == Err(AddressError::NoScheme) => {
            "server has no scheme, so Argo CD would use plain HTTP"
        }
        Some(url) if url.scheme == "http" => "server uses plain HTTP",
        None if has_credential
            && secret.is_unseen(field::SERVER)
            && secret.server().starts_with("http://") =>
        {
            "server uses plain HTTP"
        }
        _ => return,
    };
    let message = if has_credential {
        format!("{problem}, which exposes its credentials")
    } else {
        problem.to_owned()
    };
    let found = report.add(field::SERVER, message);
    found.value([&*without_userinfo(&secret.server()), if has_credential { "with" } else { "" }]);
    found.despite_unseen = true;
    if !has_credential && secret.url().is_some_and(Url::is_cluster_local) {
        found.fix("if this is a tunnel that has no TLS, exempt the Secret; otherwise use https://");
        found.severity = Severity::Warn;
    }
}

pub const LINK_LOCAL: Rule = Rule {
    id: "server-link-local",
    subject: "Server",
    severity: Severity::Deny,
    since: 1,
    summary: "`server` or `proxyUrl` is a link-local or cloud metadata address",
    why: "No API server lives there. The hub's cloud metadata service does, and Argo CD would \
          call it for whoever wrote the Secret.",
    fix: "use the API server's real address",
    check: |subject, report| {
        report_hosts(subject, report, Url::is_link_local, "a link-local or metadata address");
    },
};

pub const LOOPBACK: Rule = Rule {
    id: "server-loopback",
    subject: "Server",
    severity: Severity::Risky,
    since: 1,
    summary: "`server` or `proxyUrl` is a loopback address",
    why: "To Argo CD that is its own pod. The address usually comes from a kubeconfig written \
          for a workstation, as those of kind, k3s and vcluster are.",
    fix: "use an address that Argo CD's pods can reach",
    check: |subject, report| {
        report_hosts(subject, report, Url::is_loopback, "loopback, which is Argo CD's own pod");
    },
};

fn report_hosts(subject: &Subject, report: &mut Report, is_bad: fn(&Url) -> bool, what: &str) {
    let secret = subject.secret;
    let proxy = secret.config().and_then(|config| Url::parse(config.proxy_url.expose()).ok());
    for (path, url) in [(field::SERVER, secret.url()), (field::PROXY, proxy.as_ref())] {
        if let Some(url) = url.filter(|url| is_bad(url)) {
            report.add(path, format!("{} is {what}", url.host)).value([url.to_string()]);
        }
    }
}

pub const NOT_ALLOWED: Rule = Rule {
    id: "server-not-allowed",
    subject: "Server",
    severity: Severity::Deny,
    since: 1,
    summary: "`server` matches none of the policy's `servers.allowed` and `servers.cidrs`",
    why: "A registered cluster receives whatever the ApplicationSets that select it deploy, \
          secrets included.",
    fix: "use an allowed server, or add this one to servers.allowed in the policy",
    check: |&Subject { secret, settings, .. }, report| {
        let Servers { allowed, cidrs } = &settings.servers;
        let patterns = allowed.iter().flatten();
        let ranges = cidrs.iter().flatten();
        let is_allowed = match &secret.address {
            Ok(server) => {
                patterns.clone().any(|pattern| pattern.matches(server))
                    || ranges.clone().any(|range| range.contains(server))
            }
            // Other rules report this, but a Guardrail cannot count on the Policy keeping them on.
            Err(_) => !settings.is_guardrail,
        };
        if settings.servers.is_limited() && !is_allowed {
            let all = patterns.map(ToString::to_string).chain(ranges.map(ToString::to_string));
            let all = pattern::join(&Vec::from_iter(all));
            let message = format!("server is not allowed; the policy allows {all}");
            report.add(field::SERVER, message).value([without_userinfo(&secret.server())]);
        }
    },
};

pub const DUPLICATE: Rule = Rule {
    id: "duplicate-server",
    subject: "Server",
    severity: Severity::Deny,
    since: 1,
    summary: "Another Secret in the namespace has the same `server`",
    why: "Argo CD identifies a cluster by that string and picks one of the Secrets arbitrarily at \
          each lookup, with its credentials and namespaces. Servers that differ by path or query \
          are different clusters.",
    fix: "keep one Secret for the cluster; `clusterwarden rm --dry-run` shows what removing one \
          deletes. To rename one, annotate the new with clusterwarden.io/replaces: <the old name>",
    check: |&Subject { secret, facts, .. }, report| {
        if let Some(holder) = first_duplicate(secret, &facts.same_server) {
            let message = format!("Secret {holder} already registers this server");
            report.add(field::SERVER, message).value([secret.server()]);
        }
    },
};

pub fn first_duplicate<'a>(
    secret: &'a ClusterSecret,
    neighbours: &'a [Neighbour],
) -> Option<&'a str> {
    duplicates(secret, neighbours).map(|other| other.name.as_str()).min()
}

/// The neighbours that neither replace this Secret nor are replaced by it.
pub fn duplicates<'a>(
    secret: &'a ClusterSecret,
    neighbours: &'a [Neighbour],
) -> impl Iterator<Item = &'a Neighbour> {
    let names = |reference: Option<&str>, name: &str| {
        reference.is_some_and(|reference| reference.rsplit('/').next() == Some(name))
    };
    neighbours.iter().filter(move |other| {
        !names(secret.annotation(keys::REPLACES), &other.name)
            && !names(other.replaces.as_deref(), &secret.name)
    })
}

pub const PROXY_INVALID: Rule = Rule {
    id: "proxy-invalid",
    subject: "Server",
    severity: Severity::Deny,
    since: 1,
    summary: "`proxyUrl` is not an `http`, `https` or `socks5` URL",
    why: "Argo CD cannot build a client for the cluster, and goes on with its old settings until \
          it restarts, which hides the mistake.",
    fix: "write it like http://proxy.example.com:3128",
    check: |subject, report| {
        let Some(config) = subject.secret.config() else { return };
        let proxy = config.proxy_url.expose();
        let problem = match Url::parse(proxy) {
            Err(AddressError::Missing) => return,
            Err(error) => error.to_string(),
            Ok(url) if matches!(&*url.scheme, "http" | "https" | "socks5") => return,
            Ok(_) => "is not http, https or socks5".into(),
        };
        report.add(field::PROXY, format!("proxyUrl {problem}")).value([without_userinfo(proxy)]);
    },
};
