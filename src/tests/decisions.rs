//! How the policy decides what a finding leads to.

use super::support::*;
use crate::cluster::{RawSecret, field, keys};
use crate::policy::{Facts, Policy};

fn plaintext() -> RawSecret {
    secret().with(field::SERVER, "http://alpha.example")
}

#[test]
fn profile_rules_and_mode_apply_in_that_order() {
    let secret = plaintext().with(field::CONFIG, INSECURE);
    for (fields, expected) in [
        ("", &["deny server-plaintext", "warn tls-insecure"][..]),
        ("profile: restricted", &["deny server-plaintext", "deny tls-insecure"]),
        ("profile: restricted, rules: {tls-insecure: off}", &["deny server-plaintext"]),
        (
            "rules: {tls-insecure: deny, server-plaintext: warn}",
            &["deny tls-insecure", "warn server-plaintext"],
        ),
        (
            "mode: warn, rules: {tls-insecure: deny}",
            &["warn server-plaintext", "warn tls-insecure"],
        ),
        ("mode: audit, profile: restricted", &["warn server-plaintext", "warn tls-insecure"]),
    ] {
        assert_eq!(create(&secret, &policy(fields)), expected, "{fields}");
    }
}

#[test]
fn an_instance_replaces_settings_and_merges_rules() {
    let policy = policy(
        "rules: {tls-insecure: deny}, labels: {required: {env: []}}, instances: [
           {namespace: prod, rules: {server-plaintext: off}, labels: {}},
           {namespace: lab, mode: warn, rules: {tls-insecure: off}}]",
    );
    let within = |namespace| {
        create(&plaintext().with(field::CONFIG, INSECURE).named(namespace, "a"), &policy)
    };
    assert_eq!(within("prod"), ["deny tls-insecure"]);
    assert_eq!(within(""), within("prod"));
    assert_eq!(within("lab"), ["warn label-required", "warn server-plaintext"]);
    assert_eq!(
        within("unlisted"),
        ["deny label-required", "deny server-plaintext", "deny tls-insecure"]
    );
}

#[test]
fn the_version_of_argo_cd_decides_what_parses() {
    let secret = configured(
        r#"{"execProviderConfig": {"command": "argocd-k8s-auth", "args": ["gcp"],
            "apiVersion": "client.authentication.k8s.io/v1", "provideClusterInfo": "yes"}}"#,
    );
    assert_eq!(create(&secret, &Policy::default()), ["warn field-unsupported"]);
    assert_eq!(create(&secret, &policy("instances: [{version: 3.5}]")), ["deny config-syntax"]);
}

#[test]
fn an_empty_allow_list_allows_nothing() {
    assert_eq!(create(&secret(), &policy("servers: {allowed: []}")), ["deny server-not-allowed"]);
}

#[test]
fn required_annotations_take_patterns() {
    let policy = policy("annotations: {required: {owner: ['*@example.com']}}");
    assert_eq!(create(&secret().annotated("owner", "a@example.com"), &policy), NOTHING);
    assert_eq!(create(&secret().annotated("owner", "a"), &policy), ["deny label-required"]);
}

#[test]
fn the_exec_allow_list_covers_command_arguments_and_environment() {
    let policy =
        policy("exec: {allowed: [{command: login, args: [get, 'c-*'], env: {ZONE: eu-*}}]}");
    let denied = |command: &str, args: &str, env: &str| {
        let secret = configured(&format!(
            r#"{{"execProviderConfig": {{"command": "{command}", "args": [{args}], "env": {{{env}}},
                "apiVersion": "client.authentication.k8s.io/v1"}}}}"#
        ));
        let findings = admit(&secret, None, &policy, &now());
        assert!(verdicts(&findings).iter().all(|verdict| verdict == "deny exec-not-allowed"));
        Vec::from_iter(findings.into_iter().map(|found| found.field))
    };
    let args = r#""get", "c-1""#;
    assert_eq!(denied("login", args, r#""ZONE": "eu-1""#), NOTHING);
    assert_eq!(denied("./login", args, ""), [field::EXEC_COMMAND]);
    assert_eq!(denied("argocd-k8s-auth", r#""gcp""#, ""), [field::EXEC_COMMAND]);
    assert_eq!(denied("login", r#""get", "d-1""#, ""), [field::EXEC_ARGS]);
    assert_eq!(denied("login", r#""get", "c-1", "more""#, ""), [field::EXEC_ARGS]);
    assert_eq!(denied("login", args, r#""ZONE": "us-1""#), [field::EXEC_ENV]);
    assert_eq!(denied("login", args, r#""OTHER": "eu-1""#), [field::EXEC_ENV]);
}

#[test]
fn the_creator_is_the_manager_unless_another_is_declared() {
    let policy = policy("managedBy: {allowed: [terraform, 'system:serviceaccount:argocd:*']}");
    let judge = |secret: RawSecret, old: Option<&RawSecret>, user| {
        verdicts(&admit(&secret, old, &policy, &by(user, &[])))
    };
    assert_eq!(judge(secret(), None, "system:serviceaccount:argocd:server"), NOTHING);
    assert_eq!(judge(secret().annotated(keys::MANAGED_BY, "terraform"), None, "alice"), NOTHING);
    assert_eq!(judge(secret(), None, "alice"), ["deny managed-by"]);
    assert_eq!(judge(secret(), Some(&secret()), "alice"), ["warn managed-by"]);
}

#[test]
fn an_exemption_needs_every_condition_it_gives() {
    let policy = policy(
        "exemptions: [{rules: ['server-*'], secrets: [argocd/lab-*], users: [alice], groups: [ops]}]",
    );
    let judge = |name, facts: Facts| {
        verdicts(&admit(&plaintext().named("argocd", name), None, &policy, &facts))
    };
    assert_eq!(judge("lab-1", by("alice", &[])), NOTHING);
    assert_eq!(judge("lab-1", by("bob", &["ops"])), NOTHING);
    assert_eq!(judge("lab-1", by("ops", &["alice"])), ["deny server-plaintext"]);
    assert_eq!(judge("lab-1", now()), ["deny server-plaintext"]);
    assert_eq!(judge("prod-1", by("alice", &[])), ["deny server-plaintext"]);
}

#[test]
fn an_exemption_lasts_through_its_last_day() {
    let policy = policy("exemptions: [{rules: [server-plaintext], until: 2027-03-01}]");
    let at = |time: &str| admit(&plaintext(), None, &policy, &Facts::at(time.parse().unwrap()));
    assert_eq!(at("2027-03-01T23:59:59Z"), []);
    let ended = at("2027-03-02T00:00:00Z");
    assert_eq!(verdicts(&ended), ["deny server-plaintext"]);
    assert!(ended[0].message.ends_with("(its exemption ended on 2027-03-01)"));
}

#[test]
fn a_duplicate_made_on_purpose_can_be_exempted() {
    let policy = policy("exemptions: [{rules: [duplicate-server], secrets: [argocd/twin]}]");
    let twin = secret().named("argocd", "twin");
    let findings = admit(&twin, None, &policy, &beside(&twin, &[secret()]));
    assert_eq!(verdicts(&findings), ["deny duplicate-name"]);
}

#[test]
fn a_restore_user_gets_warnings_on_create_only() {
    let policy = policy("restore: {users: [velero]}");
    let judge = |old, user| verdicts(&admit(&plaintext(), old, &policy, &by(user, &[])));
    assert_eq!(judge(None, "velero"), ["warn server-plaintext"]);
    assert_eq!(judge(None, "alice"), ["deny server-plaintext"]);
    assert_eq!(judge(Some(&secret()), "velero"), ["deny server-plaintext"]);
}
