//! A cluster's Secret goes only when that is certain, and never many at once.

use lab::{ArgoCd, Warden, eventually, kind, until};
use serde_json::{Value, json};

use crate::support::applications::{application_set, await_forecast, deploy};
use crate::support::removals::{
    add, assert_intact, await_hold, await_record, await_settled, delete, kill, record, register,
    remove_a_control, secret_of, with_grace,
};
use crate::support::stage::{
    ACCOUNT, MANAGED_BY, Stage, TYPE_LABEL, accepts, kubeconfig, made_up_kubeconfig, token_of,
};

#[track_caller]
fn await_held_metric(stage: &Stage, warden: &Warden, count: f64) {
    let series =
        format!(r#"clusterwarden_removals_held{{argocd="{}",reason="Budget"}}"#, stage.argocd);
    until("the metric counts the holds", || warden.metric(&series).unwrap_or(0.0) == count);
}

#[test]
fn a_source_that_returns_within_the_grace_period_keeps_its_secret() {
    let stage = Stage::new();
    let warden = stage.serve(with_grace("1h"));
    let secrets = add(&stage, &["back", "gone", "deleting"], &json!({"env": "prod"}));
    let finalizer = json!({"metadata": {"finalizers": ["cluster.cluster.x-k8s.io"]}});
    stage.patch(kind::CAPI_CLUSTER, &stage.team, "deleting", &finalizer).ok();

    delete(&stage, &["back", "gone", "deleting"]);
    for name in ["back", "gone", "deleting"] {
        await_record(&stage, name, |record| record["goneSince"].is_string());
    }
    remove_a_control(&stage);
    assert_intact(&stage, &secrets);

    add(&stage, &["back"], &json!({"env": "prod"}));
    stage.reload(&warden, with_grace("1s"));
    stage.await_removal("cluster-gone");
    stage.await_removal("cluster-deleting");
    assert_intact(&stage, &secrets[..1]);
    assert!(stage.await_event(&stage.argocd, "cluster-gone", "Removed").contains("/gone is gone"));
}

#[test]
fn a_retained_secret_becomes_an_ordinary_one_and_a_protected_one_waits() {
    let stage = Stage::new();
    let _warden = stage.serve(with_grace("1s"));
    let mut secrets = add(&stage, &["ignored", "protected"], &json!({"env": "prod"}));
    let delete_it = json!({"spec": {"reclaimPolicy": "Delete"}});
    stage.patch(kind::REGISTRATION, &stage.team, "capi-ignored", &delete_it).ok();
    secrets.push(register(&stage, "retained", json!({"reclaimPolicy": "Retain"})));
    let protect = |value: &str| {
        let patch = json!({"metadata": {"annotations": {"clusterwarden.io/protected": value}}});
        stage.patch(kind::SECRET, &stage.argocd, "cluster-protected", &patch).ok();
    };
    protect("true");
    let ignore = json!({"metadata": {"labels": {"clusterwarden.io/ignore": "true"}}});
    stage.patch(kind::CAPI_CLUSTER, &stage.team, "ignored", &ignore).ok();

    delete(&stage, &["ignored", "protected"]);
    stage.delete(kind::REGISTRATION, &stage.team, "retained").ok();
    for name in ["cluster-ignored", "cluster-retained"] {
        stage.await_event(&stage.argocd, name, "Retained");
        let annotations = &stage.secret(name).unwrap()["metadata"]["annotations"];
        assert_eq!(*annotations, json!({MANAGED_BY: "unknown"}));
    }
    await_hold(&stage, "protected", "Protected");
    assert_intact(&stage, &secrets);
    let edit = json!({"stringData": {"name": "mine-now"}});
    stage.patch(kind::SECRET, &stage.argocd, "cluster-retained", &edit).ok();

    let refusal = stage.cli(&["release", "protected"]);
    assert_eq!(refusal.code, 1);
    assert!(refusal.stderr.contains("clusterwarden.io/protected=false"), "{}", refusal.stderr);
    protect("false");
    stage.await_removal("cluster-protected");
}

#[test]
fn a_registration_that_goes_during_a_pass_is_no_longer_counted() {
    let (stage, cluster) = (Stage::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let warden = stage.serve(json!({}));
    let server = json!({"server": format!("https://{}", cluster.local_addr().unwrap())});
    crate::support::registrations::register(
        &stage,
        "edge",
        &kubeconfig(server, json!({"token": "t"})),
        json!({}),
    );
    let call = cluster.accept().unwrap();
    stage.delete(kind::REGISTRATION, &stage.team, "edge").ok();
    // Watches deliver in order, so this shows that the deletion has been seen.
    register(&stage, "later", json!({"credentials": "Copy"}));
    drop(call);
    stage.await_reason("later", "Registered");
    let is_counted = |metrics: &str| {
        let mut counts =
            metrics.lines().filter(|line| line.starts_with("clusterwarden_registrations{"));
        counts.any(|line| !line.ends_with(" 0"))
    };
    until("it is counted", || is_counted(&warden.metrics()));
    stage.delete(kind::REGISTRATION, &stage.team, "later").ok();
    stage.await_removal("cluster-later");
    let metrics = warden.metrics();
    assert!(!is_counted(&metrics), "{metrics}");
}

#[test]
fn retain_in_the_policy_keeps_what_is_already_on_its_way_out() {
    let stage = Stage::new();
    let warden = stage.serve(with_grace("1h"));
    let secrets = add(&stage, &["kept"], &json!({}));
    register(&stage, "explicit", json!({"reclaimPolicy": "Delete"}));
    delete(&stage, &["kept"]);
    stage.delete(kind::REGISTRATION, &stage.team, "explicit").ok();
    for name in ["kept", "explicit"] {
        await_record(&stage, name, |record| record["goneSince"].is_string());
    }
    assert!(stage.cli(&["list", "--no-probe"]).ok().contains("clusterwarden,leaving"));

    let mut retaining = with_grace("1h");
    retaining["registration"]["reclaimPolicy"] = json!("Retain");
    stage.reload(&warden, retaining);
    stage.cli(&["release", "kept", "explicit"]).ok();
    stage.await_event(&stage.argocd, "cluster-kept", "Retained");
    stage.await_removal("cluster-explicit");
    assert_intact(&stage, &secrets);
}

#[test]
fn a_mass_removal_is_held_through_failover_until_it_is_released() {
    let stage = Stage::new();
    let leader = stage.serve(with_grace("1h"));
    let (doomed, ci) = (["a", "b", "c", "d"], ["ci-a", "ci-b", "ci-c", "ci-d"]);
    let secrets = add(&stage, &doomed, &json!({}));
    add(&stage, &ci, &json!({"purpose": "ci"}));
    delete(&stage, &doomed);
    for name in doomed {
        await_record(&stage, name, |record| record["goneSince"].is_string());
    }
    stage.reload(&leader, with_grace("1s"));
    for name in doomed {
        await_hold(&stage, name, "Budget");
    }
    let command = format!("`clusterwarden release -n {} cluster-a`", stage.argocd);
    assert!(stage.await_event(&stage.argocd, "cluster-a", "RemovalHeld").contains(&command));
    await_held_metric(&stage, &leader, 4.0);

    // Not even a budget that would now allow it lets a hold go.
    let mut generous = with_grace("1s");
    generous["registration"]["removal"]["budget"] = json!({"count": 50});
    let successor = stage.serve(generous);
    assert!(leader.terminate().success());
    await_held_metric(&stage, &successor, 4.0);
    stage.reload(&successor, with_grace("1s"));
    delete(&stage, &ci);
    ci.iter().for_each(|name| stage.await_removal(&format!("cluster-{name}")));
    assert_intact(&stage, &secrets);

    let listed = stage.cli(&["release"]).ok();
    assert_eq!(listed.lines().filter(|line| line.contains("removal held")).count(), 4, "{listed}");
    assert_eq!(stage.cli(&["release", "a"]).ok(), "cluster-a released\n");
    stage.await_removal("cluster-a");
    assert_intact(&stage, &secrets[1..]);
    stage.cli(&["release", "--all"]).ok();
    doomed.iter().for_each(|name| stage.await_removal(&format!("cluster-{name}")));
    await_held_metric(&stage, &successor, 0.0);
}

#[test]
fn label_changes_spend_the_same_budget_and_a_restart_does_not_refill_it() {
    let stage = Stage::new();
    let warden = stage.serve(with_grace("1s"));
    let names = ["a", "b", "c", "d", "e"];
    let secrets = add(&stage, &names, &json!({"env": "prod"}));
    deploy(&stage, "addons", &names);
    await_forecast(&stage, "cluster-e");
    let relabel = |name, labels| stage.add_capi(name, labels, &made_up_kubeconfig(name, "rotated"));
    let is_dev = |secret: &Value| secret["metadata"]["labels"]["env"] == "dev";

    remove_a_control(&stage);
    delete(&stage, &["a", "b"]);
    stage.await_removal("cluster-a");
    stage.await_removal("cluster-b");
    relabel("c", json!({"env": "dev"}));
    stage.await_secret("cluster-c", is_dev);

    kill(&stage, warden);
    let warden = stage.serve(with_grace("1s"));
    // Nor can the new labels move the change under a budget of its own.
    relabel("d", json!({"env": "dev", "purpose": "ci"}));
    assert!(stage.await_reason("capi-d", "ChangeHeld").contains("clusterwarden release"));
    assert!(stage.await_event(&stage.team, "capi-d", "ChangeHeld").contains("label env"));
    let held = await_hold(&stage, "d", "Budget");
    assert_eq!(held["metadata"]["labels"], secrets[3]["metadata"]["labels"]);
    assert_eq!(token_of(&held), "rotated");
    delete(&stage, &["e"]);
    await_hold(&stage, "e", "Budget");
    await_held_metric(&stage, &warden, 2.0);

    stage.cli(&["release", "d"]).ok();
    let released = stage.await_secret("cluster-d", is_dev);
    assert_eq!(released["metadata"]["annotations"]["clusterwarden.io/release"], Value::Null);
    assert_intact(&stage, &secrets[4..]);
}

#[test]
fn removal_revokes_the_token_but_does_not_wait_for_a_dead_cluster() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let warden = stage.serve(json!({"registration": {"removal": {"grace": "1h"}}}));
    stage.add_capi("moved", json!({}), &workload.kubeconfig_text());
    let token = token_of(&await_settled(&stage, "moved"));
    assert!(accepts(workload, &token));
    stage.patch(kind::CAPI_CLUSTER, &stage.team, "moved", &json!({"spec": {"paused": true}})).ok();
    stage.delete(kind::SECRET, &stage.team, "moved-kubeconfig").ok();
    delete(&stage, &["moved"]);
    await_hold(&stage, "moved", "Paused");
    assert!(accepts(workload, &token));
    stage.cli(&["release", "moved"]).ok();
    stage.await_removal("cluster-moved");
    until("the token is revoked", || !accepts(workload, &token));

    stage.add_capi("dead", json!({}), &workload.kubeconfig_text());
    await_settled(&stage, "dead");
    delete(&stage, &["dead"]);
    await_record(&stage, "dead", |record| record["goneSince"].is_string());
    let silent = lab::Silent::start();
    let on_call = stage.hub.as_user("on-call", &["system:masters", "clusterwarden:break-glass"]);
    let hang = json!({"stringData": {"server": silent.url()}});
    on_call.patch(kind::SECRET, &stage.argocd, "cluster-dead", &hang).ok();
    stage.reload(&warden, json!({}));
    stage.await_removal("cluster-dead");
    let note = stage.await_event(&stage.argocd, "cluster-dead", "Removed");
    assert!(note.contains("not revoked") && note.contains("delete Secret kube-system/"), "{note}");
}

#[test]
fn draining_lets_argo_cd_remove_the_workloads_first() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let _warden = stage.serve(json!({
        "labels": {"required": {"env": []}},
        "registration": {"removal": {"drain": "1h"}},
    }));
    let argocd = ArgoCd::start(&stage.hub, &stage.argocd);
    workload.admin().create_namespace(&stage.team).ok();
    let mut set = application_set(&stage, "hello");
    let spec = &mut set["spec"]["template"]["spec"];
    spec["source"] = json!({"repoURL": argocd.repo_url(), "path": "app"});
    spec["syncPolicy"] = json!({"automated": {}});
    stage.add_capi("alpha", json!({"env": "prod"}), &workload.kubeconfig_text());
    await_settled(&stage, "alpha");
    stage.apply(&set).ok();
    let deployed = || workload.admin().get(kind::CONFIG_MAP, &stage.team, "hello");
    eventually("Argo CD syncs", deployed);

    delete(&stage, &["alpha"]);
    stage.await_removal("cluster-alpha");
    assert_eq!(deployed(), None);
    assert_eq!(stage.get(kind::APPLICATION, &stage.argocd, "hello-alpha"), None);
}

