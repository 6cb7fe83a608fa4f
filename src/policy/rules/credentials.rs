//! Whether Argo CD will be able to authenticate, now and later.

use super::{Report, Rule, Severity, Subject, plugin};
use crate::cluster::config::{self, Auth, Config, Exec};
use crate::cluster::{ClusterSecret, field, text, token};

const CLOUDS: [&str; 3] = ["aws", "azure", "gcp"];
const UNFILLED_TOKEN: &str = "bearerToken is a placeholder that was never filled in";

pub const INVALID: Rule = Rule {
    id: "auth-invalid",
    subject: "Credentials",
    severity: Severity::Deny,
    since: 1,
    summary: "The credential that Argo CD would use cannot work",
    why: "The cluster fails to connect, and Argo CD may hide that by going on with the previous \
          credential until it restarts.",
    fix: "give the token exactly as it was issued",
    check: invalid,
};

fn invalid(&Subject { secret, .. }: &Subject, report: &mut Report) {
    let Some(config) = secret.config() else {
        // One placeholder can make the config unreadable, and must not hide another.
        if text::is_placeholder(secret.reading.config.token.expose()) {
            report.add(field::TOKEN, UNFILLED_TOKEN).value(["placeholder"]).since(2);
        }
        return;
    };
    match (&config.aws, &config.exec) {
        _ if secret.is_in_cluster() => invalid_static(config, report),
        (Some(aws), _) if aws.cluster_name.is_empty() => {
            let message = "awsAuthConfig has no clusterName, and overrides every other credential";
            report.add(field::AWS_CLUSTER, message).fix("set clusterName, or remove awsAuthConfig");
        }
        (Some(aws), _) => plugin::check_aws_config(aws, report),
        (None, Some(exec)) => invalid_exec(secret, exec, report),
        (None, None) => invalid_static(config, report),
    }
}

fn invalid_static(config: &Config, report: &mut Report) {
    // Go trims blanks from the end of a header, so those do no harm.
    let token = config.token.expose().trim_end_matches([' ', '\t']);
    let problem = if token.get(..7).is_some_and(|start| start.eq_ignore_ascii_case("bearer ")) {
        Some("starts with \"Bearer\", which Argo CD adds itself".into())
    } else if token::is_still_base64(token) {
        Some("is still base64, as `kubectl get secret` shows it".into())
    } else if token.is_empty() && !config.token.is_empty() {
        Some("is only spaces".into())
    } else {
        text::locate(token, |c| {
            !c.is_ascii_graphic() && (c.is_ascii() || c.is_whitespace() || text::is_invisible(c))
        })
    };
    // The problem, not the token, is the value: a rotation with the same flaw is not new.
    match (problem, text::is_placeholder(token)) {
        (Some(problem), true) => drop(report.add(field::TOKEN, UNFILLED_TOKEN).value([problem])),
        (Some(problem), false) => {
            report.add(field::TOKEN, format!("the token {problem}")).value([problem]);
        }
        // A tool that we do not know may yet fill it in.
        (None, true) => {
            let message = "the token looks like a placeholder that nothing fills in";
            report.add(field::TOKEN, message).value(["placeholder"]).severity = Severity::Warn;
        }
        (None, false) => {}
    }
    if !config.token.is_empty() && !config.username.is_empty() {
        let message = "a token cannot be combined with username and password";
        report.add(field::USERNAME, message).fix("keep one of them");
    }
    if config.auth() == Auth::None && !config.password.is_empty() {
        report.add(field::USERNAME, "password is set, but username is not").fix("set username");
    }
}

