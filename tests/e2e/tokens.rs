//! Every minted token is in use, revoked or reported, and a revoked one stays dead.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use lab::{ArgoCd, ControlPlane, Gateway, kind, secret_text, until};
use serde_json::{Value, json};

use crate::support::desk::{Desk, assert_fails, installed};
use crate::support::registrations::{assert_says, edit, neighbour, register};
use crate::support::removals::{await_hold, await_record, await_settled, delete, kill};
use crate::support::stage::{
    Stage, accepts, admin_token, await_refusal, claims_of, condition, kubeconfig_at, token_of,
    token_secret_of, token_secrets,
};

const SYSTEM: &str = "kube-system";
const GATEWAY_TOKEN: &str = "the-gateways-own";

fn await_token(stage: &Stage, name: &str) -> String {
    stage.await_reason(name, "Registered");
    token_of(&await_settled(stage, name))
}

fn await_other_token(stage: &Stage, name: &str, old: &str) -> String {
    token_of(&stage.await_secret(&format!("cluster-{name}"), |secret| token_of(secret) != old))
}

fn point_at(stage: &Stage, name: &str, kubeconfig: &str) {
    stage.put_secret(name, json!({"config": kubeconfig}));
}

/// Takes only its own token, as Rancher's proxy does.
fn gateway_to(cluster: &ControlPlane) -> Gateway {
    let admin = cluster.admin().clone();
    Gateway::start(&cluster.authority().server(&["127.0.0.1"]), move |call| {
        let mut call = call.clone();
        call.path = call.path.trim_start_matches("/k8s/clusters/c-1").into();
        if call.token == GATEWAY_TOKEN { call.forward(&admin) } else { call.refuse(401) }
    })
}

#[test]
fn a_revoked_token_never_comes_back() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({"probe": {"interval": "1s"}}));
    register(&stage, "edge", &cluster.kubeconfig_text(), json!({}));
    let leaked = await_token(&stage, "edge");

    cluster.admin().delete(kind::SECRET, SYSTEM, &token_secret_of(&leaked)).ok();
    let second = await_other_token(&stage, "edge", &leaked);
    let secret = cluster.admin().get(kind::SECRET, SYSTEM, &token_secret_of(&second)).unwrap();
    let (says, hub) = (&secret["metadata"]["annotations"], stage.get(kind::NAMESPACE, "", SYSTEM));
    assert_eq!(says["clusterwarden.io/hub"], hub.unwrap()["metadata"]["uid"]);
    assert_eq!(says["clusterwarden.io/registration"], format!("{}/edge", stage.team));

    stage.delete(kind::REGISTRATION, &stage.team, "edge").ok();
    stage.await_removal("cluster-edge");
    register(&stage, "edge", &cluster.kubeconfig_text(), json!({}));
    let third = await_token(&stage, "edge");
    assert_eq!(token_secrets(&cluster), [token_secret_of(&third)]);
    assert!(accepts(&cluster, &third));
    await_refusal(&cluster, &leaked);
    await_refusal(&cluster, &second);
}

#[test]
fn a_server_that_the_policy_denies_is_not_contacted() {
    let (stage, allowed) = (Stage::new(), lab::workload());
    let denied = gateway_to(allowed);
    let _warden = stage.serve(json!({"servers": {"allowed": [allowed.url()]}}));
    register(&stage, "edge", &allowed.kubeconfig_text(), json!({}));
    let token = await_token(&stage, "edge");

    point_at(&stage, "edge", &kubeconfig_at(&denied.url(), allowed, GATEWAY_TOKEN));
    assert_says(&stage, "edge", "PolicyDenied", "[server-not-allowed]");
    edit(&stage, "edge", json!({"server": format!("{}/other", denied.url())}));
    stage.await_reason("edge", "PolicyDenied");
    assert_eq!(denied.calls().len(), 0);
    let secret = stage.secret("cluster-edge").unwrap();
    assert_eq!((secret_text(&secret, "server"), token_of(&secret)), (allowed.url(), token));
}

