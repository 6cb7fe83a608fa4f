//! A part of the policy that has an owner of its own.
//!
//! Its limits are its own too, so that no Guardrail can use up what another needs.

use serde_json::Value;

use super::custom::{self, Compiled};
use super::{Settings, validate};
use crate::cluster::{RawSecret, text};
use crate::config::document::Document;
use crate::config::pattern::allows;
use crate::config::read::{self, Invalid};
use crate::config::{GuardrailFile, GuardrailSpec, MetadataRules, Mode};

pub const MAX_GUARDRAILS: usize = 100;
/// For all the expressions of one Guardrail on one Secret.
pub(super) const MAX_STEPS: usize = 20_000;
const MAX_BYTES: usize = 64 << 10;
/// Rules and variables together.
const MAX_EXPRESSIONS: usize = 50;
const MAX_PATTERNS: usize = 32;

#[derive(Debug)]
pub struct Guardrail {
    pub name: String,
    pub spec: GuardrailSpec,
    pub(super) settings: Settings,
    pub(super) custom: Vec<Compiled>,
}

impl Guardrail {
    /// `spec` is that of an object on the hub, so an error's line means nothing.
    pub fn from_json(name: &str, spec: &str) -> Result<Self, Invalid> {
        // JSON is YAML, and one parser gives objects and files the same meaning and messages.
        let metadata = serde_json::json!({ "name": name });
        let text = format!(r#"{{"metadata": {metadata}, "spec": {spec}}}"#);
        Self::read(&Document { text: &text, line: 1 })
    }

    /// Refuses a file that would mean something else once it is applied.
    pub(super) fn from_document(document: &Document) -> Result<Self, Invalid> {
        let guardrail = Self::read(document)?;
        let object: Value = read::parse(document)?;
        match dropped_by_kubectl(&object["spec"]) {
            Some(path) => {
                let problem = "it has no value, and kubectl would drop it; write [] or a value";
                Err(Invalid::in_spec(path, problem).within(document))
            }
            None => Ok(guardrail),
        }
    }

    fn read(document: &Document) -> Result<Self, Invalid> {
        if document.text.len() > MAX_BYTES {
            let problem = "a Guardrail is at most 64 KiB; split it into several";
            return Err(Invalid::on_line(document.line, problem));
        }
        let GuardrailFile { metadata, spec, .. } = read::parse(document)?;
        if !text::is_dns_subdomain(&metadata.name) {
            let problem = "give the Guardrail a metadata.name, in lower case, digits and hyphens";
            return Err(Invalid::on_line(read::line_of("metadata.name", document), problem));
        }
        Self::new(metadata.name, spec).map_err(|error| error.within(document))
    }

    fn new(name: String, spec: GuardrailSpec) -> Result<Self, Invalid> {
        if spec.variables.len() + spec.custom.len() > MAX_EXPRESSIONS {
            let problem = format!(
                "a Guardrail has at most {MAX_EXPRESSIONS} rules and variables; split it into several"
            );
            return Err(Invalid::in_spec("custom", problem));
        }
        if spec.instances.as_ref().is_some_and(Vec::is_empty) {
            return Err(Invalid::in_spec(
                "instances",
                "name at least one instance, or leave it out",
            ));
        }
        validate::check_selector("selector", &spec.selector)?;
        for (index, selector) in spec.protected.selectors.iter().enumerate() {
            validate::check_selector(&format!("protected.selectors[{index}]"), selector)?;
        }
        if let Some(misread) =
            validate::misread_patterns("servers.allowed", &spec.servers.allowed).next()
        {
            return Err(misread);
        }
        let custom = custom::compile(&spec.variables, &spec.custom, MAX_PATTERNS, MAX_STEPS)?;
        validate::check_rule_names("rules", &spec.rules, &custom)?;
        validate::check_exemptions(&spec.exemptions, &custom)?;
        let required = |required| MetadataRules { required, ..MetadataRules::default() };
        let settings = Settings {
            is_guardrail: true,
            profile: spec.profile,
            mode: spec.mode,
            rules: spec.rules.clone(),
            labels: required(spec.labels.required.clone()),
            annotations: required(spec.annotations.required.clone()),
            managers: spec.managed_by.allowed.clone(),
            servers: spec.servers.clone(),
            exec: spec.exec.allowed.clone(),
            protected: spec.protected.selectors.clone(),
            ..Settings::default()
        };
        validate::check_metadata("labels", &settings.labels)?;
        validate::check_metadata("annotations", &settings.annotations)?;
        Ok(Self { name, spec, settings, custom })
    }

    /// `instance` is the namespace of the Argo CD that the Secret is for.
    pub fn selects(&self, secret: &RawSecret, instance: &str) -> bool {
        allows(self.spec.instances.as_deref(), instance)
            && self.spec.selector.matches(&secret.labels)
    }

    /// It is never stricter than the instance.
    pub(super) fn mode(&self, instance: &Settings, forced: Option<Mode>) -> Mode {
        forced.unwrap_or(self.spec.mode.max(instance.mode))
    }
}

/// The first null that does not mean the same as its absence.
fn dropped_by_kubectl(spec: &Value) -> Option<String> {
    let null_among = |path: String, map: &Value, keys: Option<&[&str]>| {
        let mut entries = map.as_object()?.iter();
        let counts = |key: &str| keys.is_none_or(|keys| keys.contains(&key));
        entries
            .find(|(key, value)| value.is_null() && counts(key))
            .map(|(key, _)| format!("{path}{key}"))
    };
    let required = ["labels", "annotations"]
        .map(|map| null_among(format!("{map}.required."), &spec[map]["required"], None));
    let exemptions = spec["exemptions"].as_array().into_iter().flatten().enumerate();
    let exemptions = exemptions.map(|(index, it)| {
        null_among(format!("exemptions[{index}]."), it, Some(&["secrets", "users", "groups"]))
    });
    let instances = null_among(String::new(), spec, Some(&["instances"]));
    required.into_iter().chain(exemptions).chain([instances]).flatten().next()
}
