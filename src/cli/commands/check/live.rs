//! `check --live`: judges manifests as changes to what a hub stores.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kube::Client;

use super::applied::AppliedSecret;
use super::candidate::{Candidate, identity};
use crate::cli::hub::live;
use crate::cli::report::{Entry, Report};
use crate::cluster::{ClusterSecret, RawSecret, field};
use crate::forecast::ArgoApps;
use crate::manifest::Coverage;
use crate::policy::{self, Facts, Identity, InstanceView, Policy, UniquenessIndex, Write};

pub struct Review<'a> {
    pub client: Client,
    pub policy: &'a Policy,
    pub facts: Facts,
    /// Where manifests that name no namespace go.
    pub namespace: &'a str,
}

/// One manifest's effect. As in admission, each side is present only if it is a cluster Secret.
struct Change<'a> {
    candidate: &'a Candidate,
    before: Option<&'a RawSecret>,
    after: Option<ClusterSecret>,
    /// The whole manifest is gone.
    pruned: bool,
}

/// A namespace as it will be once every manifest is applied.
struct AfterApply<'a> {
    secrets: BTreeMap<String, &'a RawSecret>,
    uniqueness: UniquenessIndex,
    argo_apps: Option<ArgoApps>,
    projects: Option<HashSet<String>>,
}

