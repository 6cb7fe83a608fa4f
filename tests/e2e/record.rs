//! What an auditor finds afterwards: reports, log lines and Events.

use lab::{Crd, Hub, Warden, kind, until};
use serde_json::{Value, json};

use crate::support::guardrails::{await_metric, await_results, put_in_force, requiring, results};
use crate::support::stage::{ACCOUNT, CANARY, Stage};

fn insecure(stage: &Stage, name: &str) -> Value {
    let mut secret = stage.cluster_secret(name);
    let config = json!({"bearerToken": CANARY, "tlsClientConfig": {"insecure": true}});
    secret["stringData"]["config"] = json!(config.to_string());
    secret
}

fn exempting_the_lab() -> Value {
    let exemption = json!({"rules": ["tls-insecure"], "secrets": ["*/cluster-lab"], "until": "2099-01-01", "reason": "CA pending"});
    json!({"exemptions": [exemption], "audit": {"interval": "1s"}})
}

#[test]
fn reports_follow_the_served_crd_and_an_unchanged_audit_writes_none() {
    let stage = Stage::on(Hub::fresh_with(&[Crd::PolicyReport]));
    let warden = stage.serve(exempting_the_lab());
    for secret in [stage.cluster_secret("good"), insecure(&stage, "lab"), insecure(&stage, "risky")]
    {
        stage.create(&secret).ok();
    }
    let expected = [
        "cluster-good pass clusterwarden all",
        "cluster-lab skip clusterwarden tls-insecure",
        "cluster-risky warn clusterwarden tls-insecure",
    ];
    await_results(&stage, kind::POLICY_REPORT, &expected);
    let first = results(&stage, kind::POLICY_REPORT);
    let skipped = &first.iter().find(|it| it["result"] == "skip").unwrap()["properties"];
    assert_eq!(
        [&skipped["exemptionReason"], &skipped["exemptionUntil"]],
        ["CA pending", "2099-01-01"]
    );
    assert!(!json!(first).to_string().contains(CANARY));
    let audited = stage.cli(&["audit", "--policy", warden.policy_file().to_str().unwrap()]).ok();
    assert!(audited.contains("until 2099-01-01: CA pending"), "{audited}");

    // Neither another audit nor another leader has anything to write.
    let requests = |verb: &str| {
        let all = stage.hub.requests_by(ACCOUNT).into_iter();
        all.filter(|it| it.resource == "policyreports" && it.verb == verb).count()
    };
    assert!(warden.terminate().success());
    let (writes, lists) = (requests("patch"), requests("list"));
    let warden = stage.serve(exempting_the_lab());
    until("the reports have been compared twice", || requests("list") >= lists + 2);
    assert_eq!(requests("patch"), writes);

    stage.hub.install_crd(Crd::Report);
    await_results(&stage, kind::REPORT, &expected);
    assert_eq!(results(&stage, kind::REPORT), first);
    until("the older kind is gone", || stage.list(kind::POLICY_REPORT, &stage.argocd).is_empty());

    stage.delete(kind::SECRET, &stage.argocd, "cluster-risky").ok();
    await_results(&stage, kind::REPORT, &expected[..2]);
    stage.reload(&warden, json!({"audit": {"reports": false}}));
    until("the reports are gone", || stage.list(kind::REPORT, &stage.argocd).is_empty());
}

/// The log's lines with this message, each as user, operation, dry run and rules.
fn logged(warden: &Warden, message: &str) -> Vec<Value> {
    let log = warden.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let lines = lines.filter(|it| it["message"] == message && it["user"] == "alice");
    lines.map(|it| json!([it["operation"], it["dry_run"], it["rules"]])).collect()
}

#[test]
fn each_denial_leaves_a_log_line_and_a_real_one_an_event() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let alice = stage.hub.as_user("alice", &["system:masters"]);
    let broken = |name| {
        let mut secret = insecure(&stage, name);
        secret["stringData"]["server"] = json!("http://a.example");
        secret
    };
    assert!(!alice.dry_run(&broken("tried")).is_ok());
    for _ in 0..3 {
        assert!(!alice.create(&broken("real")).is_ok());
    }
    let line = |dry_run: bool| json!(["CREATE", dry_run, "server-plaintext"]);
    assert_eq!(logged(&warden, "denied"), [true, false, false, false].map(line));
    let note = stage.await_event(&stage.argocd, "cluster-real", "Denied");
    assert!(note.starts_with("CREATE by alice") && note.contains("[server-plaintext]"), "{note}");

    let mut quiet = requiring("team");
    quiet["mode"] = json!("audit");
    put_in_force(&stage, "ownership", quiet);
    let mut secret = stage.cluster_secret("alpha");
    secret["metadata"]["annotations"] = json!({"clusterwarden.io/protected": "true"});
    let created = alice.create(&secret);
    assert!(created.is_ok() && created.warnings.is_empty(), "{created:?}");
    assert_eq!(
        logged(&warden, "would be denied"),
        [json!(["CREATE", false, "ownership:label-required"])]
    );
    assert!(
        stage
            .await_event(&stage.argocd, "cluster-alpha", "WouldDeny")
            .contains("Guardrail ownership")
    );
    assert!(
        stage.await_event(&stage.argocd, "cluster-alpha", "Findings").contains("would be denied")
    );
    let labels = r#"guardrail="ownership",rule="label-required"}"#;
    await_metric(&warden, &format!("clusterwarden_would_deny_total{{{labels}"), 1.0);
    let stored = format!(r#"clusterwarden_audit_would_deny{{argocd="{}",{labels}"#, stage.argocd);
    await_metric(&warden, &stored, 1.0);

    let lift = json!({"metadata": {"annotations": {"clusterwarden.io/protected": "false"}}});
    alice.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &lift).ok();
    assert_eq!(logged(&warden, "protection lifted"), [json!(["UPDATE", false, ""])]);
    stage.await_event(&stage.argocd, "cluster-alpha", "ProtectionLifted");

    let events = stage.list(kind::EVENT, &stage.argocd);
    assert_eq!(events.iter().filter(|it| it["reason"] == "Denied").count(), 1);
    assert!(!json!(events).to_string().contains(CANARY) && !warden.log().contains(CANARY));
}
