//! From one object to Argo CD and back.

use lab::{Google, GoogleMethod as Method, Scratch, kind, secret_text, until};
use serde_json::{Value, json};

use super::Project;
use crate::support::removals::await_hold;
use crate::support::stage::config_of;

/// How Argo CD's own reader would connect. It neither connects nor runs the plugin.
pub fn as_argo_cd_reads(project: &Project, server: &str) -> Value {
    let scratch = Scratch::new();
    let written = scratch.path().join("kubeconfig");
    let mut argocd = lab::tool("argocd");
    argocd.env_clear().env("HOME", scratch.path()).env("PATH", scratch.path());
    argocd.args(["admin", "cluster", "kubeconfig", server]).arg(&written);
    argocd.args(["-n", &project.argocd, "--kubeconfig"]).arg(project.kubeconfig());
    lab::run(argocd, "").ok();
    let file = lab::yaml(&std::fs::read_to_string(written).unwrap());
    let exec = &file["users"][0]["user"]["exec"];
    assert_eq!((&exec["command"], &exec["args"]), (&json!("argocd-k8s-auth"), &json!(["gcp"])));
    file["clusters"][0]["cluster"].clone()
}

pub fn example(project: &Project) -> String {
    let path = lab::repository().join("manifests/examples/gke.yaml");
    let example = std::fs::read_to_string(path).unwrap();
    example.replace("fleet", &project.team).replace("my-project", Google::PROJECT)
}

#[track_caller]
pub fn await_nothing_left(project: &Project) {
    project.await_gone("shop");
    assert_eq!((project.google.clusters(), project.secret("cluster-shop")), (vec![], None));
    until("what it owned has been collected", || {
        project.get(kind::SECRET, &project.team, "shop-connection").is_none()
            && project.list(kind::REGISTRATION, &project.team).is_empty()
    });
}

#[test]
fn one_apply_ends_in_argo_cd_and_one_delete_leaves_nothing() {
    let project = Project::new();
    let (_warden, controller) = (project.serve(json!({})), project.controller(&[]));
    project.delete(kind::GCP_PROVIDER, &project.team, "prod").ok();
    project.google.hold_operations(true);
    project.kubectl(&["apply", "-f", "-"], &example(&project)).ok();
    project.says("shop", "Creating", "creating gke-");
    project.await_reason("gke-shop", "SourceNotReady");
    project.google.hold_operations(false);

    let name = project.await_running("shop");
    let object = project.cluster("shop").unwrap();
    assert_eq!(name, format!("gke-{}", object["metadata"]["uid"].as_str().unwrap()));
    assert_eq!(object["status"]["state"], "RUNNING");
    let connection = project.get(kind::SECRET, &project.team, "shop-connection").unwrap();
    assert_eq!(connection["metadata"]["ownerReferences"][0]["uid"], object["metadata"]["uid"]);
    assert!(secret_text(&connection, "clusterCA").starts_with("-----BEGIN CERTIFICATE-----"));
    let server = format!("https://{}", secret_text(&connection, "endpoint"));
    assert!(server.ends_with(".europe-west1.gke.goog"), "{server}");
    let secret = project.await_secret("cluster-shop", |_| true);
    assert_eq!(secret["metadata"]["labels"]["env"], "prod");
    // The DNS endpoint has a public certificate.
    assert_eq!(as_argo_cd_reads(&project, &server), json!({"server": server}));

    project.delete(kind::SECRET, &project.team, "shop-connection").ok();
    until("the connection Secret is back", || {
        project.get(kind::SECRET, &project.team, "shop-connection").is_some()
    });
    let metrics = controller.metrics();
    for series in [
        "clusterwarden_leader 0",
        "clusterwarden_gke_leader 1",
        &format!(
            r#"clusterwarden_gke_cluster{{object="{}/shop",reason="Running"}} 1"#,
            project.team
        ),
        r#"clusterwarden_gke_requests_total{method="create_cluster",result="OK"} 1"#,
    ] {
        assert!(metrics.lines().any(|line| line == series), "{series} in {metrics}");
    }
    project.assert_no_leak(&controller);

    // This deletes the provider first.
    project.kubectl(&["delete", "--wait=false", "-f", "-"], &example(&project)).ok();
    await_nothing_left(&project);
    project.await_event(&project.team, "shop", "Deleted");
    assert_eq!((project.google.created(), project.google.count(Method::Delete)), (1, 1));
    until("its series has ended", || !controller.metrics().contains("/shop"));
    controller.process.signal("TERM");
    assert!(controller.process.wait_exit().success());
}

