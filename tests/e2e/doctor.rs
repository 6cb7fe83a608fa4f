//! `doctor` finds each way of breaking an install, and one fault hides no other.

use std::process::Command;

use lab::{Api, ArgoCd, Hub, eventually, kind};
use serde_json::{Value, json};

use crate::support::rights::withdraw_rights;
use crate::support::stage::{Stage, base64, binary};

const US: &str = "clusterwarden";

/// The exit status, and each check as `status part: message`.
fn doctor(user: &Api) -> (i32, Vec<String>) {
    let mut command = Command::new(binary());
    command.args(["doctor", "-o", "json"]).env("KUBECONFIG", user.kubeconfig());
    let output = lab::run(command, "");
    let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    assert_eq!(report["healthy"], output.code == 0);
    let line = |check: &Value| {
        assert_eq!(check["fix"].is_null(), check["status"] == "ok", "{check}");
        let [status, part, message] =
            ["status", "part", "message"].map(|key| check[key].as_str().unwrap());
        format!("{status} {part}: {message}")
    };
    (output.code, report["checks"].as_array().unwrap().iter().map(line).collect())
}

/// Each failure starts with its part, and has the words after the colon.
#[track_caller]
fn await_failures(user: &Api, expected: &[&str]) -> Vec<String> {
    eventually(&format!("doctor finds {expected:?}"), || {
        let (code, checks) = doctor(user);
        println!("{checks:#?}");
        let failures: Vec<_> = checks.iter().filter_map(|it| it.strip_prefix("failed ")).collect();
        let is_found = |(found, expected): (&&str, &&str)| {
            let (part, words) = expected.split_once(": ").unwrap();
            found.starts_with(part) && found.contains(words)
        };
        let is_as_expected =
            failures.len() == expected.len() && failures.iter().zip(expected).all(is_found);
        (is_as_expected && code == i32::from(!expected.is_empty())).then_some(checks)
    })
}

fn store_policy(stage: &Stage, policy: &str) {
    stage.patch(kind::CONFIG_MAP, US, US, &json!({"data": {"policy.yaml": policy}})).ok();
}

#[test]
fn each_fault_is_named_with_its_fix() {
    let stage = Stage::on(Hub::fresh());
    let warden = stage.serve(json!({}));
    let _argocd = ArgoCd::server(&stage.hub, &stage.argocd);
    await_failures(&stage, &["argocd: namespace argocd does not exist"]);
    store_policy(&stage, &stage.policy(json!({})));
    let checks = await_failures(&stage, &[]);
    // No kubelet runs the Deployment here.
    let others: Vec<_> = checks.iter().filter(|it| !it.starts_with("ok ")).collect();
    assert!(
        matches!(others[..], [only] if only.starts_with("warning replicas: 0 of 2")),
        "{checks:?}"
    );

    let (code, checks) = doctor(&stage.hub.as_user("stranger", &[]));
    assert_eq!((code, &*checks[0]), (0, "ok crds: the hub serves Guardrail, ClusterRegistration"));
    assert!(
        checks[1..].iter().all(|it| it.starts_with("unchecked ") && it.contains("you may not")),
        "{checks:?}"
    );

    withdraw_rights(&stage, kind::CAPI_CLUSTER);
    stage.delete(kind::VALIDATING_WEBHOOK, "", US).ok();
    let broken = json!({"custom": [{"id": "a", "expression": "cluster.nmae == ''"}]});
    let guardrail = json!({"apiVersion": kind::GUARDRAIL.api_version, "kind": "Guardrail", "metadata": {"name": "typo"}, "spec": broken});
    lab::until("the webhook is gone", || stage.create(&guardrail).is_ok());
    let lasting =
        ["guardrails: typo is not in force", "rbac: may not get clusters.cluster.x-k8s.io"];
    let gone = "validating-webhook: does not exist";
    await_failures(&stage, &[&[gone, "denial: is admitted"], &lasting[..]].concat());

    warden.kill();
    stage.delete(kind::CRD, "", "clusterregistrations.clusterwarden.io").ok();
    let down = [
        "crds: clusterregistrations",
        "replicas: 0 of 2",
        "leader: even Ready",
        gone,
        "denial: cannot call the webhook",
    ];
    await_failures(&stage, &[&down[..], &lasting].concat());
}

