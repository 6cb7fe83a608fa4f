//! Who a Secret belongs to, and the metadata that the team requires.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::config::Config;
use crate::cluster::form::Form;
use crate::cluster::grant::delete_command;
use crate::cluster::record::Record;
use crate::cluster::{ClusterSecret, field, keys, text};
use crate::config::{pattern, permits};
use crate::policy::{Settings, defaults};

pub const LABEL_REQUIRED: Rule = Rule {
    id: "label-required",
    subject: "Ownership",
    severity: Severity::Deny,
    since: 1,
    summary: "A required label or annotation is missing, or has a value that is not allowed",
    why: "ApplicationSets select clusters by label, so a cluster without one silently misses its \
          Applications. `check` also reports a Secret that looks like a cluster but lacks \
          `argocd.argoproj.io/secret-type: cluster`, which Argo CD ignores: it denies a \
          misspelled label, and warns of an absent one.",
    fix: "set it as the policy requires",
    check: required,
};

fn required(&Subject { secret, settings, facts, .. }: &Subject, report: &mut Report) {
    if facts.is_our_write() && secret.is_draining() {
        return;
    }
    let labels = ("label", field::label as fn(&str) -> String, &settings.labels, &secret.labels);
    let annotations =
        ("annotation", field::annotation as _, &settings.annotations, &secret.annotations);
    for (noun, path, rules, actual) in [labels, annotations] {
        for (key, values) in &rules.required {
            let value = actual.get(key).map_or("", String::as_str);
            let message = match value {
                "" => format!("{noun} {key} is required"),
                _ if permits(values, value) => continue,
                _ if noun == "label" => format!("label {key} may not be {}", text::quoted(value)),
                _ => format!("annotation {key} may not have that value"),
            };
            let fix = match values[..] {
                [] => format!("set the {noun} {key}"),
                _ => format!("set the {noun} {key} to one of {}", pattern::join(values)),
            };
            report.add(path(key), message).fix(fix).value([value]);
        }
    }
}

/// The part of `label-required` that applies to Secrets that Argo CD would not see.
pub const UNLABELLED: Rule = Rule { check: unlabelled, ..LABEL_REQUIRED };

fn unlabelled(&Subject { secret, facts, .. }: &Subject, report: &mut Report) {
    let label = format!("the label {}: {}", keys::TYPE, keys::TYPE_CLUSTER);
    let place = facts.form.labels_path();
    if let Form::Template { has_label_outside: true, .. } = facts.form {
        let message = "the type label is outside the template, so the Secret does not get it";
        let fix = format!("move {label} to {place}");
        report.add(field::label(keys::TYPE), message).fix(fix).since(2);
        return;
    }
    let near = |key: &str| strsim::osa_distance(&key.to_lowercase(), keys::TYPE) <= 3;
    let attempt = secret.labels.iter().chain(&secret.annotations).find(|(key, _)| near(key));
    let has = |path| !secret.bytes(path).is_empty();
    // A mail relay or a database has a `server` and a `config` too.
    let is_like_ours = secret.address.is_ok()
        || secret.reading.config != Config::default()
        || secret.is_unseen(field::SERVER) && secret.is_unseen(field::CONFIG);
    let (message, severity) = match attempt {
        Some((_, value))
            if strsim::osa_distance(&value.to_lowercase(), keys::TYPE_CLUSTER) <= 2 =>
        {
            (
                "the type label is misspelled or misplaced, so Argo CD ignores this Secret",
                Severity::Deny,
            )
        }
        None if has(field::SERVER) && has(field::CONFIG) && is_like_ours => (
            "this looks like a cluster, but without the type label Argo CD ignores it",
            Severity::Warn,
        ),
        _ => return,
    };
    let mut fix = format!("to register it, set {label} in {place}");
    if severity == Severity::Warn {
        fix += "; `argocd cluster rm` also leaves such a Secret, which is then yours to delete";
    }
    report.add(field::label(keys::TYPE), message).fix(fix).severity = severity;
}

pub const MANAGED_BY: Rule = Rule {
    id: "managed-by",
    subject: "Ownership",
    severity: Severity::Deny,
    since: 1,
    summary: "`clusterwarden.io/managed-by` is not an allowed value, or falsely claims the Secret is generated",
    why: "It records where a change has to be made so that it is not overwritten. Absent, it is \
          whoever created the Secret. The value `clusterwarden` lets the reconciler rewrite and \
          delete the Secret, so only the reconciler may put it on an existing one.",
    fix: "create the Secret through an allowed manager, and name it in the annotation",
    check: managed_by,
};

