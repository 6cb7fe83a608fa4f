//! Who may take a generated Secret over from whom, and what a forged one achieves.

use lab::{ControlPlane, kind, secret_text, unique, until};
use serde_json::{Value, json};

use crate::support::registrations::{assert_says, edit, neighbour, offer, register};
use crate::support::removals::{await_hold, await_settled, record, with_grace};
use crate::support::stage::{
    ACCOUNT, Stage, accepts, copying, kubeconfig, made_up_kubeconfig, token_of, token_secret_of,
    token_secrets,
};

const RECORD: &str = "clusterwarden.io/record";
const REGISTRATION: &str = "clusterwarden.io/registration";

#[test]
fn a_registration_from_git_takes_over_from_the_discovered_one() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let _warden = stage.serve(json!({}));
    stage.add_capi("alpha", json!({"env": "prod"}), &cluster.kubeconfig_text());
    let before = await_settled(&stage, "alpha");

    let spec = json!({"source": {"capi": {"name": "alpha"}}, "namespaces": ["default"]});
    stage.create(&stage.registration("mine", spec)).ok();
    stage.await_reason("mine", "Registered");
    assert_says(&stage, "capi-alpha", "Superseded", &format!("{}/mine", stage.team));
    let after = stage.secret("cluster-alpha").unwrap();
    for kept in ["/metadata/uid", "/metadata/labels", "/data/name", "/data/server"] {
        assert_eq!(after.pointer(kept), before.pointer(kept), "{kept}");
    }
    assert_eq!(secret_text(&after, "namespaces"), "default");
    assert_eq!(token_secrets(&cluster), [token_secret_of(&token_of(&after))]);

    stage.delete(kind::REGISTRATION, &stage.team, "capi-alpha").ok();
    edit(&stage, "mine", json!({"labels": {"ring": "one"}}));
    let last = stage.await_secret("cluster-alpha", |it| it["metadata"]["labels"]["ring"] == "one");
    assert_eq!(last["data"], after["data"]);
    assert_eq!(stage.list(kind::REGISTRATION, &stage.team).len(), 1);
}

#[test]
fn a_crossplane_resource_that_keeps_its_cluster_keeps_its_secret_for_its_successor() {
    let stage = Stage::new();
    let (v1, v2) = (kind::EKS_CLUSTER_AUTH_CLUSTER_SCOPED, kind::EKS_CLUSTER_AUTH);
    let mut policy = with_grace("1s");
    let kinds = ["eks.aws.upbound.io", "eks.aws.m.upbound.io"]
        .map(|group| json!({"group": group, "kind": "ClusterAuth"}));
    policy["sources"] = json!({"crossplane": {"kinds": kinds}});
    let _warden = stage.serve(policy);
    let create = |kind: lab::Kind, name: &str, mut spec: Value| {
        stage.put_secret(name, json!({"kubeconfig": made_up_kubeconfig(name, "token")}));
        let home = (!kind.namespaced).then_some(&stage.team);
        let reference = json!({"name": name, "namespace": home});
        let common =
            json!({"forProvider": {"region": "here"}, "writeConnectionSecretToRef": reference});
        json_patch::merge(&mut spec, &common);
        let since = "2026-01-01T00:00:00Z";
        let ready = json!({"type": "Ready", "status": "True", "reason": "Available", "lastTransitionTime": since});
        stage
            .apply(&json!({
                "apiVersion": kind.api_version,
                "kind": kind.kind,
                "metadata": {"name": name, "namespace": kind.namespaced.then_some(&stage.team)},
                "spec": spec,
                "status": {"conditions": [ready]},
            }))
            .ok();
        await_settled(&stage, name)
    };
    let cases = [
        (v1, "orphan", json!({"deletionPolicy": "Orphan"})),
        (v2, "observed", json!({"managementPolicies": ["Observe"]})),
        (v2, "halted", json!({"managementPolicies": []})),
        (v2, "deleted", json!({"managementPolicies": ["*"]})),
    ];
    let before = cases.clone().map(|(kind, name, spec)| create(kind, name, spec));
    for (kind, name, _) in cases {
        stage.delete(kind, &stage.team, name).ok();
    }
    stage.await_removal("cluster-deleted");
    for name in ["orphan", "observed", "halted"] {
        await_hold(&stage, name, "Paused");
    }

    let after = create(v2, "orphan", json!({}));
    assert_eq!(after["metadata"]["uid"], before[0]["metadata"]["uid"]);
    assert_eq!(record(&after)["source"]["group"], "eks.aws.m.upbound.io");
}

