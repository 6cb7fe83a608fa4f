//! Replicas come and go, and admission carries on.

use std::net::TcpStream;
use std::time::Instant;

use lab::{Hub, Warden, eventually, kind, until};
use serde_json::json;

use crate::support::stage::{ACCOUNT, Stage, copying, made_up_kubeconfig, rule_ids};
use crate::support::traffic::Traffic;
use crate::support::wire::{self, Wire, ca_bundle, dial, read_to_close, readiness};

fn leads(warden: &Warden) -> bool {
    warden.metric("clusterwarden_leader") == Some(1.0)
}

fn leader_first([one, other]: [Warden; 2]) -> [Warden; 2] {
    until("a replica leads", || leads(&one) || leads(&other));
    if leads(&one) { [one, other] } else { [other, one] }
}

fn holder(stage: &Stage) -> Option<String> {
    let lease = stage.get(kind::LEASE, "clusterwarden", "clusterwarden")?;
    Some(lease["spec"]["holderIdentity"].as_str()?.to_owned())
}

#[test]
fn admission_outlasts_a_reload_a_roll_out_a_crash_and_an_api_server_restart() {
    let stage = Stage::on(Hub::fresh());
    let serve = || stage.serve(copying());
    let old = [serve(), serve()];
    Traffic::during(&stage, |traffic| {
        traffic.reaches(&old.each_ref());
        let reload = || {
            let mut policy = copying();
            policy["labels"] = json!({"defaults": {"tier": "standard"}});
            old.iter().for_each(|replica| stage.reload(replica, policy.clone()));
            let stamped = stage.dry_run(&stage.cluster_secret("stamped")).ok();
            assert_eq!(stamped["metadata"]["labels"]["tier"], "standard");
        };
        traffic.phase("Policy reload", reload).assert_flawless();

        let mut new = Vec::new();
        let roll_out = || {
            for replica in &old {
                new.push(serve());
                assert!(replica.terminate().success());
            }
        };
        traffic.phase("Rolling restart", roll_out).assert_flawless();

        let [leader, follower] = leader_first([new.remove(0), new.remove(0)]);
        traffic.reaches(&[&leader]);
        let killed = Instant::now();
        let crash = traffic.phase("SIGKILL of the leader", || leader.kill());
        // A connection carries one call at a time, so each can lose one at most.
        let connections = stage.hub.router().connections_to(leader.webhook_port());
        assert!(crash.failed.len() <= connections && crash.wrong.is_empty(), "{crash:#?}");
        let fail_over = || {
            stage.add_capi("alpha", json!({}), &made_up_kubeconfig("alpha", "token"));
            stage.await_secret("cluster-alpha", |_| true);
            println!("reconciling resumed {:.1?} after SIGKILL", killed.elapsed());
        };
        traffic.phase("Until reconciling resumes", fail_over).assert_flawless();

        let (replacement, bundle) = (serve(), ca_bundle(&stage));
        let stale = format!(r#"clusterwarden_index_stale{{argocd="{}"}}"#, stage.argocd);
        let restart = traffic.phase("API server restart", || {
            stage.hub.stop_apiserver();
            until("the index is said to be stale", || follower.metric(&stale) == Some(1.0));
            let wire = Wire::open(&follower, &bundle).unwrap();
            let verdict = wire.validate(&stage.cluster_secret("beta"));
            assert_eq!(verdict["allowed"], true);
            assert!(verdict["warnings"][0].as_str().unwrap().contains("may be out of date"));
            assert!(follower.is_ready() && replacement.is_ready());
            stage.hub.start_apiserver();
            for replica in [&follower, &replacement] {
                until("the index is current", || replica.metric(&stale) == Some(0.0));
            }
        });
        assert!(restart.failed.is_empty() && restart.wrong.is_empty(), "{restart:#?}");
        let resume = || {
            stage.add_capi("gamma", json!({}), &made_up_kubeconfig("gamma", "token"));
            stage.await_secret("cluster-gamma", |_| true);
        };
        traffic.phase("After the API server is back", resume).assert_flawless();
    });
}

#[test]
fn a_leader_that_cannot_renew_stops_before_another_starts() {
    let stage = Stage::new();
    let [leader, follower] = leader_first([stage.serve(json!({})), stage.serve(json!({}))]);
    let refusal = format!(
        "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: no-renewal}}
spec:
  matchConstraints:
    resourceRules:
      - {{apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [leases]}}
  validations:
    - expression: object.spec.?holderIdentity.orValue('') != '{}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: no-renewal}}
spec: {{policyName: no-renewal, validationActions: [Deny]}}
",
        holder(&stage).unwrap()
    );
    stage.kubectl(&["create", "-f", "-"], &refusal).ok();
    until("the follower leads", || leads(&follower));
    assert!(!leads(&leader));
    let logged = |warden: &Warden, message: &str| -> jiff::Timestamp {
        let log = warden.log();
        let line = log.lines().rfind(|line| line.contains(message)).unwrap();
        lab::yaml(line)["timestamp"].as_str().unwrap().parse().unwrap()
    };
    assert!(logged(&leader, "stopped leading") < logged(&follower, "is now leading"));
    assert!(leader.is_ready());
    stage.kubectl(&["delete", "-f", "-"], &refusal).ok();
}

#[test]
fn a_leader_renews_without_reading_and_outlasts_an_edit_or_deletion_of_its_lease() {
    let stage = Stage::new();
    let leader = stage.serve(json!({}));
    until("it leads", || leads(&leader));
    let count = |verb: &str| {
        let all = stage.hub.requests_by(ACCOUNT).into_iter();
        all.filter(|it| it.resource == "leases" && it.verb == verb && it.code == 200).count()
    };
    let await_renewals = || {
        let before = count("update");
        until("it has renewed twice", || count("update") >= before + 2);
    };
    await_renewals();
    let reads = count("get");
    await_renewals();
    assert_eq!(count("get"), reads);

    let label = json!({"metadata": {"labels": {"team": "platform"}}});
    stage.patch(kind::LEASE, "clusterwarden", "clusterwarden", &label).ok();
    await_renewals();
    let lease = stage.get(kind::LEASE, "clusterwarden", "clusterwarden").unwrap();
    assert_eq!(lease["metadata"]["labels"]["team"], "platform");

    let standby = stage.serve(json!({}));
    await_renewals();
    stage.delete(kind::LEASE, "clusterwarden", "clusterwarden").ok();
    await_renewals();
    assert!(!standby.log().contains("is now leading"));
    assert!(leads(&leader) && !leader.log().contains("stopped leading"));
}

#[test]
fn sigterm_turns_unready_frees_the_lease_and_goes_on_serving() {
    let stage = Stage::new();
    let warden = stage.serve_with(json!({}), &["--shutdown-delay=10m"]);
    eventually("it leads", || holder(&stage));
    warden.process().signal("TERM");
    until("it is unready", || readiness(&warden).ends_with("shutting down\n"));
    until("the lease is free", || holder(&stage).is_none());
    assert!(!leads(&warden));
    let wire = Wire::open(&warden, &ca_bundle(&stage)).unwrap();
    assert_eq!(wire.validate(&stage.cluster_secret("alpha"))["allowed"], true);
}

#[test]
fn a_review_under_way_is_answered_before_the_exit() {
    let stage = Stage::new();
    let warden = stage.serve_with(json!({}), &["--shutdown-delay=0s"]);
    let body = wire::review(&stage.cluster_secret("alpha"));
    let mut wire = Wire::open(&warden, &ca_bundle(&stage)).unwrap();
    wire.begin(body.len());
    warden.process().signal("TERM");
    until("it stops listening", || {
        TcpStream::connect(("127.0.0.1", warden.webhook_port())).is_err()
    });
    assert_eq!(wire.finish(&body)["allowed"], true);
    assert!(warden.process().wait_exit().success());
}

#[test]
fn stalled_clients_are_cut_off_and_starve_nobody() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let bundle = ca_bundle(&stage);
    let open = || Wire::open(&warden, &bundle).unwrap();

    // More than each port's cap, and none of them ever sends a byte.
    let silent = [(warden.webhook_port(), 520), (warden.metrics_port(), 70)];
    let silent: Vec<_> =
        silent.into_iter().flat_map(|(port, count)| (0..count).map(move |_| dial(port))).collect();
    let (mut in_headers, mut in_body, mut huge_headers) = (open(), open(), open());
    in_headers.send("POST /validate HTTP/1.1\r\nHost: ");
    in_body.begin(100);
    huge_headers.send(&format!("POST /validate HTTP/1.1\r\nPadding: {}", "x".repeat(64 << 10)));

    assert!(readiness(&warden).ends_with("ok\n"));
    stage.create(&stage.cluster_secret("alpha")).ok();

    assert!(read_to_close(huge_headers.0).starts_with("HTTP/1.1 431"));
    assert!(read_to_close(in_body.0).starts_with("HTTP/1.1 408"));
    silent.into_iter().for_each(|stream| assert_eq!(read_to_close(stream), ""));
    assert_eq!(read_to_close(in_headers.0), "");
}

#[test]
fn with_every_replica_down_only_writes_of_cluster_secrets_wait() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let mut broken = stage.cluster_secret("broken");
    broken["stringData"]["config"] = json!("{");
    assert!(rule_ids(stage.create(&broken).message()).contains("config-syntax"));
    stage.create(&stage.cluster_secret("alpha")).ok();
    warden.kill();

    let note = json!({"metadata": {"annotations": {"note": "edited"}}});
    for blocked in [
        stage.create(&stage.cluster_secret("beta")),
        stage.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &note),
    ] {
        assert!(blocked.message().contains("failed calling webhook"), "{}", blocked.message());
    }
    stage.put_secret("ordinary", json!({"password": "anything"}));
    stage.delete(kind::SECRET, &stage.argocd, "cluster-alpha").ok();
    let rescuer = stage.hub.as_user("sam", &["system:masters", "clusterwarden:break-glass"]);
    rescuer.create(&broken).ok();
    stage.delete(kind::NAMESPACE, "", &stage.argocd).ok();
    stage.await_removal("cluster-broken");
}
