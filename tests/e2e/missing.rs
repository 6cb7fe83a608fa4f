//! `get` and `list` say why Argo CD lacks a cluster.

use std::os::unix::fs::symlink;
use std::process::Command;

use lab::{Scratch, kind};
use serde_json::{Value, json};

use crate::support::removals::add;
use crate::support::stage::{CANARY, Stage, binary, copying, made_up_kubeconfig};

#[test]
fn each_missing_cluster_has_a_reason_and_a_next_step() {
    let stage = Stage::new();
    let mut policy = copying();
    policy["labels"] = json!({"required": {"env": []}});
    let _warden = stage.serve(policy);
    add(&stage, &["sound"], &json!({"env": "prod"}));
    stage.add_capi("denied", json!({}), &made_up_kubeconfig("denied", CANARY));
    stage.apply(&stage.capi_cluster("waiting", json!({}))).ok();
    let mut unlabelled = stage.cluster_secret("unlabelled");
    unlabelled["metadata"].as_object_mut().unwrap().remove("labels");
    stage.create(&unlabelled).ok();
    let overlooked = lab::unique("overlooked");
    stage.put_secret(&overlooked, json!({"value": made_up_kubeconfig("x", CANARY)}));
    let typo = json!({"metadata": {"labels": {"clusterwarden.io/register": "True"}}});
    stage.patch(kind::SECRET, &stage.team, &overlooked, &typo).ok();
    stage.await_reason("capi-denied", "PolicyDenied");
    stage.await_reason("capi-waiting", "SourceNotReady");
    let event = stage.await_event(&stage.team, &overlooked, "NotDiscovered");
    assert!(
        event.contains("in lower case") && event.contains("sources.secret.namespaces"),
        "{event}"
    );

    let table = stage.cli(&["ls", "--no-probe"]).ok();
    let listed: Value =
        serde_json::from_str(&stage.cli(&["list", "--no-probe", "-o", "json"]).ok()).unwrap();
    assert_eq!(listed["clusters"].as_array().unwrap().len(), 1);
    for (name, reason, words) in [
        ("denied", "PolicyDenied", "* metadata.labels[env]: [label-required]"),
        ("waiting", "SourceNotReady", "waiting-kubeconfig"),
        ("unlabelled", "TypeLabelMissing", "without the type label"),
        (&overlooked, "NotDiscovered", "\"True\""),
    ] {
        let output = stage.cli(&["describe", name]);
        assert_eq!(output.code, 2);
        for part in [reason, words, "Next step: "] {
            assert!(output.stdout.contains(part) && !output.stdout.contains(CANARY), "{output:?}");
        }
        for command in ["rm", "rotate"] {
            let said = stage.cli(&[command, name, "--yes"]).stderr;
            assert!(said.contains(&format!("does not have cluster {name}: {reason}")), "{said}");
        }
        assert!(table.lines().any(|row| row.starts_with(name) && row.contains(reason)), "{table}");
        let mut missing = listed["missing"].as_array().unwrap().iter();
        assert!(missing.any(|it| it["name"] == name && it["reason"] == reason), "{listed}");
    }
    let mut list = Command::new(binary());
    list.args(["list", "-n", "argcd"]).env("KUBECONFIG", stage.kubeconfig());
    let mistyped = lab::run(list, "");
    assert!(
        mistyped.stdout.is_empty() && mistyped.stderr.contains("no namespace argcd"),
        "{mistyped:?}"
    );
    assert_eq!(stage.cli(&["list", "-o", "name"]).ok(), "sound\n");
    for (command, typed, meant) in
        [("get", "suond", "sound"), ("get", "denid", "denied"), ("pause", "suond", "sound")]
    {
        let said = stage.cli(&[command, typed]).stderr;
        assert!(said.contains(&format!("did you mean {meant}?")), "{said}");
    }

    stage.apply(&stage.capi_cluster("sound", json!({}))).ok();
    stage.await_reason("capi-sound", "PolicyDenied");
    assert!(stage.cli(&["get", "sound", "--no-probe"]).ok().contains("PolicyDenied"));
    stage.delete(kind::SECRET, &stage.team, &overlooked).ok();
}

#[test]
fn shells_and_kubectl_complete_the_names_of_clusters() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    for (secret, name) in [("edge", "edge"), ("eu", "eu"), ("odd", "e$(reboot)")] {
        let mut cluster = stage.cluster_secret(secret);
        cluster["stringData"]["name"] = name.into();
        stage.create(&cluster).ok();
    }
    let scratch = Scratch::new();
    for name in ["clusterwarden", "kubectl-clusterwarden", "kubectl_complete-clusterwarden"] {
        symlink(binary(), scratch.path().join(name)).unwrap();
    }
    let run = |mut command: Command, args: &[&str]| {
        let path = format!("{}:{}", scratch.path().display(), std::env::var("PATH").unwrap());
        command.args(args).env("PATH", path).env("KUBECONFIG", stage.kubeconfig());
        lab::run(command, "").ok()
    };
    let kubectl = |args: &[&str]| run(lab::tool("kubectl"), args);
    let namespace = &*stage.argocd;
    assert!(
        kubectl(&["__complete", "clusterwarden", "get", "-n", namespace, "e"])
            .starts_with("edge\neu\n:4")
    );
    assert!(kubectl(&["__complete", "clusterwarden", "doc"]).starts_with("doctor\n"));
    assert_eq!(
        kubectl(&["clusterwarden", "-n", namespace, "ls", "-o", "name"]),
        "cluster-odd\nedge\neu\n"
    );

    let script = format!(
        "source <(clusterwarden completions bash); COMP_WORDS=(clusterwarden -n {namespace} rotate e); \
         COMP_CWORD=4; _clusterwarden_with_names; echo ${{COMPREPLY[*]}}"
    );
    assert_eq!(run(Command::new("bash"), &["-c", &script]), "edge eu\n");
}
