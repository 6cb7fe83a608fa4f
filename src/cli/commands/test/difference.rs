//! Compares what a case expects with what was found.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::config::policy_test::Expectation;
use crate::policy::Finding;

/// Scripts depend on these keys in JSON, so none may change.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    /// `deny`, `warn` or `wouldDeny`.
    pub expectation: &'static str,
    pub missing: Vec<String>,
    pub unexpected: Vec<String>,
}

pub fn all(expected: &Expectation, findings: &[Finding]) -> Vec<Difference> {
    let compare = |expectation,
                   expected: Option<&BTreeSet<String>>,
                   counts: fn(&Finding) -> bool| {
        let expected = expected?;
        let found = || findings.iter().filter(|finding| counts(finding));
        let is_named = |finding: &Finding, name: &String| {
            *name == finding.rule || *name == finding.qualified_rule()
        };
        let missing = expected.iter().filter(|name| !found().any(|it| is_named(it, name)));
        let unexpected = found().filter(|it| !expected.iter().any(|name| is_named(it, name)));
        let unexpected: BTreeSet<_> = unexpected.map(Finding::qualified_rule).collect();
        let difference = Difference {
            expectation,
            missing: missing.cloned().collect(),
            unexpected: unexpected.into_iter().collect(),
        };
        (!difference.missing.is_empty() || !difference.unexpected.is_empty()).then_some(difference)
    };
    let differences = [
        compare("deny", Some(&expected.deny), Finding::denies),
        compare("warn", expected.warn.as_ref(), |finding| !finding.denies()),
        compare("wouldDeny", expected.would_deny.as_ref(), |finding| finding.would_deny),
    ];
    differences.into_iter().flatten().collect()
}
