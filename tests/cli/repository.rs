//! Checking a repository: folders, duplicates across files, and the team's policy.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::*;

/// Another Secret for the server of `cluster("a")`.
fn twin() -> String {
    cluster("b").replace("b.example.com", "a.example.com")
}

#[test]
fn folders_are_walked_in_order_and_once() {
    let folder = Folder::with(&[
        ("z.yml", &plaintext("z")),
        ("eu/a.YAML", &plaintext("a")),
        ("eu/b.json", &lab::yaml(&plaintext("b")).to_string()),
        ("notes.txt", &plaintext("notes")),
        (".git/old.yaml", &plaintext("old")),
    ]);
    for (target, link) in [("..", "eu/loop"), ("eu", "mirror"), ("gone", "dangling")] {
        symlink(target, folder.0.path().join(link)).unwrap();
    }
    assert_eq!(
        folder.check(&["."]).exits(1).findings(&["file"]),
        ["eu/a.YAML", "eu/b.json", "z.yml"]
    );
    let named = folder.check(&["notes.txt", ".git", "notes.txt"]).exits(1);
    assert_eq!(named.findings(&["file"]), [".git/old.yaml", "notes.txt"]);
}

#[test]
fn duplicates_count_within_one_path_argument() {
    let folder = Folder::with(&[("eu/a.yaml", &cluster("a")), ("us/b.yaml", &twin())]);
    assert_eq!(
        folder.check(&["."]).exits(1).findings(&["file", "rule", "message"]),
        [
            "eu/a.yaml duplicate-server Secret b already registers this server",
            "us/b.yaml duplicate-server Secret a already registers this server",
        ]
    );
    folder.check(&["eu", "us"]).passes();
}

#[test]
fn duplicates_count_within_one_namespace() {
    let elsewhere = twin().replace("metadata:\n", "metadata:\n  namespace: other\n");
    let folder = Folder::with(&[("a.yaml", &cluster("a")), ("b.yaml", &elsewhere)]);
    folder.check(&["."]).passes();
    assert_eq!(folder.check(&["-n", "other", "."]).exits(1).rules(), ["duplicate-server"; 2]);
}

#[test]
fn one_object_defined_twice_is_no_duplicate_unless_its_name_is_generated() {
    check(&stream(&[cluster("a"), cluster("a")])).passes();
    let generated = cluster("a").replacen("name: a", "generateName: cluster-", 1);
    let run = check(&stream(&[generated.clone(), generated])).exits(1);
    assert_eq!(run.rules(), ["duplicate-name", "duplicate-server"].repeat(2));
}

#[test]
fn a_file_large_enough_for_threads_keeps_its_lines() {
    let padding = format!("# {}\n", "x".repeat(2000));
    let mut documents: Vec<_> = (0..600).map(|n| cluster(&format!("c{n}")) + &padding).collect();
    documents.push(plaintext("last"));
    let run = check(&stream(&documents)).exits(1);
    assert_eq!(run.findings(&["line", "rule"]), [format!("{} server-plaintext", 600 * 18 + 9)]);
}

#[test]
fn the_policy_decides_after_adding_its_defaults() {
    let policy = policy(json!({
        "profile": "restricted",
        "instances": [{"namespace": "gitops"}],
        "labels": {"required": {"env": [], "tier": []}, "defaults": {"tier": "standard"}},
    }));
    let folder = Folder::with(&[("policy.json", &policy), ("a.yaml", &insecure("a"))]);
    let run = folder.check(&["--policy", "policy.json", "."]).exits(1);
    assert_eq!(
        run.findings(&["secret", "action", "rule", "field"]),
        [
            "gitops/a deny label-required metadata.labels[env]",
            "gitops/a deny tls-insecure data.config.tlsClientConfig.insecure",
        ]
    );
}

#[test]
fn the_requester_is_known_only_if_named() {
    let policy = policy(json!({
        "managedBy": {"allowed": ["terraform"]},
        "exemptions": [{"rules": ["managed-by"], "groups": ["oncall"], "reason": "incidents"}],
    }));
    let folder = Folder::with(&[("policy.json", &policy), ("a.yaml", &cluster("a"))]);
    let check = |who: &[&str]| folder.check(&[&["--policy", "policy.json", "."], who].concat());
    check(&[]).passes();
    check(&["--as", "terraform"]).passes();
    assert_eq!(check(&["--as", "sam"]).exits(1).rules(), ["managed-by"]);
    check(&["--as", "sam", "--as-group", "oncall"]).passes();
}

#[test]
fn a_result_that_is_clean_for_the_wrong_reason_gets_a_note() {
    check("").exits(0).says("no cluster Secrets in the input");
    let moved = cluster("prod").replace("prod.example.com", "other.example.com");
    check(&stream(&[cluster("prod"), moved])).exits(0).says("defined again with another server");
}
