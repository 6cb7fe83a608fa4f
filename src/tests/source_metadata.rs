//! Definitions of sources, and what is computed from their objects.

use serde_json::{Value, json};

use super::support::*;
use crate::cel::source_view::SourceView;
use crate::cluster::record::{Owned, Record, SourceRef};
use crate::cluster::{RawSecret, field, keys};
use crate::policy::{ComputedMetadata, ComputedName, Policy, Unset};

fn compute(
    fields: &str,
    spec: Value,
    stored: Option<&RawSecret>,
) -> Result<ComputedMetadata, String> {
    let policy = policy(fields);
    let view = SourceView::new(json!({"spec": spec}), None);
    let unset = Unset { name: true, project: true };
    ComputedMetadata::new(&policy.registration("team", [].into()).computed, &&view, unset, stored)
}

/// It has a project that we set.
fn generated() -> RawSecret {
    let mut secret = secret().with(field::PROJECT, "old");
    secret.annotations.insert(keys::MANAGED_BY.into(), keys::MANAGED_BY_US.into());
    secret.annotations.insert(keys::REGISTRATION.into(), "team/alpha".into());
    secret.set_record(&Record {
        source: SourceRef { name: "alpha".into(), ..SourceRef::default() },
        owns: Owned { data: ["project".into()].into(), ..Owned::default() },
        ..Record::default()
    });
    secret
}

#[test]
fn a_label_that_fails_is_not_left_to_the_source_and_an_empty_optional_is() {
    let fields = "registration: {computed: {labels: {a: 'object.spec.?a'}}}";
    for (spec, expected, has_failed) in [
        (json!({"a": "new"}), json!({"a": "new"}), false),
        (json!({}), json!({"a": "the source's"}), false),
        (json!({"a": "not a label"}), json!({}), true),
        (json!({"a": ["list"]}), json!({}), true),
    ] {
        let computed = compute(fields, spec.clone(), None).unwrap();
        let mut labels = [("a".into(), "the source's".into())].into();
        computed.labels.lay_over(&mut labels);
        assert_eq!((json!(labels), computed.notes.len()), (expected, has_failed.into()), "{spec}");
        assert!(!computed.notes.concat().contains("not a label"));
    }
}

#[test]
fn a_new_cluster_waits_for_its_name_and_project_and_an_old_one_keeps_them() {
    for key in ["name", "project"] {
        let fields = format!("registration: {{computed: {{{key}: object.spec.a}}}}");
        let error = compute(&fields, json!({}), None).unwrap_err();
        assert!(error.starts_with(&format!("the {key} cannot be computed yet")), "{error}");
        let kept = compute(&fields, json!({}), Some(&generated())).unwrap();
        assert_eq!(kept.project.as_deref(), (key == "project").then_some("old"));
        assert_eq!(kept.name, (key == "name").then(|| ComputedName::Kept("alpha".into())));
    }
}

#[test]
fn an_override_wins_key_by_key() {
    let fields = r#"registration: {project: fixed, computed: {project: 'object.spec.?general', labels: {a: '"general"', b: '"general"'}}},
        overrides: [{name: o, registration: {computed: {project: 'object.spec.?own', labels: {b: '"own"'}}}}]"#;
    for (spec, project) in [
        (json!({"own": "x", "general": "y"}), "x"),
        (json!({"own": "", "general": "y"}), "y"),
        (json!({}), "fixed"),
    ] {
        let computed = compute(fields, spec, None).unwrap();
        assert_eq!(computed.project.as_deref(), Some(project));
        assert_eq!(json!(computed.labels.values), json!({"a": "general", "b": "own"}));
    }
}

#[test]
fn a_mistake_is_refused_with_its_field() {
    let sound = json!({"name": "a", "group": "a.example", "kind": "A", "kubeconfig": {"secret": "object.spec.secret"}});
    let definition = |patch: Value| {
        let mut definition = sound.clone();
        json_patch::merge(&mut definition, &patch);
        json!({"sources": {"presets": ["hive"], "custom": [definition]}})
    };
    let computed = |computed: Value| json!({"registration": {"computed": computed}});
    for (spec, expected) in [
        (
            definition(json!({"name": "capi"})),
            "custom[0].name: there is already a source named capi",
        ),
        (
            definition(json!({"group": "cluster.x-k8s.io", "kind": "Cluster"})),
            "the source capi already has",
        ),
        (
            definition(json!({"group": "hive.openshift.io", "kind": "ClusterDeployment"})),
            "the source hive already has",
        ),
        (
            definition(json!({"group": "a.example/v1"})),
            "custom[0].group: write the API group alone",
        ),
        (definition(json!({"kind": "clusters"})), "custom[0].kind: write the kind as manifests do"),
        (definition(json!({"group": null, "kind": "Secret"})), "needs a selector"),
        (definition(json!({"kubeconfig": null})), "custom[0]: set kubeconfig, or else server"),
        (definition(json!({"cloud": "aws"})), "go with server"),
        (definition(json!({"namespace": "object.spec.namespace"})), "list the namespaces"),
        (
            definition(json!({"kubeconfig": {"key": "admin.conf"}})),
            r#"kubeconfig.key: this is CEL, in which a fixed text needs quotes of its own; write '"admin.conf"'"#,
        ),
        (
            definition(json!({"ready": "objct.ready"})),
            "custom[0].ready: there is no variable objct; did you mean object?",
        ),
        (computed(json!({"name": "objct.spec.name"})), "did you mean object?"),
        (json!({"sources": {"presets": ["kamji"]}}), "did you mean `kamaji`?"),
        (
            computed(json!({"name": "kubernetesVersion"})),
            "computed.name: there is no variable kubernetesVersion",
        ),
        (computed(json!({"labels": {"a b": "object.a"}})), "Kubernetes refuses this key"),
        (
            computed(json!({"labels": {"argocd.argoproj.io/secret-type": "object.a"}})),
            "sets this itself",
        ),
        (
            computed(json!({"annotations": {"clusterwarden.io/record": "object.a"}})),
            "sets this itself",
        ),
        (
            json!({"registration": {"namespaces": ["a b"]}}),
            "registration.namespaces: \"a b\" is not a namespace name",
        ),
    ] {
        let error =
            Policy::parse(json!({"spec": spec}).to_string().as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