#[test]
fn retargeting_revokes_the_token_in_the_old_cluster_or_says_that_it_could_not() {
    let (stage, a, b) = (Stage::new(), ControlPlane::start(), ControlPlane::start());
    let _warden = stage.serve(json!({}));
    register(&stage, "edge", &a.kubeconfig_text(), json!({}));
    let shared = await_token(&stage, "edge");

    // One address of a cluster is as good as another.
    point_at(&stage, "edge", &a.kubeconfig_text().replace("127.0.0.1", "localhost"));
    let moved = stage.await_secret("cluster-edge", |s| secret_text(s, "server") != a.url());
    assert_eq!(token_of(&moved), shared);

    point_at(&stage, "edge", &b.kubeconfig_text());
    assert!(accepts(&b, &await_other_token(&stage, "edge", &shared)));
    until("the old token is revoked", || token_secrets(&a).is_empty());

    edit(&stage, "edge", json!({"namespaces": ["default"]}));
    let scoped = await_token(&stage, "edge");
    point_at(&stage, "edge", &a.kubeconfig_text());
    let last = await_other_token(&stage, "edge", &scoped);
    until("the scoped token has revoked itself", || token_secrets(&b).is_empty());
    assert!(stage.await_event(&stage.team, "edge", "AccountNotRemoved").contains(&b.url()));

    a.stop_apiserver();
    point_at(&stage, "edge", &b.kubeconfig_text());
    let note = stage.await_event(&stage.team, "edge", "NotRevoked");
    assert!(note.contains(&token_secret_of(&last)) && note.contains(&a.url()), "{note}");
    a.start_apiserver();
    until("it is revoked after all", || token_secrets(&a).is_empty());
}

#[test]
fn two_clusters_under_one_ca_are_not_taken_for_one() {
    let (stage, a) = (Stage::new(), ControlPlane::start());
    let b = a.start_under_same_ca();
    let _warden = stage.serve(json!({}));
    register(&stage, "edge", &a.kubeconfig_text(), json!({}));
    let token = await_token(&stage, "edge");
    let before = stage.secret("cluster-edge").unwrap();

    point_at(&stage, "edge", &b.as_user("guest", &[]).kubeconfig_text());
    assert_says(&stage, "edge", "AccessFailed", "the credential may not");
    assert_eq!(stage.secret("cluster-edge").unwrap()["data"], before["data"]);

    // Nor is the second cluster's credential sent to the first, to revoke with.
    let (admin, _) = admin_token(&b);
    point_at(&stage, "edge", &kubeconfig_at(&b.url(), &b, &admin));
    assert!(accepts(&b, &await_other_token(&stage, "edge", &token)));
    until("the old token is revoked", || token_secrets(&a).is_empty());
    until("the audit log shows that the token deleted itself", || {
        let itself = a.requests_by("system:serviceaccount:kube-system:argocd-manager");
        itself.iter().any(|request| request.verb == "delete")
    });
}

#[test]
fn a_token_that_a_gateway_refuses_replaces_nothing() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let gateway = gateway_to(&cluster);
    let _warden = stage.serve(json!({}));
    let at = |path: &str| kubeconfig_at(&(gateway.url() + path), &cluster, GATEWAY_TOKEN);
    let await_advice = |name: &str| {
        assert_says(&stage, name, "TokenRefused", "credentials: Copy");
        assert_eq!(token_of(&stage.secret(&format!("cluster-{name}")).unwrap()), GATEWAY_TOKEN);
        until("the new token is revoked", || token_secrets(&cluster).is_empty());
        edit(&stage, name, json!({"credentials": "Copy"}));
        assert_eq!(await_token(&stage, name), GATEWAY_TOKEN);
    };

    register(&stage, "switched", &at(""), json!({"credentials": "Copy"}));
    await_token(&stage, "switched");
    edit(&stage, "switched", json!({"credentials": "ServiceAccount"}));
    await_advice("switched");

    let mut theirs = stage.cluster_secret("adopted");
    theirs["stringData"]["server"] = json!(gateway.url() + "?adopted");
    theirs["stringData"]["config"] = json!(json!({"bearerToken": GATEWAY_TOKEN}).to_string());
    theirs["metadata"]["annotations"] =
        json!({"clusterwarden.io/adopt": format!("{}/adopted", stage.team)});
    stage.create(&theirs).ok();
    register(&stage, "adopted", &at("?adopted"), json!({}));
    await_advice("adopted");

    register(&stage, "rancher", &at("/k8s/clusters/c-1"), json!({}));
    assert_eq!(await_token(&stage, "rancher"), GATEWAY_TOKEN);
    assert!(gateway.calls().iter().all(|call| !call.path.starts_with("/k8s/")));
}

