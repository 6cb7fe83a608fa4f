//! The webhook and the reconciler as two processes.

use lab::{Hub, Silent, kind, until};
use serde_json::json;

use crate::support::registrations::register;
use crate::support::stage::{ACCOUNT, Stage, base64, binary, made_up_kubeconfig};

#[test]
fn a_webhook_alone_dials_no_cluster_and_leaves_the_lease_to_the_reconciler() {
    let (stage, silent) = (Stage::on(Hub::fresh()), Silent::start());
    let probing = json!({"probe": {"enabled": true, "interval": "1s"}});
    let apart = ["--only", "webhook", "--reconciler-user", ACCOUNT];
    let webhook = stage.serve_with(probing.clone(), &apart);
    let mut secret = stage.cluster_secret("silent");
    let tls = json!({"caData": base64(stage.hub.ca_pem())});
    secret["stringData"]["server"] = json!(silent.url());
    secret["stringData"]["config"] =
        json!(json!({"bearerToken": "t", "tlsClientConfig": tls}).to_string());
    stage.create(&secret).ok();
    until("the webhook has led long enough to test itself", || {
        webhook.metric("clusterwarden_reachable") == Some(1.0)
    });
    assert_eq!(silent.connections(), 0);
    assert!(stage.get(kind::LEASE, "clusterwarden", "clusterwarden").is_none());

    let _reconciler = stage.hub.spawn(binary(), &stage.policy(probing), &["--only", "reconciler"]);
    until("the reconciler probes", || silent.connections() > 0);
    assert_eq!(webhook.metric("clusterwarden_leader"), Some(0.0));
}

#[test]
fn a_webhook_takes_the_named_users_writes_for_the_reconcilers() {
    let stage = Stage::on(Hub::fresh());
    let other = "system:serviceaccount:clusterwarden:reconciler";
    let policy = json!({"registration": {"credentials": "Copy"}});
    let both = stage.serve(policy.clone());
    register(&stage, "alpha", &made_up_kubeconfig("alpha", "token"), json!({}));
    stage.await_reason("alpha", "Registered");
    assert!(both.terminate().success());
    let mut generated = stage.secret("cluster-alpha").unwrap();

    let _webhook = stage.serve_with(policy, &["--only", "webhook", "--reconciler-user", other]);
    generated["data"]["server"] = json!(base64("https://moved.example"));
    let edit_as = |user: &str| {
        let args =
            ["replace", "--dry-run=server", "--as-group=system:masters", "--as", user, "-f", "-"];
        stage.kubectl(&args, &generated.to_string())
    };
    assert!(edit_as("someone").stderr.contains("[generated-edit]"), "{:?}", edit_as("someone"));
    for user in [other, ACCOUNT] {
        let edited = edit_as(user);
        assert!(edited.code == 0 && !edited.stderr.contains("[generated-edit]"), "{edited:?}");
    }
}
