//! What a rule is given, and how it says what it found.

use super::{Rule, Severity};
use crate::cluster::{ClusterSecret, Fingerprint};
use crate::policy::{Facts, Policy, Settings};

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub secret: &'a ClusterSecret,
    pub previous: Option<&'a ClusterSecret>,
    pub policy: &'a Policy,
    pub settings: &'a Settings,
    pub facts: &'a Facts,
}

impl<'a> Subject<'a> {
    pub fn new(
        secret: &'a ClusterSecret,
        previous: Option<&'a ClusterSecret>,
        policy: &'a Policy,
        facts: &'a Facts,
    ) -> Self {
        Self { secret, previous, policy, settings: policy.settings(&secret.namespace), facts }
    }
}

/// A finding before the policy has decided what it leads to.
#[derive(Clone)]
pub struct Detection<'a> {
    pub rule: &'a str,
    pub severity: Severity,
    pub since: u32,
    /// It comes from a check that the rule gained after it was introduced.
    pub widens_rule: bool,
    pub field: String,
    pub message: String,
    pub fix: String,
    /// `None` for a finding that an earlier one can never excuse.
    pub value: Option<Fingerprint>,
    /// It holds whatever a placeholder in the field turns out to be.
    pub despite_unseen: bool,
    /// The rule gave no verdict.
    pub is_failure: bool,
}

impl Detection<'_> {
    /// The offending value. An update that changes it introduces a new finding.
    pub fn value<P: AsRef<[u8]>>(&mut self, parts: impl IntoIterator<Item = P>) -> &mut Self {
        self.value = Some(Fingerprint::of(parts));
        self
    }

    pub fn fix(&mut self, fix: impl Into<String>) -> &mut Self {
        self.fix = fix.into();
        self
    }

    /// Marks a check that this policy version added to an older rule.
    pub fn since(&mut self, version: u32) -> &mut Self {
        (self.since, self.widens_rule) = (version, true);
        self
    }

    /// What makes two findings the same one.
    pub fn identity(&self) -> Option<(Fingerprint, Fingerprint)> {
        Some((Fingerprint::of([self.rule, &self.field]), self.value?))
    }
}

/// Collects the findings of one rule.
pub struct Report {
    rule: &'static Rule,
    detections: Vec<Detection<'static>>,
}

impl Report {
    pub fn add(
        &mut self,
        field: impl Into<String>,
        message: impl Into<String>,
    ) -> &mut Detection<'static> {
        self.detections.push_mut(Detection {
            rule: self.rule.id,
            severity: self.rule.severity,
            since: self.rule.since,
            widens_rule: false,
            field: field.into(),
            message: message.into(),
            fix: self.rule.fix.into(),
            value: Some(Fingerprint::default()),
            despite_unseen: false,
            is_failure: false,
        })
    }
}

impl Rule {
    pub(in crate::policy) fn run(&'static self, subject: &Subject) -> Vec<Detection<'static>> {
        let mut report = Report { rule: self, detections: Vec::new() };
        (self.check)(subject, &mut report);
        report.detections
    }
}
