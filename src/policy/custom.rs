//! The team's own rules, in CEL.

use super::rules::{Detection, Severity, Subject};
use crate::cel::{Budget, Expression, Inputs, Returns, Scope, view};
use crate::cluster::{Fingerprint, field, text};
use crate::config::{CustomRule, RuleAction};

#[derive(Debug)]
pub struct Compiled {
    /// With its `custom/` prefix.
    pub id: String,
    message: String,
    fix: String,
    severity: Severity,
    expression: Expression,
}

impl Compiled {
    pub fn new(rule: &CustomRule) -> Result<Self, String> {
        let expression = Scope::new(view::sample()).compile(&rule.expression, Returns::Bool)?;
        let source = rule.expression.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Self {
            id: format!("custom/{}", rule.id),
            message: rule.message.clone().unwrap_or_else(|| "the team's rule is not met".into()),
            fix: rule.fix.clone().unwrap_or_else(|| format!("make this true: {source}")),
            severity: match rule.action {
                None | Some(RuleAction::Deny) => Severity::Deny,
                Some(RuleAction::Warn) => Severity::Warn,
                Some(RuleAction::Off) => Severity::Off,
            },
            expression,
        })
    }

    pub fn pattern_weight(&self) -> usize {
        self.expression.pattern_weight()
    }

    fn uses(&self, variable: &str) -> bool {
        self.expression.reads().iter().any(|path| path[0] == variable)
    }

    fn secret_fields(&self) -> impl Iterator<Item = String> {
        let of_cluster = self.expression.reads().iter().filter(|path| path[0] == view::CLUSTER);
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
        let (message, fix) = match self
            .expression
            .is_true(&Inputs::new(variables), &Budget::new(Budget::DEFAULT))
        {
            Ok(true) => return None,
            Ok(false) => (self.message.clone(), self.fix.as_str()),
            Err(failure) => {
                let cause = failure.to_string();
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
        let read =
            self.expression.reads().iter().map(|path| view::authored(variables, path).to_string());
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
