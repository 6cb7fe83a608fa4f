//! The metadata that a Secret gains on its way in.

use serde_json::{Value, json};

use super::support::*;
use crate::cluster::{RawSecret, keys, pem};
use crate::policy::{Facts, defaults};

const DEFAULTS: &str = "labels: {defaults: {tier: standard}}, annotations: {defaults: {note: hi}}";

fn mutate(mut new: RawSecret, old: Option<&RawSecret>, fields: &str, facts: Facts) -> RawSecret {
    defaults::apply(&mut new, old, &policy(fields), facts.requester.as_ref());
    new
}

#[test]
fn adds_only_what_is_absent() {
    let added = mutate(secret(), None, DEFAULTS, by("alice", &[]));
    assert_eq!(added.labels["tier"], "standard");
    assert_eq!(added.annotations["note"], "hi");
    assert_eq!(added.annotations[keys::MANAGED_BY], "alice");

    let declared =
        secret().labelled("tier", "").annotated("note", "x").annotated(keys::MANAGED_BY, "helm");
    assert_eq!(mutate(declared.clone(), None, DEFAULTS, by("alice", &[])), declared);
}

#[test]
fn an_update_never_takes_over_the_stamp() {
    let after = |old: RawSecret| mutate(secret(), Some(&old), "", by("bob", &[])).annotations;
    assert_eq!(after(secret().annotated(keys::MANAGED_BY, "alice"))[keys::MANAGED_BY], "alice");
    assert_eq!(after(secret())[keys::MANAGED_BY], "unknown");
}

#[test]
fn skips_by_user_group_or_selector() {
    let fields = format!(
        "{DEFAULTS}, mutation: {{skip: {{users: [terraform], groups: [ci],
           selector: {{matchLabels: {{iac: 'yes'}}}}}}}}"
    );
    let is_untouched = |new: RawSecret, facts| mutate(new.clone(), None, &fields, facts) == new;
    assert!(is_untouched(secret(), by("terraform", &[])));
    assert!(is_untouched(secret(), by("alice", &["ci"])));
    assert!(is_untouched(secret().labelled("iac", "yes"), by("alice", &[])));
    assert!(!is_untouched(secret(), by("alice", &[])));
}

#[test]
fn a_skipped_writer_sheds_the_stamp_but_not_protection() {
    let protected = secret().annotated(keys::PROTECTED, "true");
    let old = protected.clone().annotated(keys::MANAGED_BY, "alice");
    let fields = "mutation: {skip: {users: [terraform]}}";
    assert_eq!(mutate(secret(), Some(&old), fields, by("terraform", &[])), protected);
}

#[test]
fn audit_mode_changes_nothing() {
    let new = secret().annotated(keys::LAST_APPLIED, r#"{"stringData": {"config": "c"}}"#);
    assert_eq!(mutate(new.clone(), None, &format!("{DEFAULTS}, mode: audit"), by("a", &[])), new);
}

#[test]
fn last_applied_keeps_its_keys_and_loses_its_credentials() {
    let blanked = |applied: Value| -> Value {
        let new = secret().annotated(keys::LAST_APPLIED, &applied.to_string());
        let new = mutate(new, None, "mutation: {skip: {users: ['*']}}", by("alice", &[]));
        serde_json::from_str(&new.annotations[keys::LAST_APPLIED]).unwrap()
    };
    let applied = |server: &str, config: &str| {
        json!({
            "metadata": {"labels": {"env": "prod"}},
            "data": {"server": pem::encode_base64(server), "other": config},
            "stringData": {"name": "alpha", "server": server, "config": config},
        })
    };
    assert_eq!(blanked(applied("https://a.example", "e30=")), applied("https://a.example", ""));
    assert_eq!(blanked(applied("https://u:p@a.example", "e30=")), applied("", ""));
}
