//! The team's own rules, in CEL.

use std::sync::Arc;

use cel::{IdedExpr, Value};

use super::rules::{Detection, Severity, Subject};
use crate::cel::{compile, meter, view};
use crate::cluster::{Fingerprint, field, text};
use crate::config::{CustomRule, RuleAction};

#[derive(Debug)]
pub struct Compiled {
    /// With its `custom/` prefix.
    pub id: String,
    message: String,
    fix: String,
    severity: Severity,
    program: IdedExpr,
    patterns: Arc<[meter::Pattern]>,
    /// What it reads, such as `["cluster", "labels", "env"]`.
    reads: Vec<Vec<String>>,
}

impl Compiled {
    pub fn new(rule: &CustomRule) -> Result<Self, String> {
        let compile::Output { program, patterns, reads } = compile::compile(&rule.expression)?;
        let source = rule.expression.split_whitespace().collect::<Vec<_>>().join(" ");
        let compiled = Self {
            id: format!("custom/{}", rule.id),
            message: rule.message.clone().unwrap_or_else(|| "the team's rule is not met".into()),
            fix: rule.fix.clone().unwrap_or_else(|| format!("make this true: {source}")),
            severity: match rule.action {
                None | Some(RuleAction::Deny) => Severity::Deny,
                Some(RuleAction::Warn) => Severity::Warn,
                Some(RuleAction::Off) => Severity::Off,
            },
            program,
            patterns: patterns.into(),
            reads,
        };
        // CEL has no type checker here, so a trial run stands in for one. A missing key may be
        // the sample's fault; a wrong type is not.
        match meter::run(&compiled.program, &compiled.patterns, &view::sample()) {
            Ok(Value::Bool(_)) => Ok(compiled),
            Ok(_) => Err("it must give true or false".into()),
            Err(failure) if failure.is_certain() => Err(failure.to_string()),
            Err(_) => Ok(compiled),
        }
    }

    pub fn pattern_weight(&self) -> usize {
        self.patterns.iter().map(|pattern| pattern.units_per_byte).sum()
    }

    fn uses(&self, variable: &str) -> bool {
        self.reads.iter().any(|path| path[0] == variable)
    }

    fn secret_fields(&self) -> impl Iterator<Item = String> {
        let of_cluster = self.reads.iter().filter(|path| path[0] == view::CLUSTER);
        of_cluster.map(|path| view::secret_field(path))
    }

    fn check(&self, subject: &Subject, variables: &serde_json::Value) -> Option<Detection<'_>> {
        if self.uses(view::REQUESTER) && subject.facts.requester.is_none() {
            return None;
        }
        let overlap = |a: &str, b: &str| field::is_within(a, b) || field::is_within(b, a);
        let is_unseen = |read: String| subject.secret.unseen.iter().any(|it| overlap(it, &read));
        if !subject.secret.unseen.is_empty() && self.secret_fields().any(is_unseen) {
            return None;
        }
        let (message, fix) = match meter::run(&self.program, &self.patterns, variables) {
            Ok(Value::Bool(true)) => return None,
            Ok(Value::Bool(false)) => (self.message.clone(), self.fix.as_str()),
            other => {
                let cause = other.map_or_else(|e| e.to_string(), |_| "it gave no boolean".into());
                let message =
                    format!("the rule could not be evaluated: {}", text::shorten(&cause, 200));
                (
                    message,
                    "correct its expression in the policy; read optional keys with .?key.orValue(...), and test nullable fields with == null",
                )
            }
        };
        // A rule about the change itself, or who makes it, has no earlier finding to inherit.
        let about_the_request = self.uses(view::PREVIOUS) || self.uses(view::REQUESTER);
        let read = self.reads.iter().map(|path| view::authored(variables, path).to_string());
        Some(Detection {
            rule: &self.id,
            severity: self.severity,
            since: 1,
            despite_unseen: false,
            field: self.secret_fields().next().unwrap_or_else(|| "metadata".into()),
            message,
            fix: fix.into(),
            value: (!about_the_request).then(|| Fingerprint::of(read)),
        })
    }
}

pub(super) fn run<'a>(subject: &Subject<'a>) -> Vec<Detection<'a>> {
    if subject.policy.custom.is_empty() {
        return Vec::new();
    }
    let variables = view::of(subject.secret, subject.previous, subject.facts.requester.as_ref());
    subject.policy.custom.iter().filter_map(|rule| rule.check(subject, &variables)).collect()
}
