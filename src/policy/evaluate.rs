//! Runs the rules, then decides what each finding leads to.
//!
//! The Policy and each Guardrail judge on their own, and their findings are put together. So none
//! can loosen another.

use std::collections::HashSet;

use super::detect::Detected;
use super::rules::{self, Detection, Severity, Subject};
use super::{Action, Exempted, Facts, Finding, Guardrail, Policy};
use crate::cluster::{ClusterSecret, RawSecret, keys, text};
use crate::config::pattern::{allows, any_matches};
use crate::config::{Exemption, Mode, Operation, Profile, RuleAction, is_among};

/// Denials come first in `findings`.
#[derive(Debug, Default)]
pub struct Judgement {
    pub findings: Vec<Finding>,
    pub exempted: Vec<Exempted>,
}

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
    let operation = if previous.is_some() { Operation::Update } else { Operation::Create };
    judge_by_all(&Subject::new(secret, previous, policy, facts), operation).findings
}

/// Judges a Secret as a hub stores it: without the defaults that a new one would gain, and with no
/// blame for predating us.
pub fn evaluate_stored(
    mut secret: RawSecret,
    policy: &Policy,
    facts: &Facts,
) -> (ClusterSecret, Judgement) {
    if secret.annotation(keys::MANAGED_BY).is_none() {
        secret.annotations.insert(keys::MANAGED_BY.into(), keys::UNKNOWN_MANAGER.into());
    }
    let secret = ClusterSecret::from(secret);
    let mut judgement = if secret.is_cluster() {
        judge_by_all(&Subject::new(&secret, None, policy, facts), Operation::Create)
    } else {
        Judgement { findings: report_unlabelled(&secret, policy, facts), exempted: Vec::new() }
    };
    judgement.findings.retain(|it| it.rule != rules::LABEL_REQUIRED || !secret.is_draining());
    (secret, judgement)
}

/// Judges the deletion of a cluster Secret, or the removal of its type label.
pub fn evaluate_deletion(previous: &ClusterSecret, policy: &Policy, facts: &Facts) -> Vec<Finding> {
    judge_by_all(&Subject::new(previous, Some(previous), policy, facts), Operation::Delete).findings
}

/// For a Secret without the type label: one finding if it seems meant as a cluster, else none.
pub fn report_unlabelled(secret: &ClusterSecret, policy: &Policy, facts: &Facts) -> Vec<Finding> {
    let subject = Subject::new(secret, None, policy, facts);
    let mut judgement = Judgement::default();
    let judge = Judge { subject: &subject, guardrail: None, operation: Operation::Create };
    judge.decide(rules::UNLABELLED.run(&subject), Vec::new, &mut judgement);
    judgement.findings
}

/// Removing the label that a Guardrail selects by is itself judged by that Guardrail.
fn is_judged_by(guardrail: &Guardrail, subject: &Subject) -> bool {
    let instance = subject.policy.namespace_of(subject.secret);
    subject.previous.into_iter().chain([subject.secret]).any(|it| guardrail.selects(it, instance))
}

/// Judges by the Policy, and by each Guardrail that selects the Secret.
fn judge_by_all(subject: &Subject, operation: Operation) -> Judgement {
    let policy = subject.policy;
    let after = Detected::new(subject, operation);
    // The facts were gathered for the new Secret. They hold for the old one wherever the
    // offending value is the same, and that is the only case that matters here.
    let stored = subject.previous.filter(|_| operation == Operation::Update);
    let stored = stored.map(|secret| Subject { secret, previous: None, ..*subject });
    let before = stored.as_ref().map(|it| Detected::new(it, Operation::Create));

    let mut judgement = Judgement::default();
    let guardrails = policy.guardrails.iter().filter(|it| is_judged_by(it, subject));
    for guardrail in guardrails.map(|it| Some(&**it)).chain([None]) {
        // An update that brings a Secret under a Guardrail introduces all that it finds.
        let is_newly_selected =
            guardrail.zip(stored.as_ref()).is_some_and(|(it, stored)| !is_judged_by(it, stored));
        let before = before.as_ref().filter(|_| !is_newly_selected);
        let inherited = || before.map(|before| before.of(guardrail)).unwrap_or_default();
        let judge = Judge { subject, guardrail, operation };
        judge.decide(after.of(guardrail), inherited, &mut judgement);
    }
    judgement.findings.sort();
    judgement.findings.dedup();
    judgement.exempted.sort();
    judgement
}

/// Decides for the Policy, or for one Guardrail.
struct Judge<'a> {
    subject: &'a Subject<'a>,
    guardrail: Option<&'a Guardrail>,
    operation: Operation,
}

