//! Text for people, with places in the form that editors and terminals link.

use super::{Entry, Report};
use crate::cli::terminal::output::{ERROR, FAINT, STRONG, WARNING};
use crate::cluster::text;
use crate::policy::Finding;

pub fn render(report: &Report) -> String {
    let entries: String = report.entries.iter().map(entry).collect();
    let gap = if entries.is_empty() { "" } else { "\n" };
    format!("{entries}{gap}{}\n", report.summary())
}

fn entry(entry: &Entry) -> String {
    let Finding { rule, field, message, fix, .. } = &entry.finding;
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
