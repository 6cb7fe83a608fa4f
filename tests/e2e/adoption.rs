//! Another tool's Secrets are taken over in place.

use lab::{ArgoCd, eventually, kind, until};
use serde_json::{Value, json};

use crate::support::registrations::{assert_says, edit, offer, register};
use crate::support::stage::{
    CANARY, MANAGED_BY, Stage, base64, copying, kubeconfig, made_up_kubeconfig, token_of,
};

/// Creates a Secret for `https://<name>.example:6443` that a ConfigMap owns, as a tool's CR would.
fn theirs(stage: &Stage, name: &str, patch: Value) -> Value {
    let metadata = json!({"name": name, "namespace": stage.argocd});
    let owner =
        stage.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).ok();
    let mut secret = stage.cluster_secret(name);
    json_patch::merge(
        &mut secret,
        &json!({
            "metadata": {
                "name": format!("their-{name}"),
                "labels": {"env": "prod"},
                "ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": owner["metadata"]["uid"]}],
            },
            "stringData": {"name": format!("old-{name}"), "shard": "0"},
        }),
    );
    json_patch::merge(&mut secret, &patch);
    stage.create(&secret).ok()
}

fn capi2argo(namespace: &str, cluster: &str) -> Value {
    json!({"metadata": {"labels": {
        "capi-to-argocd/owned": "true",
        "capi-to-argocd/cluster-namespace": namespace,
        "capi-to-argocd/cluster-secret-name": format!("{cluster}-kubeconfig"),
    }}})
}

fn now(stage: &Stage, secret: &Value) -> Value {
    stage.secret(secret["metadata"]["name"].as_str().unwrap()).unwrap()
}

#[track_caller]
fn assert_taken_in_place(stage: &Stage, before: &Value) {
    let after = now(stage, before);
    for kept in ["/metadata/uid", "/metadata/labels", "/data/name", "/data/server", "/data/shard"] {
        assert_eq!(after.pointer(kept), before.pointer(kept), "{kept}");
    }
    assert_eq!(after["metadata"]["ownerReferences"], json!(null));
    assert_eq!(after["metadata"]["annotations"][MANAGED_BY], "clusterwarden");
    assert_ne!(token_of(&after), CANARY);
}

#[test]
fn each_tools_secret_is_observed_and_then_taken_over() {
    let stage = Stage::new();
    let team = &*stage.team;
    let policy = |mode, adopt| json!({"registration": {"credentials": "Copy", "mode": mode, "adopt": adopt}});
    let warden = stage.serve(policy("apply", false));
    let labels = |labels| json!({"metadata": {"labels": labels}});
    let syncer = json!({"multicluster.x-k8s.io/managed-by-cp-syncer": "true", "clusterprofile.x-k8s.io/origin": format!("{team}/syncer")});
    let tools = [
        ("capi-caco", "capi2argo", capi2argo(team, "caco")),
        (
            "capi-registrar",
            "argocd-cluster-registrar",
            labels(json!({
                "argocd-cluster-registrar/managed-by": "registrar",
                "argocd-cluster-registrar/source-namespace": team,
            })),
        ),
        ("clusterprofile-syncer", "Google's", json!({"metadata": {"annotations": syncer}})),
        (
            "clusterprofile-labs",
            "argoproj-labs",
            labels(json!({
                "argocd.argoproj.io/cluster-profile-name": "labs",
                "argocd.argoproj.io/cluster-profile-namespace": team,
            })),
        ),
    ];
    stage.put_secret("token", json!({"token": "new"}));
    let tools = tools.map(|(registration, tool, markers)| {
        let (kind, name) = registration.split_once('-').unwrap();
        let secret = theirs(&stage, name, markers);
        if kind == "capi" {
            stage.add_capi(
                name,
                json!({"env": "dev", "addons": "all"}),
                &made_up_kubeconfig(name, "new"),
            );
        } else {
            let offers = offer(
                "secretreader",
                &format!("{name}.example:6443/"),
                json!({"clusterName": "token"}),
            );
            stage.apply(&stage.profile(name, offers)).ok();
        }
        (registration, tool, secret)
    });
    let stranger = theirs(&stage, "stranger", capi2argo("elsewhere", "stranger"));
    stage.add_capi("stranger", json!({}), &made_up_kubeconfig("stranger", "new"));
    let mut markers = capi2argo(team, "moved");
    markers["metadata"]["name"] = json!("cluster-moved");
    let moved = theirs(&stage, "moved", markers);
    stage.add_capi("moved", json!({}), &made_up_kubeconfig("other-address", "new"));

    for (registration, tool, _) in &tools {
        until("the tool is named", || stage.await_reason(registration, "Conflict").contains(tool));
    }
    stage.reload(&warden, policy("observe", true));
    for (registration, _, secret) in &tools {
        assert_says(&stage, registration, "Observed", "would take over Secret");
        assert_eq!(now(&stage, secret), *secret);
    }
    stage.reload(&warden, policy("apply", true));
    for (registration, _, secret) in &tools {
        stage.await_reason(registration, "Registered");
        assert_taken_in_place(&stage, secret);
    }
    assert_says(&stage, "capi-stranger", "Duplicate", "their-stranger");
    assert_says(&stage, "capi-moved", "Conflict", "retarget");
    assert_eq!([now(&stage, &stranger), now(&stage, &moved)], [stranger, moved]);

    // A label that was held back flows once someone asks for it, or changes it at the source.
    assert_says(&stage, "capi-caco", "Registered", "without the source's addons=all, env=dev");
    edit(&stage, "capi-caco", json!({"labels": {"addons": "all"}}));
    let secret = stage.await_secret("their-caco", |s| s["metadata"]["labels"]["addons"] == "all");
    assert_eq!(secret["metadata"]["labels"]["env"], "prod");
    stage.apply(&stage.capi_cluster("caco", json!({"env": "staging"}))).ok();
    stage.await_secret("their-caco", |s| s["metadata"]["labels"]["env"] == "staging");
}

