//! Looking things up.

use crate::support::*;

fn explain(args: &[&str]) -> Run {
    run(program(&[&["explain"], args].concat()), "")
}

#[test]
fn every_listed_rule_has_a_page() {
    let list = explain(&[]).exits(0).stdout;
    let rows = list.lines().filter_map(|line| line.strip_prefix("  "));
    let ids: Vec<_> = rows.filter_map(|row| row.split(' ').next()).collect();
    assert!(ids.contains(&"server-plaintext"));
    for id in ids {
        let page = explain(&[id]).exits(0).stdout;
        assert!(page.starts_with(id) && page.contains("\nWhy\n  ") && page.contains("\nFix\n  "));
    }
}

#[test]
fn an_unknown_rule_gets_a_suggestion() {
    explain(&["tls-insecrue"]).exits(2).says("did you mean tls-insecure?");
    explain(&["plaintext"]).exits(2).says("did you mean server-plaintext?");
    explain(&["zzz"]).exits(2).says("`clusterwarden explain` lists them");
}

#[test]
fn a_custom_rule_points_to_the_policy() {
    assert!(explain(&["custom/prod-has-project"]).exits(0).stdout.contains("spec.custom"));
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = run(program(&["completions", shell]), "").exits(0).stdout;
        assert!(script.contains("as-group"), "{shell}");
    }
}

#[test]
fn reasons_and_custom_rules_are_explained() {
    let explain = |args: &[&str]| run(program(&[&["explain"], args].concat()), "");
    for reason in ["PolicyDenied", "TLSFailed", "typelabelmissing"] {
        assert!(explain(&[reason]).exits(0).stdout.contains("Next step"), "{reason}");
    }
    assert!(explain(&["QuotaExceeded"]).exits(0).stdout.contains("GKECluster"));
    explain(&["SourceNotRedy"]).exits(2).says("did you mean SourceNotReady?");

    let rule = serde_json::json!({"id": "has-team", "expression": "'team' in cluster.labels", "fix": "label it"});
    let folder = Folder::with(&[("policy.json", &policy(serde_json::json!({"custom": [rule]})))]);
    let custom = |id| run(folder.command(&["explain", id, "--policy", "policy.json"]), "");
    let page = custom("custom/has-team").exits(0).stdout;
    assert!(page.contains("'team' in cluster.labels") && page.contains("label it"), "{page}");
    custom("custom/has-tem").exits(2).says("did you mean custom/has-team?");
}

#[test]
fn version_is_a_command_and_a_flag() {
    let said = |word| run(program(&[word]), "").exits(0).stdout;
    assert!(
        said("version") == said("--version") && said("version").contains(env!("CARGO_PKG_VERSION"))
    );
}
