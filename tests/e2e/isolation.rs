//! One party's mistake stays theirs.

use lab::{Hub, Silent, eventually, kind, unique, until};
use serde_json::{Value, json};

use crate::support::registrations::{assert_says, edit, neighbour, register};
use crate::support::stage::{ACCOUNT, Stage, condition, copying, kubeconfig, made_up_kubeconfig};

const CRD: &str = "clusterregistrations.clusterwarden.io";
const SHARD: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/shard";

/// Returns the schema that `spec.shard` had.
fn set_shard_schema(stage: &Stage, schema: Value) -> Value {
    let mut crd = stage.get(kind::CRD, "", CRD).unwrap();
    let before = std::mem::replace(crd.pointer_mut(SHARD).unwrap(), schema);
    stage.replace(&crd).ok();
    before
}

fn with_shard(stage: &Stage, shard: i64) -> Value {
    stage.registration("odd", json!({"source": {"secret": {"name": "odd"}}, "shard": shard}))
}

/// Deeper than any JSON parser with a stack should follow.
fn deeply_nested() -> String {
    r#"{"a":"#.repeat(300) + "1" + &"}".repeat(300)
}

#[test]
fn the_crd_refuses_values_that_could_never_work() {
    let stage = Stage::new();
    let long = "a".repeat(3000);
    for (field, value) in [
        ("shard", json!(-4)),
        ("shard", json!(3_000_000_000_u64)),
        ("server", json!(long)),
        ("namespaces", json!([long])),
        ("instances", json!(vec!["a"; 101])),
        ("labels", json!({"a": long})),
        ("rules", json!([{"verbs": ["get"], "resourceNames": vec!["a"; 1001]}])),
    ] {
        let spec = json!({"source": {"secret": {"name": "a"}}, field: value});
        let reply = stage.dry_run(&stage.registration("a", spec));
        assert_eq!(reply.code, 422, "{field}");
        assert!(reply.message().contains(&format!("spec.{field}")), "{}", reply.message());
    }
}

#[test]
fn a_stored_registration_that_cannot_be_decoded_says_so_and_stops_no_other() {
    let stage = Stage::on(Hub::fresh());
    let warden = stage.serve(copying());
    register(&stage, "odd", &made_up_kubeconfig("odd", "token"), json!({}));
    stage.await_reason("odd", "Registered");
    assert!(warden.terminate().success());
    let bounded = set_shard_schema(&stage, json!({"type": "integer"}));
    until("the old schema applies", || stage.apply(&with_shard(&stage, 3_000_000_000)).is_ok());
    set_shard_schema(&stage, bounded);
    let mut another = with_shard(&stage, -4);
    another["metadata"]["name"] = json!("another");
    until("the bounds apply", || stage.dry_run(&another).code == 422);

    let _warden = stage.serve(copying());
    assert_says(&stage, "odd", "SpecInvalid", "spec.shard is out of range");
    assert!(stage.await_event(&stage.team, "odd", "SpecInvalid").contains("spec.shard"));
    register(&stage, "sound", &made_up_kubeconfig("sound", "token"), json!({}));
    stage.await_reason("sound", "Registered");
    stage.delete(kind::REGISTRATION, &stage.team, "sound").ok();
    stage.await_removal("cluster-sound");
    assert!(stage.secret("cluster-odd").is_some());

    edit(&stage, "odd", json!({"project": "edited"}));
    assert_says(&stage, "odd", "SpecInvalid", "spec.shard");
    edit(&stage, "odd", json!({"project": null, "shard": 3}));
    stage.await_reason("odd", "Registered");
    assert_eq!(lab::secret_text(&stage.secret("cluster-odd").unwrap(), "shard"), "3");
}

