//! Things go wrong around the reconciler, and no cluster is lost.

use lab::{Crd, Hub, Kind, kind, until};
use serde_json::{Value, json};

use crate::support::applications::application_set;
use crate::support::removals::{
    add, assert_intact, await_hold, await_record, await_settled, delete, kill, record, register,
    remove_a_control, secret_of, with_grace,
};
use crate::support::rights::withdraw_rights;
use crate::support::stage::{ACCOUNT, Stage, accepts, made_up_kubeconfig, token_of};

const CAPI_CRD: &str = "clusters.cluster.x-k8s.io";

/// Stores an object in a version that the API server then fails to convert, so that lists fail.
fn make_unreadable(stage: &Stage, kind: Kind, namespace: &str, name: &str) {
    let (group, _) = kind.api_version.split_once('/').unwrap();
    let crd = format!("{}.{group}", kind.plural);
    let versions = stage.get(kind::CRD, "", &crd).unwrap()["spec"]["versions"].take();
    let mut served =
        versions.as_array().unwrap().iter().find(|it| it["storage"] == true).unwrap().clone();
    let mut stored = served.clone();
    (served["storage"], stored["name"]) = (json!(false), json!("v1alpha9"));
    stage.patch(kind::CRD, "", &crd, &json!({"spec": {"versions": [served, stored]}})).ok();
    let older = Kind { api_version: format!("{group}/v1alpha9").leak(), ..kind };
    let touch = json!({"metadata": {"annotations": {"stored": "anew"}}});
    until("it is stored in the other version", || {
        stage.patch(older, namespace, name, &touch).is_ok()
    });
    let nobody = json!({"url": format!("https://127.0.0.1:{}", lab::free_port())});
    let webhook = json!({"clientConfig": nobody, "conversionReviewVersions": ["v1"]});
    let conversion = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    stage.patch(kind::CRD, "", &crd, &conversion).ok();
    let path = kind.path(namespace, name);
    until("it cannot be read", || stage.request("GET", &path, None).code == 500);
}

fn assert_untroubled(stage: &Stage, secrets: &[Value]) {
    assert_intact(stage, secrets);
    for secret in secrets {
        let now = stage.secret(secret["metadata"]["name"].as_str().unwrap()).unwrap();
        assert_eq!(record(&now)["goneSince"], Value::Null);
    }
}

fn restore(stage: &Stage, secret: &mut Value) {
    let metadata = secret["metadata"].as_object_mut().unwrap();
    metadata.retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&&**key));
    *secret = stage.create(secret).ok();
}

fn patch_cluster(stage: &Stage, name: &str, patch: Value) {
    stage.patch(kind::CAPI_CLUSTER, &stage.team, name, &patch).ok();
}

#[test]
fn an_api_server_that_restarts_refuses_us_or_fails_mid_list_removes_nothing() {
    let stage = Stage::on(Hub::fresh_with(&[Crd::CapiCluster]));
    let warden = stage.serve(with_grace("1s"));
    let secrets = add(&stage, &["y", "z"], &json!({"env": "prod"}));
    let has_listed_clusters = |since: usize, code: u16| {
        let requests = stage.hub.requests_by(ACCOUNT);
        let mut lists = requests.iter().skip(since).filter(|request| request.verb == "list");
        lists.any(|request| request.resource == "clusters" && request.code == code)
    };

    stage.hub.stop_apiserver();
    until("the outage is noticed", || warden.log().contains("cannot watch"));
    stage.hub.start_apiserver();
    until("the webhook is back", || stage.dry_run(&stage.cluster_secret("trial")).is_ok());
    remove_a_control(&stage);
    assert_untroubled(&stage, &secrets);

    kill(&stage, warden);
    let rules = withdraw_rights(&stage, kind::CAPI_CLUSTER);
    let warden = stage.serve(with_grace("1s"));
    until("the list is refused", || has_listed_clusters(0, 403));
    remove_a_control(&stage);
    assert!(warden.log().contains("cannot tell whether the source is gone"));
    assert_untroubled(&stage, &secrets);

    // A full first page, and on the second an object that the API server fails to convert.
    kill(&stage, warden);
    stage.patch(kind::CLUSTER_ROLE, "", "clusterwarden", &json!({"rules": rules})).ok();
    for number in 0..100 {
        let ignored = json!({"clusterwarden.io/ignore": "true"});
        stage.create(&stage.capi_cluster(&format!("filler-{number}"), ignored)).ok();
    }
    make_unreadable(&stage, kind::CAPI_CLUSTER, &stage.team, "z");

    let since = stage.hub.requests_by(ACCOUNT).len();
    let warden = stage.serve(with_grace("1s"));
    until("a list fails part-way", || {
        has_listed_clusters(since, 200) && has_listed_clusters(since, 500)
    });
    remove_a_control(&stage);
    assert!(warden.log().contains("cannot tell whether the source is gone"));
    assert_untroubled(&stage, &secrets);
}

