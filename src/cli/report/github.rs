//! Workflow commands, which GitHub Actions shows as annotations on a pull request.

use super::Report;
use crate::cluster::text;

pub fn render(report: &Report) -> String {
    let failures = report.failures.iter().map(|failure| {
        command("error", failure.file.as_deref(), failure.line, "unreadable", &failure.message)
    });
    let findings = report.entries.iter().map(|entry| {
        let file = entry.file.as_deref();
        let rule = &entry.finding.rule;
        command(entry.level(), file, entry.line, rule, &entry.description())
    });
    failures.chain(findings).chain([report.summary() + "\n"]).collect()
}

fn command(
    level: &str,
    file: Option<&str>,
    line: Option<usize>,
    title: &str,
    body: &str,
) -> String {
    let file = file.map(|file| format!("file={},", escape_property(file))).unwrap_or_default();
    let line = line.map(|line| format!("line={line},")).unwrap_or_default();
    format!("::{level} {file}{line}title={}::{}\n", escape_property(title), escape(body))
}

fn escape(value: &str) -> String {
    let escaped = value.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    text::printable(&escaped).into_owned()
}

fn escape_property(value: &str) -> String {
    escape(value).replace(':', "%3A").replace(',', "%2C")
}
