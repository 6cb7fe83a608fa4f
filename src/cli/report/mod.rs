//! What `check` and `audit` found, and a file per way of printing it.
//!
//! No format shows a source excerpt, since the source holds credentials.

mod audit;
mod github;
pub mod json;
mod plain;
mod sarif;
mod sources;

use std::fmt;

use serde::Serialize;

pub use self::audit::AuditRecord;
pub use self::sources::SourceEntry;
use crate::cli::Outcome;
use crate::cli::terminal::output;
use crate::cluster::{RawSecret, text};
use crate::policy::Finding;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

#[derive(Default)]
pub struct Report {
    pub entries: Vec<Entry>,
    pub failures: Vec<Failure>,
    /// How many cluster Secrets were judged.
    pub clusters: usize,
    pub registrations: usize,
    pub sources: Vec<SourceEntry>,
    /// Where they were sought, such as `3 files`.
    pub scope: String,
    pub audit: Option<AuditRecord>,
}

/// A finding and its place. A stored Secret has no file or line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub file: Option<String>,
    pub line: Option<usize>,
    /// As `namespace/name`. It names the registration, for a Secret that one would generate.
    pub secret: String,
    pub kind: &'static str,
    pub finding: Finding,
}

impl Entry {
    pub fn new(secret: &RawSecret, finding: Finding) -> Self {
        Self {
            file: None,
            line: None,
            secret: text::printable(&secret.id()).into(),
            kind: "Secret",
            finding,
        }
    }

    /// All that a reader needs besides the rule and the place.
    fn description(&self) -> String {
        let Finding { field, fix, .. } = &self.finding;
        let message = self.finding.explanation();
        format!("{} {}, {field}: {message}. Fix: {fix}", self.kind, self.secret)
    }

    fn level(&self) -> &'static str {
        self.finding.action.severity()
    }
}

/// Something that could not be checked.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Failure {
    pub file: Option<String>,
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: {}", self.message),
            (Some(file), None) => write!(f, "{file}: {}", self.message),
            (None, _) => f.write_str(&self.message),
        }
    }
}

impl Report {
    pub fn print(mut self, format: Format) -> anyhow::Result<Outcome> {
        // Path arguments can overlap.
        self.entries.sort();
        self.entries.dedup();
        self.failures.sort();
        self.failures.dedup();
        self.failures.iter().for_each(output::error);
        match format {
            Format::Text => output::print_styled(&plain::render(&self)),
            Format::Json => output::print(json::render(&self)?),
            Format::Github => output::print(github::render(&self)),
            Format::Sarif => output::print(sarif::render(&self)?),
        }?;
        Ok(match (self.failures.len(), self.denials()) {
            (0, 0) => Outcome::Fine,
            (0, _) => Outcome::Refused,
            _ => Outcome::Failed,
        })
    }

    /// A note, or with `is_strict` a failure.
    pub fn say_if_nothing_was_checked(&mut self, is_strict: bool, cause: &str, fix: &str) {
        if self.clusters + self.registrations + self.sources.len() + self.failures.len() > 0 {
            return;
        }
        let message = format!("{cause}; {fix}");
        if is_strict {
            self.failures.push(Failure { file: None, line: None, message });
        } else {
            output::note(message);
        }
    }

    fn denials(&self) -> usize {
        self.entries.iter().filter(|entry| entry.finding.denies()).count()
    }

    fn summary(&self) -> String {
        let denials = self.denials();
        let found = match self.entries.len() {
            0 => "no findings".to_owned(),
            all => {
                let warnings = text::count(all - denials, "warning");
                let would_deny =
                    match self.entries.iter().filter(|it| it.finding.would_deny).count() {
                        0 => String::new(),
                        count => format!(" ({count} would be denied)"),
                    };
                format!("{}, {warnings}{would_deny}", text::count(denials, "error"))
            }
        };
        let missed = match self.failures.len() {
            0 => String::new(),
            failures => format!("; incomplete because of {}", text::count(failures, "problem")),
        };
        let mut clusters = text::count(self.clusters, "cluster Secret");
        if self.registrations > 0 {
            clusters += &format!(" and {}", text::count(self.registrations, "ClusterRegistration"));
        }
        let shown = match self.sources.len() {
            0 => String::new(),
            count => format!(" Showed {}, on which no rule was run.", text::count(count, "source")),
        };
        format!("Checked {clusters} in {}: {found}{missed}.{shown}", self.scope)
    }
}
