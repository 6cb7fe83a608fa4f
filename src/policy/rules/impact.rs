//! What a change costs in Applications, and the clusters on which that is not allowed.
//!
//! These judge the change and not the Secret, so nothing that came before excuses a finding.

use super::{Report, Rule, Severity, Subject};
use crate::cluster::{RawSecret, field, keys};
use crate::forecast::{Edit, Impact, Verb};
use crate::policy::protection::{is_opted_out, is_protected_by, is_selected};
use crate::policy::{Facts, Settings};

pub const APPS_AFFECTED: Rule = Rule {
    id: "apps-affected",
    subject: "Ownership",
    severity: Severity::Warn,
    since: 1,
    summary: "An update or deletion makes Argo CD delete, move or break Applications",
    why: "When a cluster stops matching an ApplicationSet, its Applications are deleted within \
          seconds, and by default their workloads too. One dropped label is enough, and `argocd \
          cluster set --label` drops every label that it is not given. `--dry-run=server` gives \
          the forecast beforehand.",
    fix: "make sure that this is meant",
    check: apps_affected,
};

fn apps_affected(&Subject { previous, facts, .. }: &Subject, report: &mut Report) {
    if let Some(impact) = forecast(facts).filter(|_| previous.is_some()) {
        report.add(cause_field(impact), impact.to_string()).value = None;
    }
}

pub const PROTECTED: Rule = Rule {
    id: "protected",
    subject: "Ownership",
    severity: Severity::Deny,
    since: 1,
    summary: "A protected cluster is deleted, renamed, retargeted or would lose Applications",
    why: "A warning does not stop a pipeline. A Secret is protected by the annotation \
          `clusterwarden.io/protected: \"true\"` or by `protected.selectors` in the policy. \
          Credentials can still be rotated, and labels changed where nothing is lost.",
    fix: "if this is meant, first set the annotation clusterwarden.io/protected=false in a write \
          of its own",
    check: protected_update,
};

fn protected_update(subject: &Subject, report: &mut Report) {
    let Subject { secret, previous, settings, facts, .. } = *subject;
    if secret.labels.contains_key(keys::PROTECTED) && !is_protected_by(secret, settings) {
        let found = report.add(field::label(keys::PROTECTED), "as a label, this protects nothing");
        found.fix("make it an annotation").severity = Severity::Warn;
    }
    let Some(previous) = previous.filter(|old| is_protected_by(old, settings)) else { return };
    let edits = Edit::between(previous, Some(secret));
    let mut refuse = |path: String, reason: String| {
        report.add(path, format!("this cluster is protected, and {reason}")).value = None;
    };
    let moves: Vec<_> = edits.iter().filter(|e| matches!(e, Edit::Server | Edit::Name)).collect();
    for edit in &moves {
        refuse(edit.field(), format!("{edit} is not allowed"));
    }
    let risky = |edit: &&Edit| matches!(edit, Edit::Label(verb, _) if *verb != Verb::Adding);
    if let Some(impact) = forecast(facts).filter(|_| moves.is_empty()) {
        refuse(cause_field(impact), impact.to_string());
    } else if let Some(path) = ends_protection(previous, secret, settings) {
        refuse(path, "this update would end its protection".into());
    } else if let Some(edit) = edits.iter().find(risky).filter(|_| facts.impact.is_none()) {
        let reason = "may delete Applications, which cannot be seen from here";
        refuse(edit.field(), format!("{edit} {reason}"));
    }
}

/// The field by which an update ends protection other than by a plain write of `"false"`.
fn ends_protection(before: &RawSecret, after: &RawSecret, settings: &Settings) -> Option<String> {
    if is_protected_by(after, settings) {
        None
    } else if is_selected(before, settings) && !is_selected(after, settings) {
        Some("metadata.labels".into())
    } else {
        (!is_opted_out(after)).then(|| field::annotation(keys::PROTECTED))
    }
}

/// The rules that judge a deletion.
pub const ON_DELETION: &[Rule] = &[APPS_AFFECTED, Rule { check: protected_deletion, ..PROTECTED }];

fn protected_deletion(&Subject { secret, settings, .. }: &Subject, report: &mut Report) {
    if is_protected_by(secret, settings) {
        let message = "this cluster is protected, and may not be deleted or lose its type label";
        report.add(Edit::Deletion.field(), message).value = None;
    }
}

fn forecast(facts: &Facts) -> Option<&Impact> {
    facts.impact.as_ref().filter(|impact| !impact.is_empty())
}

fn cause_field(impact: &Impact) -> String {
    impact.cause.first().unwrap_or(&Edit::Deletion).field()
}
