//! A command that talks to a hub judges by that hub's Policy and Guardrails.

use std::process::Command;

use lab::{Hub, Scratch, kind};
use serde_json::{Value, json};

use crate::support::guardrails::{put_in_force, requiring};
use crate::support::stage::{Stage, binary};

fn rules(json: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(json).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let mut rules = Vec::from_iter(findings.map(|it| it["rule"].as_str().unwrap().to_owned()));
    rules.sort();
    rules
}

#[test]
fn commands_use_the_installed_policy_or_say_that_they_cannot() {
    let stage = Stage::on(Hub::fresh());
    let warden = stage.serve(json!({}));
    stage.create(&stage.cluster_secret("alpha")).ok();
    let spec = json!({
        "servers": {"allowed": ["https://*.prod.example"]},
        "protected": {"selectors": [{"matchExpressions": [{"key": "env", "operator": "DoesNotExist"}]}]},
    });
    let installed = json!({"data": {"policy.yaml": stage.policy(spec.clone())}});
    stage.patch(kind::CONFIG_MAP, "clusterwarden", "clusterwarden", &installed).ok();
    stage.reload(&warden, spec);
    put_in_force(&stage, "ownership", requiring("team"));
    let files = Scratch::new();
    let file = files.write("beta.json", stage.cluster_secret("beta").to_string());
    let file = file.to_str().unwrap();

    let using =
        "using the hub's Policy in ConfigMap clusterwarden/clusterwarden, with Guardrail ownership";
    for args in [&["audit", "-o", "json"][..], &["check", "--live", "-o", "json", file]] {
        let judged = stage.cli(args);
        assert!(judged.code == 1 && judged.stderr.contains(using), "{judged:?}");
        assert_eq!(rules(&judged.stdout), ["label-required", "server-not-allowed"]);
        assert_eq!(rules(&stage.cli(&[args, &["--default-policy"]].concat()).ok()), [""; 0]);
    }
    assert_eq!(rules(&stage.cli(&["check", "-o", "json", file]).ok()), [""; 0]);
    let shown = stage.cli(&["get", "alpha"]).ok();
    let protected = shown.lines().find(|line| line.starts_with("Protected:")).unwrap();
    assert!(protected.contains("yes"), "{shown}");

    let create =
        |args: &[&str]| stage.kubectl(&[&["create", "-n", &stage.argocd], args].concat(), "").ok();
    create(&["role", "audit", "--verb=list", "--resource=secrets"]);
    create(&["rolebinding", "audit", "--role=audit", "--user=auditor"]);
    let auditor = stage.hub.as_user("auditor", &[]);
    let secrets = kind::SECRET.collection(&stage.argocd);
    lab::until("the auditor may list", || auditor.request("GET", &secrets, None).is_ok());
    let mut command = Command::new(binary());
    command.args(["audit", "-n", &stage.argocd]).env("KUBECONFIG", auditor.kubeconfig());
    let limited = lab::run(command, "");
    assert_eq!(limited.code, 0, "{limited:?}");
    for words in
        ["cannot read the hub's Policy", "cannot read the hub's Guardrails", "using the built-in"]
    {
        assert!(limited.stderr.contains(words), "{limited:?}");
    }
}