impl Judge<'_> {
    /// `inherited` gives what was found before the update. It is asked only if that matters.
    fn decide<'d>(
        &self,
        detections: Vec<Detection<'d>>,
        inherited: impl FnOnce() -> Vec<Detection<'d>>,
        into: &mut Judgement,
    ) {
        let Subject { secret, policy, facts, .. } = *self.subject;
        let exemptions = self.guardrail.map_or(&policy.spec.exemptions, |it| &it.spec.exemptions);
        let inherited = std::cell::LazyCell::new(|| {
            let before = inherited();
            HashSet::<_>::from_iter(before.iter().filter_map(Detection::identity))
        });
        for mut detection in detections {
            let is_unseen = !detection.despite_unseen && secret.is_unseen(&detection.field);
            let Some(mut action) = self.configured_action(&detection).filter(|_| !is_unseen) else {
                continue;
            };
            let covering: Vec<_> =
                exemptions.iter().filter(|it| self.covers(it, detection.rule)).collect();
            let ended = |it: &Exemption| it.until.filter(|day| day.has_ended(facts.now));
            if let Some(exemption) = covering.iter().find(|it| ended(it).is_none()) {
                into.exempted.push(Exempted {
                    finding: self.finding(detection, action, Mode::Enforce),
                    reason: exemption.reason.as_ref().map(|it| text::printable(it).into_owned()),
                    until: exemption.until.map(|day| day.0),
                });
                continue;
            }
            for day in covering.into_iter().filter_map(ended) {
                detection.message.push_str(&format!(" (its exemption ended on {})", day.0));
            }
            if action == Action::Deny && self.is_lenient() {
                action = Action::Warn;
            } else if action == Action::Deny
                && detection.identity().is_some_and(|id| inherited.contains(&id))
            {
                action = Action::Warn;
                detection.message.push_str(" (as before this update)");
            }
            into.findings.push(self.finding(detection, action, self.mode()));
        }
    }

    fn mode(&self) -> Mode {
        let Subject { policy, settings, .. } = self.subject;
        self.guardrail.map_or(settings.mode, |it| it.mode(settings, policy.forced_mode))
    }

    /// Whether this write is never denied, whatever the mode.
    fn is_lenient(&self) -> bool {
        let Subject { policy, facts, .. } = self.subject;
        match self.operation {
            Operation::Create => {
                facts.requester.as_ref().is_some_and(|who| policy.spec.restore.include(who))
            }
            Operation::Update => false,
            // A denial could not save the namespace, only leave it stuck.
            Operation::Delete => facts.namespace_terminating,
        }
    }

    fn configured_action(&self, detection: &Detection) -> Option<Action> {
        let settings = self.guardrail.map_or(self.subject.settings, |it| &it.settings);
        let adopted = detection.since <= self.subject.policy.spec.version.unwrap_or(1);
        match (settings.rules.get(detection.rule), detection.severity) {
            (Some(RuleAction::Off), _) | (None, Severity::Off) => None,
            // Whoever set an older rule to deny has not asked for its newer checks.
            (Some(RuleAction::Deny), _) if adopted || !detection.widens_rule => Some(Action::Deny),
            (None, Severity::Deny) if adopted => Some(Action::Deny),
            (None, Severity::Risky) if adopted && settings.profile == Profile::Restricted => {
                Some(Action::Deny)
            }
            _ => Some(Action::Warn),
        }
    }

    fn covers(&self, exemption: &Exemption, rule: &str) -> bool {
        let Subject { secret, policy, facts, .. } = self.subject;
        let users = exemption.users.as_deref();
        let groups = exemption.groups.as_deref();
        let is_listed = |who| is_among(who, users.unwrap_or_default(), groups.unwrap_or_default());
        let is_for_anyone = users.is_none() && groups.is_none();
        let id = || format!("{}/{}", policy.namespace_of(secret), secret.name);
        (is_for_anyone || facts.requester.as_ref().is_some_and(is_listed))
            && any_matches(&exemption.rules, rule)
            && allows(exemption.secrets.as_deref(), &id())
    }

    /// `action` is what the finding leads to under `enforce`.
    fn finding(&self, detection: Detection, action: Action, mode: Mode) -> Finding {
        Finding {
            action: if mode == Mode::Enforce { action } else { Action::Warn },
            rule: detection.rule.to_owned(),
            field: text::printable(&detection.field).into_owned(),
            message: text::printable(&detection.message).into_owned(),
            fix: text::printable(&detection.fix).into_owned(),
            guardrail: self.guardrail.map(|it| it.name.clone()),
            would_deny: mode != Mode::Enforce && action == Action::Deny,
            is_audit_only: mode == Mode::Audit,
            is_failure: detection.is_failure,
        }
    }
}
