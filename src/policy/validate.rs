//! Checks the sections that a Policy and a Guardrail have in common.

use super::custom::Compiled;
use super::rules;
use crate::cluster::selector::{Operator, Selector};
use crate::cluster::{Metadata, keys, text};
use crate::config::pattern::ServerPattern;
use crate::config::read::Invalid;
use crate::config::{Exemption, MetadataRules, RuleActions, permits};

pub(super) fn invalid<T>(
    path: impl std::fmt::Display,
    problem: impl AsRef<str>,
) -> Result<T, Invalid> {
    Err(Invalid::in_spec(path, problem))
}

pub(super) fn misread_patterns<'a>(
    path: &str,
    patterns: &'a Option<Vec<ServerPattern>>,
) -> impl Iterator<Item = Invalid> + use<'a> {
    let path = path.to_owned();
    patterns.iter().flatten().enumerate().filter_map(move |(index, pattern)| {
        Some(Invalid::in_spec(format!("{path}[{index}]"), pattern.misreading()?))
    })
}

fn rule_ids(custom: &[Compiled]) -> impl Iterator<Item = &str> + Clone {
    rules::ALL.iter().map(|rule| rule.id).chain(custom.iter().map(|rule| &*rule.id))
}

fn unknown_rule(id: &str, custom: &[Compiled]) -> String {
    let quoted = text::quoted(id);
    match text::closest(id, rule_ids(custom)) {
        Some(near) => format!("there is no rule {quoted}; did you mean {near}?"),
        None => format!("there is no rule {quoted}; `clusterwarden explain` lists them"),
    }
}

pub(super) fn check_rule_names(
    path: &str,
    actions: &RuleActions,
    custom: &[Compiled],
) -> Result<(), Invalid> {
    match actions.keys().find(|&id| !rule_ids(custom).any(|known| known == id)) {
        Some(id) => invalid(path, unknown_rule(id, custom)),
        None => Ok(()),
    }
}

pub(super) fn check_exemptions(
    exemptions: &[Exemption],
    custom: &[Compiled],
) -> Result<(), Invalid> {
    for (index, exemption) in exemptions.iter().enumerate() {
        let path = format!("exemptions[{index}]");
        if exemption.rules.is_empty() {
            return invalid(path, "list the rules that it exempts from");
        }
        if let Some(glob) =
            exemption.rules.iter().find(|g| !rule_ids(custom).any(|id| g.matches(id)))
        {
            return invalid(path, unknown_rule(&glob.to_string(), custom));
        }
        let mut secrets = exemption.secrets.iter().flatten().map(ToString::to_string);
        if let Some(bare) = secrets.find(|glob| !glob.contains('/') && !glob.starts_with('*')) {
            return invalid(path, format!("write the Secret {bare} as NAMESPACE/{bare}"));
        }
    }
    Ok(())
}

/// A selector that can never match would enforce nothing, and say nothing.
pub(super) fn check_selector(path: &str, selector: &Selector) -> Result<(), Invalid> {
    check_label_values(&format!("{path}.matchLabels"), &selector.match_labels)?;
    for (index, requirement) in selector.match_expressions.iter().enumerate() {
        let path = format!("{path}.matchExpressions[{index}]");
        let takes_values = matches!(requirement.operator, Operator::In | Operator::NotIn);
        if takes_values == requirement.values.is_empty() {
            return invalid(path, "In and NotIn need values, and the other operators take none");
        }
        for value in requirement.values.iter().map(String::as_str).chain([""]) {
            check_label_values(&path, &[(requirement.key.clone(), value.into())].into())?;
        }
    }
    Ok(())
}

pub(super) fn check_metadata(path: &str, rules: &MetadataRules) -> Result<(), Invalid> {
    let mut named = rules.required.keys().chain(rules.defaults.keys()).chain(rules.computed.keys());
    if let Some(key) = named.find(|key| !text::is_metadata_key(key)) {
        return invalid(path, format!("Kubernetes refuses the key {}", text::quoted(key)));
    }
    for key in rules.computed.keys() {
        let path = format!("{path}.computed.{key}");
        if key.starts_with("clusterwarden.io/") && key != keys::PROTECTED {
            return invalid(path, "clusterwarden sets this itself");
        }
        if rules.defaults.contains_key(key) {
            return invalid(path, "it has a fixed default too; keep one of them");
        }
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

pub(super) fn check_label_values(path: &str, labels: &Metadata) -> Result<(), Invalid> {
    match labels.iter().find(|(k, v)| !text::is_metadata_key(k) || !text::is_label_value(v)) {
        Some((key, value)) => {
            invalid(path, format!("Kubernetes refuses the label {key}: {}", text::quoted(value)))
        }
        None => Ok(()),
    }
}