fn invalid_exec(secret: &ClusterSecret, exec: &Exec, report: &mut Report) {
    if exec.command.is_empty() {
        let message = "execProviderConfig has no command, and overrides every other credential";
        report.add(field::EXEC_COMMAND, message).fix("set command, or remove execProviderConfig");
    } else if exec.command.contains(char::is_whitespace) && !exec.command.starts_with('/') {
        let message = "command holds whitespace, and is not run by a shell";
        report.add(field::EXEC_COMMAND, message).fix("move the arguments to args");
    }
    if ![config::EXEC_V1, config::EXEC_V1BETA1].contains(&&*exec.api_version) {
        report
            .add(field::EXEC_API_VERSION, "apiVersion is missing or not one that Argo CD accepts")
            .fix(format!("set it to {} or {}", config::EXEC_V1BETA1, config::EXEC_V1))
            .value([&exec.api_version]);
    }
    let cloud = exec.args.expose().first().map_or("", String::as_str);
    if exec.command == config::BUILTIN_PLUGIN
        && !CLOUDS.contains(&cloud)
        && !secret.is_unseen(field::EXEC_ARGS)
    {
        let message = "argocd-k8s-auth is not told which cloud to use";
        let fix = "start args with aws, azure or gcp";
        report.add(field::EXEC_ARGS, message).fix(fix).value([cloud]);
    }
    if let [cloud, args @ ..] = &exec.args.expose()[..]
        && exec.plugin_name() == config::BUILTIN_PLUGIN
        && CLOUDS.contains(&&**cloud)
    {
        plugin::check_arguments(cloud, args, report);
    }
}

pub const EXPIRED: Rule = Rule {
    id: "credential-expired",
    subject: "Credentials",
    severity: Severity::Deny,
    since: 1,
    summary: "The client certificate or the token has expired",
    why: "Every request is refused. While another credential has not expired, this only warns.",
    fix: "issue a new credential",
    check: expired,
};

fn expired(&Subject { secret, facts, .. }: &Subject, report: &mut Report) {
    let credentials = secret.credentials();
    let unusable: Vec<_> = credentials
        .iter()
        .filter_map(|&(path, validity)| Some((path, validity?.why_unusable(facts.now)?)))
        .collect();
    let usable_remains = unusable.len() < credentials.len();
    for (path, reason) in unusable {
        let found = report.add(path, format!("the {} {reason}", noun(path)));
        found.value([&*reason, if usable_remains { "spare" } else { "last" }]);
        if usable_remains {
            found.fix("renew it, or remove it once you have seen that the other credential works");
            found.severity = Severity::Warn;
        }
    }
}

pub const EXPIRING: Rule = Rule {
    id: "credential-expiring",
    subject: "Credentials",
    severity: Severity::Warn,
    since: 1,
    summary: "A certificate or token is in the last fifth of its life, and within 30 days of its end",
    why: "Nothing renews a copied credential. A cluster that has worked for months fails overnight.",
    fix: "renew it, or let a ClusterRegistration keep it current",
    check: |&Subject { secret, facts, .. }, report| {
        let trusted =
            secret.remote_config().into_iter().flat_map(|_| secret.authorities()).copied();
        let ca = trusted.max_by_key(|validity| validity.end);
        for (path, validity) in secret.credentials().into_iter().chain([(field::CA, ca)]) {
            if let Some(validity) = validity
                && (validity.notice()..=validity.end).contains(&facts.now)
            {
                let message = format!("the {} expires at {}", noun(path), validity.end);
                report.add(path, &message).value([&message]);
            }
        }
    },
};

pub const SHORT_LIVED: Rule = Rule {
    id: "credential-short-lived",
    subject: "Credentials",
    severity: Severity::Warn,
    since: 2,
    summary: "The token was copied from a cloud's command line, and ends within the hour",
    why: "The cluster connects when it is added, and fails for good soon after. A generated Secret \
          is not reported, since it follows its source.",
    fix: "let Argo CD get tokens itself: awsAuthConfig for EKS, argocd-k8s-auth gcp for GKE",
    check: |&Subject { secret, .. }, report| {
        let is_copied = |config: &&Config| config.auth() == Auth::Token && !secret.is_generated();
        let token = secret.remote_config().filter(is_copied).map_or("", |it| it.token.expose());
        if token.starts_with(token::EKS_PREFIX) {
            let found =
                report.add(field::TOKEN, "this is a k8s-aws-v1 token, which lasts 15 minutes");
            found.fix("replace bearerToken with awsAuthConfig, and give Argo CD's IAM role access");
        } else if token.starts_with(token::GOOGLE_PREFIX) {
            let found =
                report.add(field::TOKEN, "this is a Google access token, which lasts an hour");
            found.fix(
                "replace bearerToken with argocd-k8s-auth gcp, and give Argo CD's identity access",
            );
        }
    },
};

