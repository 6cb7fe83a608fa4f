//! Text for people, with places in the form that editors and terminals link.

use super::{AuditRecord, Entry, Report, SourceEntry};
use crate::cli::terminal::output::{ERROR, FAINT, STRONG, WARNING};
use crate::cluster::text;
use crate::policy::{Exempted, Finding};

pub fn render(report: &Report) -> String {
    let mut entries: String = report.sources.iter().map(SourceEntry::render).collect();
    entries.extend(report.entries.iter().map(entry));
    entries.extend(report.audit.iter().flat_map(AuditRecord::exempted).map(exempted));
    let gap = if entries.is_empty() { "" } else { "\n" };
    let record = report.audit.as_ref().map(AuditRecord::render).unwrap_or_default();
    format!("{entries}{gap}{record}{}\n", report.summary())
}

fn exempted((secret, exempted): (&str, &Exempted)) -> String {
    let Finding { rule, field, .. } = &exempted.finding;
    format!(
        "{STRONG}{secret}:{STRONG:#} {FAINT}exempted[{rule}]{FAINT:#} {field}: {}\n  \
         {FAINT}exempt{FAINT:#} {}\n",
        exempted.finding.explanation(),
        exempted.terms(),
    )
}

fn entry(entry: &Entry) -> String {
    let Finding { rule, field, fix, .. } = &entry.finding;
    let message = entry.finding.explanation();
    let (place, secret) = match (&entry.file, entry.line) {
        (Some(file), Some(line)) => (
            format!("{}:{line}", text::printable(file)),
            format!(" {FAINT}({}){FAINT:#}", entry.secret),
        ),
        _ => (entry.secret.clone(), String::new()),
    };
    let level = entry.level();
    let style = if entry.finding.denies() { ERROR } else { WARNING };
    format!(
        "{STRONG}{place}:{STRONG:#} {style}{level}[{rule}]{style:#} {field}: {message}{secret}\n  \
         {FAINT}fix:{FAINT:#} {fix}\n"
    )
}
