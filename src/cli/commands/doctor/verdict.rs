//! What a check of one part can say.

use anstyle::Style;
use serde::Serialize;

use crate::cli::terminal::output;
use crate::k8s::api_error;

/// The error is the one verdict that ended the check early.
pub type Verdicts = Result<Vec<Verdict>, Verdict>;

#[derive(Clone, Serialize)]
pub struct Verdict {
    pub status: Status,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
    Unchecked,
}

impl Status {
    pub fn style(self) -> Style {
        match self {
            Self::Ok => output::GOOD,
            Self::Warning => output::WARNING,
            Self::Failed => output::ERROR,
            Self::Unchecked => output::FAINT,
        }
    }
}

pub fn ok(message: impl Into<String>) -> Verdict {
    Verdict { status: Status::Ok, message: message.into(), fix: None }
}

pub fn warning(message: impl Into<String>, fix: impl Into<String>) -> Verdict {
    Verdict { status: Status::Warning, message: message.into(), fix: Some(fix.into()) }
}

pub fn failed(message: impl Into<String>, fix: impl Into<String>) -> Verdict {
    Verdict { status: Status::Failed, ..warning(message, fix) }
}

/// For a call that the hub did not answer as asked. `action` is written as RBAC grants it.
pub fn unchecked(action: &str) -> impl FnOnce(kube::Error) -> Verdict + use<> {
    let action = action.to_owned();
    move |error| unchecked_because(&action, &error)
}

pub fn unchecked_because(action: &str, error: &kube::Error) -> Verdict {
    let verdict = match api_error::status(error) {
        Some(403) => warning(format!("you may not {action}"), "ask for that right"),
        _ => warning(format!("cannot {action}: {}", api_error::describe(error)), "try again"),
    };
    Verdict { status: Status::Unchecked, ..verdict }
}

/// The faults, or if there are none, that all is well.
pub fn or_ok(mut faults: Vec<Verdict>, message: impl Into<String>) -> Verdicts {
    if faults.is_empty() {
        faults.push(ok(message));
    }
    Ok(faults)
}