#[test]
fn a_wrong_ca_and_a_policy_that_does_not_load_are_found() {
    let stage = Stage::on(Hub::fresh());
    stage.create_namespace("argocd").ok();
    let warden = stage.serve(json!({}));
    // A running replica would put the right CA back.
    let rules = stage.get(kind::CLUSTER_ROLE, "", US).unwrap()["rules"].take();
    withdraw_rights(&stage, kind::MUTATING_WEBHOOK);
    let mut configuration = stage.get(kind::MUTATING_WEBHOOK, "", US).unwrap();
    configuration["webhooks"][0]["clientConfig"]["caBundle"] = base64(stage.hub.ca_pem()).into();
    stage.replace(&configuration).ok();
    await_failures(&stage, &["certificates: does not trust", "denial: x509"]);

    stage.patch(kind::CLUSTER_ROLE, "", US, &json!({"rules": rules})).ok();
    let on_call = stage.hub.as_user("on-call", &["system:masters", "clusterwarden:break-glass"]);
    on_call
        .patch(kind::CONFIG_MAP, US, US, &json!({"data": {"policy.yaml": "spec: {profil: x}"}}))
        .ok();
    await_failures(&stage, &["policy: did you mean"]);
    drop(warden);
}

#[test]
fn a_webhook_that_is_edited_so_that_it_is_not_called_is_found() {
    let stage = Stage::on(Hub::fresh());
    let _warden = stage.serve(json!({}));
    let _argocd = ArgoCd::server(&stage.hub, &stage.argocd);
    store_policy(&stage, &stage.policy(json!({})));
    let nothing = json!({"matchExpressions": [{"key": "absent", "operator": "Exists"}]});
    let service = json!({"service": {"namespace": US, "name": "absent"}});
    for (kind, index, edit, expected) in [
        (kind::MUTATING_WEBHOOK, 0, json!({"namespaceSelector": nothing}), "mutating: leaves out"),
        (kind::MUTATING_WEBHOOK, 0, json!({"objectSelector": nothing}), "mutating: does not match"),
        (kind::VALIDATING_WEBHOOK, 1, json!({"rules": []}), "validating: does not match deletions"),
        (
            kind::VALIDATING_WEBHOOK,
            1,
            json!({"clientConfig": service}),
            "validating: absent, does not exist",
        ),
    ] {
        let webhooks = stage.get(kind, "", US).unwrap()["webhooks"].take();
        let mut edited = webhooks.clone();
        json_patch::merge(&mut edited[index], &edit);
        stage.patch(kind, "", US, &json!({"webhooks": edited})).ok();
        await_failures(&stage, &[expected]);
        stage.patch(kind, "", US, &json!({"webhooks": webhooks})).ok();
    }

    let mut role = stage.get(kind::CLUSTER_ROLE, "", US).unwrap();
    let rules = role["rules"].as_array_mut().unwrap();
    rules.retain(|rule| rule["resources"] != json!(["clusterregistrations/status"]));
    stage.replace(&role).ok();
    await_failures(&stage, &["rbac: may not patch the status of clusterregistrations"]);
}

#[test]
fn a_mode_that_denies_nothing_is_no_fault() {
    let stage = Stage::on(Hub::fresh());
    let _warden = stage.serve(json!({"mode": "audit"}));
    let _argocd = ArgoCd::server(&stage.hub, &stage.argocd);
    store_policy(&stage, &stage.policy(json!({"mode": "audit"})));
    let checks = await_failures(&stage, &[]);
    assert!(checks.iter().any(|it| it.ends_with("in a mode that denies nothing")), "{checks:?}");
}

#[test]
fn an_outage_is_explained_and_impersonation_breaks_glass() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    stage.create(&stage.cluster_secret("edge")).ok();
    warden.kill();
    let set = ["set", "edge", "--label", "env=prod"];
    let refused = stage.cli(&set);
    assert_eq!(refused.code, 2);
    assert!(refused.stderr.contains("--as-group clusterwarden:break-glass"), "{refused:?}");
    assert!(!refused.stderr.contains("failed calling"), "{refused:?}");

    let glass = ["--as", "on-call", "--as-group", "clusterwarden:break-glass"];
    assert!(stage.cli(&[&set[..], &glass].concat()).stderr.contains("you may not list Secrets"));
    stage.cli(&[&glass[..], &set, &["--as-group", "system:masters"]].concat()).ok();
    assert_eq!(stage.secret("cluster-edge").unwrap()["metadata"]["labels"]["env"], "prod");
}