fn noun(path: &str) -> &'static str {
    match path {
        field::CERT => "client certificate",
        field::CA => "CA certificate",
        _ => "token",
    }
}

pub const REMOVED: Rule = Rule {
    id: "credential-removed",
    subject: "Credentials",
    severity: Severity::Deny,
    since: 1,
    summary: "An update removes the only credential",
    why: "This is nearly always an accident, such as a template that rendered empty, and it \
          destroys the last copy of a working credential.",
    fix: "keep the credential or replace it; to deregister the cluster, delete the Secret",
    check: |&Subject { secret, previous, .. }, report| {
        if lacks_credential(secret) && previous.is_some_and(|old| !old.credentials().is_empty()) {
            report.add(field::CONFIG, "this update leaves the cluster without a credential");
        }
    },
};

pub const MISSING: Rule = Rule {
    id: "credential-missing",
    subject: "Credentials",
    severity: Severity::Risky,
    since: 1,
    summary: "A remote cluster has no credential",
    why: "Argo CD connects anonymously, and its syncs can send its own service account token to \
          that server. The in-cluster address, EKS ARNs, `*.ts.net`, Open Cluster Management's \
          placeholders and tunnels inside the hub need none.",
    fix: "set bearerToken, a client certificate, execProviderConfig or awsAuthConfig",
    check: |subject, report| {
        if lacks_credential(subject.secret) {
            report.add(field::CONFIG, "the cluster has no credential");
        }
    },
};

fn lacks_credential(secret: &ClusterSecret) -> bool {
    secret.config().is_some_and(|config| config.auth() == Auth::None)
        && secret.needs_credential()
        && ![field::TLS, field::SERVER].iter().any(|path| secret.is_unseen(path))
}

pub const SHADOWED: Rule = Rule {
    id: "credential-shadowed",
    subject: "Credentials",
    severity: Severity::Warn,
    since: 1,
    summary: "A credential is stored but never used",
    why: "`awsAuthConfig` overrides `execProviderConfig`, which overrides a token or password. \
          Rotating the unused one changes nothing, and it can still be stolen.",
    fix: "remove what is not used",
    check: shadowed,
};

fn shadowed(&Subject { secret, .. }: &Subject, report: &mut Report) {
    let Some(config) = secret.config() else { return };
    let (aws, exec) = ((field::AWS, config.aws.is_some()), (field::EXEC, config.exec.is_some()));
    let token = (field::TOKEN, !config.token.is_empty());
    let basic = (field::USERNAME, !config.username.is_empty());
    let (unused, reason) = match config.auth() {
        _ if secret.is_in_cluster() => (
            vec![aws, exec, (field::CERT, !config.tls.cert.is_empty())],
            "for the in-cluster address",
        ),
        Auth::Aws => (vec![exec, token, basic], "beside awsAuthConfig"),
        Auth::Exec => (vec![token, basic], "beside execProviderConfig"),
        _ => (Vec::new(), ""),
    };
    for (path, _) in unused.into_iter().filter(|&(_, set)| set) {
        report.add(path, format!("{} is ignored {reason}", field::leaf(path)));
    }
    if config.tls.cert.is_empty() && !config.tls.key.is_empty() && config.auth() != Auth::None {
        report.add(field::KEY, "keyData is ignored without certData");
    }
}