#[test]
fn renewal_follows_our_own_clock_whatever_the_token_says() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let admin = cluster.admin().clone();
    let gateway = Gateway::start(&cluster.authority().server(&["127.0.0.1"]), move |call| {
        let (kind, path) = call.path[1..].split_once('/').unwrap();
        let mut reply = lab::Call { path: format!("/{path}"), ..call.clone() }.forward(&admin);
        if let Some(token) = reply.body["status"]["token"].as_str() {
            let (mut claims, now) = (claims_of(token), Timestamp::now().as_second());
            let (start, end) = match kind {
                "longer" => (json!(now), now + 86_400),
                "undated" => (Value::Null, now + 3600),
                "behind" => (json!(now - 3000), now + 600),
                _ => (json!(now), now + 15),
            };
            json_patch::merge(&mut claims, &json!({"iat": start, "nbf": start, "exp": end}));
            let payload = URL_SAFE_NO_PAD.encode(claims.to_string());
            reply.body["status"]["token"] = json!(format!("e30.{payload}.c2ln"));
        }
        reply
    });
    let _warden = stage.serve(json!({"probe": {"interval": "1s"}}));
    for name in ["longer", "undated", "behind", "brief"] {
        let kubeconfig = kubeconfig_at(&format!("{}/{name}", gateway.url()), &cluster, "admin");
        register(&stage, name, &kubeconfig, json!({"tokenTTL": "1h"}));
    }

    // The brief token is renewed by the timer, and meanwhile each of the others is checked often.
    await_other_token(&stage, "brief", &await_token(&stage, "brief"));
    for name in ["longer", "undated", "behind"] {
        let calls = gateway.calls().into_iter().filter(|call| call.path[1..].starts_with(name));
        let requests = calls.filter(|call| call.path.trim_end_matches('?').ends_with("/token"));
        assert_eq!(requests.count(), 1, "{name}");
    }
}

#[test]
fn a_token_is_not_lost_with_a_process_that_dies_before_it_is_stored() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let (admin, hangs) = (cluster.admin().clone(), Arc::new(AtomicBool::new(true)));
    let waiting = hangs.clone();
    let gateway = Gateway::start(&cluster.authority().server(&["127.0.0.1"]), move |call| {
        let reply = call.forward(&admin);
        if call.method == "POST" && call.path.contains("/secrets") {
            until("the reply is let through", || !waiting.load(SeqCst));
        }
        reply
    });
    let warden = stage.serve(json!({}));
    register(&stage, "edge", &kubeconfig_at(&gateway.url(), &cluster, "admin"), json!({}));
    until("the token is minted", || !token_secrets(&cluster).is_empty());
    kill(&stage, warden);
    hangs.store(false, SeqCst);

    stage.delete(kind::REGISTRATION, &stage.team, "edge").ok();
    let _warden = stage.serve(json!({}));
    until("the token is revoked", || token_secrets(&cluster).is_empty());
}

#[test]
fn a_secret_that_is_deleted_by_hand_takes_its_token_along() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let policy = || json!({"registration": {"removal": {"grace": "1h"}}});
    let warden = stage.serve(policy());
    register(&stage, "edge", &cluster.kubeconfig_text(), json!({}));
    let first = await_token(&stage, "edge");

    kill(&stage, warden);
    stage.delete(kind::SECRET, &stage.argocd, "cluster-edge").ok();
    let _warden = stage.serve(policy());
    let second = await_other_token(&stage, "edge", &first);
    until("only the new token is left", || token_secrets(&cluster) == [token_secret_of(&second)]);

    stage.delete(kind::REGISTRATION, &stage.team, "edge").ok();
    await_record(&stage, "edge", |record| record["goneSince"].is_string());
    stage.delete(kind::SECRET, &stage.argocd, "cluster-edge").ok();
    until("the token is revoked", || token_secrets(&cluster).is_empty());
}

