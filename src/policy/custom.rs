//! The team's own rules, in CEL.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::rules::{Detection, Severity, Subject};
use crate::cel::{Budget, Expression, Failure, Inputs, Returns, Scope, view};
use crate::cluster::{Fingerprint, field, text};
use crate::config::read::Invalid;
use crate::config::{CustomRule, Operation, RuleAction, Variable};

const MAX_MESSAGE_CHARS: usize = 500;
const HOW_TO_CORRECT: &str = "correct the rule's expression; read optional keys with \
                              .?key.orValue(...), and test previous and other nullable values with == null";
const HOW_TO_SIMPLIFY: &str = "have the rule read less of the Secret, or loop less";

#[derive(Debug)]
pub struct Compiled {
    /// With its `custom/` prefix.
    pub id: String,
    operations: Vec<Operation>,
    message: String,
    message_expression: Option<Expression>,
    fix: String,
    severity: Severity,
    expression: Expression,
}

/// `max_patterns` bounds the regular expressions, since ten bytes of one can compile to 64 KiB.
pub(super) fn compile(
    variables: &[Variable],
    rules: &[CustomRule],
    max_patterns: usize,
    max_steps: usize,
) -> Result<Vec<Compiled>, Invalid> {
    let check_patterns = |weight: usize, path: String| {
        let problem = format!(
            "there are over {max_patterns} regular expressions in all, counting a large one as \
             eight; use fewer or simpler ones"
        );
        if weight > max_patterns { Err(Invalid::in_spec(path, problem)) } else { Ok(()) }
    };
    let mut scope = Scope::new(view::sample()).with_max_steps(max_steps);
    for (index, Variable { name, expression }) in variables.iter().enumerate() {
        let path = format!("variables[{index}].expression");
        let declared = scope.declare(name, expression);
        declared
            .map_err(|problem| Invalid::in_spec(&path, format!("variable {name}: {problem}")))?;
        check_patterns(scope.pattern_weight(), path)?;
    }
    let mut weight = scope.pattern_weight();
    let mut ids = BTreeSet::new();
    let compile_rule = |(index, rule): (usize, &CustomRule)| {
        let path = format!("custom[{index}]");
        if !text::is_dns_label(&rule.id) || !ids.insert(rule.id.clone()) {
            let problem = "give each rule an id of its own, in lower case, digits and hyphens";
            return Err(Invalid::in_spec(format!("{path}.id"), problem));
        }
        let compiled = Compiled::new(rule, &scope).map_err(|(field, problem)| {
            Invalid::in_spec(format!("{path}.{field}"), format!("rule {}: {problem}", rule.id))
        })?;
        let expressions = compiled.message_expression.iter().chain([&compiled.expression]);
        weight += expressions.map(Expression::pattern_weight).sum::<usize>();
        check_patterns(weight, format!("{path}.expression")).map(|()| compiled)
    };
    rules.iter().enumerate().map(compile_rule).collect()
}

/// What the rules see of one Secret. It is built when the first of them needs it.
pub(super) struct View<'a> {
    subject: &'a Subject<'a>,
    operation: Operation,
    built: OnceCell<(serde_json::Value, Inputs)>,
}

impl<'a> View<'a> {
    pub fn new(subject: &'a Subject<'a>, operation: Operation) -> Self {
        Self { subject, operation, built: OnceCell::new() }
    }

    fn get(&self) -> &(serde_json::Value, Inputs) {
        self.built.get_or_init(|| {
            let Subject { secret, previous, policy, facts, .. } = *self.subject;
            let json = view::of(&view::Request {
                secret,
                previous,
                requester: facts.requester.as_ref(),
                operation: self.operation.into(),
                now: facts.now,
                tenant_of: &|namespace| policy.tenant_name(namespace),
            });
            let inputs = Inputs::new(&json);
            (json, inputs)
        })
    }
}

