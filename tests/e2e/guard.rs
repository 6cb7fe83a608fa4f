//! Someone writes a cluster Secret by hand, and the webhook has its say.

use lab::{kind, unique};
use serde_json::json;

use crate::support::stage::{CANARY, MANAGED_BY, Stage, TYPE_LABEL, base64, rule_ids};

#[test]
fn a_good_secret_is_stamped_and_stored_byte_for_byte() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({"labels": {"defaults": {"tier": "standard", "env": "dev"}}}));
    let mut secret = stage.cluster_secret("alpha");
    let config = format!("{{\n  \"BearerToken\" : \"{CANARY}\"\n}}\n");
    secret["stringData"]["config"] = json!(config);
    secret["metadata"]["labels"]["env"] = json!("prod");

    let reply = stage.hub.as_user("terraform", &["system:masters"]).apply(&secret);
    assert_eq!(reply.warnings, Vec::<String>::new());
    let stored = reply.ok();
    assert_eq!(
        stored["metadata"]["labels"],
        json!({TYPE_LABEL: "cluster", "env": "prod", "tier": "standard"})
    );
    assert_eq!(stored["metadata"]["annotations"], json!({MANAGED_BY: "terraform"}));
    assert_eq!(lab::secret_text(&stored, "config"), config);

    // Another user's identical apply, and an update that drops the stamp, change nothing.
    let version = &stored["metadata"]["resourceVersion"];
    assert_eq!(&stage.apply(&secret).ok()["metadata"]["resourceVersion"], version);
    let dropped = stage.patch(
        kind::SECRET,
        &stage.argocd,
        "cluster-alpha",
        &json!({"metadata": {"annotations": null}}),
    );
    assert_eq!(dropped.ok()["metadata"]["annotations"][MANAGED_BY], "terraform");
}

#[test]
fn a_denial_lists_every_finding_and_kubectl_prints_no_credential() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    let mut secret = stage.cluster_secret("alpha");
    stage.kubectl(&["apply", "-f", "-"], &secret.to_string()).ok();

    secret["stringData"]["server"] = json!("alpha.example:6443");
    secret["stringData"]["config"] = json!(format!("{{\"bearerToken\": \"{CANARY}\",}}"));
    secret["stringData"]["shard"] = json!("-1");
    let output = stage.kubectl(&["apply", "-f", "-"], &secret.to_string());
    assert_eq!(output.code, 1);
    assert_eq!(
        rule_ids(&output.stderr),
        ["config-syntax", "server-plaintext", "shard-invalid"].map(String::from).into()
    );
    assert_eq!(output.stderr.matches("Fix: ").count(), 3, "{}", output.stderr);
    assert!(output.stderr.contains("JSON has no trailing commas"), "{}", output.stderr);
    assert!(
        !output.stderr.contains(CANARY) && !output.stderr.contains("stringData"),
        "{}",
        output.stderr
    );

    // Argo CD shows only the message.
    assert_eq!(rule_ids(stage.apply(&secret).message()), rule_ids(&output.stderr));
}

#[test]
fn warnings_reach_kubectl() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    let mut secret = stage.cluster_secret("alpha");
    secret["stringData"]["config"] =
        json!(r#"{"bearerToken": "t", "tlsClientConfig": {"insecure": true}}"#);
    let output = stage.kubectl(&["create", "-f", "-"], &secret.to_string());
    assert_eq!(output.code, 0);
    assert!(
        output.stderr.starts_with("Warning: data.config.tlsClientConfig.insecure: [tls-insecure]"),
        "{}",
        output.stderr
    );
}

#[test]
fn every_namespace_is_guarded_and_other_secrets_are_not() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    let mut secret = stage.cluster_secret("alpha");
    secret["metadata"]["namespace"] = json!(stage.team);
    secret["stringData"]["config"] = json!("{");
    assert!(rule_ids(stage.create(&secret).message()).contains("config-syntax"));

    secret["metadata"]["labels"] = json!({});
    assert_eq!(stage.create(&secret).ok()["metadata"]["annotations"], json!(null));
    // Gaining the label is a creation, so what was wrong before is no excuse.
    let label = json!({"metadata": {"labels": {TYPE_LABEL: "cluster"}}});
    assert!(
        rule_ids(stage.patch(kind::SECRET, &stage.team, "cluster-alpha", &label).message())
            .contains("config-syntax")
    );
}

