//! Someone adds, edits, pauses and removes clusters from the command line.

use lab::{ControlPlane, kind, secret_text, until};
use serde_json::{Value, json};

use crate::support::desk::{Desk, assert_fails, installed};
use crate::support::peers::{always_answering, closed_port};
use crate::support::stage::{
    Stage, TYPE_LABEL, accepts, base64, config_of, copying, made_up_kubeconfig, token_of,
};

const GRANT: &str = "clusterwarden.io/grant";

#[test]
fn a_cluster_is_added_edited_and_removed() {
    let (stage, edge) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({"labels": {"required": {"env": ["dev", "prod"]}}}));
    let desk = Desk::new(&stage, &edge);
    edge.admin().create_namespace("apps").ok();

    // Nothing that is refused, fails or is only rehearsed leaves anything behind.
    let strict = stage.policy(json!({"labels": {"required": {"team": []}}}));
    let strict = desk.scratch.write("policy.yaml", strict).display().to_string();
    let rejecting = always_answering(edge.authority(), "401 Unauthorized".into());
    assert_fails(desk.run("add egde"), 2, "did you mean edge?");
    assert_fails(desk.run("add guest --label env=dev"), 2, "may not read ServiceAccount");
    for (options, code, cause) in [
        ("--label env=test".to_owned(), 1, "\n* metadata.labels[env]: [label-required]"),
        (format!("--policy {strict}"), 1, "label team is required"),
        ("--server http://127.0.0.1:1".to_owned(), 1, "[server-plaintext]"),
        ("--in-cluster".to_owned(), 1, "context edge is not the hub"),
        (format!("--server {}", closed_port()), 2, "(Refused)"),
        (format!("--server {rejecting}"), 2, "(Unauthorized)"),
        ("--namespaces apps,missing --dry-run".to_owned(), 2, "no namespace missing"),
        ("--name=".to_owned(), 2, "--name"),
        ("--timeout 0s".to_owned(), 2, "--no-probe"),
    ] {
        assert_fails(desk.run(&format!("add edge --label env=dev {options}")), code, cause);
    }
    let rehearsed = lab::yaml(&desk.run("add edge --label env=dev --dry-run -o yaml").ok());
    assert_eq!(rehearsed["stringData"]["server"], edge.url());
    assert_eq!((installed(&edge), stage.secret("cluster-edge")), (vec![], None));

    let add = "add edge --label env=dev --project shop --shard 0";
    let printed = desk.run(&format!("{add} -o yaml")).ok();
    let added = stage.secret("cluster-edge").unwrap();
    let token = token_of(&added);
    assert!(accepts(&edge, &token) && !printed.contains(&token) && printed.contains("<redacted>"));
    let tls = json!({"caData": base64(edge.ca_pem()), "insecure": false});
    assert_eq!(config_of(&added), json!({"bearerToken": token, "tlsClientConfig": tls}));
    assert_eq!(
        ["name", "project", "shard"].map(|key| secret_text(&added, key)),
        ["edge", "shop", "0"]
    );

    let objects = installed(&edge);
    assert!(desk.run(add).ok().contains("unchanged"));
    let other = "add edge --label env=prod --shard 0";
    assert_fails(desk.run(other), 1, "differs in project, label env; pass --upsert");
    assert_fails(desk.run(&format!("{add} --upsert --server {rejecting}")), 2, "(Unauthorized)");
    assert_fails(desk.run(&format!("set edge --server {}", closed_port())), 1, "(Refused)");
    assert_fails(desk.run("set edge --label env-"), 1, "[label-required]");
    assert_fails(desk.run("set edge --shard two"), 1, "[shard-invalid]");
    assert_fails(desk.run("set edge --label env"), 2, "KEY=VALUE");
    assert_fails(desk.run("set edge"), 2, "nothing to set");
    assert_fails(desk.run("pause edge"), 1, "is not generated");
    assert!(desk.run("set edge --label ring=one --dry-run").ok().contains("(dry run)"));
    assert_eq!((installed(&edge), stage.secret("cluster-edge")), (objects, Some(added.clone())));

    let cleared = desk.run(&format!("{other} --upsert"));
    assert!(cleared.stderr.contains("--project is left out, so this clears"), "{cleared:?}");
    cleared.ok();
    desk.run("set edge --label ring=one --shard=").ok();
    assert_fails(desk.run("set edge --shard two"), 1, "[shard-invalid]");
    assert_fails(desk.run(&format!("set edge --annotation {GRANT}-")), 1, "would put annotation");
    let edited = stage.secret("cluster-edge").unwrap();
    let labels = json!({TYPE_LABEL: "cluster", "env": "prod", "ring": "one"});
    assert_eq!((&edited["metadata"]["labels"], token_of(&edited)), (&labels, token.clone()));
    assert_eq!([&edited["data"]["project"], &edited["data"]["shard"]], [&Value::Null; 2]);

    // `argocd cluster set --annotation` drops every other annotation.
    let dropping = json!({"metadata": {"annotations": {GRANT: null}}});
    let kept = stage.patch(kind::SECRET, &stage.argocd, "cluster-edge", &dropping).ok();
    assert!(kept["metadata"]["annotations"][GRANT].is_string());

    desk.run("add edge --namespaces apps --upsert").ok();
    let scoped = stage.secret("cluster-edge").unwrap();
    let argocd = edge.with_token(&token_of(&scoped));
    let status = |namespace| argocd.request("GET", &kind::SECRET.collection(namespace), None).code;
    assert_eq!((status("apps"), status("kube-system")), (200, 403));
    assert_eq!(scoped["metadata"]["uid"], added["metadata"]["uid"]);
    assert_fails(desk.run("set edge --namespaces apps,more"), 1, "add edge --upsert");
    assert_fails(desk.run("set edge --cluster-resources true"), 1, "limited to namespaces");

    let destination = json!({"server": edge.url(), "namespace": "apps"});
    stage
        .create(&json!({
            "apiVersion": kind::APPLICATION.api_version,
            "kind": "Application",
            "metadata": {"name": "storefront", "namespace": stage.argocd},
            "spec": {"project": "default", "destination": destination},
        }))
        .ok();
    desk.run("set edge --annotation clusterwarden.io/protected=true").ok();
    assert_fails(desk.run("rm edge --yes"), 1, "[protected]");
    desk.run("set edge --annotation clusterwarden.io/protected=false").ok();
    let unasked = desk.run("rm edge");
    assert!(unasked.stderr.lines().any(|l| l.starts_with("storefront") && l.ends_with("orphaned")));
    assert_fails(unasked, 1, "pass --yes");
    desk.run("rm edge --dry-run").ok();
    assert_eq!(status("apps"), 200);

    desk.run("rm edge --yes").ok();
    assert_eq!(stage.secret("cluster-edge"), None);
    let shared = [
        "ServiceAccount/argocd-manager",
        "ClusterRole/argocd-manager-role",
        "ClusterRoleBinding/argocd-manager-role-binding",
    ];
    assert_eq!(installed(&edge), shared);

    desk.run("add edge --label env=dev").ok();
    desk.run("rm edge --yes").ok();
    assert_eq!(installed(&edge), shared);

    let tokens = || installed(&stage.hub).iter().filter(|name| name.starts_with("Secret/")).count();
    let tokens_before = tokens();
    let add = "add hub --in-cluster --name in-cluster --label env=dev";
    desk.run(add).ok();
    let local = stage.secret("cluster-in-cluster").unwrap();
    assert_eq!(secret_text(&local, "server"), "https://kubernetes.default.svc");
    assert!(accepts(&stage.hub, &token_of(&local)));
    assert!(desk.run(add).ok().contains("unchanged"));
    desk.run("rm in-cluster --yes").ok();
    assert_eq!(tokens(), tokens_before);
    until("the first token is dead", || !accepts(&edge, &token));
}

