//! Decides on one write.
//!
//! The index answers the usual case with no call to the API server. It can be a moment behind,
//! so whatever would deny on its word alone is first confirmed by a live read.

#[cfg(test)]
mod tests;

use std::time::Duration;

use tokio::time::timeout;

use super::hub::Hub;
use super::review::{Operation, Review};
use crate::cluster::{ClusterSecret, RawSecret, field};
use crate::config::Mode;
use crate::index::Index;
use crate::k8s::api_error;
use crate::policy::{self, Facts, Finding, Identity, Policy, UniquenessIndex, Write, rules};

/// For each round of live reads. The API server waits five seconds for us in all.
const LOOKUP_DEADLINE: Duration = Duration::from_secs(1);
const CLAIM_DEADLINE: Duration = Duration::from_millis(2500);

pub struct Decision {
    pub namespace: String,
    pub name: String,
    pub facts: Facts,
    pub findings: Vec<Finding>,
    pub claim_error: Option<String>,
    /// The index is behind, or the claim failed.
    pub may_miss_duplicate: bool,
    /// The Secret was protected, and is not after this update.
    pub lifts_protection: bool,
}

impl Decision {
    pub fn is_denied(&self) -> bool {
        is_denied(&self.findings)
    }
}

/// `None` if the write concerns no cluster Secret.
pub async fn decide(
    review: Review,
    policy: &Policy,
    index: &Index,
    hub: &impl Hub,
) -> Option<Decision> {
    let subject = review.new.as_ref().or(review.old.as_ref())?;
    let namespace = subject.namespace.clone();
    let identity = Identity::of(subject);
    let facts = gather_facts(&review, &namespace, &identity, index, hub).await;
    let case = Case {
        policy,
        hub,
        namespace,
        identity,
        new: review.new.map(ClusterSecret::from),
        old: review.old.map(ClusterSecret::from),
    };

    let mut judged = case.judge(facts);
    if is_denied(&judged.findings)
        && let Ok(Some(facts)) = timeout(LOOKUP_DEADLINE, case.corrected_facts(&judged)).await
    {
        judged = case.judge(facts);
    }

    let is_current = index.is_current(&case.namespace);
    let is_enforced = policy.settings(&case.namespace).mode == Mode::Enforce;
    let is_indexed = index.is_loaded() && is_current.is_some();
    let mut claim_error = None;
    if is_enforced && is_indexed && !review.dry_run && !is_denied(&judged.findings) {
        claim_error = match timeout(CLAIM_DEADLINE, case.update_claims(&mut judged)).await {
            Ok(result) => result.err().map(|error| api_error::describe(&error)),
            Err(_) => Some("timed out".into()),
        };
    }
    let is_protected = |secret: &ClusterSecret| policy::is_protected(secret, policy);
    let update = case.old.as_ref().zip(case.new.as_ref());
    Some(Decision {
        lifts_protection: update.is_some_and(|(old, new)| is_protected(old) && !is_protected(new)),
        may_miss_duplicate: case.new.is_some()
            && (is_current == Some(false) || claim_error.is_some()),
        namespace: case.namespace,
        name: case.identity.holder.name,
        facts: judged.facts,
        findings: judged.findings,
        claim_error,
    })
}

fn is_denied(findings: &[Finding]) -> bool {
    findings.iter().any(Finding::denies)
}

async fn gather_facts(
    review: &Review,
    namespace: &str,
    identity: &Identity,
    index: &Index,
    hub: &impl Hub,
) -> Facts {
    let Review { old, new, .. } = review;
    let keeps_its_applications = |old: &RawSecret| {
        new.as_ref().is_some_and(|new| new.labels == old.labels && *identity == Identity::of(old))
    };
    let mut duplicates = Vec::new();
    if let Some(old) = old.as_ref().filter(|old| !keeps_its_applications(old)) {
        let names = index.duplicates_of(old);
        let read = timeout(LOOKUP_DEADLINE, hub.cluster_secrets(namespace, &names)).await;
        duplicates = read.ok().flatten().unwrap_or_default();
    }
    // An update that removes the type label is forecast as one to an empty Secret.
    let unlabelled = (review.operation == Operation::Update).then(RawSecret::default);
    let after = new.as_ref().or(unlabelled.as_ref());
    let write = Write { identity, before: old.as_ref(), after, duplicates: &duplicates };
    Facts { requester: Some(review.requester.clone()), ..index.facts(namespace, &write) }
}

