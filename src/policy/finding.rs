//! What the core reports.

use std::fmt;

use serde::Serialize;

use crate::cluster::text;

/// Denials sort first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Deny,
    Warn,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Warn => "warn",
        }
    }

    /// The word that people are shown. JSON and the policy name the action.
    pub fn severity(self) -> &'static str {
        match self {
            Self::Deny => "error",
            Self::Warn => "warning",
        }
    }
}

/// No part of a finding holds a credential or a control character.
///
/// Scripts depend on its keys in JSON, so none may change.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub action: Action,
    pub rule: String,
    pub field: String,
    pub message: String,
    pub fix: String,
    /// The Guardrail whose finding it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guardrail: Option<String>,
    /// Only the mode keeps it from denying.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub would_deny: bool,
    /// Under `mode: audit`, the webhook records it and tells the writer nothing.
    #[serde(skip)]
    pub is_audit_only: bool,
    /// Its rule could not be evaluated, which counts as not met.
    #[serde(skip)]
    pub is_failure: bool,
}

/// A finding that an exemption has dropped, as it would be under `enforce`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Exempted {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: Option<String>,
    /// The exemption's last day.
    pub until: Option<jiff::civil::Date>,
}

impl Finding {
    /// For what is found outside the rules.
    pub fn new(action: Action, rule: &str, field: &str, message: &str, fix: &str) -> Self {
        Self {
            action,
            rule: rule.into(),
            field: text::printable(field).into(),
            message: text::printable(message).into(),
            fix: text::printable(fix).into(),
            guardrail: None,
            would_deny: false,
            is_audit_only: false,
            is_failure: false,
        }
    }

    /// Its message, with its Guardrail and whether it would deny.
    pub fn explanation(&self) -> String {
        let owner = self.guardrail.as_ref().map(|name| format!("Guardrail {name}: "));
        let mark = if self.would_deny { " (would be denied)" } else { "" };
        format!("{}{}{mark}", owner.unwrap_or_default(), self.message)
    }

    /// Its rule, after the name of its Guardrail and a colon.
    pub fn qualified_rule(&self) -> String {
        qualified_rule(self.guardrail.as_deref(), &self.rule)
    }

    pub fn denies(&self) -> bool {
        self.action == Action::Deny
    }

    /// The finding without its field, for places that show the field apart.
    pub fn advice(&self) -> String {
        format!("[{}] {}. Fix: {}", self.rule, self.explanation(), self.fix)
    }
}

pub(super) fn qualified_rule(guardrail: Option<&str>, rule: &str) -> String {
    guardrail.map_or_else(|| rule.to_owned(), |name| format!("{name}:{rule}"))
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.advice())
    }
}

impl Exempted {
    /// The exemption, as in `until 2027-03-01: lab CA pending`.
    pub fn terms(&self) -> String {
        let end = self.until.map_or("with no end".into(), |day| format!("until {day}"));
        format!("{end}: {}", self.reason.as_deref().unwrap_or("no reason is given"))
    }
}
