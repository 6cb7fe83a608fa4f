//! Definitions of sources, and what is computed from their objects.

use serde_json::{Value, json};

use super::support::*;
use crate::cel::source_view::SourceView;
use crate::cluster::record::{Owned, Record, SourceRef};
use crate::cluster::{RawSecret, field, keys};
use crate::policy::{ComputedMetadata, Policy, Wanted};

fn compute(
    fields: &str,
    spec: Value,
    stored: Option<&RawSecret>,
) -> Result<ComputedMetadata, String> {
    let policy = policy(fields);
    let view = SourceView::new(json!({"spec": spec}), None);
    let wanted = Wanted { name: true, project: true };
    ComputedMetadata::new(&policy.registration("team", [].into()).computed, &&view, wanted, stored)
}

/// It has the labels `ours` and `theirs`, and a project of ours.
fn generated() -> RawSecret {
    let mut secret =
        secret().labelled("ours", "old").labelled("theirs", "old").with(field::PROJECT, "old");
    secret.annotations.insert(keys::MANAGED_BY.into(), keys::MANAGED_BY_US.into());
    secret.annotations.insert(keys::REGISTRATION.into(), "team/alpha".into());
    secret.set_record(&Record {
        source: SourceRef { name: "alpha".into(), ..SourceRef::default() },
        owns: Owned {
            labels: ["ours".into()].into(),
            data: ["project".into()].into(),
            ..Owned::default()
        },
        ..Record::default()
    });
    secret
}

#[test]
fn a_label_that_fails_keeps_our_last_value_and_an_empty_optional_removes_it() {
    let fields =
        "registration: {computed: {labels: {ours: 'object.spec.?a', theirs: 'object.spec.?a'}}}";
    for (spec, expected, notes) in [
        (json!({"a": "new"}), json!({"ours": "new", "theirs": "new"}), 0),
        (json!({}), json!({}), 0),
        (json!({"a": "not a label"}), json!({"ours": "old"}), 2),
        (json!({"a": ["list"]}), json!({"ours": "old"}), 2),
    ] {
        let computed = compute(fields, spec.clone(), Some(&generated())).unwrap();
        assert_eq!((json!(computed.labels), computed.notes.len()), (expected, notes), "{spec}");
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
        assert_eq!(json!(computed.labels), json!({"a": "general", "b": "own"}));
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
