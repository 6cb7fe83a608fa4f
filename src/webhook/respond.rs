//! Verdicts, in the shapes that the API server and kubectl handle well.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::{RawSecret, keys, pem, text};
use crate::policy::{Action, Finding};

/// Past about 4 KiB in all, the API server cuts warnings short and then drops them.
const WARNING_BUDGET: usize = 3900;
/// A denial is copied into the audit log, and a Secret can have thousands of findings.
const MAX_CAUSES: usize = 100;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    uid: String,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<Value>,
}

impl Verdict {
    pub fn allow() -> Self {
        Self { allowed: true, ..Self::default() }
    }

    /// Allows, and patches the labels and annotations of `before` into those of `after`.
    pub fn patch(before: &RawSecret, after: &RawSecret) -> Self {
        if (&before.labels, &before.annotations) == (&after.labels, &after.annotations) {
            return Self::allow();
        }
        // An empty map is left out, as the API server has it, so that the patch adds the parent.
        let metadata = |secret: &RawSecret| {
            let maps = [("labels", &secret.labels), ("annotations", &secret.annotations)];
            let set = maps.into_iter().filter(|(_, map)| !map.is_empty());
            json!({ "metadata": set.map(|(name, map)| (name, json!(map))).collect::<Value>() })
        };
        let patch = json_patch::diff(&metadata(before), &metadata(after));
        Self {
            patch: Some(pem::encode_base64(patch.to_string())),
            patch_type: Some("JSONPatch"),
            ..Self::allow()
        }
    }

    pub fn of(secret: &str, findings: &[Finding]) -> Self {
        if findings.is_empty() {
            return Self::allow();
        }
        let shown = findings.iter().filter(|finding| !finding.is_audit_only);
        let (denials, warnings): (Vec<_>, Vec<_>) = shown.partition(|finding| finding.denies());
        let rules = |action: Action| {
            let ids = findings.iter().filter(|f| f.action == action).map(|f| &*f.rule);
            let ids = Vec::from_iter(ids.collect::<BTreeSet<_>>());
            (!ids.is_empty()).then(|| (action.as_str(), ids.join(",")))
        };
        Self {
            allowed: denials.is_empty(),
            status: (!denials.is_empty()).then(|| denial(secret, &denials)),
            warnings: fit(&warnings),
            audit_annotations: Some(
                [Action::Deny, Action::Warn].into_iter().filter_map(rules).collect(),
            ),
            ..Self::default()
        }
    }

    /// Each cause is a field and what is wrong with it.
    pub fn unless_invalid(kind: &str, name: &str, causes: &[(String, String)]) -> Self {
        let status = (!causes.is_empty()).then(|| invalid(kind, name, causes));
        Self { allowed: status.is_none(), status, ..Self::default() }
    }

    pub fn is_patch(&self) -> bool {
        self.patch.is_some()
    }

    pub fn into_body(self, uid: String) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope {
            api_version: &'static str,
            kind: &'static str,
            response: Verdict,
        }
        let response = Self { uid, ..self };
        let review =
            Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response };
        serde_json::to_vec(&review).unwrap_or_default()
    }
}

fn denial(secret: &str, denials: &[&Finding]) -> Value {
    let shown = denials.iter().take(MAX_CAUSES).map(|finding| (&*finding.field, finding.advice()));
    let more = (denials.len() > MAX_CAUSES).then(|| ("data", more(denials.len() - MAX_CAUSES)));
    invalid("Secret", secret, &Vec::from_iter(shown.chain(more)))
}

/// For any other shape than `Invalid` with causes, kubectl prints the patch that it sent,
/// credentials and all. kubectl shows only the causes and Argo CD only the message, so both
/// say everything.
fn invalid(kind: &str, name: &str, causes: &[(impl AsRef<str>, String)]) -> Value {
    let causes = causes.iter().map(|(field, advice)| (field.as_ref(), advice));
    let lines: Vec<_> =
        causes.clone().map(|(field, advice)| format!("{field}: {advice}")).collect();
    let causes = causes.map(|(field, advice)| {
        json!({ "reason": "FieldValueInvalid", "field": field, "message": advice })
    });
    json!({
        "status": "Failure",
        "code": 422,
        "reason": "Invalid",
        "message": lines.join("; "),
        "details": { "kind": kind, "name": text::printable(name), "causes": causes.collect::<Value>() },
    })
}

fn fit(warnings: &[&Finding]) -> Vec<String> {
    let mut room = WARNING_BUDGET;
    let lines =
        warnings.iter().map(|finding| text::shorten(&finding.to_string(), 1000).into_owned());
    let mut lines: Vec<_> = lines
        .take_while(|line| room.checked_sub(line.len()).map(|left| room = left).is_some())
        .collect();
    if lines.len() < warnings.len() {
        lines.push(more(warnings.len() - lines.len()));
    }
    lines
}

fn more(number: usize) -> String {
    format!("and {number} more; `{} check` lists them all", keys::PROGRAM)
}