fn managed_by(&Subject { secret, previous, settings, facts, .. }: &Subject, report: &mut Report) {
    let path = || field::annotation(keys::MANAGED_BY);
    if secret.is_generated() {
        if previous.is_some_and(|old| !old.is_generated()) && !facts.is_our_write() {
            let message = "only clusterwarden may mark an existing Secret as generated";
            report.add(path(), message).fix("hand it over with `clusterwarden adopt`");
        }
        // A Secret that says it is generated but names no registration is no exception.
        if secret.annotation(keys::REGISTRATION).is_some() {
            return;
        }
    }
    let Some(allowed) = &settings.managers else { return };
    // A writer that mutation skips leaves no stamp, and is the manager at each of its writes.
    if secret.annotation(keys::MANAGED_BY).is_none()
        && facts.requester.as_ref().is_some_and(|who| pattern::any_matches(allowed, &who.username))
    {
        return;
    }
    let old = previous.map(ClusterSecret::raw);
    let implied = facts.requester.as_ref().map(|who| defaults::implied_manager(old, who));
    let Some(manager) = secret.annotation(keys::MANAGED_BY).or(implied) else { return };
    // Not saying who manages a Secret is no worse than it was before this update.
    let unchanged = previous.is_some_and(|old| {
        old.is_generated() && facts.is_our_write()
            || old.annotation(keys::MANAGED_BY).is_none() && manager == keys::UNKNOWN_MANAGER
    });
    if !pattern::any_matches(allowed, manager) {
        let allowed = pattern::join(allowed);
        let shown = text::quoted(manager);
        let message = format!("{shown} may not manage clusters; the policy allows {allowed}");
        let found = report.add(path(), message).value([manager]);
        if unchanged {
            found.severity = Severity::Warn;
        }
    }
}

pub const GENERATED_EDIT: Rule = Rule {
    id: "generated-edit",
    subject: "Ownership",
    severity: Severity::Deny,
    since: 1,
    summary: "An update changes what the reconciler set on a generated Secret",
    why: "The reconciler would put it back within a second, and meanwhile Argo CD could act on \
          it. Keys that the reconciler did not set are free to edit.",
    fix: "change the source or its ClusterRegistration; in an incident, first run `clusterwarden \
          pause`, or annotate the Secret with clusterwarden.io/paused=true",
    check: generated_edit,
};

fn generated_edit(subject: &Subject, report: &mut Report) {
    let Subject { secret, previous, settings, facts, .. } = *subject;
    let Some(old) = previous.filter(|_| !facts.is_our_write()) else { return };
    let Some(record) = old.record() else { return };
    if old.is_marked(keys::PAUSED) || secret.is_marked(keys::PAUSED) {
        return;
    }
    let data = record.owns.data.iter().map(|key| format!("data.{key}"));
    let data = data.filter(|path| match &**path {
        field::CONFIG if secret.config().is_some() => {
            as_read(secret, settings) != as_read(old, settings)
        }
        path => !secret.agrees_with(old, path),
    });
    let labels =
        record.owns.labels.iter().filter(|&key| secret.labels.get(key) != old.labels.get(key));
    let marks = [keys::MANAGED_BY, keys::REGISTRATION, keys::RECORD];
    let annotations = record.owns.annotations.iter().map(String::as_str).chain(marks);
    // Once the source has gone, the Secret is the only place where protection can be lifted.
    let is_free = |key: &str| key == keys::PROTECTED && record.gone_since.is_some();
    let annotations =
        annotations.filter(|key| secret.annotation(key) != old.annotation(key) && !is_free(key));
    for path in
        data.chain(labels.map(|key| field::label(key))).chain(annotations.map(field::annotation))
    {
        let advice = rotation_advice(secret, &record).filter(|_| path == field::CONFIG);
        let found = report.add(path, format!("this is generated from {}", record.source));
        if let Some(advice) = advice {
            found.fix(advice);
        }
    }
}

/// `argocd cluster rotate-auth` makes its token before it tries to store it.
fn rotation_advice(secret: &ClusterSecret, record: &Record) -> Option<String> {
    let grant = record.grant.as_ref().filter(|grant| grant.is_well_formed())?;
    let copy = grant.copy_named_by(secret.config()?.token.expose())?;
    Some(format!(
        "rotate-auth has left a live token in the workload cluster; revoke it there with {}. To \
         rotate, run `clusterwarden rotate {} -n {}`",
        delete_command(grant.namespace(), &copy),
        secret.name,
        secret.namespace,
    ))
}

/// An older Argo CD drops the fields that it does not know whenever it rewrites a Secret.
fn as_read(secret: &ClusterSecret, settings: &Settings) -> Option<Config> {
    let mut config = secret.config()?.clone();
    if let Some(exec) =
        config.exec.as_mut().filter(|_| settings.version < super::schema::CLUSTER_INFO_SINCE)
    {
        (exec.provide_cluster_info, exec.config) = (false, None);
    }
    Some(config)
}