#[test]
fn the_command_hands_over_any_secret() {
    let stage = Stage::new();
    let mut observing = copying();
    observing["registration"]["mode"] = json!("observe");
    let warden = stage.serve(observing);
    let [helm, terraform] = ["helm", "terraform"].map(|name| {
        let secret = theirs(&stage, name, json!({}));
        register(&stage, name, &made_up_kubeconfig(name, "new"), json!({}));
        secret
    });
    theirs(&stage, "orphan", json!({}));
    for name in ["helm", "terraform"] {
        assert_says(&stage, name, "Duplicate", "clusterwarden adopt");
    }
    // Had it been dialled, it would be unreachable.
    let silent = lab::Silent::start();
    let file = kubeconfig(json!({"server": silent.url()}), json!({"token": "t"}));
    register(&stage, "silent", &file, json!({"credentials": "ServiceAccount"}));
    assert_says(&stage, "silent", "Observed", "would create Secret");
    stage.delete(kind::REGISTRATION, &stage.team, "silent").ok();
    let orphan = stage.cli(&["adopt", "old-orphan"]);
    assert!(orphan.code == 2 && orphan.stderr.contains("no ClusterRegistration"), "{orphan:?}");
    let wrong =
        stage.cli(&["adopt", "old-orphan", "--registration", &format!("{}/helm", stage.team)]);
    assert!(wrong.code == 1 && wrong.stderr.contains("set spec.server"), "{wrong:?}");
    assert!(stage.cli(&["adopt", "old-helm"]).ok().contains("would take over"));
    assert_eq!(now(&stage, &helm)["data"], helm["data"]);

    stage.reload(&warden, copying());
    stage.await_reason("helm", "Registered");
    assert_taken_in_place(&stage, &helm);
    assert!(stage.cli(&["adopt", "their-terraform"]).ok().contains("adopted by"));
    assert_taken_in_place(&stage, &terraform);
    assert!(stage.cli(&["adopt", "their-terraform"]).ok().contains("already belongs"));
}

#[test]
fn argo_cd_recreates_no_application() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let warden = stage.serve(json!({"registration": {"adopt": true, "mode": "observe"}}));
    workload.admin().create_namespace(&stage.team).ok();
    let pair = workload.authority().client("old-tool", &["system:masters"]);
    let tls = json!({"caData": base64(workload.ca_pem()), "certData": base64(pair.cert), "keyData": base64(pair.key)});
    let mut markers = capi2argo(&stage.team, "alpha");
    markers["stringData"] =
        json!({"server": workload.url(), "config": json!({"tlsClientConfig": tls}).to_string()});
    let before = theirs(&stage, "alpha", markers);
    stage.add_capi("alpha", json!({"env": "dev"}), &workload.kubeconfig_text());
    let argocd = ArgoCd::start(&stage.hub, &stage.argocd);
    stage
        .apply(&json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "ApplicationSet",
            "metadata": {"name": "hello", "namespace": stage.argocd},
            "spec": {
                "goTemplate": true,
                "generators": [{"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}],
                "template": {
                    "metadata": {
                        "name": "hello-{{.name}}",
                        "annotations": {"seen": format!(r#"{{{{index .metadata.annotations "{MANAGED_BY}"}}}}"#)},
                    },
                    "spec": {
                        "project": "default",
                        "source": {"repoURL": argocd.repo_url(), "path": "app"},
                        "destination": {"name": "{{.name}}", "namespace": stage.team},
                        "syncPolicy": {"automated": {}},
                    },
                },
            },
        }))
        .ok();
    let deployed = |name| {
        eventually("Argo CD syncs", || workload.admin().get(kind::CONFIG_MAP, &stage.team, name))
    };
    let application = || stage.get(kind::APPLICATION, &stage.argocd, "hello-old-alpha").unwrap();
    let (hello, uid) = (deployed("hello"), application()["metadata"]["uid"].take());
    assert_says(&stage, "capi-alpha", "Observed", "and update config");
    assert_eq!(now(&stage, &before)["data"], before["data"]);

    stage.reload(&warden, json!({"registration": {"adopt": true}}));
    stage.await_reason("capi-alpha", "Registered");
    assert_taken_in_place(&stage, &before);
    until("the ApplicationSet has seen it", || {
        application()["metadata"]["annotations"]["seen"] == "clusterwarden"
    });
    // In block style, because Argo CD 2.12 takes a file that starts with a brace for JSON.
    argocd.commit("app/after.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: after}\n");
    let refresh = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "hard"}}});
    stage.patch(kind::APPLICATION, &stage.argocd, "hello-old-alpha", &refresh).ok();
    deployed("after");
    assert_eq!(application()["metadata"]["uid"], uid);
    assert_eq!(deployed("hello")["metadata"]["uid"], hello["metadata"]["uid"]);
    assert_eq!(stage.list(kind::APPLICATION, &stage.argocd).len(), 1);
}

#[test]
fn an_immutable_secret_is_not_taken_over() {
    let stage = Stage::new();
    let _warden = stage.serve(copying());
    let offer = json!({"clusterwarden.io/adopt": format!("{}/edge", stage.team)});
    let before =
        theirs(&stage, "edge", json!({"immutable": true, "metadata": {"annotations": offer}}));
    register(&stage, "edge", &made_up_kubeconfig("edge", "new"), json!({}));
    assert_says(&stage, "edge", "Conflict", "is immutable");
    assert_eq!(now(&stage, &before), before);
}