#[test]
fn labels_change_within_the_budget_while_applications_cannot_be_listed() {
    let stage = Stage::on(Hub::fresh());
    stage.create(&application_set(&stage, "addons")).ok();
    make_unreadable(&stage, kind::APPLICATION_SET, &stage.argocd, "addons");
    let _warden = stage.serve(with_grace("1s"));
    let names = ["a", "b", "c", "d"];
    let secrets = add(&stage, &names, &json!({"env": "prod"}));

    for name in names {
        patch_cluster(&stage, name, json!({"metadata": {"labels": {"env": "dev"}}}));
        if name != "d" {
            stage.await_secret(&format!("cluster-{name}"), |it| {
                it["metadata"]["labels"]["env"] == "dev"
            });
        }
    }
    assert!(stage.await_reason("capi-d", "ChangeHeld").contains("label env"));
    assert_intact(&stage, &secrets[3..]);
}

#[test]
fn deleting_a_source_crd_or_our_own_or_uninstalling_removes_nothing() {
    let stage = Stage::on(Hub::fresh_with(&[Crd::CapiCluster]));
    let warden = stage.serve(with_grace("1s"));
    let mut secrets = add(&stage, &["back", "lost", "slow"], &json!({"env": "prod"}));
    secrets.push(register(&stage, "named", json!({})));
    patch_cluster(&stage, "slow", json!({"metadata": {"finalizers": ["example.com/slow"]}}));

    stage.delete(kind::CRD, "", CAPI_CRD).ok();
    for name in ["back", "lost", "slow"] {
        await_hold(&stage, name, "CrdGone");
    }
    patch_cluster(&stage, "slow", json!({"metadata": {"finalizers": null}}));
    until("the CRD has gone", || stage.get(kind::CRD, "", CAPI_CRD).is_none());
    remove_a_control(&stage);
    assert_intact(&stage, &secrets);

    // A new process looks at every hold afresh, and finds a sound CRD that lacks the object.
    kill(&stage, warden);
    stage.hub.install_crd(Crd::CapiCluster);
    let warden = stage.serve(with_grace("1s"));
    add(&stage, &["back"], &json!({"env": "prod"}));
    remove_a_control(&stage);
    await_hold(&stage, "lost", "CrdGone");
    assert_intact(&stage, &secrets);

    stage.delete(kind::CRD, "", "clusterregistrations.clusterwarden.io").ok();
    await_hold(&stage, "named", "CrdGone");
    assert_untroubled(&stage, &secrets[..1]);
    stage.cli(&["release", "slow"]).ok();
    stage.await_removal("cluster-slow");
    secrets.remove(2);

    let manifest = lab::repository().join("manifests/install.yaml");
    stage.kubectl(&["delete", "--ignore-not-found", "-f", manifest.to_str().unwrap()], "").ok();
    assert_eq!(stage.get(kind::NAMESPACE, "", "clusterwarden"), None);
    warden.terminate();
    assert_intact(&stage, &secrets);
    stage.delete(kind::SECRET, &stage.argocd, "cluster-back").ok();
}

