//! Judges a ClusterRegistration in a file by all that is known without its source.

use kube::Resource;
use serde_json::Value;

use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cli::report::Entry;
use crate::cluster::config::UNSEEN;
use crate::cluster::{ClusterSecret, RawSecret, Requester, field, keys, text};
use crate::controllers::preview;
use crate::manifest::JsonManifest;
use crate::policy::{self, Action, Facts, Finding, Policy, defaults, rules};

/// For what the API server or the reconciler refuses whatever the rules say. It cannot be turned off.
pub const INVALID: &str = "registration-invalid";
const EXPLAIN: &str = "see `kubectl explain clusterregistration.spec`";
const RECONCILER: &str = "system:serviceaccount:clusterwarden:clusterwarden";

pub fn judge(file: &str, manifest: &JsonManifest, policy: &Policy, facts: &Facts) -> Vec<Entry> {
    let text_at = |key: &str| manifest.object["metadata"][key].as_str().unwrap_or_default();
    let id = [text_at("namespace"), text_at("name")].join("/");
    let id = text::printable(id.trim_start_matches('/')).replace(UNSEEN, "?");
    let entry = |finding: Finding| Entry {
        file: Some(file.into()),
        line: Some(manifest.line(&finding.field)),
        secret: id.clone(),
        kind: "ClusterRegistration",
        finding,
    };
    findings(&manifest.object, policy, facts).into_iter().map(entry).collect()
}

pub fn findings(object: &Value, policy: &Policy, facts: &Facts) -> Vec<Finding> {
    let has_placeholder = object["spec"].to_string().contains(UNSEEN);
    let mut registration = match decode(object) {
        Ok(registration) => registration,
        Err(_) if has_placeholder => {
            return vec![not_checked("it has placeholders", "check it once it is rendered")];
        }
        Err(finding) => return vec![*finding],
    };
    let namespace = &mut registration.metadata.namespace;
    let has_namespace = namespace.as_ref().is_some_and(|it| !it.is_empty() && !it.contains(UNSEEN));
    if !has_namespace {
        if !policy.spec.tenants.is_empty() {
            return vec![not_checked(
                "its namespace decides its tenant, and is not known",
                "set metadata.namespace",
            )];
        }
        *namespace = Some("default".into());
    }
    let known = serde_json::to_value(&registration.spec).unwrap_or_default();
    let mut found = Vec::from_iter(unknown_field(&object["spec"], &known, "spec").map(|path| {
        let message = "there is no such field, and the API server drops it";
        Finding::new(Action::Deny, INVALID, &path, message, EXPLAIN)
    }));
    if registration.spec.shard.take_if(|shard| *shard < 0).is_some() {
        let message = "a shard is not negative";
        found.push(Finding::new(
            Action::Deny,
            "shard-invalid",
            "spec.shard",
            message,
            "count from 0",
        ));
    }
    match preview::secrets(&registration, policy) {
        Ok(secrets) => {
            found.extend(
                secrets.into_iter().flat_map(|it| of_secret(it, has_namespace, policy, facts)),
            );
        }
        Err(_) if has_placeholder => {
            found.push(not_checked("it has placeholders", "check it once it is rendered"))
        }
        Err(problem) => found.push(refusal(&problem)),
    }
    found
}

fn decode(object: &Value) -> Result<ClusterRegistration, Box<Finding>> {
    let invalid = |path: &str, message: &str, fix: &str| {
        Box::new(Finding::new(Action::Deny, INVALID, path, message, fix))
    };
    let version = ClusterRegistration::api_version(&());
    if object["apiVersion"] != *version {
        return Err(invalid("apiVersion", "there is no such version", &format!("write {version}")));
    }
    // A status in a file is not applied.
    let applied = serde_json::json!({ "metadata": object["metadata"], "spec": object["spec"] });
    let registration: ClusterRegistration =
        serde_path_to_error::deserialize(applied).map_err(|error| {
            let cause = error.inner().to_string();
            // Only these messages quote no value.
            let is_plain = cause.starts_with("missing field");
            let choices =
                cause.strip_prefix("unknown variant").and_then(|it| it.rsplit_once(", expected "));
            if let Some((_, choices)) = choices {
                return invalid(
                    &error.path().to_string(),
                    &format!("its value is not {choices}"),
                    EXPLAIN,
                );
            }
            let message =
                if is_plain { &cause } else { "its value is out of range, or of the wrong type" };
            invalid(&error.path().to_string(), message, EXPLAIN)
        })?;
    let known = serde_json::to_value(&registration.spec).unwrap_or_default();
    if known["source"].as_object().is_none_or(|sources| sources.len() != 1) {
        let fix = "set exactly one of secret, capi, clusterProfile, crossplane, object and join";
        return Err(invalid("spec.source", "it does not name one source", fix));
    }
    Ok(registration)
}

