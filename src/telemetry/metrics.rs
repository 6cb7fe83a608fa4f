//! Prometheus metrics. Their names are a promise to users, and their labels come from closed sets.

use std::collections::HashMap;
use std::hash::Hash;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub type Labels<const N: usize> = [(&'static str, String); N];
pub type Gauges<const N: usize> = Family<Labels<N>, Gauge>;
type Fixed<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    pub admissions: Family<Fixed<3>, Counter>,
    pub admission_seconds: Family<Fixed<1>, Histogram>,
    pub bad_requests: Family<Fixed<1>, Counter>,
    pub findings: Family<Labels<2>, Counter>,
    pub guardrail_findings: Family<Labels<3>, Counter>,
    pub would_deny: Family<Labels<2>, Counter>,
    pub guardrail_ready: Gauges<1>,
    pub claim_failures: Counter,
    pub reachable: Gauges<0>,
    pub enforcing: Gauges<0>,
    pub enforcement_expected: Gauges<0>,
    pub certificate_expiry: Gauges<0>,
    pub config_valid: Gauges<1>,
    pub leader: Gauge,
    pub index_stale: Gauges<1>,
    pub watch_stale: Gauges<2>,
    pub cluster_secrets: Gauges<2>,
    pub cluster_connections: Gauges<2>,
    pub cluster_connection_failing: Gauges<3>,
    pub cluster_connections_stale: Gauges<1>,
    pub audit_findings: Gauges<3>,
    pub audit_would_deny: Gauges<3>,
    pub credential_expiry: Gauges<2>,
    pub reconciles: Family<Fixed<1>, Counter>,
    pub registrations: Gauges<1>,
    pub source_kinds: Gauges<3>,
    pub removals: Family<Labels<2>, Counter>,
    pub removals_held: Gauges<2>,
    pub tokens_not_revoked: Counter,
    pub gke_leader: Gauges<0>,
    pub gke_cluster: Gauges<2>,
    pub gke_requests: Family<Fixed<2>, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("clusterwarden");
        let admission_seconds: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 9)));
        let r = &mut registry;
        r.register("admission_duration_seconds", "Time to a verdict", admission_seconds.clone());
        Self {
            admission_seconds,
            admissions: add(r, "admissions", "Reviews, by route, operation and verdict"),
            bad_requests: add(r, "bad_requests", "Requests that were not reviewed, by reason"),
            findings: add(r, "findings", "Findings at admission, by rule and action"),
            guardrail_findings: add(
                r,
                "guardrail_findings",
                "The findings at admission that came from a Guardrail, by Guardrail, rule and action",
            ),
            would_deny: add(
                r,
                "would_deny",
                "Findings at admission that only the mode kept from denying, by Guardrail and rule",
            ),
            guardrail_ready: add(
                r,
                "guardrail_ready",
                "Whether a Guardrail on the hub is in force",
            ),
            audit_would_deny: add(
                r,
                "audit_would_deny",
                "Stored Secrets with a finding that only the mode keeps from denying, by instance, Guardrail and rule",
            ),
            claim_failures: add(r, "claim_failures", "Writes admitted without a uniqueness claim"),
            reachable: add(r, "reachable", "Whether the last self-test reached the webhook"),
            enforcing: add(r, "enforcing", "Whether the API server refused the last self-test"),
            enforcement_expected: add(
                r,
                "enforcement_expected",
                "Whether the policy's mode calls for the self-test to be refused",
            ),
            certificate_expiry: add(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate ends",
            ),
            config_valid: add(r, "config_valid", "Whether a file on disk is the one in use"),
            source_kinds: add(
                r,
                "source_kinds",
                "The kinds of source in use, by the state of their watch",
            ),
            watch_stale: add(r, "watch_stale", "Whether the watch of another kind may be behind"),
            leader: add(r, "leader", "Whether this replica holds the lease"),
            index_stale: add(
                r,
                "index_stale",
                "Whether the index of an instance's Secrets may be behind",
            ),
            cluster_secrets: add(r, "cluster_secrets", "Cluster Secrets, by instance and state"),
            cluster_connections: add(
                r,
                "cluster_connections",
                "Cluster Secrets, by instance and the result of their last probe",
            ),
            cluster_connection_failing: add(
                r,
                "cluster_connection_failing",
                "The first hundred Secrets whose last probe failed",
            ),
            cluster_connections_stale: add(
                r,
                "cluster_connections_stale",
                "Secrets that have had no probe for more than an interval",
            ),
            audit_findings: add(
                r,
                "audit_findings",
                "Stored Secrets with a finding, by instance, rule and action",
            ),
            credential_expiry: add(
                r,
                "credential_expiry_timestamp_seconds",
                "When the credentials that end soonest do",
            ),
            reconciles: add(r, "reconciles", "Reconciles, by the reason that they ended with"),
            registrations: add(r, "registrations", "ClusterRegistrations, by the reason of Ready"),
            removals: add(r, "removals", "Generated Secrets let go, by instance and outcome"),
            removals_held: add(
                r,
                "removals_held",
                "Removals and changes that wait for a person, by instance and reason",
            ),
            tokens_not_revoked: add(
                r,
                "tokens_not_revoked",
                "Minted tokens that could not be revoked",
            ),
            gke_leader: add(
                r,
                "gke_leader",
                "Whether this replica holds the GKE controller's lease",
            ),
            gke_cluster: add(
                r,
                "gke_cluster",
                "Each GKECluster, with the reason that most needs attention",
            ),
            gke_requests: add(r, "gke_requests", "Calls to Google's API, by method and result"),
            registry,
        }
    }
}

impl Metrics {
    /// The gauge that says whether a mounted file was accepted.
    pub fn file_valid(&self, file: &str) -> Gauge {
        self.config_valid.get_or_create_owned(&[("file", file.to_owned())])
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    /// Only the leader measures these, so a replica that stops leading must not go on reporting.
    /// The leader's other gauges belong to a [`Snapshot`], which clears them when it is dropped.
    pub fn clear_leader_gauges(&self) {
        self.reachable.clear();
        self.enforcing.clear();
        self.enforcement_expected.clear();
        self.registrations.clear();
    }
}

/// Gauges that are replaced as a whole, without a moment in which a scrape sees none.
pub struct Snapshot<const N: usize> {
    gauges: Gauges<N>,
    shown: HashMap<Labels<N>, i64>,
}

impl<const N: usize> Snapshot<N> {
    pub fn new(gauges: &Gauges<N>) -> Self {
        Self { gauges: gauges.clone(), shown: HashMap::new() }
    }

    pub fn show(&mut self, values: HashMap<Labels<N>, i64>) {
        for (labels, value) in &values {
            self.gauges.get_or_create(labels).set(*value);
        }
        for labels in self.shown.keys().filter(|labels| !values.contains_key(*labels)) {
            self.gauges.remove(labels);
        }
        self.shown = values;
    }
}

impl<const N: usize> Drop for Snapshot<N> {
    fn drop(&mut self) {
        self.show(HashMap::new());
    }
}

pub fn tally<K: Hash + Eq>(items: impl IntoIterator<Item = K>) -> HashMap<K, i64> {
    let mut counts = HashMap::new();
    for item in items {
        *counts.entry(item).or_default() += 1;
    }
    counts
}