#[test]
fn a_cluster_that_is_moved_paused_or_suspended_keeps_its_secret() {
    let stage = Stage::new();
    let warden = stage.serve(with_grace("1s"));
    let mut secrets = add(&stage, &["moved", "paused", "suspended"], &json!({"env": "prod"}));
    secrets.push(register(&stage, "named", json!({})));

    // The steps of `clusterctl move`, with no wait between them.
    let finalizers = json!({"finalizers": ["cluster.cluster.x-k8s.io"]});
    patch_cluster(&stage, "moved", json!({"metadata": finalizers, "spec": {"paused": true}}));
    stage.delete(kind::SECRET, &stage.team, "moved-kubeconfig").ok();
    let mark = json!({"clusterctl.cluster.x-k8s.io/delete-for-move": ""});
    patch_cluster(&stage, "moved", json!({"metadata": {"annotations": mark}}));
    delete(&stage, &["moved"]);
    patch_cluster(&stage, "moved", json!({"metadata": {"finalizers": null}}));

    let pause = json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}});
    patch_cluster(&stage, "paused", pause);
    delete(&stage, &["paused"]);

    let suspend = json!({"spec": {"suspend": true}});
    for name in ["capi-suspended", "named"] {
        stage.patch(kind::REGISTRATION, &stage.team, name, &suspend).ok();
    }
    stage.add_capi("suspended", json!({"env": "dev"}), &made_up_kubeconfig("other", "other"));
    delete(&stage, &["suspended"]);
    stage.delete(kind::REGISTRATION, &stage.team, "named").ok();

    let names = ["moved", "paused", "suspended", "named"];
    names.iter().for_each(|name| drop(await_hold(&stage, name, "Paused")));
    kill(&stage, warden);
    let _warden = stage.serve(with_grace("1s"));
    assert!(stage.cli(&["release", "--all"]).stderr.contains("nothing is held by the budget"));
    remove_a_control(&stage);
    names.iter().for_each(|name| drop(await_hold(&stage, name, "Paused")));
    assert_intact(&stage, &secrets);
}

#[test]
fn a_broken_kubeconfig_or_a_stricter_policy_leaves_the_last_good_secret() {
    let stage = Stage::new();
    let warden = stage.serve(with_grace("1s"));
    let mut secrets = add(&stage, &["vanished", "emptied", "halved", "sound"], &json!({}));
    secrets.push(register(&stage, "named", json!({})));

    for name in ["vanished-kubeconfig", "named-kubeconfig"] {
        stage.delete(kind::SECRET, &stage.team, name).ok();
    }
    stage.put_secret("emptied-kubeconfig", json!({"value": ""}));
    let whole = made_up_kubeconfig("halved", "other");
    stage.put_secret("halved-kubeconfig", json!({"value": whole[..whole.len() / 2]}));
    stage.await_reason("capi-vanished", "SourceNotReady");
    stage.await_reason("named", "SourceNotFound");
    stage.await_reason("capi-halved", "SourceInvalid");
    until("the empty kubeconfig is noticed", || {
        let registration = stage.get(kind::REGISTRATION, &stage.team, "capi-emptied").unwrap();
        crate::support::stage::condition(&registration, "Ready")
            .is_some_and(|it| it["status"] == "False")
    });

    let mut strict = with_grace("1s");
    strict["servers"] = json!({"allowed": ["https://control-*.example:6443"]});
    strict["labels"] = json!({"required": {"purpose": []}});
    strict["sources"] = json!({"capi": {"namespaces": []}});
    stage.reload(&warden, strict);
    stage.delete(kind::REGISTRATION, &stage.team, "capi-halved").ok();
    remove_a_control(&stage);
    assert_untroubled(&stage, &secrets);

    stage.put_secret("sound-kubeconfig", json!({"value": made_up_kubeconfig("sound", "rotated")}));
    stage.await_secret("cluster-sound", |secret| token_of(secret) == "rotated");
}

#[test]
fn secrets_restored_before_their_sources_wait_for_them() {
    let stage = Stage::new();
    let warden = stage.serve(with_grace("1s"));
    let mut backup = add(&stage, &["late", "never"], &json!({"env": "prod"}));
    delete(&stage, &["late", "never"]);
    stage.await_removal("cluster-late");
    stage.await_removal("cluster-never");

    backup.iter_mut().for_each(|secret| restore(&stage, secret));
    await_hold(&stage, "late", "Restored");
    await_hold(&stage, "never", "Restored");
    kill(&stage, warden);
    let _warden = stage.serve(with_grace("1s"));
    add(&stage, &["late"], &json!({"env": "prod"}));
    assert_intact(&stage, &backup);

    // Its source has been seen since, so this time its absence means something.
    delete(&stage, &["late"]);
    stage.await_removal("cluster-late");
    assert_eq!(record(&secret_of(&stage, "never"))["held"], "Restored");
}

