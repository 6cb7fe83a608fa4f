//! SARIF 2.1.0, which code scanning services read.

use std::collections::BTreeSet;
use std::path::{MAIN_SEPARATOR, Path};

use serde_json::{Value, json};

use super::{Entry, Failure, Report};
use crate::policy::rules::{self, Rule, Severity};

/// Viewers show results but hide a run's notifications, so a failure is a result too.
const UNREADABLE: &str = "unreadable";

pub fn render(report: &Report) -> serde_json::Result<String> {
    let ids = report.entries.iter().map(|entry| &*entry.finding.rule);
    let custom: BTreeSet<_> = ids.filter(|&id| rules::ALL.iter().all(|r| r.id != id)).collect();
    let descriptors = rules::ALL.iter().map(built_in);
    let descriptors = descriptors
        .chain(custom.into_iter().map(|id| described(id, "A custom rule of the policy")))
        .chain([described(UNREADABLE, "Something could not be read, and so was not checked")]);
    let results = report.failures.iter().map(failure).chain(report.entries.iter().map(finding));
    super::json::pretty(&json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Value::from_iter(descriptors),
            }},
            "invocations": [{"executionSuccessful": report.failures.is_empty()}],
            "results": Value::from_iter(results),
        }],
    }))
}

fn built_in(rule: &Rule) -> Value {
    let level = if rule.severity == Severity::Deny { "error" } else { "warning" };
    json!({
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.why},
        "help": {"text": format!("{}\n\nFix: {}", rule.why, rule.fix)},
        "defaultConfiguration": {"level": level, "enabled": rule.severity != Severity::Off},
        "properties": {"tags": [rule.subject]},
    })
}

fn described(id: &str, summary: &str) -> Value {
    json!({"id": id, "shortDescription": {"text": summary}})
}

fn finding(entry: &Entry) -> Value {
    let mut location = location(entry.file.as_deref(), entry.line);
    location["logicalLocations"] =
        json!([{"fullyQualifiedName": entry.secret, "kind": "resource"}]);
    result(&entry.finding.rule, entry.level(), &entry.description(), location)
}

fn failure(failure: &Failure) -> Value {
    result(UNREADABLE, "error", &failure.message, location(failure.file.as_deref(), failure.line))
}

fn result(rule: &str, level: &str, message: &str, location: Value) -> Value {
    json!({"ruleId": rule, "level": level, "message": {"text": message}, "locations": [location]})
}

fn location(file: Option<&str>, line: Option<usize>) -> Value {
    let Some(file) = file else { return json!({}) };
    json!({"physicalLocation": {
        "artifactLocation": {"uri": uri(file)},
        "region": {"startLine": line.unwrap_or(1)},
    }})
}

fn uri(file: &str) -> String {
    let path = file.replace(MAIN_SEPARATOR, "/");
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    let encoded: String = path.trim_start_matches('/').bytes().map(encode).collect();
    if Path::new(file).is_absolute() { format!("file:///{encoded}") } else { encoded }
}
