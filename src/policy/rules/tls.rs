//! Trust in the server, and the client certificate.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::config::Auth;
use crate::cluster::{field, pem};

pub const CA_INVALID: Rule = Rule {
    id: "ca-invalid",
    subject: "TLS",
    severity: Severity::Deny,
    since: 1,
    summary: "`caData` holds no usable certificate",
    why: "Argo CD cannot verify the server, so the cluster never connects. In a bundle, one \
          valid certificate is enough.",
    fix: "give the CA's PEM file encoded once; a kubeconfig's certificate-authority-data already is",
    check: ca_invalid,
};

fn ca_invalid(&Subject { secret, facts, .. }: &Subject, report: &mut Report) {
    let Some(ca) = secret.remote_config().map(|config| config.tls.ca.expose()) else { return };
    if ca.is_empty() {
        return;
    }
    let reasons: Option<Vec<_>> =
        secret.authorities().iter().map(|ca| ca.why_unusable(facts.now)).collect();
    match reasons.as_deref() {
        None => {}
        Some([]) => {
            let problem = match pem::diagnose(ca) {
                "holds a certificate" => "holds a damaged certificate",
                other => other,
            };
            report.add(field::CA, format!("caData {problem}")).value([ca]);
        }
        Some([.., reason]) => {
            let message = format!("no certificate in caData is valid: the last {reason}");
            report.add(field::CA, message).fix("use the cluster's current CA").value([ca]);
        }
    }
}

pub const KEYPAIR_INVALID: Rule = Rule {
    id: "keypair-invalid",
    subject: "TLS",
    severity: Severity::Deny,
    since: 1,
    summary: "`certData` and `keyData` are not a usable pair",
    why: "A mismatched pair fails the cluster even beside a good token. A certificate without its \
          key is worse: comparisons work, and only applies fail.",
    fix: "set certData and keyData to a certificate and its unencrypted key, each PEM encoded once",
    check: keypair_invalid,
};

fn keypair_invalid(&Subject { secret, .. }: &Subject, report: &mut Report) {
    let Some(config) = secret.remote_config() else { return };
    let (cert, key) = (config.tls.cert.expose(), config.tls.key.expose());
    let (path, problem) = match secret.client_certificate() {
        None if key.is_empty() || config.auth() != Auth::None => return,
        None => (field::CERT, "keyData is set, but certData is not".into()),
        Some(_) if key.is_empty() => (field::KEY, "certData is set, but keyData is not".into()),
        Some(leaf) => {
            match leaf.as_ref().map_err(Clone::clone).and_then(|leaf| leaf.check_key(key)) {
                Ok(()) => return,
                Err(error) if error.blames_certificate() => (field::CERT, error.to_string()),
                Err(error) => (field::KEY, error.to_string()),
            }
        }
    };
    report.add(path, problem).value([cert, key]);
}

pub const CONFLICT: Rule = Rule {
    id: "tls-conflict",
    subject: "TLS",
    severity: Severity::Deny,
    since: 1,
    summary: "`insecure` is set together with `caData`",
    why: "The Kubernetes client refuses the combination, so the cluster never connects.",
    fix: "remove insecure and keep caData",
    check: |subject, report| {
        if subject.secret.remote_config().is_some_and(|c| c.tls.insecure && !c.tls.ca.is_empty()) {
            report.add(field::INSECURE, "insecure cannot be combined with caData");
        }
    },
};

pub const INSECURE: Rule = Rule {
    id: "tls-insecure",
    subject: "TLS",
    severity: Severity::Risky,
    since: 1,
    summary: "The server's certificate is not verified",
    why: "Anyone on the network path can pose as the cluster and collect its credentials.",
    fix: "set caData to the cluster's CA, and remove insecure in the same write; if the \
          certificate is for another name, set serverName",
    check: |subject, report| {
        if let Some(config) = subject.secret.remote_config().filter(|config| config.tls.insecure) {
            let found = report.add(field::INSECURE, "the server's certificate is not verified");
            if !config.tls.ca.is_empty() {
                found.fix(CONFLICT.fix);
            }
        }
    },
};
