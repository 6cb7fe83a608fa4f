//! Gathers the facts about a write, and asks the core for a verdict.
//!
//! The index answers the usual case with no call to the API server. It can be a moment behind,
//! so whatever would deny on its word alone is first confirmed by a live read.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Api;
use kube::runtime::events::EventType;
use tokio::time::timeout;
use tracing::{debug, info, warn};

use super::claims::Claims;
use super::respond::Verdict;
use super::review::{Operation, Review};
use crate::cluster::{ClusterSecret, RawSecret, field};
use crate::index;
use crate::k8s::api_error;
use crate::k8s::events::{self, Notice};
use crate::policy::file::Mode;
use crate::policy::{self, Facts, Finding, Identity, Policy, Requester, defaults, rules};
use crate::runtime::server::Shared;

/// For each round of live reads. The API server waits five seconds for us in all.
const LOOKUP_DEADLINE: Duration = Duration::from_secs(1);
const CLAIM_DEADLINE: Duration = Duration::from_millis(2500);

const STALE: &str = "clusterwarden's view of the other cluster Secrets may be out of date, so a duplicate could go unnoticed";

pub struct Admission {
    pub(super) shared: Shared,
    claims: Claims,
}

/// One write, being judged.
struct Case<'a> {
    policy: &'a Policy,
    new: Option<ClusterSecret>,
    old: Option<ClusterSecret>,
    /// Of `new`.
    identity: Option<Identity>,
    facts: Facts,
    findings: Vec<Finding>,
}

impl Case<'_> {
    fn judge(&mut self) {
        self.findings = match (&self.new, &self.old) {
            (Some(new), old) => policy::evaluate(new, old.as_ref(), self.policy, &self.facts),
            (None, Some(old)) => policy::evaluate_deletion(old, self.policy, &self.facts),
            (None, None) => Vec::new(),
        };
    }

    fn is_denied(&self) -> bool {
        self.findings.iter().any(Finding::denies)
    }

    fn is_denied_by(&self, rules: &[&str]) -> bool {
        self.findings.iter().any(|finding| finding.denies() && rules.contains(&&*finding.rule))
    }
}

impl Admission {
    pub fn new(shared: Shared) -> Arc<Self> {
        Arc::new(Self { claims: Claims::new(&shared), shared })
    }

    fn recognise(&self, requester: &mut Requester) {
        requester.is_us =
            self.shared.identity.get().is_some_and(|us| us.username == requester.username);
    }

    pub(super) fn mutate(&self, mut review: Review) -> Verdict {
        let Some(mut before) = review.new else { return Verdict::allow() };
        self.recognise(&mut review.requester);
        // Mutation never sees the data, so it cannot touch it.
        before.data.clear();
        let mut after = before.clone();
        defaults::apply(
            &mut after,
            review.old.as_ref(),
            &self.shared.policy(),
            Some(&review.requester),
        );
        Verdict::patch(&before, &after)
    }

    pub(super) async fn validate(&self, mut review: Review) -> Verdict {
        let is_self_test = super::self_test::is_self_test(&review);
        let Some(subject) = review.new.as_ref().or(review.old.as_ref()) else {
            return Verdict::allow();
        };
        self.recognise(&mut review.requester);
        let (namespace, name) = (subject.namespace.clone(), subject.name.clone());
        let (fleet, policy) = (&self.shared.index, self.shared.policy());
        let identity = Identity::of(subject);
        let mut facts = fleet.facts(subject, &identity);
        facts.requester = Some(review.requester);
        if let Some(old) = &review.old {
            let twins = self.twins(old, review.new.as_ref()).await;
            // Of a Secret that loses its type label, nothing else matters.
            let unlabelled = (review.operation == Operation::Update).then(RawSecret::default);
            facts.impact = fleet.forecast(old, review.new.as_ref().or(unlabelled.as_ref()), &twins);
        }
        let mut case = Case {
            policy: &policy,
            identity: review.new.is_some().then_some(identity),
            new: review.new.map(ClusterSecret::from),
            old: review.old.map(ClusterSecret::from),
            facts,
            findings: Vec::new(),
        };
        case.judge();
        if case.is_denied()
            && timeout(LOOKUP_DEADLINE, self.confirm(&namespace, &mut case)).await == Ok(true)
        {
            case.judge();
        }

        let mode = policy.settings(&namespace).mode;
        let mut current = fleet.is_current(&namespace);
        if !review.dry_run
            && !case.is_denied()
            && mode == Mode::Enforce
            && fleet.is_loaded()
            && current.is_some()
        {
            let cause = match timeout(CLAIM_DEADLINE, self.claim(&namespace, &mut case)).await {
                Ok(claimed) => claimed.err().map(|error| api_error::describe(&error)),
                Err(_) => Some("timed out".into()),
            };
            if let Some(error) = cause {
                warn!(namespace, name, error, "cannot claim the server and name");
                self.shared.metrics.claim_failures.inc();
                current = Some(false);
            }
        }

        if is_self_test && !case.is_denied() && case.facts.is_our_write() {
            case.findings = vec![super::self_test::echo()];
        }
        let mut verdict = Verdict::of(&name, &case.findings);
        if current == Some(false) && case.new.is_some() {
            verdict.warnings.push(STALE.into());
        }
        if mode == Mode::Audit {
            verdict.warnings.clear();
        }
        if !is_self_test {
            self.record(&namespace, &name, &case);
        }
        if verdict.allowed && !review.dry_run {
            self.announce(events::about_secret(&namespace, &name, &review.secret_uid), &case.facts);
        }
        verdict
    }

