//! JSON for scripts. They depend on these keys, so none may change.

use serde::Serialize;

use super::{Entry, Failure, Report};
use crate::cluster::text;
use crate::policy::{Action, Finding};

#[derive(Serialize)]
struct Document<'a> {
    findings: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    errors: &'a [Failure],
}

#[derive(Serialize)]
struct Row<'a> {
    rule: &'a str,
    action: Action,
    secret: &'a str,
    field: &'a str,
    message: &'a str,
    fix: &'a str,
    file: Option<&'a str>,
    line: Option<usize>,
}

pub fn render(report: &Report) -> serde_json::Result<String> {
    pretty(&Document {
        findings: report.entries.iter().map(row).collect(),
        errors: &report.failures,
    })
}

fn row(Entry { file, line, secret, finding }: &Entry) -> Row<'_> {
    let Finding { action, rule, field, message, fix } = finding;
    Row { rule, action: *action, secret, field, message, fix, file: file.as_deref(), line: *line }
}

/// JSON itself escapes only the ASCII control characters, and a file's name can hold others.
pub fn pretty(value: &impl Serialize) -> serde_json::Result<String> {
    let mut json = String::new();
    for c in serde_json::to_string_pretty(value)?.chars() {
        if c != '\n' && text::is_invisible(c) {
            json.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            json.push(c);
        }
    }
    Ok(json + "\n")
}
