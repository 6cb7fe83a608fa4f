//! Turns the bytes of a policy file into a [`Policy`], or into an error that says what to change.

use std::collections::BTreeSet;
use std::time::Duration;

use super::custom::Compiled;
use super::{Policy, Settings, rules};
use crate::cluster::{keys, text};
use crate::config::lenient::Lenient;
use crate::config::{Budget, File, MetadataRules, Registration, Spec, permits};

/// The API server refuses to issue a token for less.
const SHORTEST_TOKEN_TTL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Ten bytes of policy can compile to 64 KiB. This keeps all regular expressions under 8 MiB.
const MAX_PATTERN_WEIGHT: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error("line {line}: {problem}")]
    Unreadable { line: usize, problem: String },
    #[error("spec.{path}: {problem}")]
    Invalid { path: String, problem: String },
}

fn invalid<T>(path: impl Into<String>, problem: impl Into<String>) -> Result<T, PolicyError> {
    let printable = |text: String| text::printable(&text).into_owned();
    Err(PolicyError::Invalid { path: printable(path.into()), problem: printable(problem.into()) })
}

impl Policy {
    pub fn parse(bytes: &[u8]) -> Result<Self, PolicyError> {
        Ok(Self::parse_unless_blank(bytes)?.unwrap_or_default())
    }

    /// `None` if the file holds only white space and comments.
    pub(crate) fn parse_unless_blank(bytes: &[u8]) -> Result<Option<Self>, PolicyError> {
        let text = text::decode(bytes).map_err(|error| PolicyError::Unreadable {
            line: error.line,
            problem: error.to_string(),
        })?;
        let mut files: Vec<Lenient<File>> =
            serde_saphyr::from_multiple(&text).map_err(unreadable)?;
        if files.len() > 1 {
            let problem = "the file holds several documents, and a policy is one".into();
            return Err(PolicyError::Unreadable { line: 1, problem });
        }
        let Some(file) = files.pop() else { return Ok(None) };
        let spec = file.0.spec.unwrap_or_default();
        let custom = compile(&spec)?;
        let policy = Self::new(spec, custom);
        policy.check_rules()?;
        policy.check_instances()?;
        policy.check_registration()?;
        Ok(Some(policy))
    }

