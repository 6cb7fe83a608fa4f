//! Two Secrets that want one server or name arrive together, and exactly one gets it.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use lab::{kind, secret_text, until};
use serde_json::{Value, json};

use crate::support::stage::{ACCOUNT, Stage, rule_ids};

const PAIRS: usize = 200;

/// The Secrets that hold claims.
fn claimants(stage: &Stage) -> Vec<String> {
    let leases = stage.list(kind::LEASE, "clusterwarden").into_iter();
    let claims = leases.filter(|lease| lease["metadata"]["name"] != "clusterwarden");
    claims.map(|claim| claim["spec"]["holderIdentity"].as_str().unwrap().to_owned()).collect()
}

/// Another Secret, with the same values for `keys`.
fn rival(stage: &Stage, name: &str, of: &Value, keys: &[&str]) -> Value {
    let mut rival = stage.cluster_secret(name);
    for &key in keys {
        rival["stringData"][key] = of["stringData"][key].clone();
    }
    rival
}

#[test]
fn concurrent_pairs_across_two_replicas_have_one_winner_each() {
    let stage = Stage::new();
    let replicas = [stage.serve(json!({})), stage.serve(json!({}))];
    let race = |number: usize| {
        let keys: &[&str] = [&["server"][..], &["name"], &["server", "name"]][number % 3];
        let first = stage.cluster_secret(&format!("a{number}"));
        let second = rival(&stage, &format!("b{number}"), &first, keys);
        let start = Barrier::new(2);
        let create = |secret: &Value| {
            start.wait();
            stage.create(secret)
        };
        let replies = thread::scope(|scope| {
            let other = scope.spawn(|| create(&second));
            [create(&first), other.join().unwrap()]
        });
        let losers: Vec<_> = replies.iter().filter(|reply| !reply.is_ok()).collect();
        assert_eq!(losers.len(), 1, "pair {number}: {replies:#?}");
        let rule = format!("duplicate-{}", keys[0]);
        assert!(rule_ids(losers[0].message()).contains(&rule), "{}", losers[0].message());
    };
    thread::scope(|scope| {
        for lane in 0..4 {
            scope.spawn(move || (lane..PAIRS).step_by(4).for_each(race));
        }
    });

    let stored = stage.list(kind::SECRET, &stage.argocd);
    assert_eq!(stored.len(), PAIRS);
    for key in ["server", "name"] {
        let values: BTreeSet<_> = stored.iter().map(|secret| secret_text(secret, key)).collect();
        assert_eq!(values.len(), PAIRS, "{key}");
    }
    for replica in &replicas {
        let denied = r#"clusterwarden_admissions_total{route="validate",operation="CREATE",verdict="denied"}"#;
        println!("one replica denied {:?}", replica.metric(denied).unwrap());
    }
    until("the claims are swept", || claimants(&stage).is_empty());
}

#[test]
fn a_dry_run_a_denial_and_a_failed_write_keep_nothing() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    let alpha = stage.cluster_secret("alpha");
    stage.dry_run(&alpha).ok();
    assert_eq!(claimants(&stage), [""; 0]);

    // The name is taken by an ordinary Secret, which the API server finds out after admission.
    let metadata = json!({"name": "cluster-alpha", "namespace": stage.argocd});
    stage.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})).ok();
    let failed = Instant::now();
    assert_eq!(stage.create(&alpha).body["reason"], "AlreadyExists");
    assert_eq!(claimants(&stage), ["cluster-alpha"; 2]);

    // No index knows of alpha, so this takes its own server and only then loses the name.
    let denial = stage.create(&rival(&stage, "beta", &alpha, &["name"]));
    assert_eq!(rule_ids(denial.message()), ["duplicate-name".to_owned()].into());
    assert!(!claimants(&stage).contains(&"cluster-beta".to_owned()));

    let heir = rival(&stage, "heir", &alpha, &["server", "name"]);
    until("the claim lapses", || {
        let reply = stage.create(&heir);
        assert!(reply.is_ok() || reply.message().contains("[duplicate-"), "{}", reply.message());
        reply.is_ok()
    });
    println!("a failed write's claim was free after {:.1?}", failed.elapsed());
}

#[test]
fn an_update_that_keeps_server_and_name_costs_no_api_call() {
    let stage = Stage::new();
    // A leader makes calls of its own, so the test holds the lease.
    let hold_lease = |round: usize| {
        stage
            .apply(&json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": "clusterwarden", "namespace": "clusterwarden"},
                "spec": {"holderIdentity": "test", "leaseTransitions": round},
            }))
            .ok()
    };
    hold_lease(0);
    let warden = stage.serve_with(json!({}), &["--only=webhook"]);
    stage.create(&stage.cluster_secret("alpha")).ok();
    let calls = || {
        let requests = stage.hub.requests_by(ACCOUNT).into_iter();
        let concerned = |request: &lab::Request| {
            request.name.starts_with("claim-")
                || (request.namespace == stage.argocd && request.verb != "watch")
        };
        requests.filter(concerned).collect::<Vec<_>>()
    };
    let before = calls();
    for round in 1..=20 {
        hold_lease(round);
        let change = json!({
            "metadata": {"labels": {"round": round.to_string()}},
            "stringData": {"config": json!({"bearerToken": format!("token-{round}")}).to_string()},
        });
        stage.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &change).ok();
    }
    assert_eq!(warden.metric("clusterwarden_leader"), Some(0.0));
    assert_eq!(calls()[before.len()..], []);

    let rename = json!({"stringData": {"name": "renamed"}});
    stage.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &rename).ok();
    until("a new name costs a claim", || calls().len() > before.len());
}

#[test]
fn a_claim_that_cannot_be_made_is_said_and_fails_no_write() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let refusal = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-claim}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [leases]}
  validations:
    - expression: object.spec.?holderIdentity.orValue('') != 'cluster-unclaimed'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-claim}
spec: {policyName: no-claim, validationActions: [Deny]}
";
    stage.kubectl(&["create", "-f", "-"], refusal).ok();
    let claim = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "trial", "namespace": "clusterwarden"},
        "spec": {"holderIdentity": "cluster-unclaimed"},
    });
    until("claims are refused", || stage.dry_run(&claim).message().contains("no-claim"));

    let reply = stage.create(&stage.cluster_secret("unclaimed"));
    assert!(reply.is_ok() && reply.warnings[0].contains("a duplicate could go unnoticed"));
    assert_eq!(warden.metric("clusterwarden_claim_failures_total"), Some(1.0));
    stage.kubectl(&["delete", "-f", "-"], refusal).ok();
}