#[test]
fn a_fix_by_hand_stays_while_a_generated_secret_is_paused() {
    let stage = Stage::new();
    let warden = stage.serve(copying());
    stage.add_capi("alpha", json!({"env": "prod"}), &made_up_kubeconfig("alpha", "token"));
    stage.await_reason("capi-alpha", "Registered");
    let fix = ["set", "alpha", "--label", "env=dev"];
    assert_fails(stage.cli(&fix), 1, "[generated-edit]");
    let source = format!("is generated from Cluster {}/alpha", stage.team);
    assert_fails(stage.cli(&["rm", "alpha", "--yes"]), 1, &source);

    stage.cli(&["pause", "alpha"]).ok();
    assert!(stage.cli(&["pause", "alpha"]).ok().contains("already paused"));
    stage.cli(&fix).ok();
    stage.await_reason("capi-alpha", "Paused");
    let listed = stage.cli(&["list", "--no-probe"]).ok();
    assert!(listed.contains("clusterwarden,paused"), "{listed}");
    assert!(listed.contains(&format!("Cluster/{}/alpha", stage.team)), "{listed}");
    let argocd = &stage.argocd;
    let paused = format!(r#"clusterwarden_cluster_secrets{{argocd="{argocd}",state="paused"}}"#);
    until("the pause is counted", || warden.metric(&paused) == Some(1.0));
    assert_eq!(stage.secret("cluster-alpha").unwrap()["metadata"]["labels"]["env"], "dev");

    stage.cli(&["resume", "alpha"]).ok();
    stage.await_secret("cluster-alpha", |secret| secret["metadata"]["labels"]["env"] == "prod");
    until("the pause is no longer counted", || warden.metric(&paused).is_none());

    stage
        .kubectl(
            &["-n", &stage.team, "label", "cluster", "alpha", "clusterwarden.io/ignore=true"],
            "",
        )
        .ok();
    stage.await_reason("capi-alpha", "Ignored");
    stage.cli(&["rm", "alpha", "--yes"]).ok();
    assert_eq!(stage.secret("cluster-alpha"), None);
}
