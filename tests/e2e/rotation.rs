//! A rotation leaves one token, which works, however it ends.

use lab::{ControlPlane, Process, kind, until};
use serde_json::{Value, json};

use crate::support::desk::{Desk, assert_fails};
use crate::support::removals::{RECORD, await_settled, record, secret_of};
use crate::support::stage::{
    Stage, accepts, await_refusal, token_of, token_secret_of, token_secrets,
};

fn annotation(secret: &Value, name: &str) -> String {
    let value = &secret["metadata"]["annotations"][format!("clusterwarden.io/{name}")];
    value.as_str().unwrap_or_default().into()
}

#[test]
fn generated_and_added_clusters_rotate_together() {
    let (stage, edge) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({}));
    let desk = Desk::new(&stage, &edge);
    edge.admin().create_namespace("apps").ok();
    let elsewhere = edge.url().replace("127.0.0.1", "localhost");
    desk.run("add edge --name shared --label env=prod").ok();
    desk.run(&format!(
        "add edge --name scoped --label env=prod --namespaces apps --server {elsewhere}"
    ))
    .ok();
    stage.add_capi("generated", json!({"env": "prod"}), &lab::workload().kubeconfig_text());
    await_settled(&stage, "generated");
    let clusters = [("shared", &edge), ("scoped", &edge), ("generated", lab::workload())];
    let tokens = || clusters.map(|(name, _)| token_of(&secret_of(&stage, name)));
    let before = tokens();
    assert!(
        desk.run("rotate -l env=prod --dry-run").ok().ends_with("3 clusters rotated (dry run)\n")
    );
    assert_eq!(tokens(), before);

    let output = desk.run("rotate -l env=prod");
    assert!(before.iter().chain(&tokens()).all(|it| !format!("{output:?}").contains(it)));
    assert_eq!(output.ok().matches("the cluster refuses the old token").count(), 3);
    for (((name, cluster), old), new) in clusters.iter().zip(&before).zip(&tokens()) {
        assert!(!accepts(cluster, old) && accepts(cluster, new), "{name}");
        let secret = secret_of(&stage, name);
        assert!(
            annotation(&secret, "rotate").is_empty()
                && !annotation(&secret, "grant").contains("unused")
        );
    }
    assert_eq!(token_secrets(&edge).len(), 2);
    let scoped = edge.with_token(&tokens()[1]);
    let status = |namespace| scoped.request("GET", &kind::SECRET.collection(namespace), None).code;
    assert_eq!((status("apps"), status("default")), (200, 403));

    let suspend = json!({"spec": {"suspend": true}});
    stage.patch(kind::REGISTRATION, &stage.team, "capi-generated", &suspend).ok();
    stage.await_reason("capi-generated", "Suspended");
    assert_fails(desk.run("rotate generated --dry-run"), 1, "spec.suspend is set");
    desk.run("pause generated").ok();
    assert_fails(desk.run("rotate generated"), 1, "is paused");
}

#[test]
fn an_interrupted_rotation_revokes_its_token_and_a_killed_one_records_it() {
    let (stage, mut edge) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({}));
    let desk = Desk::new(&stage, &edge);
    desk.run("add edge").ok();
    let (token, own) = (token_of(&secret_of(&stage, "edge")), token_secrets(&edge));
    // No token Secret is filled in from here on, so the command waits with one made.
    edge.stop_controllers();
    for (signal, is_left) in [("INT", false), ("KILL", true)] {
        let rotation = Process::spawn("rotate", &mut desk.command("rotate edge"));
        until("a token Secret is made", || token_secrets(&edge) != own);
        rotation.signal(signal);
        assert!(!rotation.wait_exit().success());
        let secret = secret_of(&stage, "edge");
        assert_eq!(token_secrets(&edge) != own, is_left, "{signal}");
        assert_eq!(annotation(&secret, "grant").contains("unused"), is_left, "{signal}");
        assert!(token_of(&secret) == token && accepts(&edge, &token));
    }
    desk.run("rm edge --yes").ok();
    assert_eq!(token_secrets(&edge), [""; 0]);
}

#[test]
fn a_request_outlasts_an_outage_and_a_schedule_rotates_by_age() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let reconciler = stage.serve(json!({}));
    stage.put_secret("edge", json!({"value": workload.kubeconfig_text()}));
    let spec = json!({"source": {"secret": {"name": "edge"}}, "rotateEvery": "30d"});
    stage.create(&stage.registration("edge", spec)).ok();
    let first = token_of(&await_settled(&stage, "edge"));
    let patch = |annotations: Value| {
        let on_call =
            stage.hub.as_user("on-call", &["system:masters", "clusterwarden:break-glass"]);
        on_call
            .patch(
                kind::SECRET,
                &stage.argocd,
                "cluster-edge",
                &json!({"metadata": {"annotations": annotations}}),
            )
            .ok();
    };
    let await_successor = |old: &str| {
        let new = token_of(&stage.await_secret("cluster-edge", |it| token_of(it) != old));
        assert!(accepts(workload, &new));
        await_refusal(workload, old);
        new
    };

    reconciler.terminate();
    let glass = [
        "--as",
        "on-call",
        "--as-group",
        "system:masters",
        "--as-group",
        "clusterwarden:break-glass",
    ];
    assert_fails(
        stage.cli(&[&["rotate", "edge", "--wait", "1s"], &glass[..]].concat()),
        2,
        "the request to rotate it stands",
    );
    assert_eq!(annotation(&secret_of(&stage, "edge"), "rotate"), token_secret_of(&first));
    let _reconciler = stage.serve(json!({}));
    let second = await_successor(&first);

    let mut aged = record(&secret_of(&stage, "edge"));
    let almost = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(30 * 24 * 3600 - 2);
    aged["grant"]["minted"] = json!(almost);
    patch(json!({RECORD: aged.to_string()}));
    let third = await_successor(&second);
    assert_eq!(token_of(&secret_of(&stage, "edge")), third);

    stage
        .patch(kind::REGISTRATION, &stage.team, "edge", &json!({"spec": {"rotateEvery": "1m"}}))
        .ok();
    assert!(stage.await_reason("edge", "SpecInvalid").contains("spec.rotateEvery"));
}
