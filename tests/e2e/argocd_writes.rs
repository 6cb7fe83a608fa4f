//! Argo CD's own server rewrites cluster Secrets from their parsed form, and must go on working.

use std::path::Path;

use lab::{ArgoCd, ArgoCdServer, ControlPlane, eventually, kind, secret_text};
use serde_json::{Value, json};

use crate::support::stage::{MANAGED_BY, Stage, TYPE_LABEL, base64, config_of, rule_ids};

fn invalidate_cache(argocd: &ArgoCdServer, name: &str) {
    let path = format!("/api/v1/clusters/{name}/invalidate-cache?id.type=name");
    // Argo CD answers 403 for a cluster that its informer does not have at that moment.
    let request = || argocd.request("POST", &path, Some(&json!({})));
    eventually("Argo CD knows the cluster", || Some(request()).filter(|reply| reply.code != 403))
        .ok();
}

/// Replaces a cluster's labels or annotations with one entry. `Err` holds the refusal.
fn set_metadata(
    argocd: &ArgoCdServer,
    name: &str,
    kind: &str,
    (key, value): (&str, &str),
) -> Result<(), String> {
    // `cluster set` has these flags from 2.13. Before that, only the UI makes the request.
    if ArgoCd::version() < (2, 13) {
        let path = format!("/api/v1/clusters/{name}?id.type=name&updatedFields={kind}s");
        let reply = argocd.request("PUT", &path, Some(&json!({format!("{kind}s"): {key: value}})));
        return if reply.is_ok() { Ok(()) } else { Err(reply.message().to_owned()) };
    }
    let args = ["cluster", "set", name, &format!("--{kind}"), &format!("{key}={value}")];
    let output = argocd.cli(&args, Path::new("/dev/null"));
    if output.code == 0 { Ok(()) } else { Err(output.stderr) }
}

fn by_server(stage: &Stage, server: &str) -> Option<Value> {
    let mut secrets = stage.list(kind::SECRET, &stage.argocd).into_iter();
    secrets.find(|secret| {
        secret["metadata"]["labels"][TYPE_LABEL] == "cluster"
            && secret_text(secret, "server").trim_end_matches('/') == server
    })
}

#[test]
fn its_commands_work_on_clean_secrets_and_on_ones_with_old_violations() {
    // `cluster rm` deletes the account that the other tests' workload cluster needs.
    let (stage, workload) = (Stage::new(), ControlPlane::start());
    let strict = json!({
        "profile": "restricted",
        "rules": {"server-loopback": "off"},
        "labels": {"required": {"env": []}},
        "registration": {"credentials": "Copy"},
    });
    let _warden = stage.serve(strict);
    let argocd = ArgoCd::server(&stage.hub, &stage.argocd);
    let run = |args: &[&str]| argocd.cli(args, workload.admin().kubeconfig());

    let refused = run(&["cluster", "add", "lab", "--yes"]);
    assert_eq!(rule_ids(&refused.stderr), ["label-required".to_owned()].into());
    run(&["cluster", "add", "lab", "--yes", "--label", "env=dev"]).ok();
    run(&["cluster", "set", "lab", "--namespace", "shop"]).ok();
    set_metadata(&argocd, "lab", "annotation", ("note", "kept")).unwrap();
    invalidate_cache(&argocd, "lab");
    let added = by_server(&stage, &workload.url()).unwrap();
    assert_eq!(secret_text(&added, "namespaces"), "shop");
    assert_eq!(added["metadata"]["annotations"][MANAGED_BY], "admin");
    run(&["cluster", "rm", "lab", "--yes"]).ok();
    assert_eq!(by_server(&stage, &workload.url()), None);

    // No label, no verification, a negative shard, a stray field, and a spelling that Argo CD
    // will normalise.
    let pair = workload.authority().client("argocd", &["system:masters"]);
    let mut old = stage.cluster_secret("lab");
    old["stringData"] = json!({
        "name": "lab",
        "server": format!("{}/", workload.url()),
        "shard": "-1",
        "config": json!({"note": "x", "TLSClientConfig": {"Insecure": true, "certData": base64(pair.cert), "keyData": base64(pair.key)}}).to_string(),
    });
    let broken = ["field-unknown", "label-required", "shard-invalid", "tls-insecure"];
    assert_eq!(rule_ids(stage.create(&old).message()), broken.map(String::from).into());
    let break_glass =
        stage.hub.as_user("on-call", &["system:masters", "clusterwarden:break-glass"]);
    break_glass.create(&old).ok();
    invalidate_cache(&argocd, "lab");
    set_metadata(&argocd, "lab", "annotation", ("note", "kept")).unwrap();
    let rewritten = stage.secret("cluster-lab").unwrap();
    assert_eq!(config_of(&rewritten)["tlsClientConfig"]["insecure"], true);
    assert_eq!(rewritten["metadata"]["annotations"]["note"], "kept");
    let worse = run(&["cluster", "set", "lab", "--namespace", "Not A Namespace"]);
    assert_eq!(rule_ids(&worse.stderr), ["namespaces-invalid".to_owned()].into());
    run(&["cluster", "rm", "lab", "--yes"]).ok();
    assert_eq!(by_server(&stage, &workload.url()), None);

    // On a generated Secret a rewrite passes and sets off no repair, but a real edit is refused.
    stage.add_capi("made", json!({"env": "prod"}), &workload.kubeconfig_text());
    stage.await_reason("capi-made", "Registered");
    invalidate_cache(&argocd, "made");
    let refreshed = stage.secret("cluster-made").unwrap();
    let edit = set_metadata(&argocd, "made", "label", ("env", "dev"));
    assert_eq!(rule_ids(&edit.unwrap_err()), ["generated-edit".to_owned()].into());
    stage.apply(&stage.capi_cluster("made", json!({"env": "prod", "ring": "two"}))).ok();
    let relabelled =
        stage.await_secret("cluster-made", |secret| secret["metadata"]["labels"]["ring"] == "two");
    assert_eq!(relabelled["data"], refreshed["data"]);
    assert!(relabelled["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_string());
}
