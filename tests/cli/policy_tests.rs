//! `clusterwarden test`, and policies in several files.

use serde_json::json;

use crate::support::*;

const OWNERSHIP: &str = "apiVersion: clusterwarden.io/v1alpha1
kind: Guardrail
metadata: {name: ownership}
spec:
  labels: {required: {team: []}}
  custom:
    - {id: named, expression: cluster.name != 'b'}
    - {id: unreached, expression: 'true'}
";

/// A test whose cases start on line 7.
fn test_of(cases: &[&str]) -> String {
    let head = "apiVersion: clusterwarden.io/v1alpha1\nkind: PolicyTest\nmetadata: {name: team}\n";
    let cases: String = cases.iter().map(|case| format!("    - {case}\n")).collect();
    format!("{head}spec:\n  policy: [../policy]\n  cases:\n{cases}")
}

fn run_tests(test: &str, args: &[&str]) -> Run {
    let folder = Folder::with(&[
        ("policy/ownership.yaml", OWNERSHIP),
        ("tests/a.yaml", &cluster("a")),
        ("tests/b.yaml", &cluster("b")),
        ("tests/twin.yaml", &cluster("twin").replace("twin.example", "a.example")),
        ("tests/team.yaml", test),
    ]);
    run(folder.command(&[&["test", "."], args].concat()), "")
}

const HOLDS: &str = "{name: no owner, secret: a.yaml, expect: {deny: [label-required], warn: []}}";
const FAILS: &str =
    "{name: 'b <&>', secret: b.yaml, expect: {deny: [label-required, tls-insecure]}}";

#[test]
fn a_case_holds_only_for_the_exact_set_and_shows_the_difference() {
    assert!(run_tests(&test_of(&[HOLDS]), &[]).exits(0).stdout.contains("1 passed, 0 failed"));
    let text = run_tests(&test_of(&[HOLDS, FAILS]), &[]).exits(1).stdout;
    for line in [
        "FAIL  team/b <&> (tests/team.yaml:8)",
        "- deny tls-insecure: expected, and not found",
        "+ deny ownership:custom/named: found, and not expected",
    ] {
        assert!(text.contains(line), "{text}");
    }
}

#[test]
fn a_case_can_have_an_earlier_version_and_neighbours() {
    let cases = [
        "{name: kept, secret: a.yaml, previous: a.yaml, expect: {deny: [], warn: [label-required]}}",
        "{name: twin, secret: a.yaml, others: [twin.yaml], expect: {deny: [duplicate-server, 'ownership:label-required']}}",
        "{name: gone, secret: a.yaml, operation: DELETE, expect: {deny: []}}",
    ];
    assert!(run_tests(&test_of(&cases), &[]).exits(0).stdout.contains("3 passed"));
}