#[test]
fn draining_is_undone_if_the_source_returns_and_ends_at_its_time_limit() {
    let stage = Stage::new();
    let draining =
        |limit| json!({"registration": {"credentials": "Copy", "removal": {"drain": limit}}});
    let warden = stage.serve(draining("1h"));
    let secrets = add(&stage, &["back", "stuck"], &json!({"env": "prod"}));
    deploy(&stage, "addons", &["back", "stuck"]);
    await_forecast(&stage, "cluster-stuck");

    delete(&stage, &["back", "stuck"]);
    for name in ["back", "stuck"] {
        let secret = await_record(&stage, name, |record| record["drainingSince"].is_string());
        assert_eq!(secret["metadata"]["labels"], json!({TYPE_LABEL: "cluster"}));
    }
    assert!(stage.await_event(&stage.argocd, "cluster-stuck", "AppsAffected").contains(ACCOUNT));
    add(&stage, &["back"], &json!({"env": "prod"}));
    stage.await_secret("cluster-back", |secret| secret["metadata"]["labels"]["env"] == "prod");
    assert!(record(&secret_of(&stage, "stuck"))["drainingSince"].is_string());

    stage.reload(&warden, draining("1s"));
    stage.await_removal("cluster-stuck");
    assert!(stage.await_event(&stage.argocd, "cluster-stuck", "NotDrained").contains("1 left"));
    assert_intact(&stage, &secrets[..1]);
}
