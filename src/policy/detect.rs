//! Which rules run for the Policy, and which for a Guardrail.

use std::cell::OnceCell;

use super::custom::View;
use super::guardrail::MAX_STEPS;
use super::rules::{self, Detection, Rule, Severity, Subject};
use super::{Guardrail, Settings, protection};
use crate::cel::Budget;
use crate::config::{Operation, Profile, RuleAction};

/// What the rules find in one Secret. Each part is worked out once, when it is first needed.
pub struct Detected<'a> {
    subject: &'a Subject<'a>,
    rules: &'static [Rule],
    view: View<'a>,
    built_in: OnceCell<Vec<Detection<'static>>>,
}

impl<'a> Detected<'a> {
    pub fn new(subject: &'a Subject<'a>, operation: Operation) -> Self {
        let rules = if operation == Operation::Delete { rules::ON_DELETION } else { rules::ALL };
        Self { subject, rules, view: View::new(subject, operation), built_in: OnceCell::new() }
    }

    /// The findings of a Guardrail, or with `None` those of the Policy.
    pub fn of(&self, guardrail: Option<&'a Guardrail>) -> Vec<Detection<'a>> {
        let Some(guardrail) = guardrail else {
            let custom = self.subject.policy.custom.iter();
            let custom =
                custom.filter_map(|rule| rule.check(&self.view, &Budget::new(Budget::DEFAULT)));
            return custom.chain(self.built_in().iter().cloned()).collect();
        };
        let settings = &guardrail.settings;
        let budget = Budget::new(MAX_STEPS);
        let mut found: Vec<_> =
            guardrail.custom.iter().filter_map(|rule| rule.check(&self.view, &budget)).collect();
        let under_guardrail = Subject { settings, ..*self.subject };
        for rule in self.rules.iter().filter(|rule| has_own_list(rule.id, &under_guardrail)) {
            found.extend(rule.run(&under_guardrail).into_iter().map(|mut detection| {
                // Its reader has to go to the Guardrail's owner, and not to the Policy's.
                detection.message = detection.message.replace("the policy", "the Guardrail");
                detection.fix = detection.fix.replace("the policy", "the Guardrail");
                detection
            }));
        }
        let shared = self.built_in().iter().filter(|it| !has_own_list(it.rule, &under_guardrail));
        found.extend(shared.filter(|it| tightens(settings, it)).cloned());
        found
    }

    fn built_in(&self) -> &[Detection<'static>] {
        self.built_in
            .get_or_init(|| self.rules.iter().flat_map(|rule| rule.run(self.subject)).collect())
    }
}

/// Whether a Guardrail gives a built-in rule a list of its own to check against.
fn has_own_list(rule: &str, subject: &Subject) -> bool {
    let settings = subject.settings;
    match rule {
        rules::LABEL_REQUIRED => {
            !settings.labels.required.is_empty() || !settings.annotations.required.is_empty()
        }
        rules::MANAGED_BY => settings.managers.is_some(),
        rules::SERVER_NOT_ALLOWED => settings.servers.is_limited(),
        rules::EXEC_NOT_ALLOWED => settings.exec.is_some(),
        rules::PROTECTED => {
            subject.previous.is_some_and(|it| protection::is_selected(it, settings))
        }
        _ => false,
    }
}

/// Whether a Guardrail makes one of the Policy's findings its own as well.
fn tightens(settings: &Settings, detection: &Detection) -> bool {
    match settings.rules.get(detection.rule) {
        Some(action) => *action != RuleAction::Off,
        None => settings.profile == Profile::Restricted && detection.severity == Severity::Risky,
    }
}
