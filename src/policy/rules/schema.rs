//! Whether Argo CD can read the Secret at all.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::config::UNSEEN;
use crate::cluster::{field, keys, text};
use crate::config::scalar::Version;

pub const CLUSTER_INFO_SINCE: Version = Version(3, 5);

pub const SYNTAX: Rule = Rule {
    id: "config-syntax",
    subject: "Schema",
    severity: Severity::Deny,
    since: 1,
    summary: "`config` is not JSON that Argo CD can read",
    why: "The cluster vanishes from Argo CD, and every ApplicationSet, whichever clusters it \
          targets, stops deleting Applications until the Secret is mended.",
    fix: r#"write config as one JSON object, like {"bearerToken": "...", "tlsClientConfig": {"caData": "<base64 PEM>"}}"#,
    check: syntax,
};

fn syntax(&Subject { secret, settings, .. }: &Subject, report: &mut Report) {
    let reading = &secret.reading;
    let newer = reading.errors_from_3_5.iter().filter(|_| settings.version >= CLUSTER_INFO_SINCE);
    for defect in reading.errors.iter().chain(newer) {
        let fix = match &*defect.field {
            field::CONFIG => SYNTAX.fix,
            field::CA | field::CERT | field::KEY => {
                "give the PEM file encoded once, as `base64 -w0 FILE` prints it"
            }
            _ => "give the value that type; one wrong type fails the whole config",
        };
        report.add(&defect.field, &defect.problem).fix(fix).value = Some(defect.value);
    }
    if super::ignored::is_kubeconfig(secret) {
        report.add(field::CONFIG, "this is a kubeconfig, not the JSON that Argo CD reads");
    }
}

pub const AMBIGUOUS: Rule = Rule {
    id: "config-ambiguous",
    subject: "Schema",
    severity: Severity::Deny,
    since: 1,
    summary: "`config` repeats a field, or has a field name that is not ASCII",
    why: "Go matches names in any case, merges repeated objects and folds some non-ASCII \
          letters. A reviewer or another tool then sees one config while Argo CD uses another.",
    fix: "give each field once, spelled in ASCII",
    check: |subject, report| {
        for defect in &subject.secret.reading.ambiguities {
            report.add(&defect.field, &defect.problem).value = Some(defect.value);
        }
    },
};

pub const UNSUPPORTED: Rule = Rule {
    id: "field-unsupported",
    subject: "Schema",
    severity: Severity::Warn,
    since: 1,
    summary: "A field is newer than the instance's Argo CD version",
    why: "That version ignores the field, and drops it the next time it rewrites the Secret.",
    fix: "upgrade Argo CD or remove the field; if the version is wrong, set instances[].version \
          in the policy",
    check: unsupported,
};

fn unsupported(&Subject { secret, settings, .. }: &Subject, report: &mut Report) {
    let Some(config) = secret.config() else { return };
    let (aws, exec) = (config.aws.as_ref(), config.exec.as_ref());
    let cluster_info = exec.is_some_and(|exec| exec.provide_cluster_info)
        || !secret.reading.errors_from_3_5.is_empty();
    let mut check = |used: bool, path: &str, since: Version| {
        if used && settings.version < since {
            let version = settings.version;
            report.add(path, format!("Argo CD {version} ignores this; it is read from {since}"));
        }
    };
    check(aws.is_some_and(|aws| !aws.profile.is_empty()), field::AWS_PROFILE, Version(2, 11));
    check(!config.proxy_url.is_empty(), field::PROXY, Version(2, 14));
    check(config.disable_compression, field::DISABLE_COMPRESSION, Version(2, 14));
    check(cluster_info, field::EXEC_CLUSTER_INFO, CLUSTER_INFO_SINCE);
    check(exec.is_some_and(|exec| exec.config.is_some()), field::EXEC_CONFIG, CLUSTER_INFO_SINCE);
    if super::scope::skips_reconcile(secret) {
        check(true, &field::annotation(keys::SKIP_RECONCILE), super::scope::SKIP_RECONCILE_SINCE);
    }
}

pub const METADATA_INVALID: Rule = Rule {
    id: "metadata-invalid",
    subject: "Schema",
    severity: Severity::Deny,
    since: 2,
    summary: "The API server will refuse the Secret's name, a label or an annotation's key",
    why: "The Secret would never be stored, and the sync that holds it would fail.",
    fix: "write a key as name or prefix/name; a name or a value has at most 63 letters, digits, \
          dashes, underscores and dots, with a letter or digit at each end",
    check: metadata_invalid,
};

fn metadata_invalid(&Subject { secret, .. }: &Subject, report: &mut Report) {
    for (key, value) in secret.labels.iter().filter(|(key, _)| !key.contains(UNSEEN)) {
        if !text::is_metadata_key(key) {
            report.add(field::label(key), "the API server refuses this label's key");
        } else if !text::is_label_value(value) {
            report
                .add(field::label(key), "the API server refuses this label's value")
                .value([value]);
        }
    }
    for key in secret.annotations.keys().filter(|key| !key.contains(UNSEEN)) {
        if !text::is_metadata_key(&key.to_lowercase()) {
            report.add(field::annotation(key), "the API server refuses this annotation's key");
        }
    }
    // A name with other characters is a placeholder, or one that is yet to be generated.
    let is_literal = secret.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_literal && !secret.name.is_empty() && !text::is_dns_subdomain(&secret.name) {
        let fix = "use at most 253 lower-case letters, digits, hyphens and dots";
        report.add("metadata.name", "the API server refuses this name").fix(fix);
    }
}
