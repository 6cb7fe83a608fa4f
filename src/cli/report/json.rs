//! JSON for scripts. They depend on these keys, so none may change.

use serde::Serialize;

use super::{AuditRecord, Entry, Failure, Report, SourceEntry};
use crate::cluster::text;
use crate::policy::Finding;

#[derive(Serialize)]
struct Document<'a> {
    findings: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    errors: &'a [Failure],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    sources: &'a [SourceEntry],
    #[serde(flatten)]
    audit: Option<&'a AuditRecord>,
}

#[derive(Serialize)]
struct Row<'a> {
    secret: &'a str,
    /// Of the object that `secret` names, if that is no Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    #[serde(flatten)]
    finding: &'a Finding,
    file: Option<&'a str>,
    line: Option<usize>,
}

pub fn render(report: &Report) -> serde_json::Result<String> {
    pretty(&Document {
        findings: report.entries.iter().map(row).collect(),
        errors: &report.failures,
        sources: &report.sources,
        audit: report.audit.as_ref(),
    })
}

fn row(Entry { file, line, secret, kind, finding }: &Entry) -> Row<'_> {
    Row {
        secret,
        kind: Some(*kind).filter(|kind| *kind != "Secret"),
        finding,
        file: file.as_deref(),
        line: *line,
    }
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