#[test]
fn a_token_that_outlives_its_secret_is_reported() {
    let stage = Stage::new();
    let cluster = ControlPlane::start_with_flags(&["--service-account-lookup=false"]);
    let _warden = stage.serve(json!({}));
    register(&stage, "edge", &cluster.kubeconfig_text(), json!({}));
    await_token(&stage, "edge");
    stage.delete(kind::REGISTRATION, &stage.team, "edge").ok();
    stage.await_removal("cluster-edge");

    let desk = Desk::new(&stage, &cluster);
    desk.run("add edge").ok();
    assert_fails(desk.run("rm edge --yes"), 2, "still accepts the token");
    assert!(stage.await_event(&stage.team, "edge", "NotRevoked").contains("still accepts"));
}

#[test]
fn rotate_auth_leaves_no_token_that_nobody_knows_of() {
    let (stage, edge) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({}));
    let argocd = ArgoCd::server(&stage.hub, &stage.argocd);
    let rotate = |name| argocd.cli(&["cluster", "rotate-auth", name], edge.admin().kubeconfig());
    let desk = Desk::new(&stage, &edge);

    desk.run("add edge").ok();
    let added = token_of(&stage.secret("cluster-edge").unwrap());
    rotate("edge").ok();
    let rotated = token_of(&stage.secret("cluster-edge").unwrap());
    assert!(rotated != added && accepts(&edge, &rotated));
    desk.run("rm edge --yes").ok();
    assert_eq!((token_secrets(&edge), accepts(&edge, &rotated)), (vec![], false));

    register(&stage, "made", &edge.kubeconfig_text(), json!({}));
    let token = await_token(&stage, "made");
    let denial = rotate("made").stderr;
    assert_eq!(token_secrets(&edge).len(), 2, "{denial}");
    let [discard, replace] = &crate::support::remedies::commands(&denial)[..] else {
        panic!("{denial}")
    };
    crate::support::remedies::run(edge.admin(), discard);
    assert_eq!(token_secrets(&edge), [token_secret_of(&token)]);
    crate::support::remedies::run(&stage, replace);
    assert!(accepts(&edge, &await_other_token(&stage, "made", &token)));
}

#[test]
fn the_account_can_live_outside_kube_system() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let admin = cluster.admin();
    for namespace in ["by-policy", "by-spec", "by-flag"] {
        admin.create_namespace(namespace).ok();
    }
    let _warden = stage.serve(json!({"registration": {"systemNamespace": "by-policy"}}));
    let assert_lives_in = |namespace: &str| {
        let token = token_of(&stage.secret("cluster-edge").unwrap());
        assert!(admin.get(kind::SECRET, namespace, &token_secret_of(&token)).is_some());
        let nodes = || cluster.with_token(&token).request("GET", "/api/v1/nodes", None);
        until("it has its rights", || nodes().is_ok());
        assert_eq!(token_secrets(&cluster).len(), 1);
    };

    register(&stage, "edge", &cluster.kubeconfig_text(), json!({"systemNamespace": "absent"}));
    assert_says(&stage, "edge", "AccessFailed", "has no namespace absent");
    assert_eq!(installed(&cluster), [""; 0]);
    for (spec, namespace) in [(Value::Null, "by-policy"), (json!("by-spec"), "by-spec")] {
        edit(&stage, "edge", json!({"systemNamespace": spec}));
        await_token(&stage, "edge");
        assert_lives_in(namespace);
    }
    let registration = stage.get(kind::REGISTRATION, &stage.team, "edge").unwrap();
    assert_eq!(condition(&registration, "Ready").unwrap()["status"], "True");
    let listed = format!("by-spec/{}", token_secrets(&cluster)[0]);
    assert_eq!(registration["status"]["tokenSecret"], listed);
    stage.delete(kind::REGISTRATION, &stage.team, "edge").ok();
    stage.await_removal("cluster-edge");

    let desk = Desk::new(&stage, &cluster);
    desk.run("add edge --system-namespace by-flag").ok();
    assert_lives_in("by-flag");
    assert!(desk.run("add edge").ok().contains("unchanged"));
    desk.run("rm edge --yes").ok();
    assert_eq!(token_secrets(&cluster), [""; 0]);
    assert_eq!(admin.get(kind::SERVICE_ACCOUNT, SYSTEM, "argocd-manager"), None);
}

