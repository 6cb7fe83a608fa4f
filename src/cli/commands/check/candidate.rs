//! A Secret in a file, and how it is judged.

use crate::cli::report::Entry;
use crate::cluster::RawSecret;
use crate::manifest::{Coverage, Manifest};
use crate::policy::{self, Facts, Finding, Identity, Policy, rules};

pub struct Candidate {
    /// Which path argument led to it. Each is a hub of its own.
    pub argument: usize,
    pub file: String,
    pub manifest: Manifest,
}

impl Candidate {
    /// Two Secrets can be duplicates only if this is the same. An object may send the Secrets
    /// inside it to any hub, so those are compared within their file.
    pub fn duplicate_scope(&self) -> (usize, Option<&str>) {
        (self.argument, (self.manifest.coverage != Coverage::Whole).then_some(&self.file))
    }

    /// Tells it from other Secrets even where its name does not.
    pub fn holder(&self) -> String {
        let Manifest { secret, lines, is_anonymous, .. } = &self.manifest;
        if *is_anonymous {
            format!("{} at {}:{}", secret.name, self.file, lines.object)
        } else {
            secret.name.clone()
        }
    }

    /// The keys of a Secret that came of this manifest.
    pub fn identity(&self, secret: &RawSecret) -> Identity {
        identity(secret, self.holder())
    }

    pub fn entry(&self, finding: Finding) -> Entry {
        let Manifest { secret, lines, .. } = &self.manifest;
        Entry {
            file: Some(self.file.clone()),
            line: Some(lines.find(&finding.field, secret)),
            ..Entry::new(secret, finding)
        }
    }

    /// Judges it as a creation.
    pub fn judge(&self, policy: &Policy, mut facts: Facts) -> Vec<Entry> {
        let manifest = &self.manifest;
        let mut secret = manifest.secret.clone();
        facts.form = manifest.form;
        let mut findings = if secret.is_cluster() {
            policy::defaults::apply(&mut secret, None, policy, facts.requester.as_ref());
            policy::evaluate(&manifest.parse(secret), None, policy, &facts)
        } else {
            policy::report_unlabelled(&manifest.parse(secret), policy, &facts)
        };
        if manifest.coverage == Coverage::LabelOnly {
            findings.retain(|finding| finding.rule == rules::NOT_CHECKED);
        }
        findings.into_iter().map(|finding| self.entry(finding)).collect()
    }
}

pub fn identity(secret: &RawSecret, holder: String) -> Identity {
    let mut identity = Identity::of(secret);
    identity.holder.name = holder;
    identity
}
