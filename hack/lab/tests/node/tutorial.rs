//! Runs the commands of docs/tutorial.md as they are written, and then breaks the install.

use std::process::Command;

use lab::{Scratch, eventually, kind, run};

use crate::node::{ARGOCD, Node, US, program};

#[test]
fn the_tutorial_works_and_doctor_finds_what_breaks() {
    let node = Node::hub();
    node.kubectl(&["create", "configmap", "argocd-cm", "--namespace", ARGOCD], "").ok();
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(
        std::fs::canonicalize("manifests").unwrap(),
        scratch.path().join("manifests"),
    )
    .unwrap();
    scratch.write("edge-1.kubeconfig", node.kubeconfig_text());

    let page = std::fs::read_to_string("docs/tutorial.md").unwrap();
    let blocks: Vec<_> = page.split("```").skip(1).step_by(2).collect();
    assert!(blocks.len() > 10);
    for (index, block) in blocks.iter().enumerate() {
        let Some(script) = block.strip_prefix("sh\n") else { continue };
        let expected = blocks.get(index + 1).and_then(|next| next.strip_prefix("text\n"));
        let attempt = || {
            let mut bash = Command::new("bash");
            bash.args(["-ec", script]).current_dir(scratch.path());
            bash.env("IMAGE", "node.test/clusterwarden").env("TAG", "latest");
            run(bash, "")
        };
        let Some(expected) = expected else {
            attempt().ok();
            continue;
        };
        // A reader takes a moment between commands, in which the hub catches up.
        eventually(script, || {
            let output = attempt();
            println!("$ {script}{}{}", output.stdout, output.stderr);
            shows(&(output.stdout + &output.stderr), expected).then_some(())
        });
    }

    let finds = |part: &str, words: &str| {
        eventually(&format!("doctor finds that {part} fails"), || {
            let output = program("clusterwarden", &["doctor"], "");
            let is_found = |line: &str| {
                line.starts_with("failed") && line.contains(part) && line.contains(words)
            };
            (output.code == 1 && output.stdout.lines().any(is_found)).then_some(())
        });
    };
    let elsewhere = r#"--patch={"spec": {"selector": {"app.kubernetes.io/name": "other"}}}"#;
    node.kubectl(&["patch", "service", US, "--namespace", US, elsewhere], "").ok();
    finds("validating-webhook", "does not select");
    let said = program("clusterwarden", &["doctor"], "").stdout;
    let fix = said.split('`').find(|it| it.starts_with("helm upgrade")).expect(&said);
    program("bash", &["-c", fix], "").ok();
    eventually("the fix works", || {
        (program("clusterwarden", &["doctor"], "").code == 0).then_some(())
    });

    node.delete(kind::VALIDATING_WEBHOOK, "", US).ok();
    finds("validating-webhook", "does not exist");
    node.delete(kind::CLUSTER_ROLE_BINDING, "", US).ok();
    finds("rbac", "may not");
    node.kubectl(&["scale", "deployment", US, "--replicas=0"], "").ok();
    finds("replicas", "0 of 0");
    finds("leader", "out of date");
}

/// In the page, `...` stands for any text, and spacing does not count.
fn shows(output: &str, expected: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let output = squeezed(output);
    expected.lines().flat_map(|line| line.split("...")).all(|part| output.contains(&squeezed(part)))
}
