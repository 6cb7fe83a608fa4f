//! What a status, an Event or a command says to do, works when it is done as written.

use std::process::Command;

use lab::{Api, ControlPlane, kind, secret_text, until};
use serde_json::json;

use crate::support::applications::{await_forecast, deploy};
use crate::support::desk::{Desk, installed};
use crate::support::registrations::{assert_says, edit, register};
use crate::support::remedies::{commands, run};
use crate::support::removals::{self, add, await_hold, await_settled, delete, with_grace};
use crate::support::stage::{Stage, binary, made_up_kubeconfig, token_secrets};

const PROTECTED: &str = "clusterwarden.io/protected";

#[track_caller]
fn follow(user: &Api, message: &str) {
    let commands = commands(message);
    assert!(!commands.is_empty(), "there is no command in: {message}");
    commands.iter().for_each(|command| run(user, command));
}

#[test]
fn each_held_removal_can_be_let_go() {
    let stage = Stage::new();
    let mut policy = with_grace("1s");
    policy["registration"]["removal"]["budget"] = json!({"count": 0, "percent": 0});
    policy["protected"] = json!({"selectors": [{"matchLabels": {"env": "prod"}}]});
    let _warden = stage.serve(policy);
    let free = json!({"purpose": "ci"});
    add(&stage, &["budget", "by-rm"], &json!({}));
    add(&stage, &["paused"], &free);
    add(&stage, &["by-selector"], &json!({"env": "prod", "purpose": "ci"}));
    for name in ["by-spec", "by-release"] {
        removals::register(
            &stage,
            name,
            json!({"labels": free, "annotations": {PROTECTED: "true"}}),
        );
        stage.delete(kind::REGISTRATION, &stage.team, name).ok();
    }
    stage.patch(kind::CAPI_CLUSTER, &stage.team, "paused", &json!({"spec": {"paused": true}})).ok();
    delete(&stage, &["budget", "by-rm", "paused", "by-selector"]);

    for name in ["by-spec", "by-selector", "budget", "paused"].map(|it| format!("cluster-{it}")) {
        follow(&stage, &stage.await_event(&stage.argocd, &name, "RemovalHeld"));
        stage.await_removal(&name);
    }
    for (name, hold, command) in [("by-release", "Protected", "release"), ("by-rm", "Budget", "rm")]
    {
        await_hold(&stage, name, hold);
        follow(&stage, &stage.cli(&[command, name]).stderr);
        stage.await_removal(&format!("cluster-{name}"));
    }
}

#[test]
fn each_held_change_can_be_let_through() {
    let stage = Stage::new();
    let mut policy = with_grace("1s");
    policy["registration"]["removal"]["budget"] = json!({"count": 0, "percent": 0});
    let _warden = stage.serve(policy);
    let await_server = |name: &str| {
        stage.await_secret(&format!("cluster-{name}"), |secret| {
            secret_text(secret, "server").contains("moved")
        })
    };

    removals::register(&stage, "by-spec", json!({"annotations": {PROTECTED: "true"}}));
    stage.put_secret("by-spec-kubeconfig", json!({"value": made_up_kubeconfig("moved-1", "t")}));
    follow(&stage, &stage.await_reason("by-spec", "ChangeHeld"));
    await_server("by-spec");

    add(&stage, &["by-hand"], &json!({}));
    let protect = json!({"metadata": {"annotations": {PROTECTED: "true"}}});
    stage.patch(kind::SECRET, &stage.argocd, "cluster-by-hand", &protect).ok();
    stage.add_capi("by-hand", json!({}), &made_up_kubeconfig("moved-2", "t"));
    follow(&stage, &stage.await_reason("capi-by-hand", "ChangeHeld"));
    await_server("by-hand");

    // Taking a Secret over is a change like any other, but the Secret has no record of ours yet.
    add(&stage, &["relabelled"], &json!({"env": "prod"}));
    let mut theirs = stage.cluster_secret("theirs");
    theirs["metadata"]["labels"]["env"] = json!("prod");
    stage.create(&theirs).ok();
    deploy(&stage, "addons", &["relabelled", "theirs"]);
    await_forecast(&stage, "cluster-theirs");
    stage.add_capi("relabelled", json!({"env": "dev"}), &made_up_kubeconfig("relabelled", "t"));
    register(
        &stage,
        "theirs",
        &made_up_kubeconfig("theirs", "t"),
        json!({"labels": {"env": "dev"}}),
    );
    let offer = commands(&stage.await_reason("theirs", "Conflict")).remove(0);
    let mut adopt = Command::new(binary());
    adopt.args(offer.split(' ').skip(1)).arg("--timeout=1s").env("KUBECONFIG", stage.kubeconfig());
    assert!(lab::run(adopt, "").stderr.contains("the offer stands"));
    for (registration, name) in [("capi-relabelled", "relabelled"), ("theirs", "theirs")] {
        follow(&stage, &stage.await_reason(registration, "ChangeHeld"));
        stage.await_secret(&format!("cluster-{name}"), |it| {
            it["metadata"]["labels"]["env"] == "dev"
        });
    }
}

#[test]
fn each_clash_can_be_resolved() {
    let stage = Stage::new();
    let _warden = stage.serve(with_grace("1s"));
    stage.create(&stage.cluster_secret("theirs")).ok();
    register(&stage, "edge", &made_up_kubeconfig("theirs", "t"), json!({}));
    follow(&stage, &stage.await_reason("edge", "Duplicate"));
    stage.await_reason("edge", "Registered");

    // `adopt` would refuse a generated Secret, so it is not advised for one.
    register(&stage, "twin", &made_up_kubeconfig("theirs", "t"), json!({}));
    let message = stage.await_reason("twin", "Duplicate");
    assert!(message.contains(&format!("{}/edge", stage.team)), "{message}");
    assert_eq!(commands(&message), [""; 0]);

    register(&stage, "theirs", &made_up_kubeconfig("other", "t"), json!({}));
    assert_says(&stage, "theirs", "Conflict", "set spec.name");
    edit(&stage, "theirs", json!({"name": "other"}));
    await_settled(&stage, "other");

    edit(&stage, "theirs", json!({"name": "renamed"}));
    follow(&stage, &stage.await_reason("theirs", "Registered"));
    await_settled(&stage, "renamed");
}

#[test]
fn each_token_that_we_could_not_revoke_can_be_revoked_by_hand() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({}));
    let desk = Desk::new(&stage, &cluster);
    desk.run("add edge --namespaces default").ok();
    let kubeconfig = cluster.kubeconfig_text().replace("127.0.0.1", "localhost");
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]);
    register(&stage, "made", &kubeconfig, json!({"rules": rules, "tokenTTL": "1h"}));
    await_settled(&stage, "made");
    assert_eq!(token_secrets(&cluster).len(), 2);

    cluster.stop_apiserver();
    let removed = desk.run("rm edge --yes");
    assert_eq!(removed.code, 0);
    stage.delete(kind::REGISTRATION, &stage.team, "made").ok();
    let note = stage.await_event(&stage.team, "made", "NotRevoked");
    cluster.start_apiserver();
    for message in [removed.stderr, note] {
        follow(cluster.admin(), &message);
    }
    until("nothing is left", || installed(&cluster).is_empty());
}
