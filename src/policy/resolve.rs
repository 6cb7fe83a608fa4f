//! The policy with its defaults and overrides worked out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::computed::ComputedDefaults;
use super::custom::Compiled;
use super::finding::qualified_rule;
use super::{Guardrail, MetadataExpressions, SourceDefinition};
use crate::cluster::record::ReclaimPolicy;
use crate::cluster::selector::Selector;
use crate::cluster::{Metadata, RawSecret, grant};
use crate::config::pattern::{Glob, any_matches};
use crate::config::read::Invalid;
use crate::config::scalar::Version;
use crate::config::{
    AllowedExec, Budget, Cloud, Credentials, Instance, MetadataRules, Mode, Names, Operation,
    Override, Profile, Propagation, RegistrationMode, RuleActions, Servers, Spec, Tenant,
};
use crate::forecast::ControllerSettings;
use crate::forecast::controller::Controller;

const DEFAULT_INSTANCE: &str = "argocd";
const DEFAULT_VERSION: Version = Version(3, 4);
const DEFAULT_CHECK_INTERVAL: Duration = Duration::from_mins(1);
const DEFAULT_GRACE: Duration = Duration::from_secs(30);
const DEFAULT_AUDIT_INTERVAL: Duration = Duration::from_mins(10);

/// The Policy, with the Guardrails that add to it.
#[derive(Debug, Clone)]
pub struct Policy {
    pub spec: Arc<Spec>,
    pub guardrails: Vec<Arc<Guardrail>>,
    /// What loads, but is probably a mistake.
    pub warnings: Vec<Invalid>,
    pub(super) custom: Arc<[Compiled]>,
    pub(super) sources: Arc<CompiledSources>,
    /// Replaces the mode of every instance and Guardrail.
    pub(super) forced_mode: Option<Mode>,
    instances: Vec<Settings>,
    elsewhere: Settings,
}

/// The expressions that are about source objects.
#[derive(Debug, Default)]
pub(super) struct CompiledSources {
    pub definitions: Vec<SourceDefinition>,
    pub general: MetadataExpressions,
    /// By the override's name.
    pub overrides: BTreeMap<String, MetadataExpressions>,
}

/// What applies to the cluster Secrets of one namespace, or what one Guardrail asks of them.
#[derive(Debug, Clone)]
pub struct Settings {
    /// They are a Guardrail's, and not an instance's.
    pub is_guardrail: bool,
    pub namespace: String,
    pub version: Version,
    pub application_set_controller: Option<ControllerSettings>,
    pub shards: u32,
    pub profile: Profile,
    pub mode: Mode,
    pub rules: RuleActions,
    pub labels: MetadataRules,
    pub annotations: MetadataRules,
    pub managers: Option<Vec<Glob>>,
    pub servers: Servers,
    pub exec: Option<Vec<AllowedExec>>,
    pub protected: Vec<Selector>,
    pub computed: Arc<ComputedDefaults>,
}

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

impl Default for Policy {
    fn default() -> Self {
        Self::new(Spec::default(), Vec::new(), Arc::default(), Vec::new())
    }
}

impl Policy {
    /// `own_computed` has an entry for each listed instance, if that does not use `computed`.
    pub(super) fn new(
        spec: Spec,
        custom: Vec<Compiled>,
        computed: Arc<ComputedDefaults>,
        own_computed: Vec<Option<Arc<ComputedDefaults>>>,
    ) -> Self {
        let elsewhere = Settings::new(&spec, &Instance::default(), computed.clone());
        let listed = spec.instances.iter().zip(own_computed).map(|(instance, own)| {
            Settings::new(&spec, instance, own.unwrap_or_else(|| computed.clone()))
        });
        let instances =
            if spec.instances.is_empty() { vec![elsewhere.clone()] } else { listed.collect() };
        Self {
            spec: spec.into(),
            guardrails: Vec::new(),
            warnings: Vec::new(),
            custom: custom.into(),
            sources: Arc::default(),
            forced_mode: None,
            instances,
            elsewhere,
        }
    }

    pub fn with_guardrails(mut self, more: impl IntoIterator<Item = Arc<Guardrail>>) -> Self {
        self.guardrails.extend(more);
        self
    }

