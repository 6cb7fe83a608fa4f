//! What has gone silent is noticed, said, and replaced.

use std::process::Command;

use lab::{Crd, Hub, Relay, Scratch, Warden, until};
use serde_json::json;

use crate::support::stage::{Stage, binary, copying, made_up_kubeconfig, rule_ids};
use crate::support::wire::{Wire, liveness};

fn serve_through(relay: &Relay, stage: &Stage, scratch: &Scratch) -> Warden {
    let direct = stage.hub.as_service_account("clusterwarden", "clusterwarden").kubeconfig_text();
    let path = scratch.write("kubeconfig", direct.replace(&stage.hub.url(), &relay.url()));
    let env = [("KUBECONFIG", path.to_str().unwrap())];
    stage.hub.serve_with_env(binary(), &stage.policy(copying()), &env)
}

fn is_stale(warden: &Warden, stage: &Stage) -> bool {
    let series = format!(r#"clusterwarden_index_stale{{argocd="{}"}}"#, stage.argocd);
    warden.metric(&series) == Some(1.0)
}

#[test]
fn connections_that_go_silent_are_replaced() {
    let (stage, scratch) = (Stage::new(), Scratch::new());
    let relay = Relay::to(&stage.hub.url());
    let warden = serve_through(&relay, &stage, &scratch);
    stage.add_capi("before", json!({}), &made_up_kubeconfig("before", "token"));
    stage.await_reason("capi-before", "Registered");

    relay.lose_open_connections();
    stage.create(&stage.cluster_secret("unseen")).ok();
    stage.add_capi("after", json!({}), &made_up_kubeconfig("after", "token"));
    // Each wait gives up after the 60 s in which a watch must be replaced.
    until("the silence is noticed", || is_stale(&warden, &stage));
    stage.await_secret("cluster-after", |_| true);
    until("the index is current", || !is_stale(&warden, &stage));
    let mut twin = stage.cluster_secret("unseen");
    twin["metadata"]["name"] = json!("twin");
    assert!(rule_ids(stage.dry_run(&twin).message()).contains("duplicate-server"));
}

#[test]
fn the_index_stays_stale_for_as_long_as_the_hub_hangs() {
    let (stage, scratch) = (Stage::new(), Scratch::new());
    let relay = Relay::to(&stage.hub.url());
    let warden = serve_through(&relay, &stage, &scratch);
    relay.hang();
    until("the silence is noticed", || is_stale(&warden, &stage));
    // An attempt to reach the Lease fails every four seconds.
    let failures = || warden.log().matches("cannot reach the lease").count();
    let enough = failures() + 9;
    until("more than one call's deadline has passed", || {
        assert!(is_stale(&warden, &stage));
        failures() >= enough
    });
    assert!(liveness(&warden).starts_with("HTTP/1.1 200"), "a restart would not help");
    relay.lose_open_connections();
    until("the index is current", || !is_stale(&warden, &stage));
}

#[test]
fn a_stuck_thread_fails_the_liveness_probe_while_the_webhook_answers() {
    let (stage, scratch) = (Stage::new(), Scratch::new());
    let providers = scratch.write("providers.json", r#"{"providers": []}"#);
    let warden = stage
        .serve_with(json!({}), &["--clusterprofile-provider-file", providers.to_str().unwrap()]);
    assert!(liveness(&warden).starts_with("HTTP/1.1 200"));
    // Opening a pipe blocks, as opening a file on a volume that hangs does.
    let pipe = providers.with_extension("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::fs::rename(pipe, providers).unwrap();
    until("the probe fails", || liveness(&warden).ends_with("is stuck\n"));
    assert!(liveness(&warden).starts_with("HTTP/1.1 503"));
    let verdict = Wire::trusted(&warden, &stage).validate(&stage.cluster_secret("alpha"));
    assert_eq!(verdict["allowed"], true);
}

#[test]
fn a_discovery_error_is_logged_and_does_not_keep_a_replica_unready() {
    let stage = Stage::on(Hub::fresh_with(Crd::SOURCES));
    let broken = json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1alpha1.argoproj.io"},
        "spec": {
            "group": "argoproj.io",
            "version": "v1alpha1",
            "service": {"namespace": "default", "name": "absent"},
            "groupPriorityMinimum": 1000,
            "versionPriority": 1,
        },
    });
    stage.kubectl(&["create", "-f", "-"], &broken.to_string()).ok();
    until("discovery fails", || {
        stage.request("GET", "/apis/argoproj.io/v1alpha1", None).code == 503
    });
    let warden = stage.serve(json!({}));
    let log = warden.log();
    let warning = log.lines().find(|line| line.contains("whether a kind is served")).unwrap();
    assert!(warning.contains("WARN") && warning.contains("argoproj.io"), "{warning}");
    stage.create(&stage.cluster_secret("alpha")).ok();
}
