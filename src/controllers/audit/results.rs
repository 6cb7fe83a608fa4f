//! What the audit last found in each stored Secret.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::k8s::Key;
use crate::policy::{Exempted, Finding, Policy};

/// What the audit finds in a Secret. Most Secrets have the same outcome, so each is kept once.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Outcome {
    /// The Guardrails that select the Secret.
    pub guardrails: Vec<String>,
    pub findings: Vec<Finding>,
    pub exempted: Vec<Exempted>,
}

pub struct Audited {
    pub uid: String,
    pub outcome: Arc<Outcome>,
    /// The Event that tells of its findings.
    pub event: Option<String>,
    pub expiry: Option<Timestamp>,
    /// When time alone may next change the findings.
    pub due: Option<Timestamp>,
}

#[derive(Default)]
pub struct Results {
    pub secrets: BTreeMap<Key, Audited>,
    /// The policy that every Secret has been judged by, unless a sweep with another is under way.
    pub policy: Option<Arc<Policy>>,
    outcomes: HashSet<Arc<Outcome>>,
}

impl Results {
    pub fn share(&mut self, outcome: Outcome) -> Arc<Outcome> {
        let shared = self.outcomes.get(&outcome).cloned().unwrap_or_else(|| outcome.into());
        self.outcomes.insert(shared.clone());
        shared
    }

    pub fn forget_unused_outcomes(&mut self) {
        self.outcomes.retain(|outcome| Arc::strong_count(outcome) > 1);
    }
}