    /// Other Secrets that will go on providing the cluster that this one stops providing.
    async fn twins(&self, old: &RawSecret, new: Option<&RawSecret>) -> Vec<RawSecret> {
        if new.is_some_and(|new| new.labels == old.labels && Identity::of(new) == Identity::of(old))
        {
            return Vec::new();
        }
        let facts = self.shared.index.facts(old, &Identity::of(old));
        timeout(LOOKUP_DEADLINE, self.read_neighbours(&old.namespace, &facts))
            .await
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    async fn read_neighbours(&self, namespace: &str, facts: &Facts) -> Option<Vec<RawSecret>> {
        let api = Api::<Secret>::namespaced(self.shared.client.clone(), namespace);
        let neighbours = facts.same_server.iter().chain(&facts.same_name);
        let names: std::collections::BTreeSet<_> =
            neighbours.map(|other| other.name.as_str()).collect();
        let read = futures::future::try_join_all(names.into_iter().map(|name| api.get_opt(name)))
            .await
            .ok()?;
        Some(
            read.into_iter().flatten().map(RawSecret::from).filter(RawSecret::is_cluster).collect(),
        )
    }

    /// Corrects the facts behind a denial by live reads, and says whether it did.
    async fn confirm(&self, namespace: &str, case: &mut Case<'_>) -> bool {
        let Some(identity) = &case.identity else {
            let api = Api::<Namespace>::all(self.shared.client.clone());
            let found = api.get_metadata(namespace).await;
            case.facts.namespace_terminating =
                found.is_ok_and(|found| found.metadata.deletion_timestamp.is_some());
            return case.facts.namespace_terminating;
        };
        let mut corrected = false;
        if case.is_denied_by(&[rules::DUPLICATE_SERVER, rules::DUPLICATE_NAME])
            && let Some(stored) = self.read_neighbours(namespace, &case.facts).await
        {
            (case.facts.same_server, case.facts.same_name) = (Vec::new(), Vec::new());
            policy::Roster::of(&stored).add_neighbours(identity, &mut case.facts);
            corrected = true;
        }
        if let Some(new) =
            case.new.as_ref().filter(|_| case.is_denied_by(&[rules::PROJECT_UNKNOWN]))
            && index::watch::has_project(&self.shared.client, namespace, &new.text(field::PROJECT))
                .await
        {
            (case.facts.project_exists, corrected) = (Some(true), true);
        }
        corrected
    }

    /// Claims the server and name that the write gains, and frees those that it gives up.
    async fn claim(&self, namespace: &str, case: &mut Case<'_>) -> kube::Result<()> {
        let before = case.old.as_ref().map(|old| Identity::of(old));
        let mut claimed = Vec::new();
        if let Some(identity) = case.identity.clone() {
            let held: Vec<_> = before.iter().flat_map(Identity::keys).collect();
            for key in identity.keys().filter(|key| !held.contains(key)) {
                let Some(rival) = self.claims.take(namespace, key, &identity.holder).await? else {
                    claimed.push(key);
                    continue;
                };
                let facts = &mut case.facts;
                if identity.server == Some(key) {
                    &mut facts.same_server
                } else {
                    &mut facts.same_name
                }
                .push(rival);
                case.judge();
                if case.is_denied() {
                    for finding in case.findings.iter_mut().filter(|finding| finding.denies()) {
                        finding.message.push_str(", or is being written with it; if that write failed, try again in 10 s");
                    }
                    return self.claims.release(claimed, &identity.holder.name).await;
                }
            }
        }
        if let Some(before) =
            before.filter(|before| self.claims.may_hold(namespace, &before.holder.name))
        {
            let kept: Vec<_> = case.identity.iter().flat_map(Identity::keys).collect();
            let freed = before.keys().filter(|key| !kept.contains(key)).collect();
            self.claims.release(freed, &before.holder.name).await?;
        }
        Ok(())
    }

    fn record(&self, namespace: &str, name: &str, case: &Case) {
        for finding in &case.findings {
            let labels =
                [("rule", finding.rule.clone()), ("action", finding.action.as_str().into())];
            self.shared.metrics.findings.get_or_create(&labels).inc();
        }
        let user = case.facts.requester.as_ref().map(|requester| &*requester.username);
        let rules =
            || case.findings.iter().take(20).map(|f| &*f.rule).collect::<Vec<_>>().join(",");
        if case.is_denied() {
            info!(namespace, name, user, rules = rules(), "denied");
        } else {
            debug!(namespace, name, user, rules = rules(), "admitted");
        }
    }

    /// Most writers are robots that show nobody a warning, so a destructive change leaves an Event.
    fn announce(&self, about: k8s_openapi::api::core::v1::ObjectReference, facts: &Facts) {
        let Some(impact) = facts.impact.as_ref().filter(|impact| !impact.is_empty()) else {
            return;
        };
        let user = facts.requester.as_ref().map_or("", |requester| &requester.username);
        let (events, note) = (self.shared.events.clone(), format!("Admitted for {user}: {impact}"));
        tokio::spawn(async move {
            events
                .publish(Notice {
                    about,
                    kind: EventType::Warning,
                    reason: "AppsAffected",
                    note: &note,
                })
                .await;
        });
    }
}