#[test]
fn a_server_or_name_is_free_again_as_soon_as_its_holder_lets_go() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    stage.create(&stage.cluster_secret("alpha")).ok();
    let mut twin = stage.cluster_secret("beta");
    twin["stringData"]["server"] = json!("https://alpha.example:6443/");
    let denial = stage.create(&twin);
    assert!(
        denial.message().contains("[duplicate-server] Secret cluster-alpha already"),
        "{}",
        denial.message()
    );

    stage.delete(kind::SECRET, &stage.argocd, "cluster-alpha").ok();
    stage.create(&twin).ok();

    let mut renamed = twin.clone();
    renamed["metadata"]["name"] = json!("cluster-renamed");
    assert_eq!(
        rule_ids(stage.create(&renamed).message()),
        ["duplicate-name", "duplicate-server"].map(String::from).into()
    );
    renamed["metadata"]["annotations"] = json!({"clusterwarden.io/replaces": "cluster-beta"});
    stage.create(&renamed).ok();
}

#[test]
fn a_generated_name_is_checked_like_any_other() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    let mut secret = stage.cluster_secret("alpha");
    secret["metadata"]["name"] = json!(null);
    secret["metadata"]["generateName"] = json!("cluster-");
    assert!(stage.create(&secret).ok()["metadata"]["annotations"][MANAGED_BY].is_string());
    assert!(rule_ids(stage.create(&secret).message()).contains("duplicate-server"));
}

#[test]
fn a_malformed_or_oversized_request_gets_a_clear_error_and_the_server_goes_on() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let mistyped =
        json!({"request": {"uid": "1", "operation": "CREATE", "object": {"data": CANARY}}});
    for (path, body, code, says) in [
        ("/validate", b"not json".to_vec(), 400, "not JSON"),
        ("/mutate", b"{}".to_vec(), 400, "not an AdmissionReview"),
        ("/validate", mistyped.to_string().into(), 400, "not an AdmissionReview"),
        (
            "/validate",
            br#"{"request": {"uid": "1", "operation": "UPDATE", "object": {}}}"#.to_vec(),
            400,
            "must carry oldObject",
        ),
        ("/validate", vec![b' '; (8 << 20) + 1], 413, "the limit is 8 MiB"),
        ("/elsewhere", b"{}".to_vec(), 404, "/mutate and /validate"),
    ] {
        let reply = warden.post(path, body);
        assert_eq!(reply.code, code, "{says}");
        assert!(
            reply.message().contains(says) && !reply.message().contains(CANARY),
            "{}",
            reply.message()
        );
    }
    stage.create(&stage.cluster_secret("alpha")).ok();
    assert_eq!(warden.metric(r#"clusterwarden_bad_requests_total{reason="malformed"}"#), Some(4.0));
}

#[test]
fn the_largest_legal_update_is_reviewed() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    let mut secret = stage.cluster_secret(&unique("large"));
    secret["data"] = json!({"padding": base64(vec![b'x'; 1_040_000])});
    // JSON escapes each of these sixfold.
    secret["metadata"]["annotations"] = json!({"note": "<".repeat(250_000)});
    let name = stage.create(&secret).ok()["metadata"]["name"].as_str().unwrap().to_owned();
    let update =
        stage.patch(kind::SECRET, &stage.argocd, &name, &json!({"stringData": {"shard": "-1"}}));
    assert_eq!(rule_ids(update.message()), ["shard-invalid".to_owned()].into());
}

#[test]
fn it_issues_a_certificate_and_keeps_it_across_restarts() {
    let stage = Stage::new();
    let certificate =
        || stage.get(kind::SECRET, "clusterwarden", "clusterwarden-tls").unwrap()["data"].clone();
    let warden = stage.serve(json!({}));
    let first = certificate();
    for configuration in [kind::VALIDATING_WEBHOOK, kind::MUTATING_WEBHOOK] {
        for webhook in
            stage.get(configuration, "", "clusterwarden").unwrap()["webhooks"].as_array().unwrap()
        {
            assert_eq!(webhook["clientConfig"]["caBundle"], first["ca.crt"]);
        }
    }
    assert!(warden.terminate().success());
    drop(warden);
    let _warden = stage.serve(json!({}));
    assert_eq!(certificate(), first);
    stage.create(&stage.cluster_secret("alpha")).ok();
}

#[test]
fn a_finalizer_can_be_removed_from_a_secret_that_would_now_be_denied() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let mut secret = stage.cluster_secret("edge");
    secret["metadata"]["finalizers"] = json!(["example.com/stay"]);
    stage.create(&secret).ok();
    stage.reload(&warden, json!({"servers": {"allowed": ["https://other.example"]}}));
    assert_eq!(
        rule_ids(stage.create(&stage.cluster_secret("next")).message()),
        ["server-not-allowed".to_owned()].into()
    );

    stage.delete(kind::SECRET, &stage.argocd, "cluster-edge").ok();
    stage
        .patch(
            kind::SECRET,
            &stage.argocd,
            "cluster-edge",
            &json!({"metadata": {"finalizers": null}}),
        )
        .ok();
    assert_eq!(stage.secret("cluster-edge"), None);
}
