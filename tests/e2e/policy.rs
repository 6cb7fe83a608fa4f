//! A team rolls its policy out on a live hub.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use lab::{Authority, Scratch, kind, until};
use serde_json::{Value, json};

use crate::support::stage::{CANARY, MANAGED_BY, Stage, base64, binary, rule_ids};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn insecure(stage: &Stage, name: &str) -> Value {
    let mut secret = stage.cluster_secret(name);
    secret["stringData"]["config"] =
        json!({"bearerToken": CANARY, "tlsClientConfig": {"insecure": true}}).to_string().into();
    secret
}

fn only(rule: &str) -> std::collections::BTreeSet<String> {
    [rule.to_owned()].into()
}

#[test]
fn audit_then_warn_then_enforce_without_a_restart() {
    let stage = Stage::new();
    let policy = |mode| json!({"mode": mode, "profile": "restricted", "labels": {"defaults": {"tier": "standard"}}});
    let warden = stage.serve(policy("audit"));
    let quiet = stage.create(&insecure(&stage, "first"));
    assert_eq!(quiet.warnings, Vec::<String>::new());
    assert_eq!(quiet.ok()["metadata"]["annotations"], json!(null));
    assert_eq!(
        warden.metric(r#"clusterwarden_findings_total{rule="tls-insecure",action="warn"}"#),
        Some(1.0)
    );

    stage.reload(&warden, policy("warn"));
    let warned = stage.create(&insecure(&stage, "second"));
    assert_eq!(rule_ids(&warned.warnings.concat()), only("tls-insecure"));
    assert_eq!(warned.ok()["metadata"]["labels"]["tier"], "standard");

    stage.reload(&warden, policy("enforce"));
    assert_eq!(rule_ids(stage.create(&insecure(&stage, "third")).message()), only("tls-insecure"));

    // The Secret that predates enforcement can rotate its token, but not get worse.
    let patch = |change: Value| {
        stage.patch(kind::SECRET, &stage.argocd, "cluster-first", &json!({"stringData": change}))
    };
    let rotated = patch(
        json!({"config": r#"{"tlsClientConfig": {"insecure": true}, "bearerToken": "new"}"#}),
    );
    assert_eq!(rule_ids(&rotated.warnings.concat()), only("tls-insecure"));
    assert_eq!(rotated.ok()["metadata"]["annotations"][MANAGED_BY], "unknown");
    assert_eq!(
        rule_ids(patch(json!({"server": "http://first.example"})).message()),
        only("server-plaintext")
    );

    let valid = || warden.metric(r#"clusterwarden_config_valid{file="policy"}"#);
    warden.set_policy("spec: {mode: warn, profle: baseline}");
    until("the bad policy is noticed", || valid() == Some(0.0));
    until("the log names the mistake", || warden.log().contains("did you mean `profile`?"));
    assert_eq!(rule_ids(stage.create(&insecure(&stage, "third")).message()), only("tls-insecure"));
    stage.reload(&warden, json!({}));
    assert_eq!(valid(), Some(1.0));
    stage.create(&insecure(&stage, "third")).ok();
}

#[test]
fn a_bad_policy_at_start_exits_2() {
    let scratch = Scratch::new();
    let mut serve = Command::new(binary());
    serve
        .args(["serve", "--policy"])
        .arg(scratch.write("policy.yaml", "spec:\n  rules: {tls-insecur: deny}"));
    let output = lab::run(serve, "");
    assert_eq!(output.code, 2);
    assert!(output.stderr.contains("did you mean tls-insecure?"), "{}", output.stderr);
}

#[test]
fn who_writes_decides_exemptions_restores_stamps_and_custom_rules() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({
        "rules": {"tls-insecure": "deny"},
        "exemptions": [
            {"rules": ["tls-insecure"], "groups": ["lab"]},
            {"rules": ["tls-insecure"], "secrets": ["*/cluster-lapsed"], "until": "2020-01-01"},
            {"rules": ["tls-insecure"], "secrets": null},
            {"rules": ["duplicate-server"], "secrets": ["*/cluster-twin"]},
        ],
        "restore": {"users": ["velero"]},
        "mutation": {"skip": {"users": ["terraform"]}},
        "custom": [{
            "id": "prod-by-platform",
            "expression": r#"cluster.labels.?env.orValue("") != "prod" || "platform" in requester.groups"#,
        }],
    }));
    let user = |name, group| stage.hub.as_user(name, &["system:masters", group]);

    assert_eq!(
        user("anyone", "lab").create(&insecure(&stage, "lab")).warnings,
        Vec::<String>::new()
    );
    assert_eq!(rule_ids(stage.create(&insecure(&stage, "other")).message()), only("tls-insecure"));
    assert!(
        stage
            .create(&insecure(&stage, "lapsed"))
            .message()
            .contains("exemption ended on 2020-01-01")
    );
    let mut twin = stage.cluster_secret("twin");
    twin["stringData"]["server"] = json!("https://lab.example:6443");
    stage.create(&twin).ok();

    let restored = user("velero", "backup").create(&insecure(&stage, "restored"));
    assert_eq!((restored.code, rule_ids(&restored.warnings.concat())), (201, only("tls-insecure")));
    let unstamped = user("terraform", "ci").create(&stage.cluster_secret("planned")).ok();
    assert_eq!(unstamped["metadata"]["annotations"], json!(null));

    let mut prod = stage.cluster_secret("prod");
    prod["metadata"]["labels"]["env"] = json!("prod");
    assert_eq!(rule_ids(stage.create(&prod).message()), only("custom/prod-by-platform"));
    user("anyone", "platform").create(&prod).ok();
}

#[test]
fn last_applied_holds_no_credential_and_kubectl_still_prunes() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    let mut secret = stage.cluster_secret("alpha");
    secret["metadata"]["labels"]["ring"] = json!("one");
    stage.kubectl(&["apply", "-f", "-"], &secret.to_string()).ok();
    let stored = stage.secret("cluster-alpha").unwrap();
    let applied: Value =
        serde_json::from_str(stored["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap())
            .unwrap();
    assert_eq!(
        applied["stringData"],
        json!({"name": "alpha", "server": "https://alpha.example:6443", "config": ""})
    );

    stage.kubectl(&["apply", "-f", "-"], &secret.to_string()).ok();
    assert_eq!(
        stage.secret("cluster-alpha").unwrap()["metadata"]["resourceVersion"],
        stored["metadata"]["resourceVersion"]
    );
    let output = stage.kubectl(&["apply", "-f", "-"], &stage.cluster_secret("alpha").to_string());
    assert_eq!((output.code, &*output.stderr), (0, ""));
    let pruned = stage.secret("cluster-alpha").unwrap();
    assert_eq!(
        (&pruned["metadata"]["labels"]["ring"], &pruned["data"]),
        (&Value::Null, &stored["data"])
    );
}

#[test]
fn a_project_is_unknown_until_it_exists() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({"profile": "restricted"}));
    let mut secret = stage.cluster_secret("alpha");
    secret["stringData"]["project"] = json!("shop");
    assert_eq!(rule_ids(stage.create(&secret).message()), only("project-unknown"));
    let metadata = json!({"name": "shop", "namespace": stage.argocd});
    stage.create(&json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": metadata, "spec": {}})).ok();
    stage.create(&secret).ok();
}

#[test]
fn secrets_that_predate_the_server_or_expire_later_show_in_metrics_and_events() {
    let stage = Stage::new();
    let break_glass =
        stage.hub.as_user("on-call", &["system:masters", "clusterwarden:break-glass"]);
    let mut broken = stage.cluster_secret("broken");
    broken["stringData"]["config"] = json!("{");
    break_glass.create(&broken).ok();
    let warden = stage.serve(json!({}));
    let count = |rule: &str| {
        warden.metric(&format!(
            r#"clusterwarden_audit_findings{{argocd="{}",rule="{rule}",action="deny"}}"#,
            stage.argocd
        ))
    };
    assert_eq!(
        rule_ids(&stage.await_event(&stage.argocd, "cluster-broken", "Findings")),
        only("config-syntax")
    );
    until("the broken Secret is counted", || count("config-syntax") == Some(1.0));

    let now = Timestamp::now();
    let end = now + SignedDuration::from_secs(4);
    let pair =
        Authority::new().client_valid("argocd", &[], now - SignedDuration::from_hours(1), end);
    let mut expiring = stage.cluster_secret("expiring");
    let config =
        json!({"tlsClientConfig": {"certData": base64(pair.cert), "keyData": base64(pair.key)}});
    expiring["stringData"]["config"] = config.to_string().into();
    break_glass.create(&expiring).ok();
    until("the expiry is noticed without any write", || count("credential-expired") == Some(1.0));
    let expiry = format!(
        r#"clusterwarden_credential_expiry_timestamp_seconds{{argocd="{}",secret="cluster-expiring"}}"#,
        stage.argocd
    );
    assert_eq!(warden.metric(&expiry), Some(end.as_second() as f64));

    stage.apply(&stage.cluster_secret("broken")).ok();
    until("the repair is noticed", || count("config-syntax").is_none());
}
