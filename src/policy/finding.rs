//! What the core reports.

use std::fmt;

use serde::Serialize;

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
}

/// No part of a finding holds a credential or a control character.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub action: Action,
    pub rule: String,
    pub field: String,
    pub message: String,
    pub fix: String,
}

impl Finding {
    pub fn denies(&self) -> bool {
        self.action == Action::Deny
    }

    /// The finding without its field, for places that show the field apart.
    pub fn advice(&self) -> String {
        format!("[{}] {}. Fix: {}", self.rule, self.message, self.fix)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.advice())
    }
}