#[test]
fn a_source_restored_before_its_registration_does_not_lose_its_labels() {
    let stage = Stage::new();
    let warden = stage.serve(with_grace("1s"));
    let spec = json!({"source": {"capi": {"name": "a"}}, "labels": {"ring": "one"}});
    let registration = stage.registration("by-hand", spec);
    stage.create(&registration).ok();
    stage.await_reason("by-hand", "SourceNotFound");
    let mut backup = add(&stage, &["a"], &json!({}));
    delete(&stage, &["a"]);
    stage.delete(kind::REGISTRATION, &stage.team, "by-hand").ok();
    stage.await_removal("cluster-a");

    kill(&stage, warden);
    let _warden = stage.serve(with_grace("1s"));
    restore(&stage, &mut backup[0]);
    stage.add_capi("a", json!({}), &made_up_kubeconfig("a", "token"));
    assert!(stage.await_reason("capi-a", "Conflict").contains("waits for its registration"));
    assert_intact(&stage, &backup);
    stage.create(&registration).ok();
    stage.await_reason("by-hand", "Registered");
    assert_intact(&stage, &backup);
}

#[test]
fn what_is_deleted_while_we_are_down_is_removed() {
    let stage = Stage::new();
    let other =
        Stage { hub: stage.hub.clone(), argocd: stage.argocd.clone(), team: lab::unique("team") };
    stage.create_namespace(&other.team).ok();
    let warden = stage.serve(with_grace("1s"));
    let secrets = add(&stage, &["stays", "alone"], &json!({}));
    add(&other, &["discovered"], &json!({}));
    register(&other, "named", json!({}));

    kill(&stage, warden);
    delete(&stage, &["alone"]);
    stage.delete(kind::NAMESPACE, "", &other.team).ok();
    until("the namespace has gone", || stage.get(kind::NAMESPACE, "", &other.team).is_none());
    let _warden = stage.serve(with_grace("1s"));
    for name in ["cluster-alone", "cluster-discovered", "cluster-named"] {
        stage.await_removal(name);
    }
    assert_untroubled(&stage, &secrets[..1]);
}

#[test]
fn registering_and_removing_converge_after_a_kill_at_each_step() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let policy = || {
        let mut policy = with_grace("1s");
        policy["registration"]["credentials"] = json!("ServiceAccount");
        policy["overrides"][0]["registration"]["credentials"] = json!("Copy");
        policy
    };
    let kill_once = |what: &str, reached: &dyn Fn() -> bool| {
        let warden = stage.hub.spawn(crate::support::stage::binary(), &stage.policy(policy()), &[]);
        until(what, reached);
        kill(&stage, warden);
    };
    // These are wherever they happen to be when the cluster that sets the pace reaches a step.
    let others = ["b", "c", "d", "e"];
    for name in others {
        stage.add_capi(name, json!({"purpose": "ci"}), &made_up_kubeconfig(name, "token"));
    }
    stage.add_capi("a", json!({}), &workload.kubeconfig_text());
    let secret = || stage.secret("cluster-a");
    kill_once("it is discovered", &|| {
        stage.get(kind::REGISTRATION, &stage.team, "capi-a").is_some()
    });
    kill_once("some Secret exists", &|| !stage.list(kind::SECRET, &stage.argocd).is_empty());
    kill_once("its Secret exists", &|| secret().is_some());
    let first = secret().unwrap();

    let warden = stage.serve(policy());
    for name in others.iter().chain(&["a"]) {
        stage.await_reason(&format!("capi-{name}"), "Registered");
        await_record(&stage, name, |record| record["uid"].is_string());
    }
    await_settled(&stage, "a");
    assert_intact(&stage, std::slice::from_ref(&first));
    assert_eq!(stage.list(kind::SECRET, &stage.argocd).len(), 5);
    assert!(accepts(workload, &token_of(&first)));
    kill(&stage, warden);

    delete(&stage, &["a", "b", "c", "d"]);
    let token_secret = || {
        let grant = record(&first)["grant"]["id"].as_str().unwrap().to_owned();
        let mut secrets = workload.admin().list(kind::SECRET, "kube-system").into_iter();
        secrets.find(|secret| secret["metadata"]["name"].as_str().unwrap().contains(&grant))
    };
    assert!(token_secret().is_some());
    let ledger = || stage.get(kind::CONFIG_MAP, "clusterwarden", "clusterwarden-removals");
    kill_once("the grace period starts", &|| {
        secret().is_none_or(|it| record(&it)["goneSince"].is_string())
    });
    kill_once("the budget is spent", &|| ledger().is_some());
    kill_once("the token is revoked", &|| token_secret().is_none());
    let _warden = stage.serve(policy());
    for name in ["a", "b", "c", "d"] {
        stage.await_removal(&format!("cluster-{name}"));
    }
    await_settled(&stage, "e");
}
