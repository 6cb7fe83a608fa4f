//! An update is denied only for what it introduces.

use super::support::*;
use crate::cluster::{ClusterSecret, RawSecret, field};

/// Asserts that `old` is denied by `rule` alone, that `same` inherits that as a warning, and that
/// `different` does not.
#[track_caller]
fn ratchets(rule: &str, [old, same, different]: [RawSecret; 3]) {
    let policy = policy("profile: restricted");
    assert_eq!(create(&old, &policy), [format!("deny {rule}")]);
    assert_eq!(update(&old, &same, &policy), [format!("warn {rule}")]);
    assert_eq!(update(&old, &different, &policy), [format!("deny {rule}")]);
}

#[test]
fn rotating_a_token_leaves_other_findings_old() {
    for (rule, path, bad, worse) in [
        ("server-plaintext", field::SERVER, "http://a.example", "http://b.example"),
        ("server-loopback", field::SERVER, "https://localhost:1", "https://localhost:2"),
        ("name-invalid", field::NAME, "a\n", "b\n"),
        ("namespaces-invalid", field::NAMESPACES, "a-*", "b-*"),
        ("shard-invalid", field::SHARD, "-1", "-2"),
    ] {
        let rotated = configured(r#"{"bearerToken": "rotated"}"#);
        ratchets(
            rule,
            [secret().with(path, bad), rotated.with(path, bad), secret().with(path, worse)],
        );
    }
}

#[test]
fn rotating_a_credential_keeps_its_own_flaw_old() {
    let token = |value| configured(&format!(r#"{{"bearerToken": "{value}"}}"#));
    ratchets("auth-invalid", [r"a\n", r"rotated\n", "Bearer a"].map(token));

    let unparsable = [r#"{"bearerToken": "a",}"#, r#"{"bearerToken": "rotated",}"#, "{"];
    ratchets("config-syntax", unparsable.map(configured));

    let servers = ["https://u:a@a.example", "https://u:b@a.example", "https://u:a@b.example"];
    ratchets("server-invalid", servers.map(|server| secret().with(field::SERVER, server)));
}

#[test]
fn a_forbidden_plugin_may_rotate_its_credentials_and_nothing_else() {
    let plugin = |(args, secret): (&str, &str)| {
        configured(&format!(
            r#"{{"execProviderConfig": {{"command": "login", "args": {args},
                "env": {{"client_secret": "{secret}"}},
                "apiVersion": "client.authentication.k8s.io/v1"}}}}"#
        ))
    };
    let versions = [
        (r#"["--token", "a", "--password=a", "get"]"#, "a"),
        (r#"["--token", "b", "--password=b", "get"]"#, "b"),
        (r#"["--token", "a", "--password=a", "run"]"#, "a"),
    ];
    ratchets("exec-not-allowed", versions.map(plugin));
}

#[test]
fn an_old_server_does_not_excuse_a_new_host_written_before_it() {
    let policy = policy("servers: {allowed: []}, rules: {server-invalid: off}");
    let at = |server| secret().with(field::SERVER, server);
    for new in ["https://evil.example/@a.example", "https://evil.example#@a.example"] {
        let findings = update(&at("https://u:p@a.example"), &at(new), &policy);
        assert_eq!(findings, ["deny server-not-allowed"]);
    }
}

#[test]
fn an_old_finding_does_not_excuse_another_beside_it() {
    let listing = |names| secret().with(field::NAMESPACES, names);
    let findings = update(&listing("a-*"), &listing("shop,b-*,a-*"), &policy(""));
    assert_eq!(findings, ["deny namespaces-invalid", "warn namespaces-invalid"]);
}

#[test]
fn a_rewrite_by_argo_cd_passes() {
    let old =
        configured(r#"{ "BearerToken": "t", "TLSClientConfig": {"Insecure": true}, "x": 1 }"#)
            .with(field::SERVER, "http://alpha.example/");
    let written = ClusterSecret::from(old.clone()).config().unwrap().to_json().expose().to_string();
    let new = configured(&written).with(field::SERVER, "http://alpha.example");
    let findings = update(&old, &new, &policy("profile: restricted"));
    assert_eq!(findings, ["warn server-plaintext", "warn tls-insecure"]);
}

#[test]
fn a_stored_duplicate_can_be_rotated_but_none_can_be_made() {
    let twin = secret().named("argocd", "twin").with(field::NAME, "twin");
    let rotated = twin.clone().with(field::CONFIG, r#"{"bearerToken": "rotated"}"#);
    let from = |old: RawSecret| {
        verdicts(&admit(&rotated, Some(&old), &policy(""), &beside(&rotated, &[secret()])))
    };
    assert_eq!(from(twin.clone()), ["warn duplicate-server"]);
    assert_eq!(from(twin.with(field::SERVER, "https://b.example")), ["deny duplicate-server"]);
}

#[test]
fn dropping_the_last_working_credential_is_new() {
    let tls = r#""tlsClientConfig": {"certData": "${EXPIRED_CERT}", "keyData": "${KEY}"}"#;
    let old = configured(&format!(r#"{{"bearerToken": "t", {tls}}}"#));
    let new = configured(&format!("{{{tls}}}"));
    assert_eq!(update(&old, &new, &policy("")), ["deny credential-expired"]);
}
