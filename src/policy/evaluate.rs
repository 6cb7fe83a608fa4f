//! Runs the rules, then decides what each finding leads to.

use std::collections::HashSet;

use super::rules::{self, Detection, Severity, Subject};
use super::{Action, Facts, Finding, Policy};
use crate::cluster::{ClusterSecret, RawSecret, keys, text};
use crate::config::pattern::{allows, any_matches};
use crate::config::{Exemption, Mode, Profile, RuleAction, is_among};

/// Judges a cluster Secret, or with `previous` an update of one. Denials come first.
///
/// An update is denied only for what it introduces: a finding that `previous` has too, with the
/// same rule, field and offending value, is a warning.
pub fn evaluate(
    secret: &ClusterSecret,
    previous: Option<&ClusterSecret>,
    policy: &Policy,
    facts: &Facts,
) -> Vec<Finding> {
    let settings = policy.settings(&secret.namespace);
    let subject = Subject { secret, previous, policy, settings, facts };
    let mut judged = judge(&subject, detect(&subject));
    if let Some(previous) = previous
        && judged.iter().any(|(_, action)| *action == Action::Deny)
    {
        // The facts were gathered for the new Secret. They hold for the old one wherever the
        // offending value is the same, and that is the only case that matters here.
        let before = detect(&Subject { secret: previous, previous: None, ..subject });
        let before: HashSet<_> = before.iter().filter_map(Detection::identity).collect();
        for (detection, action) in &mut judged {
            if *action == Action::Deny
                && detection.identity().is_some_and(|id| before.contains(&id))
            {
                *action = Action::Warn;
                detection.message.push_str(" (as before this update)");
            }
        }
    }
    findings(judged)
}

/// Judges a Secret as a hub stores it: without the defaults that a new one would gain, and with no
/// blame for predating us.
pub fn evaluate_stored(
    mut secret: RawSecret,
    policy: &Policy,
    facts: &Facts,
) -> (ClusterSecret, Vec<Finding>) {
    if secret.annotation(keys::MANAGED_BY).is_none() {
        secret.annotations.insert(keys::MANAGED_BY.into(), keys::UNKNOWN_MANAGER.into());
    }
    let secret = ClusterSecret::from(secret);
    let mut findings = if secret.is_cluster() {
        evaluate(&secret, None, policy, facts)
    } else {
        report_unlabelled(&secret, policy, facts)
    };
    findings.retain(|finding| finding.rule != rules::LABEL_REQUIRED || !secret.is_draining());
    (secret, findings)
}

/// Judges the deletion of a cluster Secret, or the removal of its type label.
pub fn evaluate_deletion(previous: &ClusterSecret, policy: &Policy, facts: &Facts) -> Vec<Finding> {
    let settings = policy.settings(&previous.namespace);
    let subject = Subject { secret: previous, previous: Some(previous), policy, settings, facts };
    let detections = rules::ON_DELETION.iter().flat_map(|rule| rule.run(&subject));
    let mut judged = judge(&subject, detections.collect());
    if facts.namespace_terminating {
        // A denial could not save the namespace, only leave it stuck.
        judged.iter_mut().for_each(|(_, action)| *action = Action::Warn);
    }
    findings(judged)
}

/// For a Secret without the type label: one finding if it seems meant as a cluster, else none.
pub fn report_unlabelled(secret: &ClusterSecret, policy: &Policy, facts: &Facts) -> Vec<Finding> {
    let settings = policy.settings(&secret.namespace);
    let subject = Subject { secret, previous: None, policy, settings, facts };
    findings(judge(&subject, rules::UNLABELLED.run(&subject)))
}

fn detect<'a>(subject: &Subject<'a>) -> Vec<Detection<'a>> {
    let mut detections = super::custom::run(subject);
    detections.extend(rules::ALL.iter().flat_map(|rule| rule.run(subject)));
    detections
}

fn judge<'a>(subject: &Subject, detections: Vec<Detection<'a>>) -> Vec<(Detection<'a>, Action)> {
    let Subject { secret, previous, policy, settings, facts } = *subject;
    let restoring = previous.is_none()
        && facts.requester.as_ref().is_some_and(|who| policy.spec.restore.include(who));
    let judged = detections.into_iter().filter_map(|mut detection| {
        if !detection.despite_unseen && secret.is_unseen(&detection.field) {
            return None;
        }
        let action = configured_action(subject, &detection)?;
        let rule = detection.rule;
        for exemption in policy.spec.exemptions.iter().filter(|e| covers(e, subject, rule)) {
            // One that is still in force drops the finding.
            let ended = exemption.until.filter(|day| day.has_ended(facts.now))?;
            detection.message.push_str(&format!(" (its exemption ended on {})", ended.0));
        }
        let enforced = settings.mode == Mode::Enforce && !restoring;
        Some((detection, if enforced { action } else { Action::Warn }))
    });
    judged.collect()
}

fn configured_action(subject: &Subject, detection: &Detection) -> Option<Action> {
    let adopted = detection.since <= subject.policy.spec.version.unwrap_or(1);
    match (subject.settings.rules.get(detection.rule), detection.severity) {
        (Some(RuleAction::Off), _) | (None, Severity::Off) => None,
        (Some(RuleAction::Deny), _) => Some(Action::Deny),
        (None, Severity::Deny) if adopted => Some(Action::Deny),
        (None, Severity::Risky) if adopted && subject.settings.profile == Profile::Restricted => {
            Some(Action::Deny)
        }
        _ => Some(Action::Warn),
    }
}

fn covers(exemption: &Exemption, subject: &Subject, rule: &str) -> bool {
    let namespace = match &*subject.secret.namespace {
        "" => &subject.settings.namespace,
        namespace => namespace,
    };
    let users = exemption.users.as_deref();
    let groups = exemption.groups.as_deref();
    let is_listed = |who| is_among(who, users.unwrap_or_default(), groups.unwrap_or_default());
    let requester_matches = (users.is_none() && groups.is_none())
        || subject.facts.requester.as_ref().is_some_and(is_listed);
    requester_matches
        && any_matches(&exemption.rules, rule)
        && allows(exemption.secrets.as_deref(), &format!("{namespace}/{}", subject.secret.name))
}

fn findings(judged: Vec<(Detection, Action)>) -> Vec<Finding> {
    let finding = |(detection, action): (Detection, Action)| Finding {
        action,
        rule: detection.rule.to_owned(),
        field: text::printable(&detection.field).into_owned(),
        message: text::printable(&detection.message).into_owned(),
        fix: text::printable(&detection.fix).into_owned(),
    };
    let mut findings: Vec<_> = judged.into_iter().map(finding).collect();
    findings.sort();
    findings.dedup();
    findings
}