#[test]
fn a_source_or_a_set_that_cannot_be_decoded_gets_an_event_and_stops_no_other() {
    let stage = Stage::on(Hub::fresh());
    let mut cluster = stage.capi_cluster("deep", json!({}));
    cluster["spec"]["topology"] = json!({"classRef": {"name": "c"}, "version": "v1.34.0", "variables": [{"name": "v", "value": "DEEP"}]});
    let mut set = crate::support::applications::application_set(&stage, "deep");
    set["spec"]["generators"] = json!([{"list": {"elements": ["DEEP"]}}]);
    for object in [cluster, set] {
        let manifest = object.to_string().replace(r#""DEEP""#, &deeply_nested());
        stage.kubectl(&["create", "--validate=false", "-f", "-"], &manifest).ok();
    }
    let _warden = stage.serve(copying());
    assert!(stage.await_event(&stage.team, "deep", "Undecodable").contains("nested too deeply"));
    assert!(stage.await_event(&stage.argocd, "deep", "Undecodable").contains("spec.generators"));
    stage.add_capi("sound", json!({"env": "prod"}), &made_up_kubeconfig("sound", "token"));
    stage.await_secret("cluster-sound", |_| true);
    crate::support::applications::deploy(&stage, "shop", &["sound"]);
    crate::support::applications::await_forecast(&stage, "cluster-sound");
}

#[test]
fn a_registration_starts_no_watch_that_it_may_not_and_none_that_outlives_it() {
    let stage = Stage::on(Hub::fresh());
    let outsider = neighbour(&stage, unique("outsider"));
    let tenants = json!([{"namespaces": [stage.team]}]);
    let warden = stage.serve(json!({"tenants": tenants}));
    let name = |on: &Stage, name: &str, api_version: &str, kind: &str| {
        let source = json!({"crossplane": {"apiVersion": api_version, "kind": kind, "name": "a"}});
        on.create(&on.registration(name, json!({"source": source}))).ok();
    };
    name(&stage, "made-up", "cluster.x-k8s.io/v1beta1", "MadeUp");
    assert_says(&stage, "made-up", "SpecInvalid", "sources.crossplane.kinds");
    name(&outsider, "aks", "containerservice.azure.upbound.io/v1beta1", "KubernetesCluster");
    outsider.await_reason("aks", "TenantRefused");

    name(&stage, "eks", kind::EKS_CLUSTER_AUTH.api_version, "ClusterAuth");
    stage.await_reason("eks", "SourceNotFound");
    let watches = || {
        let requests = stage.hub.requests_by(ACCOUNT).into_iter();
        requests.filter(|it| it.verb == "watch" && it.resource == "clusterauths").count()
    };
    until("the kind is watched", || watches() > 0);
    stage.delete(kind::REGISTRATION, &stage.team, "eks").ok();
    until("the watch is stopped", || warden.log().contains("no longer in use"));
    let log = warden.log();
    assert!(!log.contains(r#""kind":"MadeUp""#) && !log.contains(r#""kind":"KubernetesCluster""#));
}

#[test]
fn a_namespace_of_clusters_that_hang_delays_no_other() {
    const SLOW: usize = 1000;
    let stage = Stage::on(Hub::fresh());
    let slow = neighbour(&stage, unique("slow"));
    let silent = Silent::start();
    let authority = crate::support::stage::base64(lab::workload().ca_pem());
    for number in 0..SLOW {
        let server = format!("{}/{number}", silent.url());
        let cluster = json!({"server": server, "certificate-authority-data": authority});
        let config = kubeconfig(cluster, json!({"token": "token"}));
        register(&slow, &format!("c{number}"), &config, json!({}));
    }
    let warden = stage.serve(json!({"probe": {"enabled": true}}));
    let unreachable = r#"clusterwarden_registrations{reason="ClusterUnreachable"}"#;
    until("the slow namespace has work under way", || silent.connections() >= 200);

    register(&stage, "quick", &lab::workload().kubeconfig_text(), json!({}));
    eventually("the other namespace's cluster is connected", || {
        let found = stage.get(kind::REGISTRATION, &stage.team, "quick")?;
        (condition(&found, "Connected")?["status"] == "True").then_some(())
    });
    // In one queue, it would have started only once most of them had timed out.
    let timed_out = warden.metric(unreachable).unwrap_or_default();
    assert!(timed_out <= 256.0, "{timed_out}");
}

#[test]
fn an_instance_that_we_may_not_read_stops_neither_readiness_nor_the_audit_of_another() {
    let stage = Stage::on(Hub::fresh());
    let mut plaintext = stage.cluster_secret("old");
    plaintext["stringData"]["server"] = json!("http://old.example");
    stage
        .hub
        .as_user("on-call", &["clusterwarden:break-glass", "system:masters"])
        .create(&plaintext)
        .ok();
    let instances = json!([{"namespace": stage.argocd}]);
    stage
        .hub
        .grant(&json!({"watchNamespaces": [stage.argocd], "policy": {"instances": instances}}));
    let us = stage.hub.as_service_account("clusterwarden", "clusterwarden");
    until("we are refused", || {
        us.request("GET", &kind::SECRET.collection("typo"), None).code == 403
    });

    let policy = json!({"instances": [{"namespace": "typo"}, {"namespace": stage.argocd}]});
    let warden = stage.serve_with(policy, &["--watch-namespaces", &stage.argocd]);
    stage.create(&stage.cluster_secret("new")).ok();
    assert!(
        stage.await_event(&stage.argocd, "cluster-old", "Findings").contains("[server-plaintext]")
    );
    assert_eq!(warden.metric(r#"clusterwarden_index_stale{argocd="typo"}"#), Some(1.0));
}
