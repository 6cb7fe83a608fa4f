//! `check --live`: judges manifests as changes to what a hub stores.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::anyhow;
use kube::{Api, Client};

use super::Candidate;
use super::applied::StoredSecret;
use crate::cli::live;
use crate::cli::report::{Entry, Report};
use crate::cluster::{ClusterSecret, RawSecret, field};
use crate::k8s::list;
use crate::policy::impact::{Deployments, Impact};
use crate::policy::{self, Facts, Identity, Policy, Roster};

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
struct Outlook<'a> {
    secrets: HashMap<String, &'a RawSecret>,
    roster: Roster,
    deployments: Option<Deployments>,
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
                || here.iter().chain(&base).any(|each| each.manifest.secret.is_cluster());
            let stored = if has_clusters { self.stored(namespace).await? } else { BTreeMap::new() };
            let changes = self.changes(&here, &base, &stored);
            let outlook = self.outlook(namespace, &stored, &changes).await?;
            for change in &changes {
                report.clusters += usize::from(change.before.is_some() || change.after.is_some());
                report.entries.extend(self.judge(change, &outlook));
            }
        }
        Ok(())
    }

    async fn stored(&self, namespace: &str) -> anyhow::Result<BTreeMap<String, StoredSecret>> {
        let mut all = BTreeMap::new();
        let secrets = list::cluster_secrets(Api::namespaced(self.client.clone(), namespace));
        let read = live::for_each(secrets, |stored: StoredSecret| {
            all.insert(stored.secret.name.clone(), stored);
        });
        read.await
            .map_err(|error| anyhow!(error.about_secrets(&format!("namespace {namespace}"))))?;
        Ok(all)
    }

    fn changes<'a>(
        &self,
        candidates: &[&'a Candidate],
        base: &[&'a Candidate],
        stored: &'a BTreeMap<String, StoredSecret>,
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

    fn apply(&self, candidate: &Candidate, stored: Option<&StoredSecret>) -> Option<ClusterSecret> {
        let written = &candidate.manifest.secret;
        let mut next = stored.map_or_else(|| written.clone(), |old| old.after_applying(written));
        if !next.is_cluster() {
            return None;
        }
        let previous = stored.map(|stored| &stored.secret);
        policy::defaults::apply(&mut next, previous, self.policy, self.facts.requester.as_ref());
        let mut next = candidate.parse(next);
        // StoredSecret values stand in for hidden ones, which are no more checked for that.
        next.unseen.extend(candidate.parse(written.clone()).unseen);
        Some(next)
    }

    async fn outlook<'a>(
        &self,
        namespace: &str,
        stored: &'a BTreeMap<String, StoredSecret>,
        changes: &'a [Change<'a>],
    ) -> anyhow::Result<Outlook<'a>> {
        let mut secrets: HashMap<_, _> =
            stored.iter().map(|(name, stored)| (name.clone(), &stored.secret)).collect();
        for change in changes {
            let name = change.candidate.holder();
            match &change.after {
                Some(after) => secrets.insert(name, after.raw()),
                None => secrets.remove(&name),
            };
        }
        let mut outlook =
            Outlook { secrets, roster: Roster::default(), deployments: None, projects: None };
        for (name, secret) in BTreeMap::from_iter(&outlook.secrets) {
            outlook.roster.insert(&identity(secret, name.clone()));
        }
        // A tool may apply before it prunes, and the webhook then sees both.
        for before in
            changes.iter().filter(|change| change.pruned).filter_map(|change| change.before)
        {
            outlook.roster.insert(&Identity::of(before));
        }
        if changes.iter().any(|change| change.before.is_some()) {
            outlook.deployments = live::deployments(&self.client, namespace).await?;
        }
        let mut results = changes.iter().filter_map(|change| change.after.as_ref());
        if results.any(|after| !after.bytes(field::PROJECT).is_empty()) {
            outlook.projects = live::projects(&self.client, namespace).await;
        }
        Ok(outlook)
    }

    fn judge(&self, change: &Change, outlook: &Outlook) -> Vec<Entry> {
        let Change { candidate, before, after, pruned } = change;
        let mut facts = self.facts.clone();
        let unlabelled = Some(&candidate.manifest.secret).filter(|_| !pruned);
        facts.impact =
            before.and_then(|before| outlook.forecast(before, after.as_deref().or(unlabelled)));
        let previous = before.cloned().map(ClusterSecret::from);
        let findings = match (after, &previous) {
            (Some(after), previous) => {
                outlook.roster.add_neighbours(&identity(after, candidate.holder()), &mut facts);
                let project = after.text(field::PROJECT);
                facts.project_exists = outlook.projects.as_ref().map(|all| all.contains(&*project));
                policy::evaluate(after, previous.as_ref(), self.policy, &facts)
            }
            (None, Some(previous)) => policy::evaluate_deletion(previous, self.policy, &facts),
            (None, None) => {
                let secret = candidate.parse(candidate.manifest.secret.clone());
                policy::report_unlabelled(&secret, self.policy, &facts)
            }
        };
        let entries = findings.into_iter().map(|finding| match pruned {
            // The file is not in the change under review, so there is no line to point at.
            true => Entry::new(&candidate.manifest.secret, finding),
            false => candidate.entry(finding),
        });
        entries.collect()
    }
}

impl Outlook<'_> {
    fn forecast(&self, before: &RawSecret, after: Option<&RawSecret>) -> Option<Impact> {
        let holders =
            Identity::of(before).keys().flat_map(|key| self.roster.others(Some(key), &before.name));
        let names: BTreeSet<_> = holders.map(|holder| holder.name).collect();
        let twins: Vec<_> =
            names.iter().filter_map(|name| self.secrets.get(name).copied().cloned()).collect();
        Some(self.deployments.as_ref()?.forecast(before, after, &twins))
    }
}

fn identity(secret: &RawSecret, holder: String) -> Identity {
    let mut identity = Identity::of(secret);
    identity.holder.name = holder;
    identity
}