#[test]
fn a_token_is_revoked_on_its_way_into_and_out_of_the_reconcilers_care() {
    let (stage, edge) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({"registration": {"removal": {"grace": "0s"}}}));
    let desk = Desk::new(&stage, &edge);
    desk.run("add edge").ok();
    let added = token_of(&stage.secret("cluster-edge").unwrap());
    register(&stage, "edge", &edge.kubeconfig_text(), json!({"reclaimPolicy": "Retain"}));
    stage.await_reason("edge", "Conflict");
    desk.run(&format!("adopt edge --registration {}/edge", stage.team)).ok();
    let minted = token_secret_of(&await_other_token(&stage, "edge", &added));
    until("the token of `add` is revoked", || token_secrets(&edge) == [minted.clone()]);

    stage.delete(kind::REGISTRATION, &stage.team, "edge").ok();
    let note = stage.await_event(&stage.argocd, "cluster-edge", "Retained");
    assert!(note.contains(&minted), "{note}");
    desk.run("rm edge --yes").ok();
    assert_eq!(token_secrets(&edge), [""; 0]);
}

#[test]
fn a_cluster_moves_to_another_hub_and_only_the_old_token_is_revoked() {
    let (old, edge) = (Stage::new(), ControlPlane::start());
    // A move keeps the source's namespace and name.
    let new = neighbour(&Stage::new(), old.team.clone());
    let _wardens = [&old, &new].map(|stage| stage.serve(json!({})));
    old.add_capi("edge", json!({}), &edge.kubeconfig_text());
    let old_token = token_of(&await_settled(&old, "edge"));
    edit(&old, "capi-edge", json!({"reclaimPolicy": "Retain"}));

    old.patch(kind::CAPI_CLUSTER, &old.team, "edge", &json!({"spec": {"paused": true}})).ok();
    new.add_capi("edge", json!({}), &edge.kubeconfig_text());
    old.delete(kind::SECRET, &old.team, "edge-kubeconfig").ok();
    delete(&old, &["edge"]);
    let new_token = token_of(&await_settled(&new, "edge"));
    await_hold(&old, "edge", "Paused");
    old.cli(&["release", "edge"]).ok();
    old.await_event(&old.argocd, "cluster-edge", "Retained");
    assert!(accepts(&edge, &old_token) && accepts(&edge, &new_token));

    old.cli(&["rm", "edge", "--yes"]).ok();
    await_refusal(&edge, &old_token);
    assert_eq!(token_secrets(&edge), [token_secret_of(&new_token)]);
    assert!(accepts(&edge, &new_token));
}

#[test]
fn a_restart_writes_nothing() {
    let (stage, edge) = (Stage::new(), ControlPlane::start());
    let warden = stage.serve(json!({}));
    register(&stage, "edge", &edge.kubeconfig_text(), json!({}));
    stage.await_reason("edge", "Registered");
    let stored = || {
        (
            stage.secret("cluster-edge"),
            stage.get(kind::REGISTRATION, &stage.team, "edge"),
            token_secrets(&edge),
        )
    };
    await_settled(&stage, "edge");
    let before = stored();
    kill(&stage, warden);

    let warden = stage.serve(json!({}));
    until("it has been reconciled", || {
        warden.metrics().contains(r#"clusterwarden_registrations{reason="Registered"} 1"#)
    });
    assert_eq!(stored(), before);
}
