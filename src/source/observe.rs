//! Reduces a source object to what is kept of it. Pure.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;

use super::kind::view;
use super::{ObservedSource, Source};
use crate::cluster::Fingerprint;
use crate::policy::Policy;

pub fn observe(
    kind: &dyn Source,
    object: &DynamicObject,
    api_version: &str,
    policy: &Policy,
) -> ObservedSource {
    let meta = &object.metadata;
    let flags = kind.flags(object);
    let is_wanted = kind.is_wanted(object);
    let state = json!([
        meta.uid,
        meta.labels,
        meta.annotations,
        [flags.deleting, flags.paused, is_wanted],
        object.data["spec"],
        kind.relevant_status(object),
        computed(kind, object, policy),
    ]);
    let labels = object.labels().iter().map(|(key, value)| format!("{key}={value}"));
    ObservedSource {
        uid: object.uid().unwrap_or_default(),
        api_version: api_version.to_owned(),
        kind_name: kind.name().into(),
        labels: labels.collect::<Vec<_>>().join(",").into(),
        created: object.creation_timestamp().map(|time| time.0),
        version: Fingerprint::of([state.to_string()]),
        is_wanted,
        flags,
    }
}

/// A registration's own labels help to choose its override, so every override is evaluated.
fn computed(kind: &dyn Source, object: &DynamicObject, policy: &Policy) -> Vec<String> {
    let own = kind.definition().map(|definition| &definition.computed);
    let layers: Vec<_> =
        policy.metadata_expressions().chain(own).filter(|it| !it.is_empty()).collect();
    if layers.is_empty() {
        return Vec::new();
    }
    let view = view(object);
    layers.into_iter().flat_map(|layer| layer.results(&view)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::source::registry;
    use crate::tests::support::policy;

    #[test]
    fn only_a_status_that_changes_a_result_is_a_change() {
        let policy = policy(
            r#"sources: {custom: [{name: a, group: a.example, kind: A, ready: '"Ready" in conditions',
                                   kubeconfig: {secret: object.status.secret}}]},
               overrides: [{name: o, registration: {computed: {labels: {
                   size: 'object.status.nodes > 10 ? "large" : "small"',
                   both: 'kubernetesVersion + object.status.zone'}}}}]"#,
        );
        let version = |patch: Value| {
            let condition = json!({"type": "Ready", "status": "True"});
            let status = json!({"secret": "s", "nodes": 1, "zone": "a", "conditions": [condition]});
            let mut object = json!({"metadata": {"name": "x"}, "status": status});
            json_patch::merge(&mut object["status"], &patch);
            let kind = registry::all(&policy).next().unwrap();
            observe(kind, &serde_json::from_value(object).unwrap(), "v1", &policy).version
        };
        for (patch, is_change) in [
            (json!({"heartbeat": "now"}), false),
            (json!({"nodes": 2}), false),
            (json!({"conditions": [{"type": "Ready", "status": "True", "at": "now"}]}), false),
            (json!({"nodes": 11}), true),
            (json!({"zone": "b"}), true),
            (json!({"secret": "t"}), true),
            (json!({"conditions": []}), true),
        ] {
            assert_eq!(version(patch.clone()) != version(json!({})), is_change, "{patch}");
        }
    }
}