/// The first field that was given and did not survive decoding.
fn unknown_field(given: &Value, known: &Value, path: &str) -> Option<String> {
    match given {
        Value::Null => None,
        _ if known.is_null() => Some(path.into()),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, value)| unknown_field(value, &known[key], &format!("{path}.{key}"))),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| unknown_field(item, &known[index], path)),
        _ => None,
    }
}

fn of_secret(
    mut secret: RawSecret,
    has_namespace: bool,
    policy: &Policy,
    facts: &Facts,
) -> Vec<Finding> {
    let reconciler = Requester { username: RECONCILER.into(), groups: Vec::new(), is_us: true };
    let mut known = secret.labels.clone();
    known.retain(|_, value| !value.contains(UNSEEN));
    let mut policy = policy.clone();
    let mut undecided = Vec::new();
    if known.len() < secret.labels.len() {
        let is_undecided =
            |it: &mut std::sync::Arc<policy::Guardrail>| !it.spec.selector.is_decided_by(&known);
        undecided.extend(policy.guardrails.extract_if(.., is_undecided).map(|it| it.name.clone()));
    }
    defaults::apply(&mut secret, None, &policy, Some(&reconciler));
    let mut secret = ClusterSecret::from_template(secret);
    if !has_namespace {
        secret.unseen.insert(field::annotation(keys::RECORD));
    }
    let facts = Facts { requester: Some(reconciler), ..facts.clone() };
    let (unchecked, mut found): (Vec<_>, Vec<_>) = policy::evaluate(&secret, None, &policy, &facts)
        .into_iter()
        .partition(|finding| finding.rule == rules::NOT_CHECKED);
    for finding in &mut found {
        finding.field = spec_field(&finding.field);
    }
    // The policy may have turned `not-checked` off.
    if !unchecked.is_empty() {
        let parts = [
            (secret.is_unseen(field::SERVER), "the server, "),
            (secret.is_unseen(field::PROJECT), "the project, "),
            (known.len() < secret.labels.len(), "the labels that the spec does not set, "),
        ];
        let parts: String =
            parts.iter().filter(|(is_unseen, _)| *is_unseen).map(|it| it.1).collect();
        let mut message = format!("only its source has {parts}the CA and the credential");
        if !undecided.is_empty() {
            message += &format!(", and decides whether Guardrail {} applies", undecided.join(", "));
        }
        found.push(not_checked(
            &message,
            "none is needed: the reconciler checks them before it writes",
        ));
    }
    found
}

/// Where in a registration a field of its Secret comes from.
fn spec_field(path: &str) -> String {
    let in_map =
        path.strip_prefix("metadata.").and_then(|rest| rest.strip_suffix(']')?.split_once('['));
    match (in_map, path.strip_prefix("data.")) {
        _ if path == field::annotation(keys::RECORD) => "spec.source".into(),
        (Some((map, key)), _) => format!("spec.{map}.{key}"),
        (_, Some(key)) if !field::is_within(path, field::CONFIG) => format!("spec.{key}"),
        _ => "spec".into(),
    }
}

fn refusal(Problem { reason, message, .. }: &Problem) -> Finding {
    let named = message.split_once([':', ' ']).filter(|(path, _)| path.starts_with("spec."));
    let fix = match reason {
        Reason::TenantRefused => {
            "stay within the tenant's limits, or have them changed in the policy"
        }
        _ => "correct the registration",
    };
    let message = format!("it would be {}: {message}", reason.as_str());
    Finding::new(Action::Deny, INVALID, named.map_or("spec", |(path, _)| path), &message, fix)
}

fn not_checked(message: &str, fix: &str) -> Finding {
    Finding::new(Action::Warn, rules::NOT_CHECKED, "spec.source", message, fix)
}
