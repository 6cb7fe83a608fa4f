//! Memory follows the number of clusters, not what a cluster or an Application chooses to hold.

use lab::{Authority, Hub, Warden, until};
use serde_json::json;

use crate::support::applications::{application_set, await_forecast, deploy};
use crate::support::peers::always_listing;
use crate::support::registrations::{assert_says, register};
use crate::support::stage::{Stage, base64, kubeconfig};

/// By how much the peak has passed `before`. The tests' binary is larger than a release's, so only
/// growth is compared.
#[track_caller]
fn assert_growth_below(warden: &Warden, before_kib: u64, limit_mib: u64) {
    let growth_mib = warden.process().peak_rss_kib().saturating_sub(before_kib) >> 10;
    println!("the peak grew by {growth_mib} MiB from {} MiB", before_kib >> 10);
    assert!(growth_mib < limit_mib, "the peak grew by {growth_mib} MiB");
}

fn add_secret(stage: &Stage, name: &str, server: &str, authority: &Authority) {
    let config =
        json!({"bearerToken": "token", "tlsClientConfig": {"caData": base64(authority.pem())}});
    let mut secret = stage.cluster_secret(name);
    secret["stringData"]["server"] = json!(format!("{server}/{name}"));
    secret["stringData"]["config"] = json!(config.to_string());
    stage.create(&secret).ok();
}

fn count(warden: &Warden, stage: &Stage, state: &str) -> f64 {
    let labels = format!(r#"argocd="{}",state="{state}""#, stage.argocd);
    warden.metric(&format!("clusterwarden_cluster_connections{{{labels}}}")).unwrap_or_default()
}

#[test]
fn clusters_that_send_too_much_or_stall_take_little() {
    let (stage, authority) = (Stage::new(), Authority::new());
    let warden = stage.serve(json!({"probe": {"enabled": true}}));
    let before = warden.process().peak_rss_kib();
    let list = |objects: usize| format!(r#"{{"items":[{}{{}}]}}"#, r#"{"a":0},"#.repeat(objects));
    let peers = [
        ("flood", 80, always_listing(&authority, &" ".repeat(4_000_000), 1)),
        ("under", 80, always_listing(&authority, &" ".repeat(1_000_000), 1)),
        ("dense", 1, always_listing(&authority, &list(440_000), 0)),
    ];
    for (name, clusters, server) in &peers {
        (0..*clusters).for_each(|n| add_secret(&stage, &format!("{name}{n}"), server, &authority));
    }
    let cluster =
        json!({"server": peers[2].2, "certificate-authority-data": base64(authority.pem())});
    register(&stage, "minted", &kubeconfig(cluster, json!({"token": "token"})), json!({}));
    register(&stage, "sound", &lab::workload().kubeconfig_text(), json!({}));
    stage.await_reason("sound", "Registered");
    until("every cluster has been probed", || {
        count(&warden, &stage, "BadResponse") + count(&warden, &stage, "Timeout") == 161.0
    });
    until("the sound cluster is connected", || count(&warden, &stage, "Connected") == 1.0);
    assert_says(&stage, "minted", "AccessFailed", "far larger than the request calls for");
    assert_growth_below(&warden, before, 60);
}

#[test]
fn large_applications_take_little() {
    let stage = Stage::on(Hub::fresh());
    let empty = stage.serve(json!({}));
    let mut secret = stage.cluster_secret("prod");
    secret["metadata"]["labels"]["env"] = json!("prod");
    stage.create(&secret).ok();
    let before = empty.process().peak_rss_kib();
    assert!(empty.terminate().success());
    let source =
        json!({"repoURL": "https://git.example", "helm": {"values": "x".repeat(494 << 10)}});
    for number in 0..100 {
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": format!("large-{number}"), "namespace": stage.argocd},
            "spec": {"project": "default", "source": source, "destination": {"name": "other"}},
        });
        stage.create(&application).ok();
    }
    // It is listed after all of them.
    deploy(&stage, "shop", &["prod"]);
    let warden = stage.serve(json!({}));
    await_forecast(&stage, "cluster-prod");
    assert_growth_below(&warden, before, 15);
}

#[test]
fn an_object_with_endless_values_is_passed_over() {
    let stage = Stage::on(Hub::fresh());
    let warden = stage.serve(json!({"registration": {"credentials": "Copy"}}));
    let before = warden.process().peak_rss_kib();
    let endless = json!(vec![json!({"a": 0}); 150_000]);
    let mut cluster = stage.capi_cluster("endless", json!({}));
    let variables = json!([{"name": "a", "value": endless}]);
    cluster["spec"]["topology"] =
        json!({"classRef": {"name": "a"}, "version": "v1.34.0", "variables": variables});
    let mut set = application_set(&stage, "endless");
    set["spec"]["generators"] = json!([{"list": {"elements": endless}}]);
    for (namespace, object) in [(&stage.team, cluster), (&stage.argocd, set)] {
        stage.create(&object).ok();
        assert!(stage.await_event(namespace, "endless", "Undecodable").contains("too many values"));
    }
    let source = json!({"source": {"capi": {"name": "endless"}}});
    stage.create(&stage.registration("endless", source)).ok();
    assert_says(&stage, "endless", "SourceInvalid", "too many values");
    assert_growth_below(&warden, before, 30);
}
