//! Teams own Guardrails: each is checked when it is applied, and one's mistake stays its own.

use std::process::Command;

use lab::{Crd, Hub, Scratch, kind, until};
use serde_json::{Value, json};

use crate::support::guardrails::{
    await_metric, await_results, await_status, guardrail, put_in_force, requiring,
};
use crate::support::registrations::register;
use crate::support::rights::withdraw_rights;
use crate::support::stage::{
    Stage, TYPE_LABEL, binary, condition, copying, made_up_kubeconfig, rule_ids,
};
use crate::support::wire::readiness;

const CRD: &str = "guardrails.clusterwarden.io";

fn misspelled() -> Value {
    json!({"custom": [{"id": "named", "expression": "cluster.nmae != ''"}]})
}

fn is_admitted(stage: &Stage) -> bool {
    stage.dry_run(&stage.cluster_secret("alpha")).is_ok()
}

#[test]
fn two_teams_test_roll_out_and_enforce_a_guardrail_each() {
    let stage = Stage::on(Hub::fresh_with(&[Crd::Report]));
    let _warden = stage.serve(json!({}));
    let production = |name: &str| {
        let mut secret = stage.cluster_secret(name);
        secret["metadata"]["labels"]["env"] = json!("prod");
        secret
    };
    stage.create(&production("old")).ok();
    let in_range = json!({"selector": {"matchLabels": {"env": "prod"}}, "servers": {"cidrs": ["10.20.0.0/14"]}});
    let teams = [
        ("network", in_range, "server-not-allowed"),
        ("ownership", requiring("team"), "label-required"),
    ];

    for (name, spec, rule) in &teams {
        let repository = Scratch::new();
        repository.write("guardrail.json", guardrail(name, spec.clone()).to_string());
        let case = json!({"name": "new", "secret": production("new"), "expect": {"deny": [rule]}});
        let spec = json!({"policy": ["guardrail.json"], "cases": [case]});
        let test =
            json!({"apiVersion": "clusterwarden.io/v1alpha1", "kind": "PolicyTest", "spec": spec});
        repository.write("test.json", test.to_string());
        let mut command = Command::new(binary());
        command.arg("test").arg(repository.path());
        assert!(lab::run(command, "").ok().contains("1 passed, 0 failed"));
    }

    for (name, spec, _) in &teams {
        let mut spec = spec.clone();
        spec["mode"] = json!("warn");
        put_in_force(&stage, name, spec);
        await_status(&stage, name, |status| status["matching"] == 1 && status["violating"] == 1);
    }
    let warned = stage.dry_run(&production("new"));
    assert!(warned.is_ok() && warned.warnings.len() == 2, "{warned:?}");
    assert!(warned.warnings.iter().all(|it| it.contains("would be denied")), "{warned:?}");
    let audit: Value = serde_json::from_str(&stage.cli(&["audit", "-o", "json"]).ok()).unwrap();
    let findings = audit["findings"].as_array().unwrap().iter();
    let seen = Vec::from_iter(findings.map(|it| json!([it["guardrail"], it["wouldDeny"]])));
    assert_eq!(seen, [json!(["ownership", true]), json!(["network", true])]);
    assert_eq!(stage.cli(&["audit", "--mode", "enforce"]).code, 1);

    for (name, spec, _) in &teams {
        put_in_force(&stage, name, spec.clone());
    }
    let denied = stage.create(&production("new"));
    assert_eq!(
        Vec::from_iter(rule_ids(denied.message())),
        ["label-required", "server-not-allowed"]
    );
    assert!(teams.iter().all(|(name, ..)| denied.message().contains(&format!("Guardrail {name}"))));
    let mut good = production("good");
    good["metadata"]["labels"]["team"] = json!("shop");
    good["stringData"]["server"] = json!("https://10.21.0.1:6443");
    stage.create(&good).ok();
    let expected = [
        "cluster-good pass clusterwarden all",
        "cluster-old fail network server-not-allowed",
        "cluster-old fail ownership label-required",
    ];
    await_results(&stage, kind::REPORT, &expected);
    await_status(&stage, "network", |status| status["matching"] == 2 && status["violating"] == 1);
    let table = stage.kubectl(&["get", "guardrail", "network"], "").ok();
    let words = Vec::from_iter(table.split_whitespace());
    assert_eq!(words[..6], ["NAME", "READY", "MODE", "MATCHING", "VIOLATING", "AGE"]);
    assert_eq!(words[6..11], ["network", "True", "enforce", "2", "1"]);

    let escape = json!({"metadata": {"labels": {"env": null}}, "stringData": {"server": "https://10.99.0.1"}});
    let escaped = stage.patch(kind::SECRET, &stage.argocd, "cluster-good", &escape);
    assert_eq!(Vec::from_iter(rule_ids(escaped.message())), ["server-not-allowed"]);
}

