//! The same findings for people, scripts, GitHub and code scanning.

use serde_json::json;

use crate::support::*;

const AWKWARD: &str = "a, b: 100%.yaml";

fn printed(format: &str) -> Run {
    let folder = Folder::with(&[
        (AWKWARD, &plaintext("prod")),
        ("bad.yaml", "kind: ClusterRegistration\n["),
    ]);
    run(folder.command(&["check", ".", "-o", format]), "").exits(2)
}

#[test]
fn text_gives_place_rule_fix_and_summary() {
    let lines = printed("text").says("error: bad.yaml:2: this is not valid YAML").stdout;
    let lines: Vec<_> = lines.lines().collect();
    assert!(lines[0].starts_with("a, b: 100%.yaml:9: error[server-plaintext] data.server: "));
    assert!(lines[0].ends_with(" (argocd/prod)") && lines[1].starts_with("  fix: "));
    assert_eq!(
        lines[2..],
        [
            "",
            "Checked 1 cluster Secret in 2 files: 1 error, 0 warnings; incomplete because of 1 problem."
        ]
    );
}

#[test]
fn json_has_the_documented_keys() {
    let mut document = printed("json").json();
    for prose in ["/findings/0/message", "/findings/0/fix", "/errors/0/message"] {
        assert!(document.pointer_mut(prose).unwrap().take().is_string());
    }
    let finding = json!({
        "rule": "server-plaintext", "action": "deny", "secret": "argocd/prod",
        "field": "data.server", "message": null, "fix": null, "file": AWKWARD, "line": 9,
    });
    let error = json!({"file": "bad.yaml", "line": 2, "message": null});
    assert_eq!(document, json!({"findings": [finding], "errors": [error]}));
}

#[test]
fn github_annotations_are_escaped() {
    let stdout = printed("github").stdout;
    let heads: Vec<_> = stdout.lines().filter_map(|line| line.split("::").nth(1)).collect();
    assert_eq!(
        heads,
        [
            "error file=bad.yaml,line=2,title=unreadable",
            "error file=a%2C b%3A 100%25.yaml,line=9,title=server-plaintext",
        ]
    );
}

#[test]
fn sarif_describes_the_rule_of_each_result() {
    let log = printed("sarif").json();
    let run = &log["runs"][0];
    assert_eq!(log["version"], "2.1.0");
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    let expected =
        [("unreadable", "bad.yaml", 2), ("server-plaintext", "a%2C%20b%3A%20100%25.yaml", 9)];
    let rules = run["tool"]["driver"]["rules"].as_array().unwrap();
    for (index, (id, uri, line)) in expected.into_iter().enumerate() {
        let result = &run["results"][index];
        assert_eq!([&result["ruleId"], &result["level"]], [id, "error"]);
        assert_eq!(
            result["locations"][0]["physicalLocation"],
            json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line}})
        );
        let rule = rules.iter().find(|rule| rule["id"] == id).unwrap();
        assert!(rule["shortDescription"]["text"].is_string());
    }
}

#[test]
fn no_format_prints_a_credential_or_a_control_character() {
    let exec =
        format!(r#""execProviderConfig": {{"command": "sh", "args": ["{CANARY}"]}}, "bearer"#);
    let manifests = stream(&[
        plaintext("a").replace("http://", &format!("http://admin:{CANARY}@")),
        cluster("b").replace("\",\n", "\"\n"),
        cluster("c").replace("\"bearer", &exec),
        cluster("d").replace("bearerToken", CANARY),
        cluster("e").replace("config: |", "config: ["),
        plaintext("f").replace("name: f", r#"name: "f\e[2J\u009b\n::error::forged""#),
    ]);
    let folder = Folder::with(&[("\u{1b}[2J\u{9b}\n.yaml", &manifests)]);
    for format in FORMATS {
        let run = run(folder.command(&["check", ".", "-o", format]), "").exits(2);
        assert!(run.stdout.contains("config-syntax") && run.stdout.contains("exec-not-allowed"));
        let all = run.stdout + &run.stderr;
        assert!(!all.contains(|c: char| c.is_control() && c != '\n'), "{format}: {all:?}");
        assert!(!all.contains("\n::error::forged"), "{format}");
    }
}

#[test]
fn colour_gives_way_to_no_color() {
    let is_coloured = |variables: &[&str]| {
        let mut command = program(&["check", "-"]);
        command.envs(variables.iter().map(|name| (name, "1")));
        run(command, &plaintext("prod")).exits(1).stdout.contains('\u{1b}')
    };
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(!is_coloured(&[]));
}

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let folder = Folder::with(&[("a.yaml", &plaintext("a"))]);
    for (args, code) in [(&["check", "."][..], 1), (&["explain"], 0), (&["completions", "zsh"], 0)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(args).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(code), &b""[..]), "{args:?}");
    }
}
