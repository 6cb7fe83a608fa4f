//! A kind that the code has never heard of is registered by policy alone.

use lab::kind::ACME;
use lab::{Hub, Kind, kind, secret_text, until, workload};
use serde_json::{Value, json};

use crate::support::guardrails::await_metric;
use crate::support::kinds::{grant_acme, object, state_series};
use crate::support::registrations::{assert_says, neighbour};
use crate::support::removals::{
    assert_intact, await_hold, await_record, await_settled, remove_a_control,
};
use crate::support::stage::{
    ACCOUNT, CANARY, Stage, accepts, await_refusal, base64, copying, made_up_kubeconfig, token_of,
};

fn acme() -> Value {
    json!({
        "name": "acme",
        "group": "acme.example.com",
        "kind": "Cluster",
        "ready": r#"object.status.?phase.orValue("") == "Running""#,
        "paused": "object.spec.?keep.orValue(false)",
        "kubeconfig": {"secret": "object.status.secretName", "key": r#""admin.conf""#},
    })
}

fn policy(definition: Value, mut rest: Value) -> Value {
    rest["sources"]["custom"] = json!([definition]);
    rest
}

fn stage_with_acme() -> Stage {
    let stage = Stage::on(Hub::fresh());
    lab::install_schemaless(&stage, ACME);
    grant_acme(&stage);
    stage
}

fn add(stage: &Stage, name: &str, kubeconfig: &str, spec: Value) {
    stage.put_secret(&format!("{name}-admin"), json!({"admin.conf": kubeconfig}));
    let status = json!({"phase": "Running", "secretName": format!("{name}-admin")});
    stage.apply(&object(stage, ACME, name, json!({"spec": spec, "status": status}))).ok();
}

fn edit(stage: &Stage, name: &str, patch: Value) {
    stage.patch(ACME, &stage.team, name, &patch).ok();
}

#[track_caller]
fn await_label(stage: &Stage, name: &str, key: &str, value: Value) -> Value {
    stage.await_secret(&format!("cluster-{name}"), |secret| {
        secret["metadata"]["labels"][key] == value
    })
}

#[test]
fn a_new_kind_is_registered_relabelled_and_removed() {
    let stage = Stage::on(Hub::fresh());
    let computed = json!({"labels": {"region": "object.spec.?region"}, "annotations": {"k8s": "kubernetesVersion"}});
    let settings = json!({"registration": {"computed": computed}, "probe": {"enabled": true}});
    let warden = stage.serve(policy(acme(), settings));
    await_metric(&warden, &state_series(ACME, "NotServed"), 1.0);
    lab::install_schemaless(&stage, ACME);
    await_metric(&warden, &state_series(ACME, "Unreadable"), 1.0);
    grant_acme(&stage);
    await_metric(&warden, &state_series(ACME, "Watching"), 1.0);

    stage.put_secret("shop-admin", json!({"admin.conf": workload().kubeconfig_text()}));
    let starting = json!({"spec": {"region": "eu"}, "status": {"phase": "Starting"}});
    stage.create(&object(&stage, ACME, "shop", starting)).ok();
    assert_says(&stage, "acme-shop", "SourceNotReady", "waiting until object.status.?phase");
    edit(&stage, "shop", json!({"status": {"phase": "Running", "secretName": "shop-admin"}}));
    let token = token_of(&await_label(&stage, "shop", "region", json!("eu")));
    assert!(accepts(workload(), &token));
    let version = workload().admin().request("GET", "/version", None).ok()["gitVersion"].take();
    stage.await_secret("cluster-shop", |it| it["metadata"]["annotations"]["k8s"] == version);
    await_record(&stage, "shop", |record| record["sourceKind"] == "acme");

    edit(&stage, "shop", json!({"spec": {"region": "us"}, "status": {"phase": "Sleeping"}}));
    await_label(&stage, "shop", "region", json!("us"));
    edit(&stage, "shop", json!({"spec": {"region": "no spaces"}}));
    until("the status tells of the bad value", || {
        stage
            .await_reason("acme-shop", "Registered")
            .contains("computed label region keeps its last value")
    });
    await_label(&stage, "shop", "region", json!("us"));
    edit(&stage, "shop", json!({"spec": {"region": null}}));
    assert_eq!(token_of(&await_label(&stage, "shop", "region", Value::Null)), token);

    stage.delete(ACME, &stage.team, "shop").ok();
    stage.await_removal("cluster-shop");
    await_refusal(workload(), &token);
}

#[test]
fn a_heartbeat_causes_no_request_and_a_computed_name_never_renames() {
    let stage = stage_with_acme();
    let mut settings = copying();
    settings["registration"]["computed"] = json!({
        "name": r#"has(object.spec) ? object.spec.title : """#,
        "labels": {"size": r#"object.?status.?nodes.orValue(0) > 10 ? "large" : "small""#},
    });
    settings["overrides"] = json!([{"name": "all", "registration": {"project": "shop", "shard": 0, "namespaces": ["b", "a"]}}]);
    let _warden = stage.serve(policy(acme(), settings));
    add(&stage, "x1", &made_up_kubeconfig("x1", "token"), json!({}));
    assert_says(&stage, "acme-x1", "SourceNotReady", "the name cannot be computed yet");
    edit(&stage, "x1", json!({"spec": {"title": "shop"}}));
    let secret = await_settled(&stage, "shop");
    let data = ["name", "project", "shard", "namespaces"].map(|key| secret_text(&secret, key));
    assert_eq!(data, ["shop", "shop", "0", "a,b"]);

    let reads = || stage.hub.requests_by(ACCOUNT).iter().filter(|it| it.name == "x1").count();
    remove_a_control(&stage);
    let before = reads();
    for beat in 0..10 {
        edit(&stage, "x1", json!({"status": {"seen": beat, "nodes": beat}}));
    }
    // One watch brings both, in order.
    add(&stage, "x2", &made_up_kubeconfig("x2", "token"), json!({"title": "later"}));
    await_settled(&stage, "later");
    assert_eq!(reads(), before);

    edit(&stage, "x1", json!({"spec": {"title": "renamed"}, "status": {"nodes": 11}}));
    assert_eq!(secret_text(&await_label(&stage, "shop", "size", json!("large")), "name"), "shop");
}

#[test]
fn taking_a_definition_out_stops_its_watch_and_removes_no_cluster() {
    let stage = stage_with_acme();
    let warden = stage.serve(policy(acme(), copying()));
    let secrets = ["stays", "goes", "kept"].map(|name| {
        add(&stage, name, &made_up_kubeconfig(name, "token"), json!({"keep": name == "kept"}));
        await_settled(&stage, name)
    });

    stage.reload(&warden, copying());
    assert_says(&stage, "acme-stays", "SpecInvalid", "the policy has no definition");
    until("the watch has stopped", || !warden.metrics().contains("acme.example.com"));
    for name in ["goes", "kept"] {
        stage.delete(ACME, &stage.team, name).ok();
    }
    remove_a_control(&stage);
    assert_intact(&stage, &secrets);

    stage.reload(&warden, policy(acme(), copying()));
    stage.await_reason("acme-stays", "Registered");
    stage.await_removal("cluster-goes");
    await_hold(&stage, "kept", "Paused");
}

#[test]
fn a_cluster_that_appears_twice_has_one_secret_which_passes_to_the_other() {
    let stage = stage_with_acme();
    let mut settings = copying();
    settings["registration"]["removal"] = json!({"grace": "10m"});
    // Only the Cluster API Cluster has this field.
    settings["registration"]["computed"] =
        json!({"labels": {"paused": "string(object.spec.paused)"}});
    let _warden = stage.serve(policy(acme(), settings));
    let kubeconfig = made_up_kubeconfig("shop", "token");
    stage.add_capi("shop", json!({}), &kubeconfig);
    let secret = await_settled(&stage, "shop");
    assert_eq!(secret["metadata"]["labels"]["paused"], "false");
    add(&stage, "shop", &kubeconfig, json!({}));
    assert_says(&stage, "acme-shop", "Duplicate", "already registers this server, from Cluster");

    edit(&stage, "shop", json!({"status": {"phase": "Sleeping"}}));
    stage.delete(kind::CAPI_CLUSTER, &stage.team, "shop").ok();
    stage.await_reason("acme-shop", "Registered");
    assert_intact(&stage, &[secret]);
    stage.delete(kind::SECRET, &stage.argocd, "cluster-shop").ok();
    await_settled(&stage, "shop");
}

#[test]
fn a_tenants_limits_bind_what_is_computed() {
    let stage = stage_with_acme();
    let mut settings = copying();
    settings["registration"]["computed"] = json!({
        "name": "object.spec.title",
        "project": "object.spec.title",
        "labels": {"env": "object.spec.env", "app": "object.spec.title"},
        "annotations": {"argocd.argoproj.io/skip-reconcile": r#""true""#},
    });
    let labels = json!({"allowed": {"env": ["dev"], "app": []}});
    settings["tenants"] = json!([{"namespaces": [stage.team], "project": "own", "namePrefix": "own.", "labels": labels, "annotations": {"allowed": {}}}]);
    let _warden = stage.serve(policy(acme(), settings));
    add(
        &stage,
        "a",
        &made_up_kubeconfig("a", "token"),
        json!({"title": "platform", "env": "prod"}),
    );
    assert_says(&stage, "acme-a", "Registered", "were left out: env");
    assert_says(&stage, "acme-a", "Registered", "were left out: argocd.argoproj.io/skip-reconcile");
    let secret = await_label(&stage, "own.platform", "app", json!("platform"));
    assert_eq!(
        (secret_text(&secret, "project"), &secret["metadata"]["labels"]["env"]),
        ("own".into(), &Value::Null)
    );
}

#[test]
fn a_cluster_scoped_kind_reaches_only_the_listed_namespaces() {
    const GLOBAL: Kind = Kind { namespaced: false, ..ACME };
    let stage = Stage::on(Hub::fresh());
    let other = neighbour(&stage, lab::unique("other"));
    lab::install_schemaless(&stage, GLOBAL);
    grant_acme(&stage);
    let definition = json!({
        "name": "acme", "group": "acme.example.com", "kind": "Cluster",
        "namespaces": [format!("{}*", stage.team)], "namespace": "object.spec.namespace",
        "server": "object.spec.host", "ca": "object.spec.ca", "token": {"secret": r#""login""#},
    });
    let warden = stage.serve(policy(definition, copying()));
    stage.put_secret("login", json!({"token": "listed\n"}));
    other.put_secret("login", json!({"token": CANARY}));
    for (name, namespace) in [("thief", &other.team), ("shop", &stage.team)] {
        let spec = json!({"namespace": namespace, "host": format!("{name}.example"), "ca": base64(stage.hub.ca_pem())});
        stage.create(&object(&stage, GLOBAL, name, json!({"spec": spec}))).ok();
    }
    let secret = await_settled(&stage, "shop");
    assert_eq!(
        [secret_text(&secret, "server"), token_of(&secret)],
        ["https://shop.example", "listed"]
    );
    assert!(warden.log().contains("is not among those of the definition acme"));

    for name in ["thief", "shop"] {
        let source =
            json!({"object": {"apiVersion": GLOBAL.api_version, "kind": "Cluster", "name": name}});
        other.create(&other.registration(name, json!({"source": source}))).ok();
        other.await_reason(name, "SourceRefused");
    }
    assert_eq!(stage.list(kind::SECRET, &stage.argocd).len(), 1);

    let third = neighbour(&stage, format!("{}-b", stage.team));
    third.put_secret("login", json!({"token": "moved"}));
    stage.patch(GLOBAL, "", "shop", &json!({"spec": {"namespace": third.team}})).ok();
    let moved = stage.await_secret("cluster-shop", |it| token_of(it) == "moved");
    assert_eq!(moved["metadata"]["uid"], secret["metadata"]["uid"]);
    stage.delete(GLOBAL, "", "shop").ok();
    stage.await_removal("cluster-shop");
}

#[test]
fn a_kind_that_kubernetes_itself_serves_can_be_a_source() {
    let stage = Stage::on(Hub::fresh());
    stage.hub.grant(&json!({"customSources": [{"apiGroups": ["", "coordination.k8s.io"], "resources": ["configmaps", "leases"]}]}));
    let definition = |name: &str, group: &str, kind: &str| {
        let selector = json!({"matchLabels": {"cluster": "true"}});
        json!({"name": name, "group": group, "kind": kind, "selector": selector, "kubeconfig": {"secret": "object.metadata.name"}})
    };
    let mut settings = copying();
    settings["sources"]["custom"] = json!([
        definition("map", "", "ConfigMap"),
        definition("lease", "coordination.k8s.io", "Lease")
    ]);
    let _warden = stage.serve(settings);
    for (name, kind) in [("a", kind::CONFIG_MAP), ("b", kind::LEASE)] {
        stage.put_secret(name, json!({"config": made_up_kubeconfig(name, "token")}));
        stage
            .create(&object(
                &stage,
                kind,
                name,
                json!({"metadata": {"labels": {"cluster": "true"}}}),
            ))
            .ok();
        await_settled(&stage, name);
        stage.delete(kind, &stage.team, name).ok();
        stage.await_removal(&format!("cluster-{name}"));
    }
}