#[test]
fn one_that_does_not_compile_is_refused_with_its_field_and_a_suggestion() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    for (spec, field, advice) in [
        (misspelled(), "spec.custom[0].expression", "did you mean name?"),
        (json!({"servrs": {"cidrs": []}}), "spec", "did you mean `servers`?"),
        (
            json!({"custom": [{"id": "a", "expresion": "true"}]}),
            "spec.custom[0]",
            "did you mean `expression`?",
        ),
        (
            json!({"labels": {"required": {"v": [1.30]}}}),
            "spec.labels.required.v[0]",
            "must be of type string",
        ),
        (json!({"mode": "enforced"}), "spec.mode", "did you mean `enforce`?"),
        (
            json!({"servers": {"allowed": ["https://10.20.0.0/14"]}}),
            "spec.servers.allowed[0]",
            "cidrs",
        ),
    ] {
        let refused = stage.kubectl(&["apply", "-f", "-"], &guardrail("team", spec).to_string());
        assert!(refused.stderr.contains(field) && refused.stderr.contains(advice), "{refused:?}");
    }
    assert_eq!(stage.list(kind::GUARDRAIL, ""), [] as [Value; 0]);
    let explained = stage.kubectl(&["explain", "guardrail.spec.servers.cidrs"], "").ok();
    assert!(explained.contains("10.20.0.0/14"), "{explained}");
}

