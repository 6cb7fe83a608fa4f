//! Reviews the ConfigMap that holds our policy, so that a policy that does not load is refused
//! while its author is still there to read why.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::respond::Verdict;
use super::review::{self, Malformed};
use crate::cluster::{Metadata, keys, pem};
use crate::policy::Policy;
use crate::source::ProviderFile;

const POLICY: &str = keys::POLICY_FILE;
const PROVIDERS: &str = "providers.json";
/// Anyone who reaches the port can send a policy, and compiling one takes time and memory.
const MAX_CHECKED_BYTES: usize = 128 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PolicyReview {
    uid: String,
    object: Option<ConfigMap>,
    old_object: Option<ConfigMap>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ConfigMap {
    #[serde(default)]
    metadata: Meta,
    data: Option<BTreeMap<String, String>>,
    binary_data: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
struct Meta {
    name: Option<String>,
    annotations: Option<Metadata>,
}

impl ConfigMap {
    fn file(&self, key: &str) -> Option<Vec<u8>> {
        let text = self.data.as_ref().and_then(|data| data.get(key));
        let binary = || pem::decode_base64(self.binary_data.as_ref()?.get(key)?);
        text.map(|text| text.as_bytes().to_vec()).or_else(binary)
    }

    fn image(&self) -> Option<&String> {
        self.metadata.annotations.as_ref()?.get(keys::IMAGE)
    }
}

/// Returns the body of the answer.
pub fn answer(body: &[u8]) -> Result<Vec<u8>, Malformed> {
    let request: PolicyReview = review::parse_request(body)?;
    Ok(request.decide().into_body(request.uid))
}

impl PolicyReview {
    /// As for Secrets, an update is refused only for a file that it changes.
    fn decide(&self) -> Verdict {
        let Some(new) = &self.object else { return Verdict::allow() };
        let old = self.old_object.as_ref();
        // Another release may know fields that this one does not.
        if old.is_some_and(|old| new.image().is_some() && old.image() != new.image()) {
            return Verdict::allow();
        }
        let mut causes = Vec::new();
        let mut warnings = Vec::new();
        for key in [POLICY, PROVIDERS] {
            let bytes = new.file(key);
            let before = old.map(|old| old.file(key));
            if before.as_ref() == Some(&bytes) {
                continue;
            }
            if bytes.as_ref().is_some_and(|bytes| bytes.len() > MAX_CHECKED_BYTES) {
                warnings.push(format!(
                    "{key} is over 128 KiB, and was not checked; load it with `{} check --policy`",
                    keys::PROGRAM
                ));
            } else if let Some(problem) = problem(key, bytes, before.flatten()) {
                causes.push((format!("data[{key}]"), problem));
            }
        }
        let name = new.metadata.name.as_deref().unwrap_or_default();
        let mut verdict = Verdict::unless_invalid("ConfigMap", name, &causes);
        verdict.warnings = warnings;
        verdict
    }
}

fn problem(key: &str, bytes: Option<Vec<u8>>, before: Option<Vec<u8>>) -> Option<String> {
    if key == PROVIDERS {
        return ProviderFile::parse(&bytes?).err().map(|error| error.to_string());
    }
    match Policy::parse_unless_blank(&bytes.unwrap_or_default()) {
        // A pattern that is misread still loads, for the sake of stored policies.
        Ok(Some(Policy { mut warnings, .. })) => {
            let before = before.filter(|it| !warnings.is_empty() && it.len() <= MAX_CHECKED_BYTES);
            let stored = before.and_then(|bytes| Policy::parse_unless_blank(&bytes).ok()?);
            let stored = stored.map(|policy| policy.warnings).unwrap_or_default();
            warnings.retain(|new| stored.iter().all(|old| old.problem != new.problem));
            warnings.first().map(ToString::to_string)
        }
        Ok(None) => {
            Some("it is missing or empty; for the defaults, write a Policy with no spec".into())
        }
        Err(error) => Some(format!("clusterwarden cannot load this policy: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const GOOD: &str = "{apiVersion: clusterwarden.io/v1alpha1, kind: Policy}";
    const BAD: &str = "{apiVersion: clusterwarden.io/v1alpha1, kind: Policy, spec: {mdoe: warn}}";

    fn config_map(image: &str, data: Value) -> Value {
        json!({"metadata": {"name": "policy", "annotations": {keys::IMAGE: image}}, "data": data})
    }

    #[test]
    fn a_file_is_refused_when_it_is_new_for_this_release_and_does_not_load() {
        let good = config_map("a", json!({POLICY: GOOD}));
        let bad = config_map("a", json!({POLICY: BAD}));
        let misread = |mode: &str| {
            let spec =
                format!("spec: {{mode: {mode}, servers: {{allowed: ['https://10.2[0-3].*']}}}}");
            config_map("a", json!({POLICY: spec}))
        };
        let cases = [
            (good.clone(), misread("warn"), Some("servers.cidrs")),
            (misread("warn"), misread("enforce"), None),
            (Value::Null, good.clone(), None),
            (Value::Null, bad.clone(), Some("mdoe")),
            (good.clone(), bad.clone(), Some("mdoe")),
            (bad.clone(), bad.clone(), None),
            (bad.clone(), Value::Null, None),
            (good.clone(), config_map("b", json!({POLICY: BAD})), None),
            (good.clone(), json!({"data": {POLICY: BAD}}), Some("mdoe")),
            (good.clone(), json!({"binaryData": {POLICY: pem::encode_base64(BAD)}}), Some("mdoe")),
            (good.clone(), config_map("a", json!({POLICY: "# later\n"})), Some("missing or empty")),
            (good.clone(), config_map("a", json!({"policy.yml": GOOD})), Some("missing or empty")),
            (
                good,
                config_map("a", json!({POLICY: GOOD, PROVIDERS: "{"})),
                Some("[providers.json]"),
            ),
        ];
        for (old, new, refusal) in cases {
            let body = json!({"request": {"uid": "1", "object": new, "oldObject": old}});
            let verdict = review::parse_request::<PolicyReview>(body.to_string().as_bytes())
                .unwrap()
                .decide();
            assert_eq!(verdict.allowed, refusal.is_none(), "{body}");
            let answer = String::from_utf8(verdict.into_body("1".into())).unwrap();
            assert!(answer.contains(refusal.unwrap_or_default()), "{answer}");
        }
    }

    #[test]
    fn a_file_that_is_too_large_to_check_is_said_to_be_unchecked() {
        let large = config_map("a", json!({POLICY: "#".repeat(MAX_CHECKED_BYTES + 1)}));
        let body = json!({"request": {"uid": "1", "object": large}}).to_string();
        let verdict = review::parse_request::<PolicyReview>(body.as_bytes()).unwrap().decide();
        assert!(verdict.allowed && verdict.warnings[0].contains("was not checked"));
    }
}
