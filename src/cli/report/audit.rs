//! What an auditor needs besides the findings: when, by which policy, what was exempted, and counts.
//!
//! Scripts depend on these keys in JSON, so none may change.

use std::collections::BTreeMap;

use jiff::{Timestamp, Unit};
use serde::Serialize;

use crate::cli::choose_policy::Origin;
use crate::cli::terminal::table::{self, Cell};
use crate::cluster::{RawSecret, text};
use crate::config::Mode;
use crate::policy::{Exempted, Finding, Judgement};

const NO_VALUE: &str = "<none>";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord {
    time: Timestamp,
    policy: Origin,
    /// The mode that was asked for, in place of the policy's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<String>,
    exempted: Vec<ExemptedEntry>,
    /// A Guardrail's rule is named `guardrail:rule`.
    by_rule: BTreeMap<String, Counts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by_label: Option<ByLabel>,
}

#[derive(Serialize)]
struct ExemptedEntry {
    secret: String,
    #[serde(flatten)]
    exempted: Exempted,
}

#[derive(Serialize)]
struct ByLabel {
    label: String,
    values: BTreeMap<String, Counts>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    secrets: usize,
    errors: usize,
    warnings: usize,
    /// These are among the warnings.
    would_deny: usize,
    exempted: usize,
}

impl Counts {
    /// For one Secret, and those of its findings that count here.
    fn add(&mut self, judgement: &Judgement, counts: impl Fn(&Finding) -> bool) {
        let findings = || judgement.findings.iter().filter(|finding| counts(finding));
        self.secrets += 1;
        self.errors += findings().filter(|finding| finding.denies()).count();
        self.warnings += findings().filter(|finding| !finding.denies()).count();
        self.would_deny += findings().filter(|finding| finding.would_deny).count();
        self.exempted += judgement.exempted.iter().filter(|it| counts(&it.finding)).count();
    }
}

impl AuditRecord {
    pub fn new(policy: Origin, mode: Option<Mode>, label: Option<String>) -> Self {
        let now = Timestamp::now();
        Self {
            time: now.round(Unit::Second).unwrap_or(now),
            policy,
            mode: mode.map(|mode| format!("{mode:?}").to_lowercase()),
            exempted: Vec::new(),
            by_rule: BTreeMap::new(),
            by_label: label.map(|label| ByLabel { label, values: BTreeMap::new() }),
        }
    }

    pub fn add(&mut self, secret: &RawSecret, judgement: &Judgement) {
        let exempted = judgement.exempted.iter();
        let all = judgement.findings.iter().chain(exempted.clone().map(|it| &it.finding));
        for rule in std::collections::BTreeSet::from_iter(all.map(Finding::qualified_rule)) {
            let counts = self.by_rule.entry(rule.clone()).or_default();
            counts.add(judgement, |finding| finding.qualified_rule() == rule);
        }
        if let Some(ByLabel { label, values }) =
            self.by_label.as_mut().filter(|_| secret.is_cluster())
        {
            let value = secret.labels.get(label).map_or(NO_VALUE, String::as_str);
            values.entry(value.into()).or_default().add(judgement, |_| true);
        }
        let secret = text::printable(&secret.id()).into_owned();
        let entry = |it: &Exempted| ExemptedEntry { secret: secret.clone(), exempted: it.clone() };
        self.exempted.extend(exempted.map(entry));
    }

    pub fn exempted(&self) -> impl Iterator<Item = (&str, &Exempted)> {
        self.exempted.iter().map(|entry| (&*entry.secret, &entry.exempted))
    }

    /// The tables of counts, and a line with the time and the policy.
    pub fn render(&self) -> String {
        let by_label = self.by_label.iter().map(|it| counts(&it.label.to_uppercase(), &it.values));
        let tables: String = [counts("RULE", &self.by_rule)].into_iter().chain(by_label).collect();
        let mode = self.mode.as_ref().map(|mode| format!(", in mode {mode}")).unwrap_or_default();
        format!("{tables}Audited at {} by {}{mode}.\n", self.time, self.policy)
    }
}

fn counts(title: &str, counts: &BTreeMap<String, Counts>) -> String {
    let header = [title, "SECRETS", "ERRORS", "WARNINGS", "WOULD DENY", "EXEMPTED"];
    let rows = counts.iter().map(|(name, it)| {
        let numbers = [it.secrets, it.errors, it.warnings, it.would_deny, it.exempted];
        [name.clone()].into_iter().chain(numbers.map(|it| it.to_string())).map(Cell::new).collect()
    });
    let header = header.map(|title| Cell::new(text::printable(title).into_owned())).into();
    if counts.is_empty() {
        String::new()
    } else {
        table::render(&Vec::from_iter([header].into_iter().chain(rows))) + "\n"
    }
}
