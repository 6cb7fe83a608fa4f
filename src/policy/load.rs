//! Checks a Policy document, and says what to change in one that is wrong.

use std::collections::BTreeSet;
use std::time::Duration;

use super::computed::ComputedDefaults;
use super::custom;
use super::resolve::CompiledSources;
use super::validate::{
    check_exemptions, check_label_values, check_metadata, check_rule_names, invalid,
    misread_patterns,
};
use super::{MetadataExpressions, source_definition};
use super::{Policy, Settings, rules};
use crate::cel;
use crate::cluster::text;
use crate::config::document::Document;
use crate::config::read::{self, Invalid};
use crate::config::{Budget, File, Instance, MetadataRules, Registration, Spec};

/// The API server refuses to issue a token for less.
const SHORTEST_TOKEN_TTL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps the regular expressions of all rules under 8 MiB.
const MAX_PATTERNS: usize = 1024;

impl Policy {
    pub(super) fn from_document(document: &Document) -> Result<Self, Invalid> {
        let file: File = read::parse(document)?;
        let mut policy =
            Self::check(file.spec.unwrap_or_default()).map_err(|error| error.within(document))?;
        policy.warnings = misread(&policy.spec).map(|found| found.within(document)).collect();
        Ok(policy)
    }

    fn check(spec: Spec) -> Result<Self, Invalid> {
        let custom =
            custom::compile(&spec.variables, &spec.custom, MAX_PATTERNS, cel::Budget::DEFAULT)?;
        let general = computed_defaults(&spec, "", &Instance::default())?.into();
        let mut of_instances = Vec::new();
        for (index, instance) in spec.instances.iter().enumerate() {
            let path = format!("instances[{index}].");
            check_rule_names(&format!("{path}rules"), &instance.rules, &custom)?;
            let has_own = instance.labels.is_some() || instance.annotations.is_some();
            let own = has_own.then(|| computed_defaults(&spec, &path, instance)).transpose()?;
            of_instances.push(own.map(Into::into));
        }
        let sources = compile_sources(&spec)?.into();
        let mut policy = Self::new(spec, custom, general, of_instances);
        policy.sources = sources;
        policy.check_rules()?;
        policy.check_instances()?;
        policy.check_registration()?;
        Ok(policy)
    }

    fn check_rules(&self) -> Result<(), Invalid> {
        let spec = &self.spec;
        if spec.version.is_some_and(|version| !(1..=rules::VERSION).contains(&version)) {
            return invalid(
                "version",
                format!("this release knows up to {}, counting from 1", rules::VERSION),
            );
        }
        check_rule_names("rules", &spec.rules, &self.custom)?;
        check_exemptions(&spec.exemptions, &self.custom)?;
        let overrides = self.spec.overrides.iter().enumerate();
        let probes = overrides.map(|(index, o)| (format!("overrides[{index}].probe"), &o.probe));
        for (path, probe) in probes.chain([("probe".to_owned(), &self.spec.probe)]) {
            if probe.interval.is_some_and(|interval| interval.0 < SHORTEST_INTERVAL) {
                let problem = "must be at least 1s; to stop probing, set enabled: false";
                return invalid(format!("{path}.interval"), problem);
            }
        }
        if self.audit_interval() < SHORTEST_INTERVAL {
            return invalid("audit.interval", "must be at least 1s");
        }
        Ok(())
    }

    fn check_instances(&self) -> Result<(), Invalid> {
        let mut seen = BTreeSet::new();
        for Settings { namespace, .. } in self.instances() {
            if !text::is_dns_label(namespace) {
                return invalid(
                    "instances",
                    format!("{} is no namespace", text::quoted(namespace)),
                );
            }
            if !seen.insert(namespace) {
                return invalid("instances", format!("{namespace} is listed twice"));
            }
        }
        Ok(())
    }

    fn check_registration(&self) -> Result<(), Invalid> {
        self.check_settings("registration", &self.spec.registration)?;
        let mut names = BTreeSet::new();
        for (index, entry) in self.spec.overrides.iter().enumerate() {
            if entry.name.is_empty() || !names.insert(&entry.name) {
                return invalid(format!("overrides[{index}].name"), "give each a name of its own");
            }
            self.check_settings(&format!("overrides[{index}].registration"), &entry.registration)?;
        }
        for (index, tenant) in self.spec.tenants.iter().enumerate() {
            self.check_listed(&format!("tenants[{index}]"), tenant.instances.as_deref())?;
            check_label_values(&format!("tenants[{index}].labels.forced"), &tenant.labels.forced)?;
            check_budget(&format!("tenants[{index}].budget"), tenant.budget)?;
        }
        Ok(())
    }

