//! `check` on ClusterRegistrations, whose sources it cannot see.

use serde_json::json;

use crate::support::*;

/// Its fields start on line 6.
fn check_spec(fields: &[&str]) -> Run {
    let head = "apiVersion: clusterwarden.io/v1alpha1\nkind: ClusterRegistration\n\
                metadata: {name: shop, namespace: fleet}\nspec:\n  source: {capi: {name: shop}}\n";
    let fields: String = fields.iter().map(|field| format!("  {field}\n")).collect();
    let rules = policy(json!({"labels": {"required": {"env": ["dev", "prod"]}}}));
    let folder =
        Folder::with(&[("policy.yaml", &rules), ("shop.yaml", &format!("{head}{fields}"))]);
    folder.check(&["--policy", "policy.yaml", "shop.yaml"])
}

#[test]
fn what_the_spec_says_is_judged_on_its_line() {
    let run = check_spec(&["labels: {env: qa}", "shard: -4", "server: http://shop.example"]);
    let expected = [
        "5 warn not-checked spec.source",
        "6 deny label-required spec.labels.env",
        "7 deny shard-invalid spec.shard",
        "8 deny server-plaintext spec.server",
    ];
    let mut found = run.exits(1).findings(&["line", "action", "rule", "field"]);
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn what_only_the_source_has_is_named_and_not_denied() {
    let found = check_spec(&[]).exits(0).findings(&["rule", "message"]);
    let [only] = &found[..] else { panic!("{found:?}") };
    assert!(only.starts_with("not-checked only its source has the server, the labels"), "{only}");
}

#[test]
fn what_the_hub_would_refuse_or_drop_is_an_error() {
    for (field, path) in [("projekt: shop", "spec.projekt"), ("shard: many", "spec.shard")] {
        let found = check_spec(&[field]).exits(1).findings(&["rule", "field"]);
        assert!(found.contains(&format!("registration-invalid {path}")), "{found:?}");
    }
}

#[test]
fn a_rule_sees_where_the_secret_would_come_from() {
    let rule = json!({"id": "platform", "expression": "cluster.source.namespace == 'platform'"});
    let registration = |namespace: &str, kind: &str| {
        let (metadata, spec) = (
            json!({"name": "a", "namespace": namespace}),
            json!({"source": {"capi": {"name": "a"}}}),
        );
        json!({"apiVersion": "clusterwarden.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}).to_string()
    };
    let check = |manifest: String| {
        let folder = Folder::with(&[
            ("policy.yaml", &policy(json!({"custom": [rule]}))),
            ("a.json", &manifest),
        ]);
        folder.check(&["--policy", "policy.yaml", "a.json"])
    };
    assert!(
        check(registration("team", "ClusterRegistration"))
            .exits(1)
            .rules()
            .contains(&"custom/platform".into())
    );
    check(registration("platform", "ClusterRegistration")).exits(0);
    check(registration("team", "ClusterRegistraton"))
        .exits(2)
        .says("write `kind: ClusterRegistration`");
}