struct Case<'a, H> {
    policy: &'a Policy,
    hub: &'a H,
    namespace: String,
    /// Of `new`, or of `old` in a deletion.
    identity: Identity,
    new: Option<ClusterSecret>,
    old: Option<ClusterSecret>,
}

struct Judged {
    facts: Facts,
    findings: Vec<Finding>,
}

impl<H: Hub> Case<'_, H> {
    fn judge(&self, facts: Facts) -> Judged {
        let findings = match (&self.new, &self.old) {
            (Some(new), old) => policy::evaluate(new, old.as_ref(), self.policy, &facts),
            (None, Some(old)) => policy::evaluate_deletion(old, self.policy, &facts),
            (None, None) => Vec::new(),
        };
        Judged { facts, findings }
    }

    /// The facts behind a denial as live reads find them, or `None` if those change nothing.
    async fn corrected_facts(&self, judged: &Judged) -> Option<Facts> {
        let Self { hub, namespace, .. } = self;
        let mut facts = judged.facts.clone();
        let Some(new) = &self.new else {
            facts.namespace_terminating = hub.is_terminating(namespace).await;
            return facts.namespace_terminating.then_some(facts);
        };
        let is_denied_by =
            |rule: &str| judged.findings.iter().any(|it| it.denies() && it.rule == rule);
        let mut is_corrected = false;
        if is_denied_by(rules::DUPLICATE_SERVER) || is_denied_by(rules::DUPLICATE_NAME) {
            let names = facts
                .same_server
                .iter()
                .chain(&facts.same_name)
                .map(|it| it.name.clone())
                .collect();
            if let Some(stored) = hub.cluster_secrets(namespace, &names).await {
                facts.same_server.clear();
                facts.same_name.clear();
                UniquenessIndex::of(&stored).add_neighbours(&self.identity, &mut facts);
                is_corrected = true;
            }
        }
        if is_denied_by(rules::PROJECT_UNKNOWN)
            && hub.has_project(namespace, &new.text(field::PROJECT)).await
        {
            facts.project_exists = Some(true);
            is_corrected = true;
        }
        is_corrected.then_some(facts)
    }

    /// Claims the server and name that the write gains, and frees those that it gives up. A rival's
    /// claim is a new fact, which stands even if a later call fails.
    async fn update_claims(&self, judged: &mut Judged) -> kube::Result<()> {
        let Self { hub, namespace, identity, .. } = self;
        let name = &identity.holder.name;
        let before: Vec<_> = self.old.iter().flat_map(|old| Identity::of(old).keys()).collect();
        let after: Vec<_> = identity.keys().filter(|_| self.new.is_some()).collect();
        let mut claimed = Vec::new();
        for &key in after.iter().filter(|key| !before.contains(key)) {
            let Some(rival) = hub.take_claim(namespace, key, &identity.holder).await? else {
                claimed.push(key);
                continue;
            };
            let mut facts = judged.facts.clone();
            if identity.server == Some(key) {
                facts.same_server.push(rival);
            } else {
                facts.same_name.push(rival);
            }
            *judged = self.judge(facts);
            if is_denied(&judged.findings) {
                for finding in judged.findings.iter_mut().filter(|finding| finding.denies()) {
                    finding.message.push_str(
                        ", or is being written with it; if that write failed, try again in 10 s",
                    );
                }
                return hub.release_claims(claimed, name).await;
            }
        }
        if hub.may_hold_claims(namespace, name) {
            hub.release_claims(
                before.into_iter().filter(|key| !after.contains(key)).collect(),
                name,
            )
            .await?;
        }
        Ok(())
    }
}