    fn check_rules(&self) -> Result<(), PolicyError> {
        let spec = &self.spec;
        if spec.version.is_some_and(|version| !(1..=rules::VERSION).contains(&version)) {
            return invalid(
                "version",
                format!("this release knows up to {}, counting from 1", rules::VERSION),
            );
        }
        let built_in = rules::ALL.iter().map(|rule| rule.id);
        let ids: Vec<&str> = built_in.chain(self.custom.iter().map(|rule| &*rule.id)).collect();
        let unknown = |id: &str| match text::closest(id, ids.iter().copied()) {
            Some(near) => format!("there is no rule {}; did you mean {near}?", text::quoted(id)),
            None => {
                format!("there is no rule {}; `clusterwarden explain` lists them", text::quoted(id))
            }
        };
        let mut named = self.instances().iter().flat_map(|instance| instance.rules.keys());
        if let Some(id) = named.find(|id| !ids.contains(&id.as_str())) {
            return invalid("rules", unknown(id));
        }
        for (index, exemption) in spec.exemptions.iter().enumerate() {
            let path = format!("exemptions[{index}]");
            if exemption.rules.is_empty() {
                return invalid(path, "list the rules that it exempts from");
            }
            if let Some(glob) = exemption.rules.iter().find(|g| !ids.iter().any(|id| g.matches(id)))
            {
                return invalid(path, unknown(&glob.to_string()));
            }
            let mut secrets = exemption.secrets.iter().flatten().map(ToString::to_string);
            if let Some(bare) = secrets.find(|glob| !glob.contains('/') && !glob.starts_with('*')) {
                return invalid(path, format!("write the Secret {bare} as NAMESPACE/{bare}"));
            }
        }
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

    fn check_instances(&self) -> Result<(), PolicyError> {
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
        // No instance has this name, so it gets the general settings, which all may override.
        let general = self.settings("*");
        for Settings { labels, annotations, .. } in self.instances().iter().chain([general]) {
            check_metadata("labels", labels)?;
            check_metadata("annotations", annotations)?;
            check_label_values("labels.defaults", &labels.defaults)?;
        }
        Ok(())
    }

    fn check_registration(&self) -> Result<(), PolicyError> {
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

    fn check_settings(&self, path: &str, settings: &Registration) -> Result<(), PolicyError> {
        if settings.token_ttl.is_some_and(|ttl| ttl.0 < SHORTEST_TOKEN_TTL) {
            return invalid(format!("{path}.tokenTTL"), "Kubernetes issues no token under 10m");
        }
        if let Some(name) = settings.system_namespace.as_ref().filter(|it| !text::is_dns_label(it))
        {
            let problem = format!("{} is not a namespace name", text::quoted(name));
            return invalid(format!("{path}.systemNamespace"), problem);
        }
        check_budget(&format!("{path}.removal.budget"), settings.removal.budget)?;
        self.check_listed(path, settings.instances.as_deref())
    }

    fn check_listed(&self, path: &str, instances: Option<&[String]>) -> Result<(), PolicyError> {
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

fn check_budget(path: &str, budget: Option<Budget>) -> Result<(), PolicyError> {
    match budget {
        Some(budget) if budget.percent > 100 => {
            invalid(format!("{path}.percent"), "must be 0 to 100")
        }
        _ => Ok(()),
    }
}

fn compile(spec: &Spec) -> Result<Vec<Compiled>, PolicyError> {
    let mut ids = BTreeSet::new();
    let mut pattern_weight = 0;
    let rules = spec.custom.iter().enumerate().map(|(index, rule)| {
        if !text::is_dns_label(&rule.id) || !ids.insert(&rule.id) {
            let problem = "give each rule an id of its own, in lower case, digits and hyphens";
            return invalid(format!("custom[{index}].id"), problem);
        }
        let path = format!("custom[{index}].expression");
        let compiled = Compiled::new(rule)
            .or_else(|problem| invalid(&path, format!("rule {}: {problem}", rule.id)))?;
        pattern_weight += compiled.pattern_weight();
        if pattern_weight > MAX_PATTERN_WEIGHT {
            let problem = format!(
                "the rules have over {MAX_PATTERN_WEIGHT} regular expressions in all, counting a \
                 large one as eight; use fewer or simpler ones"
            );
            return invalid(path, problem);
        }
        Ok(compiled)
    });
    rules.collect()
}

fn check_metadata(path: &str, rules: &MetadataRules) -> Result<(), PolicyError> {
    let mut named = rules.required.keys().chain(rules.defaults.keys());
    if let Some(key) = named.find(|key| !text::is_metadata_key(key)) {
        return invalid(path, format!("Kubernetes refuses the key {}", text::quoted(key)));
    }
    for (key, value) in &rules.defaults {
        let path = format!("{path}.defaults.{key}");
        if key.starts_with("clusterwarden.io/") && key != keys::PROTECTED {
            return invalid(path, "clusterwarden sets this itself");
        }
        if rules.required.get(key).is_some_and(|values| !permits(values, value)) {
            return invalid(path, "the default is not among the required values");
        }
    }
    Ok(())
}

fn check_label_values(path: &str, labels: &crate::cluster::Metadata) -> Result<(), PolicyError> {
    match labels.iter().find(|(k, v)| !text::is_metadata_key(k) || !text::is_label_value(v)) {
        Some((key, value)) => {
            invalid(path, format!("Kubernetes refuses the label {key}: {}", text::quoted(value)))
        }
        None => Ok(()),
    }
}

fn unreadable(error: serde_saphyr::Error) -> PolicyError {
    let line = error.location().map_or(1, |place| place.line() as usize);
    let message = error.without_snippet().to_string();
    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
    let problem = suggest(problem).unwrap_or_else(|| reword(problem));
    PolicyError::Unreadable { line, problem: text::printable(&problem).into_owned() }
}

/// The YAML parser's messages are written for the programmer who calls it.
fn reword(problem: &str) -> String {
    let repeated = problem.strip_prefix("duplicate mapping key: ");
    if let Some((key, _)) = repeated.and_then(|rest| rest.rsplit_once(", set ")) {
        return format!("{key} is given twice");
    }
    match problem {
        "expected mapping start" => "expected a mapping, like {key: value}",
        "expected sequence start" => "expected a list, like [a, b]",
        _ if problem.ends_with("expected a nonzero u32") => "must be at least 1",
        "alias references unknown anchor" => "a value that starts with * needs quotes",
        other => other,
    }
    .into()
}

/// Adds the likeliest meaning to serde's "unknown field `x`, expected one of a, b".
fn suggest(problem: &str) -> Option<String> {
    let (unknown, known) = problem.strip_prefix("unknown ")?.split_once(", expected ")?;
    let (_, typed) = unknown.strip_suffix('`')?.split_once('`')?;
    let known: Vec<_> =
        known.trim_start_matches("one of ").split(", ").map(|k| k.trim_matches('`')).collect();
    let known: Vec<_> = known.into_iter().filter(|name| *name != "false").collect();
    let unknown = unknown.replacen("variant", "value", 1);
    Some(match text::closest(typed, known.iter().copied()) {
        Some(near) => format!("unknown {unknown}; did you mean `{near}`?"),
        None => format!("unknown {unknown}; expected one of {}", known.join(", ")),
    })
}