    fn check_settings(&self, path: &str, settings: &Registration) -> Result<(), Invalid> {
        if settings.token_ttl.is_some_and(|ttl| ttl.0 < SHORTEST_TOKEN_TTL) {
            return invalid(format!("{path}.tokenTTL"), "Kubernetes issues no token under 10m");
        }
        let system = settings.system_namespace.iter().map(|name| ("systemNamespace", name));
        let managed = settings.namespaces.iter().flatten().map(|name| ("namespaces", name));
        if let Some((field, name)) = system.chain(managed).find(|(_, it)| !text::is_dns_label(it)) {
            let problem = format!("{} is not a namespace name", text::quoted(name));
            return invalid(format!("{path}.{field}"), problem);
        }
        check_budget(&format!("{path}.removal.budget"), settings.removal.budget)?;
        self.check_listed(path, settings.instances.as_deref())
    }

    fn check_listed(&self, path: &str, instances: Option<&[String]>) -> Result<(), Invalid> {
        let path = format!("{path}.instances");
        if instances.is_some_and(<[_]>::is_empty) {
            return invalid(path, "name at least one instance, or leave it out");
        }
        match instances.into_iter().flatten().find(|name| self.instance(name).is_none()) {
            Some(name) => invalid(path, format!("{} is not in spec.instances", text::quoted(name))),
            None => Ok(()),
        }
    }
}

fn compile_sources(spec: &Spec) -> Result<CompiledSources, Invalid> {
    let compile = |path: &str, settings: &Registration| {
        MetadataExpressions::compile(path, &settings.computed, settings.project.as_deref())
    };
    let overrides = spec.overrides.iter().enumerate().map(|(index, it)| {
        Ok((
            it.name.clone(),
            compile(&format!("overrides[{index}].registration"), &it.registration)?,
        ))
    });
    Ok(CompiledSources {
        definitions: source_definition::compile_all(&spec.sources)?,
        general: compile("registration", &spec.registration)?,
        overrides: overrides.collect::<Result<_, Invalid>>()?,
    })
}

fn check_budget(path: &str, budget: Option<Budget>) -> Result<(), Invalid> {
    match budget {
        Some(budget) if budget.percent > 100 => {
            invalid(format!("{path}.percent"), "must be 0 to 100")
        }
        _ => Ok(()),
    }
}

/// Checks the metadata rules that apply to an instance, and compiles their computed defaults.
fn computed_defaults(
    spec: &Spec,
    path: &str,
    instance: &Instance,
) -> Result<ComputedDefaults, Invalid> {
    let pick = |name: &str, own: &'_ Option<MetadataRules>, general: &MetadataRules| match own {
        Some(own) => (format!("{path}{name}"), own.clone()),
        None => (name.to_owned(), general.clone()),
    };
    let labels = pick("labels", &instance.labels, &spec.labels);
    let annotations = pick("annotations", &instance.annotations, &spec.annotations);
    check_metadata(&labels.0, &labels.1)?;
    check_metadata(&annotations.0, &annotations.1)?;
    check_label_values(&format!("{}.defaults", labels.0), &labels.1.defaults)?;
    ComputedDefaults::compile((&labels.0, &labels.1), (&annotations.0, &annotations.1))
}

/// The server patterns that load, and do not mean what they seem to.
fn misread(spec: &Spec) -> impl Iterator<Item = Invalid> {
    let instances = spec.instances.iter().enumerate().flat_map(|(index, instance)| {
        let path = format!("instances[{index}].servers.allowed");
        instance.servers.iter().flat_map(move |servers| misread_patterns(&path, &servers.allowed))
    });
    let tenants = spec.tenants.iter().enumerate().flat_map(|(index, tenant)| {
        misread_patterns(&format!("tenants[{index}].servers"), &tenant.servers)
    });
    misread_patterns("servers.allowed", &spec.servers.allowed).chain(instances).chain(tenants)
}
