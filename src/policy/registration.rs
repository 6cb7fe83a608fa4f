//! The settings of one registration: its override's, and otherwise the general ones.

use std::time::Duration;

use super::{MetadataExpressions, Policy, Settings};
use crate::cluster::record::ReclaimPolicy;
use crate::cluster::{Metadata, RawSecret, grant};
use crate::config::{
    Budget, Cloud, Credentials, Mode, Names, Override, Propagation, RegistrationMode,
};

const DEFAULT_CHECK_INTERVAL: Duration = Duration::from_mins(1);
const DEFAULT_GRACE: Duration = Duration::from_secs(30);

/// What applies to one registration.
#[derive(Debug)]
pub struct RegistrationSettings<'a> {
    /// The name of the override that matched, or empty.
    pub overridden_by: &'a str,
    pub mode: Option<RegistrationMode>,
    pub credentials: Option<Credentials>,
    pub system_namespace: &'a str,
    pub allows_in_cluster: bool,
    pub token_ttl: Option<Duration>,
    pub instances: &'a [String],
    pub reclaim: ReclaimPolicy,
    pub adopt: bool,
    pub names: Option<&'a Names>,
    pub labels: Option<&'a Propagation>,
    pub annotations: Option<&'a Propagation>,
    /// The override's, and then the general ones.
    pub computed: Vec<&'a MetadataExpressions>,
    pub shard: Option<u16>,
    namespaces: Option<&'a [String]>,
    pub cloud: Option<&'a Cloud>,
    pub probes: bool,
    pub requires_connection: bool,
    pub check_interval: Duration,
    pub grace: Duration,
    pub drain: Option<Duration>,
    pub budget: Budget,
    /// The override whose own budget this is, or empty for the general one.
    pub budget_name: &'a str,
}

impl RegistrationSettings<'_> {
    /// The namespaces that a cluster is limited to, given those that its spec asks for.
    pub fn namespaces(&self, asked: &Option<Vec<String>>) -> Vec<String> {
        asked.as_deref().or(self.namespaces).unwrap_or_default().to_vec()
    }

    /// Whether Secrets of this instance are only planned.
    pub fn observes(&self, instance: &Settings) -> bool {
        self.mode.map_or(instance.mode == Mode::Audit, |mode| mode == RegistrationMode::Observe)
    }
}

impl Policy {
    /// The settings for a registration in `namespace` whose source and spec have these labels.
    ///
    /// A label that a tenant may not set selects nothing. A tenant that may set any label does not
    /// reach a privileged override by one.
    pub fn registration(&self, namespace: &str, mut labels: Metadata) -> RegistrationSettings<'_> {
        let tenant = self.tenant(namespace).map(|tenant| &tenant.labels);
        if let Some(limits) = tenant {
            labels.retain(|key, value| limits.permits(key, value));
            labels.extend(limits.forced.clone());
        }
        let unlimited = tenant.filter(|limits| limits.allowed.is_none());
        let is_out_of_reach = |candidate: &Override| {
            candidate.is_privileged()
                && unlimited.is_some_and(|limits| !candidate.selector.is_decided_by(&limits.forced))
        };
        let mut candidates = self.spec.overrides.iter().filter(|it| !is_out_of_reach(it));
        self.overlay(candidates.find(|candidate| candidate.selects(namespace, &labels)))
    }

    /// The settings under an override that a generated Secret's record names.
    pub fn registration_under(&self, name: &str) -> RegistrationSettings<'_> {
        self.overlay(self.spec.overrides.iter().find(|candidate| candidate.name == name))
    }

    /// How often a Secret's connection is tested, if at all. An override selects a hand-written
    /// Secret by its own namespace and labels.
    pub fn probe_interval(&self, secret: &RawSecret) -> Option<Duration> {
        let settings = match secret.record() {
            Some(record) => self.registration_under(&record.overridden_by),
            None => {
                let mut candidates = self.spec.overrides.iter();
                self.overlay(candidates.find(|it| it.selects(&secret.namespace, &secret.labels)))
            }
        };
        settings.probes.then_some(settings.check_interval)
    }

    /// `None` if no Secret is probed.
    pub fn shortest_probe_interval(&self) -> Option<Duration> {
        let all = self.spec.overrides.iter().map(Some).chain([None]).map(|it| self.overlay(it));
        all.filter(|settings| settings.probes).map(|settings| settings.check_interval).min()
    }

    fn overlay<'a>(&'a self, chosen: Option<&'a Override>) -> RegistrationSettings<'a> {
        // Each setting is the override's if that has it, and otherwise the general one.
        let layers =
            || chosen.map(|it| &it.registration).into_iter().chain([&self.spec.registration]);
        let probes = || chosen.map(|it| &it.probe).into_iter().chain([&self.spec.probe]);
        let own_budget = chosen.filter(|chosen| chosen.registration.removal.budget.is_some());
        let first_instance = std::slice::from_ref(&self.first_instance().namespace);
        let system_namespace = layers().find_map(|r| r.system_namespace.as_deref());
        let own_computed = chosen.and_then(|chosen| self.sources.overrides.get(&chosen.name));
        RegistrationSettings {
            overridden_by: chosen.map_or("", |chosen| &chosen.name),
            mode: layers().find_map(|r| r.mode),
            credentials: layers().find_map(|r| r.credentials),
            system_namespace: system_namespace.unwrap_or(grant::DEFAULT_NAMESPACE),
            allows_in_cluster: layers().find_map(|r| r.allow_in_cluster).unwrap_or(false),
            token_ttl: layers().find_map(|r| r.token_ttl).map(|ttl| ttl.0),
            instances: layers().find_map(|r| r.instances.as_deref()).unwrap_or(first_instance),
            reclaim: layers().find_map(|r| r.reclaim_policy).unwrap_or_default(),
            adopt: layers().find_map(|r| r.adopt).unwrap_or(false),
            names: layers().find_map(|r| r.names.as_ref()),
            labels: layers().find_map(|r| r.labels.as_ref()),
            annotations: layers().find_map(|r| r.annotations.as_ref()),
            computed: own_computed.into_iter().chain([&self.sources.general]).collect(),
            shard: layers().find_map(|r| r.shard),
            namespaces: layers().find_map(|r| r.namespaces.as_deref()),
            cloud: layers().find_map(|r| r.cloud.as_ref()),
            probes: probes().find_map(|p| p.enabled).unwrap_or(true),
            requires_connection: probes().find_map(|p| p.required).unwrap_or(false),
            check_interval: probes()
                .find_map(|p| p.interval)
                .map_or(DEFAULT_CHECK_INTERVAL, |i| i.0),
            grace: layers().find_map(|r| r.removal.grace).map_or(DEFAULT_GRACE, |grace| grace.0),
            drain: layers()
                .find_map(|r| r.removal.drain)
                .map(|drain| drain.0)
                .filter(|d| !d.is_zero()),
            budget: layers().find_map(|r| r.removal.budget).unwrap_or_default(),
            budget_name: own_budget.map_or("", |chosen| &chosen.name),
        }
    }
}