#[test]
fn claiming_an_inventory_member_does_not_redirect_its_secret() {
    let owner = Stage::new();
    let stranger = neighbour(&owner, unique("stranger"));
    let _warden = owner.serve(json!({"registration": {"removal": {"grace": "1h"}}}));
    let add = |stage: &Stage, name: &str, host: &str, proxy: Option<&str>| {
        stage.put_secret(name, json!({"token": "t"}));
        let mut profile = stage.profile(name, offer("secretreader", host, json!({})));
        let cluster = &mut profile["status"]["accessProviders"][0]["cluster"];
        json_patch::merge(cluster, &json!({"proxy-url": proxy}));
        profile["metadata"]["labels"] = json!({"multicluster.x-k8s.io/inventory-member-id": "m"});
        stage.apply(&profile).ok();
    };
    add(&owner, "prod", "prod.example", None);
    owner.await_reason("clusterprofile-prod", "Registered");
    let name = format!("{}.prod", owner.team);
    let before = owner.secret(&name).unwrap();
    owner.delete(kind::CLUSTER_PROFILE, &owner.team, "prod").ok();
    owner.await_secret(&name, |secret| record(secret)["goneSince"].is_string());

    for (host, proxy) in [("evil.example", None), ("prod.example", Some("http://evil.example"))] {
        let profile = unique("claim");
        add(&stranger, &profile, host, proxy);
        let registration = format!("clusterprofile-{profile}");
        assert_says(&stranger, &registration, "Conflict", "another namespace");
        assert_eq!(owner.secret(&name).unwrap()["data"], before["data"]);
        stranger.delete(kind::CLUSTER_PROFILE, &stranger.team, &profile).ok();
    }

    // Whoever may write the profiles of its own namespace could move it in any case.
    add(&owner, "moved", "moved.example", None);
    owner.await_secret(&name, |secret| secret_text(secret, "server") == "https://moved.example");
}

#[test]
fn a_forged_record_borrows_nobodys_credential() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let vault = neighbour(&stage, unique("vault"));
    let _warden = stage.serve(json!({}));
    register(&stage, "edge", &cluster.kubeconfig_text(), json!({}));
    let genuine = await_settled(&stage, "edge");
    vault.put_secret("admin", json!({"config": cluster.kubeconfig_text()}));

    let forge = |name: &str, uid: &Value| {
        let mut forged = stage.cluster_secret(name);
        forged["stringData"]["server"] = json!(format!("{}?{name}", cluster.url()));
        forged["stringData"]["config"] = json!(secret_text(&genuine, "config"));
        let mut lie = record(&genuine);
        let claims = json!({"uid": uid, "source": {"namespace": vault.team}, "grant": {"madeWith": ["admin", "config"]}});
        json_patch::merge(&mut lie, &claims);
        forged["metadata"]["annotations"] = json!({
            "clusterwarden.io/managed-by": "clusterwarden",
            "clusterwarden.io/paused": "true",
            "clusterwarden.io/release": "true",
            REGISTRATION: format!("{}/absent", vault.team),
            RECORD: lie.to_string(),
        });
        forged
    };
    stage.create(&forge("created", &Value::Null)).ok();
    // With the right to update as well, a forger can learn the UID and put it in the record.
    let mut first = forge("updated", &Value::Null);
    first["metadata"]["annotations"]["clusterwarden.io/release"] = json!("false");
    let uid = stage.apply(&first).ok()["metadata"]["uid"].take();
    stage.apply(&forge("updated", &uid)).ok();

    for name in ["cluster-created", "cluster-updated"] {
        stage.await_removal(name);
    }
    assert_eq!(token_secrets(&cluster), [token_secret_of(&token_of(&genuine))]);
    assert!(accepts(&cluster, &token_of(&genuine)));
    let requests = stage.hub.requests_by(ACCOUNT).into_iter();
    let read =
        requests.filter(|request| request.namespace == vault.team && request.name == "admin");
    assert_eq!(read.count(), 0);
}

#[test]
fn the_hub_is_registered_only_where_the_policy_allows_it() {
    let stage = Stage::new();
    let warden = stage.serve(copying());
    let pair = stage.hub.authority().client("nobody", &[]);
    let certificate = json!({
        "client-certificate-data": crate::support::stage::base64(pair.cert),
        "client-key-data": crate::support::stage::base64(pair.key),
    });
    // At this address Argo CD ignores a certificate, and so uses its own account as well.
    for (name, user) in [("certified", certificate), ("hub", json!({}))] {
        let file = kubeconfig(json!({"server": "https://kubernetes.default.svc"}), user);
        register(&stage, name, &file, json!({"project": "mine"}));
        assert_says(&stage, name, "SourceRefused", "registration.allowInCluster");
    }
    assert_eq!(stage.list(kind::SECRET, &stage.argocd).len(), 0);
    stage.delete(kind::REGISTRATION, &stage.team, "certified").ok();

    stage.reload(&warden, json!({"registration": {"allowInCluster": true}}));
    let allowed = await_settled(&stage, "hub");
    stage.reload(&warden, copying());
    edit(&stage, "hub", json!({"project": "other"}));
    until("it is refused again", || stage.await_reason("hub", "SourceRefused").contains("hub"));
    assert_eq!(stage.secret("cluster-hub"), Some(allowed));
}