#[test]
fn results_come_as_json_and_junit_with_a_filter_and_coverage() {
    let test = test_of(&[HOLDS, FAILS]);
    let all = run_tests(&test, &["-o", "json", "--coverage"]).exits(1).json();
    assert_eq!([&all["cases"][0]["result"], &all["cases"][1]["result"]], ["pass", "fail"]);
    assert_eq!(all["cases"][1]["differences"][0]["missing"], json!(["tls-insecure"]));
    assert_eq!(all["unreachedRules"], json!(["ownership:custom/unreached"]));

    let xml = run_tests(&test, &["-o", "junit"]).exits(1).stdout;
    assert!(xml.contains(r#"<testsuites tests="2" failures="1" errors="0">"#), "{xml}");
    assert!(xml.contains(r#"<testcase name="b &lt;&amp;&gt;""#), "{xml}");

    assert!(run_tests(&test, &["--filter", "owner"]).exits(0).stdout.contains("1 case:"));
    run_tests(&test, &["--filter", "nothing"]).exits(2).says("no case matches");
}

#[test]
fn a_test_that_cannot_run_is_never_a_success() {
    let lost = run_tests(&test_of(&["{name: a, secret: lost.yaml, expect: {}}"]), &[]).exits(2);
    assert!(lost.stdout.contains("lost.yaml"), "{lost:?}");
    for (test, words) in [
        (test_of(&["{name: a, secret: a.yaml, expcet: {}}"]), "did you mean `expect`?"),
        (test_of(&[HOLDS]).replace("../policy", "../none"), "none"),
        (test_of(&[HOLDS]).replace("PolicyTest", "PolicyTests"), "did you mean PolicyTest?"),
        (cluster("c"), "there is no document of kind PolicyTest"),
    ] {
        run_tests(&test, &[]).exits(2).says(words);
    }
}

#[test]
fn policy_can_be_repeated_and_name_a_folder_and_mode_overrides_them_all() {
    let folder = Folder::with(&[
        ("policy.yaml", &policy(json!({"mode": "audit"}))),
        ("second.yaml", &policy(json!({}))),
        ("teams/ownership.yaml", OWNERSHIP),
        ("teams/kustomization.yaml", "resources: [ownership.yaml]"),
        ("a.yaml", &plaintext("a")),
    ]);
    let check = |more: &[&str]| {
        folder.check(&[&["--policy", "policy.yaml", "--policy", "teams", "a.yaml"], more].concat())
    };
    let keys = ["action", "rule", "guardrail", "wouldDeny"];
    let would = ["warn server-plaintext null true", "warn label-required ownership true"];
    let mut found = check(&[]).exits(0).findings(&keys);
    found.sort_by(|a, b| b.cmp(a));
    assert_eq!(found, would);
    let enforced = check(&["--mode", "enforce"]).exits(1).findings(&["action", "wouldDeny"]);
    assert_eq!(enforced, ["deny null"; 2]);
    check(&["--policy", "second.yaml"]).exits(2).says("second.yaml: line 1: there are several");
}

#[test]
fn a_stored_pattern_that_is_misread_loads_with_a_warning() {
    for pattern in ["https://10.20.0.0/14:6443", "https://10.2[0-3].*"] {
        let stored = policy(json!({"servers": {"allowed": [pattern, "https://a.example.com"]}}));
        let folder = Folder::with(&[("policy.yaml", &stored), ("a.yaml", &cluster("a"))]);
        folder.check(&["--policy", "policy.yaml", "a.yaml"]).says("cidrs").passes();
    }
}

#[test]
fn a_guardrail_in_a_folder_is_read_or_refused_and_never_passed_over() {
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [lab::yaml(OWNERSHIP)]}).to_string();
    let check = |text: &str| {
        let files = [
            ("policy/a.yaml", text),
            ("policy/b.yaml", &policy(json!({}))),
            ("a.yaml", &cluster("a")),
        ];
        Folder::with(&files).check(&["--policy", "policy", "a.yaml"])
    };
    assert_eq!(check(&list).exits(1).rules(), ["label-required"]);
    for version in ["clusterwarden.com/v1alpha1", "v1alpha1"] {
        check(&OWNERSHIP.replace("clusterwarden.io/v1alpha1", version))
            .exits(2)
            .says("a.yaml: line 1");
    }
}

#[test]
fn a_pass_says_if_a_rule_failed_or_did_not_run() {
    let rules = json!([
        {"id": "typo", "expression": "cluster.labels.taem == 'a'"},
        {"id": "who", "expression": "requester.username == 'a'"},
    ]);
    let test = test_of(&["{name: a, secret: a.yaml, expect: {deny: [custom/typo]}}"]);
    let files = [
        ("policy/a.yaml", &policy(json!({"custom": rules}))),
        ("tests/a.yaml", &cluster("a")),
        ("tests/t.yaml", &test),
    ];
    let folder = Folder::with(&files.map(|(name, text)| (name, text.as_str())));
    let text = run(folder.command(&["test", "--coverage", "."]), "").exits(0).stdout;
    for words in [
        "note: custom/typo: the rule could not be evaluated",
        "note: custom/who did not run",
        "rules:\n  custom/typo\n",
    ] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn serve_can_try_its_files_without_a_hub() {
    let providers =
        json!({"providers": [{"name": "a", "execConfig": {"command": "x", "env": {"A": "b"}}}]});
    let folder =
        Folder::with(&[("policy.yaml", &policy(json!({}))), ("bad.json", &providers.to_string())]);
    let serve = |more: &[&str]| {
        run(folder.command(&[&["serve", "--dry-run", "--policy=policy.yaml"], more].concat()), "")
    };
    serve(&[]).exits(0);
    serve(&["--clusterprofile-provider-file=bad.json"]).exits(2).says("providers bad.json");
    serve(&["--clusterprofile-provider-file=bad.json", "--only=webhook"]).exits(0);
}