#[test]
fn a_broken_one_that_got_in_stops_nothing_and_any_can_be_deleted_while_we_are_down() {
    let stage = Stage::new();
    stage.apply(&guardrail("broken", misspelled())).ok();
    stage.apply(&guardrail("sound", requiring("team"))).ok();
    let warden = stage.serve(json!({}));
    // The very first review already has them.
    let denied = stage.dry_run(&stage.cluster_secret("alpha"));
    assert_eq!(Vec::from_iter(rule_ids(denied.message())), ["label-required"]);

    let broken = await_status(&stage, "broken", |_| true);
    let ready = condition(&broken, "Ready").unwrap();
    assert_eq!([&ready["status"], &ready["reason"]], ["False", "SpecInvalid"]);
    assert!(ready["message"].as_str().unwrap().contains("did you mean name?"), "{ready}");
    await_metric(&warden, r#"clusterwarden_guardrail_ready{guardrail="broken"}"#, 0.0);
    await_metric(&warden, r#"clusterwarden_guardrail_ready{guardrail="sound"}"#, 1.0);
    assert!(stage.cli(&["audit"]).stderr.contains("Guardrail broken is not in force"));

    stage.delete(kind::GUARDRAIL, "", "sound").ok();
    until("the deleted one is lifted", || is_admitted(&stage));
    warden.kill();
    stage.delete(kind::GUARDRAIL, "", "broken").ok();
}

#[test]
fn a_replica_needs_no_crd_and_is_not_ready_while_it_may_not_read_them() {
    let stage = Stage::on(Hub::fresh());
    stage.delete(kind::CRD, "", CRD).ok();
    until("the CRD is gone", || stage.get(kind::CRD, "", CRD).is_none());
    let warden = stage.serve(json!({}));
    assert!(is_admitted(&stage));

    let crd = lab::repository().join("manifests/chart/files/guardrail-crd.yaml");
    stage.kubectl(&["create", "-f", crd.to_str().unwrap()], "").ok();
    until("Guardrails are served", || stage.apply(&guardrail("late", requiring("team"))).is_ok());
    until("the late one is enforced", || !is_admitted(&stage));
    assert!(warden.terminate().success());

    let rules = withdraw_rights(&stage, kind::GUARDRAIL);
    let warden = stage.hub.spawn(binary(), &stage.policy(json!({})), &["--only", "webhook"]);
    until("it says why it is not ready", || readiness(&warden).contains("Guardrails"));
    until("it has been refused", || warden.log().contains("cannot watch"));
    assert!(!warden.is_ready());
    await_metric(&warden, r#"clusterwarden_watch_stale{kind="Guardrail",argocd=""}"#, 1.0);
    stage.patch(kind::CLUSTER_ROLE, "", "clusterwarden", &json!({"rules": rules})).ok();
    warden.wait_ready();
    let denied = stage.dry_run(&stage.cluster_secret("alpha"));
    assert_eq!(Vec::from_iter(rule_ids(denied.message())), ["label-required"]);
}

#[test]
fn a_hundred_are_enforced_and_one_more_is_refused() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let spec = json!({"custom": [{"id": "named", "expression": "cluster.name != ''"}]});
    for number in 0..100 {
        stage.create(&guardrail(&format!("team-{number}"), spec.clone())).ok();
    }
    await_metric(&warden, r#"clusterwarden_guardrail_ready{guardrail="team-99"}"#, 1.0);
    let refused = stage.create(&guardrail("one-more", json!({})));
    assert!(refused.message().contains("at most 100 Guardrails"), "{refused:?}");

    // Those that are in force can still be changed.
    put_in_force(&stage, "team-99", requiring("team"));
    let denied = stage.dry_run(&stage.cluster_secret("alpha"));
    assert_eq!(Vec::from_iter(rule_ids(denied.message())), ["label-required"]);
}

#[test]
fn a_rule_for_deletions_also_covers_removing_the_type_label() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    stage.create(&stage.cluster_secret("alpha")).ok();
    let expression = "'platform' in requester.groups";
    let rule = json!({"id": "keep", "operations": ["DELETE"], "expression": expression});
    put_in_force(&stage, "deletions", json!({"custom": [rule]}));

    let unlabel = json!({"metadata": {"labels": {TYPE_LABEL: null}}});
    let relabel = json!({"metadata": {"labels": {"ring": "two"}}});
    for refused in [
        stage.delete(kind::SECRET, &stage.argocd, "cluster-alpha"),
        stage.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &unlabel),
    ] {
        assert!(refused.message().contains("[custom/keep] Guardrail deletions"), "{refused:?}");
    }
    stage.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &relabel).ok();
    let platform = stage.hub.as_user("operator", &["platform", "system:masters"]);
    platform.delete(kind::SECRET, &stage.argocd, "cluster-alpha").ok();
}

#[test]
fn the_reconciler_obeys_a_guardrail_that_sees_where_a_secret_comes_from() {
    let stage = Stage::new();
    let _warden = stage.serve(copying());
    let only_from = |namespace: &str| {
        let expression = format!(
            "cluster.project == '' || \
             (requester.isReconciler && cluster.generated && cluster.source.namespace == '{namespace}')"
        );
        json!({"custom": [{"id": "project", "expression": expression}]})
    };
    put_in_force(&stage, "projects", only_from("platform"));
    register(&stage, "alpha", &made_up_kubeconfig("alpha", "token"), json!({"project": "shop"}));
    let message = stage.await_reason("alpha", "PolicyDenied");
    assert!(message.contains("[custom/project] Guardrail projects"), "{message}");

    put_in_force(&stage, "projects", only_from(&stage.team));
    stage.await_reason("alpha", "Registered");
    let mut by_hand = stage.cluster_secret("beta");
    by_hand["stringData"]["project"] = json!("shop");
    assert!(rule_ids(stage.dry_run(&by_hand).message()).contains("custom/project"));
}
