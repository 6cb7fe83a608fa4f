//! Labels, annotations and names reach Argo CD as the policy says.

use lab::{kind, secret_text, unique};
use serde_json::{Value, json};

use crate::support::registrations::{assert_says, edit, register};
use crate::support::stage::{Stage, TYPE_LABEL, copying, made_up_kubeconfig, token_of};

fn foreign_annotations(secret: &Value) -> Value {
    let mut annotations = secret["metadata"]["annotations"].as_object().unwrap().clone();
    let ours =
        ["managed-by", "registration", "record"].map(|key| format!("clusterwarden.io/{key}"));
    annotations.retain(|key, _| !ours.contains(key));
    annotations.into()
}

#[test]
fn keys_flow_by_pattern_but_claims_never_do() {
    let stage = Stage::new();
    let flow = |patterns: Value| json!({"registration": {"credentials": "Copy", "labels": patterns, "annotations": patterns}});
    let warden = stage.serve(flow(json!({"include": ["*"], "exclude": ["private/*"]})));
    let keys = json!({
        "env": "prod",
        "ring": "one",
        "private/cost": "high",
        "app.kubernetes.io/instance": "fleet",
        "app.kubernetes.io/managed-by": "Helm",
        "argocd.argoproj.io/tracking-id": "fleet",
        "clusterwarden.io/protected": "true",
        "kustomize.toolkit.fluxcd.io/name": "fleet",
        "kubectl.kubernetes.io/last-applied-configuration": "x",
        "meta.helm.sh/release-name": "fleet",
        "multicluster.x-k8s.io/managed-by-cp-syncer": "true",
    });
    stage.add_capi("alpha", keys.clone(), &made_up_kubeconfig("alpha", "token"));
    let change = |kind, namespace: &str, name, keys: Value| {
        stage
            .patch(
                kind,
                namespace,
                name,
                &json!({"metadata": {"labels": keys, "annotations": keys}}),
            )
            .ok();
    };
    let await_keys = |keys: Value| {
        let mut labels = keys.clone();
        labels[TYPE_LABEL] = json!("cluster");
        stage.await_secret("cluster-alpha", |s| {
            s["metadata"]["labels"] == labels && foreign_annotations(s) == keys
        });
    };
    change(kind::CAPI_CLUSTER, &stage.team, "alpha", keys);
    await_keys(json!({"env": "prod", "ring": "one"}));

    change(kind::SECRET, &stage.argocd, "cluster-alpha", json!({"theirs": "yes"}));
    change(kind::CAPI_CLUSTER, &stage.team, "alpha", json!({"ring": null, "tier": "gold"}));
    await_keys(json!({"env": "prod", "tier": "gold", "theirs": "yes"}));

    stage.reload(&warden, flow(json!({"include": ["en*"]})));
    await_keys(json!({"env": "prod", "theirs": "yes"}));
    change(
        kind::CAPI_CLUSTER,
        &stage.team,
        "alpha",
        json!({
            "take-along-label.capi-to-argocd.tier": "",
            "take-along-annotation.capi-to-argocd.tier": "",
            "take-along-label.capi-to-argocd.missing": "",
        }),
    );
    await_keys(json!({"env": "prod", "tier": "gold", "theirs": "yes"}));
    edit(&stage, "capi-alpha", json!({"labels": {"env": "dev"}, "annotations": {"env": "dev"}}));
    await_keys(json!({"env": "dev", "tier": "gold", "theirs": "yes"}));
    assert_says(&stage, "capi-alpha", "Registered", "label missing is marked to be taken along");

    edit(&stage, "capi-alpha", json!({"annotations": {"clusterwarden.io/record": "{}"}}));
    assert_says(&stage, "capi-alpha", "SpecInvalid", "clusterwarden.io/record");
}

#[test]
fn templates_name_new_clusters_and_one_source_feeds_several_instances() {
    let (stage, second) = (Stage::new(), unique("argocd"));
    stage.create_namespace(&second).ok();
    let mut policy = copying();
    policy["instances"] = json!([{"namespace": stage.argocd}, {"namespace": second}]);
    let warden = stage.serve(policy.clone());
    stage.add_capi(
        "ignored",
        json!({"ignore-cluster.capi-to-argocd": ""}),
        &made_up_kubeconfig("ignored", "t"),
    );
    stage.add_capi("old", json!({}), &made_up_kubeconfig("old", "first"));
    stage.await_reason("capi-old", "Registered");

    policy["registration"]["names"] =
        json!({"cluster": "{namespace}-{name}", "secret": "argo-{name}"});
    stage.reload(&warden, policy);
    let both = json!({"instances": [stage.argocd, second], "namespaces": ["b", "a"]});
    register(&stage, "new", &made_up_kubeconfig("new", "first"), both);
    register(
        &stage,
        "lost",
        &made_up_kubeconfig("lost", "t"),
        json!({"instances": ["kube-system"]}),
    );
    stage.await_reason("new", "Registered");
    stage.put_secret("new", json!({"config": made_up_kubeconfig("new", "second")}));
    for instance in [&stage.argocd, &second] {
        let secret = lab::eventually("it rotates", || {
            stage.get(kind::SECRET, instance, "argo-new").filter(|s| token_of(s) == "second")
        });
        assert_eq!(secret_text(&secret, "name"), format!("{}-new", stage.team));
    }
    let before = stage.secret("argo-new");
    edit(&stage, "new", json!({"namespaces": ["a", "b"]}));
    stage.await_reason("new", "Registered");
    assert_eq!(stage.secret("argo-new"), before);
    assert_says(&stage, "lost", "SpecInvalid", "no instance");

    stage.delete(kind::SECRET, &stage.argocd, "cluster-old").ok();
    assert_eq!(secret_text(&stage.await_secret("cluster-old", |_| true), "name"), "old");
    assert_eq!(stage.get(kind::REGISTRATION, &stage.team, "capi-ignored"), None);
    assert_eq!(stage.list(kind::SECRET, &second).len(), 1);
}