    /// Whether both come from one reading of the same Policy and Guardrails.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let parts = |policy: &Self| Vec::from_iter(policy.guardrails.iter().map(Arc::as_ptr));
        Arc::ptr_eq(&self.spec, &other.spec) && parts(self) == parts(other)
    }

    /// The same policy with one mode everywhere, if one is given.
    pub fn with_mode(mut self, mode: Option<Mode>) -> Self {
        for settings in self.instances.iter_mut().chain([&mut self.elsewhere]) {
            settings.mode = mode.unwrap_or(settings.mode);
        }
        Self { forced_mode: mode, ..self }
    }

    /// Every custom rule, named as [`Finding::qualified_rule`](super::Finding::qualified_rule) does.
    pub fn custom_rules(&self) -> Vec<String> {
        self.custom_rule_names(self.guardrails.iter().map(Arc::as_ref), |_| true)
    }

    /// The custom rules that would judge this write if it had a requester.
    pub fn rules_needing_requester(&self, secret: &RawSecret, operation: Operation) -> Vec<String> {
        self.custom_rule_names(self.guardrails_of(secret), |rule| rule.needs_requester(operation))
    }

    /// The policy's own rules first, then those of `guardrails`.
    fn custom_rule_names<'a>(
        &'a self,
        guardrails: impl Iterator<Item = &'a Guardrail>,
        is_wanted: impl Fn(&Compiled) -> bool,
    ) -> Vec<String> {
        let own = self.custom.iter().map(|rule| (None, rule));
        let of_guardrails =
            guardrails.flat_map(|it| it.custom.iter().map(|rule| (Some(&*it.name), rule)));
        own.chain(of_guardrails)
            .filter(|(_, rule)| is_wanted(rule))
            .map(|(guardrail, rule)| qualified_rule(guardrail, &rule.id))
            .collect()
    }

    /// The keys that some rule asks about, in `labels` or in `annotations`.
    pub fn keys_read(&self, map: &str) -> BTreeSet<String> {
        let settings = self.instances.iter().chain(self.guardrails.iter().map(|it| &it.settings));
        let rules = settings.map(|it| if map == "labels" { &it.labels } else { &it.annotations });
        let custom = self.custom.iter().chain(self.guardrails.iter().flat_map(|it| &it.custom));
        let read = custom.flat_map(|rule| rule.keys_read(map));
        rules.flat_map(|it| it.required.keys()).chain(read).cloned().collect()
    }

    /// The Guardrails that select a Secret.
    pub fn guardrails_of<'a>(&'a self, secret: &RawSecret) -> impl Iterator<Item = &'a Guardrail> {
        let selects = |it: &&Guardrail| it.selects(secret, self.namespace_of(secret));
        self.guardrails.iter().map(Arc::as_ref).filter(selects)
    }

    /// A manifest without a namespace is taken to be for the first instance.
    pub(super) fn namespace_of<'a>(&'a self, secret: &'a RawSecret) -> &'a str {
        match &*secret.namespace {
            "" => &self.first_instance().namespace,
            namespace => namespace,
        }
    }

    pub fn source_definitions(&self) -> &[SourceDefinition] {
        &self.sources.definitions
    }

    /// Those of the general settings, and of every override.
    pub fn metadata_expressions(&self) -> impl Iterator<Item = &MetadataExpressions> {
        self.sources.overrides.values().chain([&self.sources.general])
    }

    pub fn instances(&self) -> &[Settings] {
        &self.instances
    }

    pub fn first_instance(&self) -> &Settings {
        self.instances.first().unwrap_or(&self.elsewhere)
    }

    pub fn instance(&self, namespace: &str) -> Option<&Settings> {
        self.instances.iter().find(|instance| instance.namespace == namespace)
    }

    /// A manifest without a namespace is taken to be for the first instance.
    pub fn settings(&self, namespace: &str) -> &Settings {
        match namespace {
            "" => self.first_instance(),
            _ => self.instance(namespace).unwrap_or(&self.elsewhere),
        }
    }

    pub fn audit_interval(&self) -> Duration {
        self.spec.audit.interval.map_or(DEFAULT_AUDIT_INTERVAL, |interval| interval.0)
    }

    pub fn tenant(&self, namespace: &str) -> Option<&Tenant> {
        self.spec.tenants.iter().find(|tenant| any_matches(&tenant.namespaces, namespace))
    }

    /// Empty for a namespace that is no tenant.
    pub(super) fn tenant_name(&self, namespace: &str) -> String {
        let tenant = self.tenant(namespace);
        tenant.map_or("", |tenant| tenant.name.as_deref().unwrap_or(namespace)).to_owned()
    }

    /// Two namespaces under one entry are still two tenants if its templates tell them apart.
    pub fn same_tenant(&self, a: &str, b: &str) -> bool {
        let identity = |namespace| {
            let tenant = self.tenant(namespace)?;
            let project = tenant.project.as_ref().map(|project| project.render(namespace, ""));
            Some((std::ptr::from_ref(tenant), project, tenant.prefix(namespace)))
        };
        identity(a) == identity(b)
    }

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

impl Default for Settings {
    fn default() -> Self {
        Self::new(&Spec::default(), &Instance::default(), Arc::default())
    }
}

impl Settings {
    /// Gives a forecast what the policy says of this Argo CD.
    pub fn describe(&self, controller: &mut Controller) {
        controller.version = (self.version.0, self.version.1);
        controller.stated = self.application_set_controller;
    }

    fn new(spec: &Spec, instance: &Instance, computed: Arc<ComputedDefaults>) -> Self {
        Self {
            is_guardrail: false,
            namespace: instance.namespace.as_deref().unwrap_or(DEFAULT_INSTANCE).to_owned(),
            version: instance.version.unwrap_or(DEFAULT_VERSION),
            application_set_controller: instance.application_set_controller,
            shards: instance.shards.map_or(1, u32::from),
            profile: instance.profile.unwrap_or(spec.profile),
            mode: instance.mode.unwrap_or(spec.mode),
            rules: spec.rules.clone().into_iter().chain(instance.rules.clone()).collect(),
            labels: instance.labels.as_ref().unwrap_or(&spec.labels).clone(),
            annotations: instance.annotations.as_ref().unwrap_or(&spec.annotations).clone(),
            managers: instance.managed_by.as_ref().unwrap_or(&spec.managed_by).allowed.clone(),
            servers: instance.servers.as_ref().unwrap_or(&spec.servers).clone(),
            protected: spec.protected.selectors.clone(),
            computed,
            exec: instance.exec.as_ref().unwrap_or(&spec.exec).allowed.clone(),
        }
    }
}