#[test]
fn a_cluster_is_destroyed_only_once_it_has_left_argo_cd() {
    let project = Project::new();
    let (warden, _controller) = (project.serve(json!({})), project.controller(&[]));
    let at_ip = json!({"authorizedNetworks": ["203.0.113.0/24"]});
    for name in ["refused", "protected", "by-hand"] {
        project.add(name, at_ip.clone());
    }
    let names = ["refused", "protected", "by-hand"].map(|name| project.await_running(name));
    let server = |name| {
        format!(
            "https://{}",
            project.cluster(name).unwrap()["status"]["endpoint"].as_str().unwrap()
        )
    };

    // Its DNS endpoint is listed but closed, and its address is not approved.
    let message = project.await_reason("gke-refused", "CloudRefused");
    assert!(message.contains(&server("refused")) && message.contains("127.0.1."), "{message}");
    project.remove("refused");
    project.await_gone("refused");
    assert_eq!(project.in_google(&names[0]), None);

    project.reload(&warden, json!({"registration": {"cloud": {"servers": [server("protected")]}}}));
    let secret = project.await_secret("cluster-protected", |_| true);
    assert!(config_of(&secret)["tlsClientConfig"]["caData"].is_string());
    assert!(
        as_argo_cd_reads(&project, &server("protected"))["certificate-authority-data"].is_string()
    );
    let protect = |value| {
        let patch = json!({"metadata": {"annotations": {"clusterwarden.io/protected": value}}});
        project.patch(kind::SECRET, &project.argocd, "cluster-protected", &patch).ok();
    };
    protect("true");
    let mut by_hand = project.cluster_secret("hand");
    by_hand["stringData"]["server"] = json!(server("by-hand"));
    project.create(&by_hand).ok();
    // The registration goes first, so it cannot be what is asked.
    let foreground = json!({"propagationPolicy": "Foreground"});
    project
        .request("DELETE", &kind::GKE_CLUSTER.path(&project.team, "protected"), Some(&foreground))
        .ok();
    project.remove("by-hand");
    await_hold(&project, "protected", "Protected");
    until("it says how to go on", || {
        project.await_condition("protected", "Ready", "StillRegistered").contains("protected=false")
    });
    project.says("by-hand", "StillRegistered", "cluster-hand has its address");
    assert_eq!(project.google.count(Method::Delete), 1);

    project.edit("by-hand", json!({"reclaimPolicy": "Retain"})).ok();
    project.await_gone("by-hand");
    protect("false");
    project.await_gone("protected");
    let left = project.google.clusters();
    assert_eq!(Vec::from_iter(left.iter().map(|it| &it["name"])), [&json!(names[2])]);
}

#[test]
fn another_objects_secret_holds_the_deletion_only_if_it_is_for_the_same_cluster() {
    let project = Project::new();
    let (_warden, _controller) = (project.serve(json!({})), project.controller(&[]));
    project.add("owner", json!({"clusterName": "shop", "reclaimPolicy": "Retain"}));
    project.await_running("owner");
    project.remove("owner");
    project.await_removal("cluster-owner");
    project.add(
        "import",
        json!({"autopilot": null, "reclaimPolicy": null, "existingCluster": "shop"}),
    );
    project.await_reason("gke-import", "Registered");

    project.add("twin", json!({"clusterName": "twin"}));
    project.await_running("twin");
    let endpoints = project.in_google("shop").unwrap()["controlPlaneEndpointsConfig"].take();
    project.google.edit("twin", &json!({"controlPlaneEndpointsConfig": endpoints}));
    project.remove("twin");
    project.await_gone("twin");

    project.add("owner", json!({"clusterName": "shop"}));
    project.await_running("owner");
    project.remove("owner");
    project.says("owner", "StillRegistered", "cluster-import has its address");
    project.remove("import");
    project.await_gone("owner");
    assert_eq!(project.google.clusters(), Vec::<Value>::new());
}