impl Compiled {
    /// An error names the field of the rule.
    fn new(rule: &CustomRule, scope: &Scope) -> Result<Self, (&'static str, String)> {
        let usual = || vec![Operation::Create, Operation::Update];
        let operations = rule.operations.clone().unwrap_or_else(usual);
        if operations.is_empty() {
            return Err(("operations", "name at least one, or leave it out".into()));
        }
        let expression = scope.compile(&rule.expression, Returns::Bool);
        let message = rule.message_expression.as_ref().map(|it| scope.compile(it, Returns::Text));
        let source = rule.expression.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok(Self {
            id: format!("custom/{}", rule.id),
            operations,
            expression: expression.map_err(|problem| ("expression", problem))?,
            message: rule.message.clone().unwrap_or_else(|| "the team's rule is not met".into()),
            message_expression: message.transpose().map_err(|it| ("messageExpression", it))?,
            fix: rule.fix.clone().unwrap_or_else(|| format!("make this true: {source}")),
            severity: match rule.action {
                None | Some(RuleAction::Deny) => Severity::Deny,
                Some(RuleAction::Warn) => Severity::Warn,
                Some(RuleAction::Off) => Severity::Off,
            },
        })
    }

    pub(super) fn keys_read(&self, map: &str) -> impl Iterator<Item = &String> {
        let reads = self.expression.reads().iter();
        reads.filter(move |path| path.get(1).is_some_and(|it| it == map)).filter_map(|it| it.get(2))
    }

    /// Whether it judges this operation, but only if there is a requester.
    pub(super) fn needs_requester(&self, operation: Operation) -> bool {
        self.operations.contains(&operation) && self.uses(view::REQUESTER)
    }

    fn uses(&self, input: &str) -> bool {
        self.expression.reads().iter().any(|path| path[0] == input)
    }

    /// Whether it has all that it needs to judge this write.
    fn applies(&self, subject: &Subject, operation: Operation) -> bool {
        self.operations.contains(&operation)
            && (subject.facts.requester.is_some() || !self.uses(view::REQUESTER))
            && !reads_unseen(&self.expression, &subject.secret.unseen)
    }

    pub(super) fn check(&self, view: &View, budget: &Budget) -> Option<Detection<'_>> {
        if !self.applies(view.subject, view.operation) {
            return None;
        }
        let (json, inputs) = view.get();
        let verdict = self.expression.is_true(inputs, budget);
        let is_failure = verdict.is_err();
        let (message, fix) = match verdict {
            Ok(true) => return None,
            Ok(false) => (self.message(view, budget), self.fix.as_str()),
            Err(failure) => {
                let cause = text::shorten(&failure.to_string(), 200).into_owned();
                let is_costly = matches!(failure, Failure::TooCostly(_));
                (
                    format!("the rule could not be evaluated: {cause}"),
                    if is_costly { HOW_TO_SIMPLIFY } else { HOW_TO_CORRECT },
                )
            }
        };
        // A rule about the change itself, or who makes it or when, has no earlier finding to inherit.
        let of_request = [view::PREVIOUS, view::REQUESTER, view::OPERATION, view::NOW];
        let is_about_request = of_request.iter().any(|input| self.uses(input));
        let read =
            self.expression.reads().iter().map(|path| view::authored(json, path).to_string());
        Some(Detection {
            rule: &self.id,
            severity: self.severity,
            since: 1,
            widens_rule: false,
            despite_unseen: false,
            is_failure,
            field: secret_fields(&self.expression).next().unwrap_or_else(|| "metadata".into()),
            message,
            fix: fix.into(),
            value: (!is_about_request).then(|| Fingerprint::of(read)),
        })
    }

    fn message(&self, view: &View, budget: &Budget) -> String {
        let expression = self.message_expression.as_ref();
        let expression = expression.filter(|it| !reads_unseen(it, &view.subject.secret.unseen));
        match expression.and_then(|it| it.text(&view.get().1, budget).ok()?) {
            Some(message) if !message.trim().is_empty() => {
                text::shorten(message.trim(), MAX_MESSAGE_CHARS).into_owned()
            }
            _ => self.message.clone(),
        }
    }
}

fn secret_fields(expression: &Expression) -> impl Iterator<Item = String> {
    let of_cluster = expression.reads().iter().filter(|path| path[0] == view::CLUSTER);
    of_cluster.map(|path| view::secret_field(path))
}

/// Whether it reads a field that a manifest does not hold in the clear.
pub(super) fn reads_unseen(expression: &Expression, unseen: &BTreeSet<String>) -> bool {
    let overlap = |a: &str, b: &str| field::is_within(a, b) || field::is_within(b, a);
    unseen.iter().any(|hidden| secret_fields(expression).any(|read| overlap(hidden, &read)))
}
