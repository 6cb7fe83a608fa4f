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