impl Review<'_> {
    /// A Secret of `base` that is not among the `candidates` is judged as a deletion.
    pub async fn run(
        &self,
        candidates: &[Candidate],
        base: &[Candidate],
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let namespaces = candidates.iter().chain(base).map(|each| &*each.manifest.secret.namespace);
        for namespace in BTreeSet::from_iter(namespaces) {
            let is_here = |each: &&Candidate| each.manifest.secret.namespace == namespace;
            let here: Vec<_> = candidates.iter().filter(is_here).collect();
            let base: Vec<_> = base.iter().filter(is_here).collect();
            // Other Secrets in the files must not call for rights in their namespaces.
            let has_clusters = namespace == self.namespace
                || self.policy.instance(namespace).is_some()
                || here.iter().chain(&base).any(|each| {
                    each.manifest.coverage == Coverage::Whole && each.manifest.secret.is_cluster()
                });
            let mut stored = BTreeMap::new();
            if has_clusters {
                let all: Vec<AppliedSecret> =
                    live::read_cluster_secrets(&self.client, Some(namespace), None).await?;
                stored.extend(all.into_iter().map(|it| (it.secret.name.clone(), it)));
            }
            let (here, alone): (Vec<_>, Vec<_>) =
                here.into_iter().partition(|it| is_change(it, &stored));
            for candidate in alone {
                report.clusters += usize::from(candidate.manifest.is_cluster());
                report.entries.extend(candidate.judge(self.policy, self.facts.clone()));
            }
            let base: Vec<_> = base.into_iter().filter(|it| is_change(it, &stored)).collect();
            let changes = self.changes(&here, &base, &stored);
            let after_apply = self.after_apply(namespace, &stored, &changes).await?;
            for change in &changes {
                report.clusters += usize::from(change.before.is_some() || change.after.is_some());
                report.entries.extend(self.judge(change, &after_apply));
            }
        }
        Ok(())
    }

    fn changes<'a>(
        &self,
        candidates: &[&'a Candidate],
        base: &[&'a Candidate],
        stored: &'a BTreeMap<String, AppliedSecret>,
    ) -> Vec<Change<'a>> {
        let find = |Candidate { manifest, .. }: &Candidate| {
            stored.get(&manifest.secret.name).filter(|_| !manifest.is_anonymous)
        };
        let mut named: HashSet<_> = candidates.iter().map(|c| &c.manifest.secret.name).collect();
        let applied = candidates.iter().map(|&candidate| Change {
            candidate,
            before: find(candidate).map(|stored| &stored.secret),
            after: self.apply(candidate, find(candidate)),
            pruned: false,
        });
        let pruned = base.iter().filter_map(|&candidate| {
            let before = &find(candidate)?.secret;
            let change = Change { candidate, before: Some(before), after: None, pruned: true };
            named.insert(&before.name).then_some(change)
        });
        applied.chain(pruned).collect()
    }

    fn apply(
        &self,
        candidate: &Candidate,
        stored: Option<&AppliedSecret>,
    ) -> Option<ClusterSecret> {
        let written = &candidate.manifest.secret;
        let mut next = stored.map_or_else(|| written.clone(), |old| old.after_applying(written));
        if !next.is_cluster() {
            return None;
        }
        let previous = stored.map(|stored| &stored.secret);
        policy::defaults::apply(&mut next, previous, self.policy, self.facts.requester.as_ref());
        let mut next = candidate.manifest.parse(next);
        // Hidden fields take their stored values, but are still reported as unchecked.
        next.unseen.extend(candidate.manifest.parse(written.clone()).unseen);
        Some(next)
    }

    async fn after_apply<'a>(
        &self,
        namespace: &str,
        stored: &'a BTreeMap<String, AppliedSecret>,
        changes: &'a [Change<'a>],
    ) -> anyhow::Result<AfterApply<'a>> {
        let mut secrets: BTreeMap<_, _> =
            stored.iter().map(|(name, stored)| (name.clone(), &stored.secret)).collect();
        for change in changes {
            let name = change.candidate.holder();
            match &change.after {
                Some(after) => secrets.insert(name, after.raw()),
                None => secrets.remove(&name),
            };
        }
        let mut uniqueness = UniquenessIndex::default();
        for (name, secret) in &secrets {
            uniqueness.insert(&identity(secret, name.clone()));
        }
        // A tool may apply before it prunes, and the webhook then sees both.
        for before in changes.iter().filter(|it| it.pruned).filter_map(|it| it.before) {
            uniqueness.insert(&Identity::of(before));
        }
        let mut after_apply = AfterApply { secrets, uniqueness, argo_apps: None, projects: None };
        if changes.iter().any(|change| change.before.is_some()) {
            after_apply.argo_apps = live::argo_apps(&self.client, namespace, self.policy).await?;
        }
        let mut results = changes.iter().filter_map(|change| change.after.as_ref());
        if results.any(|after| !after.bytes(field::PROJECT).is_empty()) {
            after_apply.projects = live::projects(&self.client, namespace).await;
        }
        Ok(after_apply)
    }

    fn judge(&self, change: &Change, after_apply: &AfterApply) -> Vec<Entry> {
        let Change { candidate, before, after, pruned } = change;
        let unlabelled = Some(&candidate.manifest.secret).filter(|_| !pruned);
        let subject = after.as_deref().or(*before).unwrap_or(&candidate.manifest.secret);
        let view = InstanceView {
            secrets: &after_apply.uniqueness,
            projects: after_apply.projects.as_ref(),
            argo_apps: after_apply.argo_apps.as_ref(),
        };
        let names = before.map(|before| view.duplicates_of(before)).unwrap_or_default();
        let duplicates = names.iter().filter_map(|name| after_apply.secrets.get(name).copied());
        let write = Write {
            identity: &candidate.identity(subject),
            before: *before,
            after: after.as_deref().or(unlabelled),
            duplicates: &Vec::from_iter(duplicates.cloned()),
        };
        let facts =
            view.add_facts(&write, Facts { form: candidate.manifest.form, ..self.facts.clone() });
        let previous = before.cloned().map(ClusterSecret::from);
        let findings = match (after, &previous) {
            (Some(after), previous) => {
                policy::evaluate(after, previous.as_ref(), self.policy, &facts)
            }
            (None, Some(previous)) => policy::evaluate_deletion(previous, self.policy, &facts),
            (None, None) => {
                let secret = candidate.manifest.parse(candidate.manifest.secret.clone());
                policy::report_unlabelled(&secret, self.policy, &facts)
            }
        };
        if *pruned {
            // The file is not in the change under review, so there is no line to point at.
            findings.into_iter().map(|it| Entry::new(&candidate.manifest.secret, it)).collect()
        } else {
            findings.into_iter().map(|finding| candidate.entry(finding)).collect()
        }
    }
}

/// A part of a Secret is no change that can be forecast. The name of an embedded Secret is trusted
/// only if the hub has it, since a generator may add to it.
fn is_change(
    Candidate { manifest, .. }: &Candidate,
    stored: &BTreeMap<String, AppliedSecret>,
) -> bool {
    match manifest.coverage {
        Coverage::Whole => true,
        Coverage::Embedded => manifest.is_cluster() && stored.contains_key(&manifest.secret.name),
        Coverage::Patch | Coverage::LabelOnly => false,
    }
}
