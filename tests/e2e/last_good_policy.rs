//! A policy that does not load is refused, and if it gets in, it loosens and stops nothing.

use lab::{Hub, Warden, kind, until};
use serde_json::{Value, json};

use crate::support::stage::{Stage, base64, binary, rule_ids};

const NAMESPACE: &str = "clusterwarden";
const LAST_GOOD: &str = "clusterwarden-last-good-policy";
const ARGS: &[&str] = &["--last-good-policy", LAST_GOOD];
const VALID: &str = r#"clusterwarden_config_valid{file="policy"}"#;

fn with_rule(stage: &Stage, id: &str, expression: &str) -> String {
    stage.policy(json!({"custom": [{"id": id, "expression": expression}]}))
}

fn misspelled(stage: &Stage) -> String {
    with_rule(stage, "strict", "cluster.nmae == 'a'")
}

#[track_caller]
fn assert_enforces(stage: &Stage, rule: &str) {
    let reply = stage.dry_run(&stage.cluster_secret("alpha"));
    assert_eq!(Vec::from_iter(rule_ids(reply.message())), [rule]);
}

#[track_caller]
fn await_saved(stage: &Stage, policy: &str) {
    until("the policy is saved", || {
        let saved = stage.get(kind::CONFIG_MAP, NAMESPACE, LAST_GOOD).unwrap_or_default();
        saved["binaryData"]["policy"] == base64(policy)
    });
}

fn is_valid(warden: &Warden) -> bool {
    warden.metric(VALID) == Some(1.0)
}

#[test]
fn a_new_replica_enforces_the_last_policy_that_loaded() {
    let stage = Stage::on(Hub::fresh());
    let first = stage.hub.serve(binary(), &with_rule(&stage, "first", "false"), ARGS);
    let stricter = with_rule(&stage, "second", "false");
    first.set_policy(&stricter);
    await_saved(&stage, &stricter);
    assert!(first.terminate().success());

    for unusable in [&*misspelled(&stage), "", "# to do\n"] {
        let warden = stage.hub.serve(binary(), unusable, ARGS);
        assert_enforces(&stage, "custom/second");
        assert!(!is_valid(&warden));
        if unusable.contains("nmae") {
            let note = stage.await_event(NAMESPACE, "clusterwarden", "PolicyRejected");
            assert!(note.contains("last good version") && note.contains("nmae"), "{note}");
        }
        warden.set_policy(&stricter);
        until("the repair is loaded", || is_valid(&warden));
        assert!(warden.terminate().success());
    }
}

#[test]
fn with_no_good_policy_to_go_back_to_a_replica_does_not_start() {
    let stage = Stage::on(Hub::fresh());
    let garbled = json!({"policy": base64("spec: 1")});
    for (saved, also) in [(json!({}), ""), (garbled, "the last good policy in ConfigMap")] {
        let metadata = json!({"name": LAST_GOOD, "namespace": NAMESPACE});
        let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": saved});
        stage.apply(&config_map).ok();
        let warden = stage.hub.spawn(binary(), &misspelled(&stage), ARGS);
        assert_eq!(warden.process().wait_exit().code(), Some(2));
        assert!(warden.log().contains("nmae") && warden.log().contains(also), "{}", warden.log());
    }
}

#[test]
fn a_file_that_becomes_blank_keeps_the_policy_in_force() {
    let stage = Stage::new();
    let strict = with_rule(&stage, "strict", "false");
    let warden = stage.hub.serve(binary(), &strict, &[]);
    for blank in ["", "\n", "---\n# to do\n"] {
        warden.set_policy(blank);
        until("the file is rejected", || !is_valid(&warden));
        assert_enforces(&stage, "custom/strict");
        warden.set_policy(&strict);
        until("the file is accepted", || is_valid(&warden));
    }
}

#[test]
fn applying_a_policy_that_does_not_load_fails_with_our_message() {
    let stage = Stage::on(Hub::fresh());
    let _warden = stage.serve(json!({}));
    let apply = |policy: &str| {
        let mut config_map = stage.get(kind::CONFIG_MAP, NAMESPACE, "clusterwarden").unwrap();
        config_map["metadata"]["managedFields"] = Value::Null;
        config_map["data"]["policy.yaml"] = json!(policy);
        stage.kubectl(&["apply", "-f", "-"], &config_map.to_string())
    };
    let refused = apply(&misspelled(&stage));
    assert_eq!(refused.code, 1);
    let says = |words| refused.stderr.contains(words);
    assert!(says("cannot load this policy") && says("did you mean name"), "{}", refused.stderr);
    apply(&with_rule(&stage, "strict", "cluster.name == 'a'")).ok();
}
