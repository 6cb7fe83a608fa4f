//! The name by which Applications address the cluster.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::{field, text};

/// Argo CD's name for the cluster that it runs in.
const IN_CLUSTER: &str = "in-cluster";
/// Label tracking puts an Application's name in a label's value.
const MAX_LABEL_CHARS: usize = 63;

pub const INVALID: Rule = Rule {
    id: "name-invalid",
    subject: "Name",
    severity: Severity::Deny,
    since: 1,
    summary: "`name` or `project` is not UTF-8, or holds invisible characters",
    why: "A name that is not UTF-8 crashes the application controller at its next metrics scrape. \
          One with a stray newline or space looks right and matches nothing.",
    fix: "use visible text only; `echo` without -n, and `|` in YAML, each add a newline",
    check: |subject, report| {
        for path in [field::NAME, field::PROJECT] {
            let bytes = subject.secret.bytes(path);
            if let Some(problem) = invisible_text(bytes) {
                report.add(path, format!("{} {problem}", field::leaf(path))).value([bytes]);
            }
        }
    },
};

pub fn invisible_text(bytes: &[u8]) -> Option<String> {
    let Ok(name) = std::str::from_utf8(bytes) else { return Some("is not UTF-8".into()) };
    text::locate(name, text::is_invisible).or_else(|| {
        let end = if name.starts_with(char::is_whitespace) { "starts with" } else { "ends in" };
        (name.trim() != name).then(|| format!("{end} a space"))
    })
}

pub const RESERVED: Rule = Rule {
    id: "name-reserved",
    subject: "Name",
    severity: Severity::Deny,
    since: 1,
    summary: "A remote cluster is named `in-cluster`",
    why: "Every Application addressed to `in-cluster` would deploy to the remote cluster.",
    fix: "choose another name",
    check: |&Subject { secret, .. }, report| {
        // Under AWS-managed Argo CD the hub itself is an ARN, which has no URL.
        if secret.text(field::NAME) == IN_CLUSTER
            && secret.url().is_some_and(|url| !url.is_in_cluster_host())
        {
            let message = "in-cluster is the name of Argo CD's own cluster, and this is another";
            report.add(field::NAME, message).value([secret.server()]);
        }
    },
};

pub const DUPLICATE: Rule = Rule {
    id: "duplicate-name",
    subject: "Name",
    severity: Severity::Deny,
    since: 1,
    summary: "Another Secret in the namespace has the same `name`",
    why: "Destinations by that name fail, and a generated Application flips between the two \
          clusters at random, with no error. Two Secrets without a name collide too.",
    fix: "choose another name; for a rebuilt cluster, update the existing Secret",
    check: |&Subject { secret, facts, .. }, report| {
        if let Some(holder) = super::server::first_duplicate(secret, &facts.same_name) {
            let message = match &*secret.text(field::NAME) {
                "" => format!("Secret {holder} has no name either"),
                _ => format!("Secret {holder} already has this name"),
            };
            report.add(field::NAME, message).value([secret.bytes(field::NAME)]);
        }
    },
};

pub const UNPORTABLE: Rule = Rule {
    id: "name-unportable",
    subject: "Name",
    severity: Severity::Warn,
    since: 1,
    summary: "`name` is missing, or cannot be part of an Application's name",
    why: "An ApplicationSet that names Applications after it fails and stops pruning, unless it \
          uses `nameNormalized`. Under label tracking, an Application whose name has more than 63 \
          characters cannot sync.",
    fix: "for a new cluster, use lower-case letters, digits, hyphens and dots. Renaming one that is \
          in use can recreate its Applications; there, use `nameNormalized` in new ApplicationSets",
    check: unportable,
};

fn unportable(&Subject { secret, .. }: &Subject, report: &mut Report) {
    let name = secret.text(field::NAME);
    if name.is_empty() {
        report.add(field::NAME, "the cluster has no name").fix("set name");
    } else if !text::is_dns_subdomain(&name) && invisible_text(secret.bytes(field::NAME)).is_none()
    {
        report.add(field::NAME, "name cannot be part of an Application's name").value([&*name]);
    } else if name.len() > MAX_LABEL_CHARS {
        let message = format!(
            "name has {} characters, so with label tracking no Application named after it can sync",
            name.len()
        );
        let fix = "for a new cluster, choose a name well under 63 characters. Renaming one that is \
                   in use can recreate its Applications; there, have Argo CD track by annotation";
        report.add(field::NAME, message).fix(fix).value([&*name]).since(2);
    }
}
