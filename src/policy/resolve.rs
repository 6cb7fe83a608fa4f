//! The policy with its defaults worked out, for each instance.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::computed::ComputedDefaults;
use super::custom::Compiled;
use super::finding::qualified_rule;
use super::{Guardrail, MetadataExpressions, SourceDefinition};
use crate::cluster::RawSecret;
use crate::cluster::selector::Selector;
use crate::config::pattern::{Glob, any_matches};
use crate::config::read::Invalid;
use crate::config::scalar::Version;
use crate::config::{
    AllowedExec, Instance, MetadataRules, Mode, Operation, Profile, RuleActions, Servers, Spec,
    Tenant,
};
use crate::forecast::ControllerSettings;
use crate::forecast::controller::Controller;

const DEFAULT_INSTANCE: &str = "argocd";
const DEFAULT_VERSION: Version = Version(3, 4);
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
