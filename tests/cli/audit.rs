//! Auditing a real hub with read rights only.

use std::sync::LazyLock;

use lab::{Api, ControlPlane, Crd, Silent, free_port, until};
use serde_json::json;

use crate::support::*;

const COMPARED: &[&str] = &["secret", "rule", "action", "field", "message", "fix"];

/// Each test has a namespace of its own.
static HUB: LazyLock<ControlPlane> = LazyLock::new(|| ControlPlane::start_with(Crd::ARGO_CD, &[]));

/// Stores the manifests, and returns an account that may only list `resources` beside them.
fn prepare(hub: &ControlPlane, namespace: &str, manifests: &str, resources: &str) -> Api {
    hub.admin().create_namespace(namespace).ok();
    let kubectl = |line: &str, stdin: &str| {
        let args: Vec<_> = line.split(' ').chain(["-n", namespace]).collect();
        hub.admin().kubectl(&args, stdin).ok();
    };
    kubectl("create -f -", manifests);
    kubectl(&format!("create role reader --verb=list --resource={resources}"), "");
    kubectl(
        &format!("create rolebinding reader --role=reader --serviceaccount={namespace}:reader"),
        "",
    );
    let reader = hub.as_service_account(namespace, "reader");
    let path = format!("/api/v1/namespaces/{namespace}/secrets?limit=1");
    until("the role takes effect", || reader.request("GET", &path, None).is_ok());
    reader
}

fn audit(account: &Api, args: &[&str]) -> Run {
    let mut command = program(&[&["audit"], args].concat());
    command.env("KUBECONFIG", account.kubeconfig());
    run(command, "")
}

fn sorted(run: &Run) -> Vec<String> {
    let mut findings = run.findings(COMPARED);
    findings.sort();
    findings
}

#[test]
fn finds_what_check_finds_and_only_lists() {
    // Enough that the twins are on different pages.
    let mut manifests: Vec<_> = (0..110).map(|n| cluster(&format!("c{n}"))).collect();
    manifests.extend([
        cluster("twin").replace("twin.example", "c0.example"),
        plaintext("plain"),
        insecure("insecure"),
        cluster("typo").replace("\",\n", "\"\n"),
        cluster("unlabelled").replace("argocd.argoproj.io/secret-type", "team"),
    ]);
    let manifests = stream(&manifests);
    let reader = prepare(&HUB, "argocd", &manifests, "secrets");

    let audited = audit(&reader, &["-o", "json"]).exits(1);
    assert_eq!(
        audited.findings(&["secret", "rule", "file", "line"]),
        [
            "argocd/c0 duplicate-server null null",
            "argocd/insecure tls-insecure null null",
            "argocd/plain server-plaintext null null",
            "argocd/twin duplicate-server null null",
            "argocd/typo config-syntax null null",
            "argocd/unlabelled label-required null null",
        ]
    );
    assert_eq!(sorted(&audited), sorted(&check(&manifests)));
    for format in ["yaml", "json"] {
        let exported = reader.kubectl(&["get", "secrets", "-n", "argocd", "-o", format], "").ok();
        assert_eq!(sorted(&audited), sorted(&check(&exported)));
    }
    for format in FORMATS {
        assert!(audit(&reader, &["-o", format]).exits(1).stdout.contains("argocd/plain"));
    }
    let everywhere = sorted(&audit(HUB.admin(), &["-A", "-o", "json"]).exits(1));
    assert!(sorted(&audited).iter().all(|finding| everywhere.contains(finding)));
    let requests = HUB.requests_by("system:serviceaccount:argocd:reader");
    assert!(requests.iter().all(|request| ["get", "list"].contains(&&*request.verb)));
}

#[test]
fn a_stored_secret_gains_no_defaults_and_its_manager_is_unknown() {
    let reader = prepare(&HUB, "stored", &cluster("old"), "secrets");
    let policy = policy(json!({
        "instances": [{"namespace": "stored"}],
        "labels": {"required": {"tier": []}, "defaults": {"tier": "standard"}},
        "managedBy": {"allowed": ["terraform"]},
    }));
    let file = Folder::with(&[]);
    let path = file.0.write("policy.json", policy);
    let run = audit(&reader, &["-o", "json", "--policy", path.to_str().unwrap()]).exits(1);
    assert_eq!(run.rules(), ["label-required", "managed-by"]);
    assert!(run.findings(&["message"])[1].contains("\"unknown\""));
}

fn in_project(name: &str) -> String {
    cluster(name) + &format!("  project: {name}\n  namespaces: shop\n")
}

#[test]
fn projects_are_checked_where_they_can_be_listed() {
    let project =
        "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: real}, spec: {}}\n";
    let manifests = stream(&[in_project("real"), in_project("ghost"), project.to_owned()]);
    let reader = prepare(&HUB, "teams", &manifests, "secrets,appprojects.argoproj.io");
    let run = audit(&reader, &["-n", "teams", "-o", "json"]).exits(0);
    assert_eq!(run.findings(&["secret", "rule"]), ["teams/ghost project-unknown"]);

    let reader = prepare(&HUB, "blind", &in_project("ghost"), "secrets");
    audit(&reader, &["-n", "blind", "-o", "json"]).says("may not list AppProjects").passes();

    let bare = ControlPlane::start();
    prepare(&bare, "argocd", &in_project("ghost"), "secrets");
    audit(bare.admin(), &["-o", "json"]).says("no AppProject CRD").passes();
}

#[test]
fn missing_rights_and_empty_namespaces_say_what_to_do() {
    let stranger = HUB.as_service_account("default", "stranger");
    audit(&stranger, &[]).exits(2).says("may not list Secrets in namespace argocd").says("-n");
    audit(&stranger, &["-A"]).exits(2).says("may not list Secrets in all namespaces");
    audit(&HUB.with_token(CANARY), &[]).exits(2).says("does not accept your credentials");
    let empty = audit(HUB.admin(), &["-n", "kube-public"]).exits(0);
    empty.says("no cluster Secrets in namespace kube-public").says("-A");
}

#[test]
fn an_unreachable_hub_is_given_up_on() {
    let silent = Silent::start();
    let closed = format!("https://127.0.0.1:{}", free_port());
    for (server, cause) in [(closed, "refused"), (silent.url(), "no answer within")] {
        let kubeconfig = json!({
            "current-context": "hub",
            "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "me"}}],
            "clusters": [{"name": "hub", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
            "users": [{"name": "me", "user": {"token": CANARY}}],
        });
        let folder = Folder::with(&[("config", &kubeconfig.to_string())]);
        let run = run(folder.command(&["audit", "--kubeconfig", "config"]), "");
        run.exits(2).says("cannot reach the hub").says(cause);
    }
}

#[test]
fn a_misspelled_namespace_fails_only_with_strict() {
    audit(HUB.admin(), &["-n", "argcd"]).exits(0).says("no cluster Secrets in namespace argcd");
    audit(HUB.admin(), &["-n", "argcd", "--strict"]).exits(2).says("name Argo CD's namespace");
}
