//! A credential, wherever it is put, appears in nothing that we produce.

use super::support::*;
use crate::cel::view;
use crate::cluster::{ClusterSecret, RawSecret, field, keys, kubeconfig, pem};
use crate::policy::defaults;

const CANARY: &str = "c4n4ry";

/// Holds the canary in every field that is meant for a credential, and has no other field.
pub const CONFIG: &str = r#"{"bearerToken":"c4n4ry","username":"c4n4ry","password":"c4n4ry",
"tlsClientConfig":{"keyData":"YzRuNHJ5"},"execProviderConfig":{"args":["c4n4ry"]}}"#;

#[track_caller]
pub fn assert_hidden(raw: &RawSecret) {
    let policy = policy(
        "profile: restricted, servers: {allowed: []}, instances: [{version: '2.8'}],
         exec: {allowed: [{command: listed, args: [a], env: {}}]}",
    );
    let (secret, facts) = (ClusterSecret::from(raw.clone()), by("alice", &[]));
    let findings = admit(raw, Some(&super::support::secret()), &policy, &facts);
    let view = view::cluster(&secret, &|_| String::new());
    assert_absent(&format!("{findings:?} {secret:?} {view}"));
}

#[track_caller]
fn assert_absent(shown: &str) {
    let as_numbers = format!("{:?}", CANARY.as_bytes()).replace(['[', ']'], "");
    for form in [CANARY, &pem::encode_base64(CANARY), &as_numbers] {
        assert!(!shown.contains(form), "{shown}");
    }
}

#[test]
fn not_from_any_part_of_config() {
    for config in [
        CONFIG,
        r#"{"bearerToken": "Bearer c4n4ry\n"}"#,
        r#"{"bearerToken": ["c4n4ry"], "password": {"c4n4ry": 1}}"#,
        r#"{"bearerToken": c4n4ry}"#,
        r#"{"token": "c4n4ry", "c4n4ry": "", "c4n4ry\u017f": ""}"#,
        r#"{"tlsClientConfig": {"caData": "YzRuNHJ5", "certData": "YzRuNHJ5", "keyData": "YzRuNHJ5"}}"#,
        r#"{"tlsClientConfig": {"keyData": "-----BEGIN c4n4ry"}}"#,
        r#"{"execProviderConfig": {"command": "listed", "args": ["c4n4ry"]}}"#,
        r#"{"execProviderConfig": {"command": "listed", "args": ["a"], "env": {"A": "c4n4ry"}}}"#,
        r#"{"execProviderConfig": {"command": "listed", "args": ["a"], "env": {"A=c4n4ry": ""}}}"#,
        r#"{"execProviderConfig": {"command": "argocd-k8s-auth", "args": ["c4n4ry"]}}"#,
        r#"{"execProviderConfig": {"command": "login --token c4n4ry", "config": ["c4n4ry"]}}"#,
        r#"{"execProviderConfig": {"command": "TOKEN=c4n4ry login"}}"#,
        r#"{"execProviderConfig": {"env": [{"name": "A", "value": "c4n4ry"}]}}"#,
        "bearerToken: c4n4ry",
        "\"c4n4ry\"",
    ] {
        assert_hidden(&configured(config));
    }
}

#[test]
fn not_from_the_userinfo_of_a_server_or_proxy() {
    for address in [
        "https://c4n4ry@localhost",
        "http://u:c4n4ry@169.254.10.10",
        "https://u:c4n4ry@a.example\n",
        "https://u:c4n4ry/x@a.example",
        "https://u:12/c4n4ry@a.example",
        "https://u:c4n4ry#@a.example",
        "https://u:c4n4ry%@a.example",
        "https://u:a@c4n4ry@a.example",
        "u:c4n4ry@a.example",
        "u:c4n4ry://x@a.example",
    ] {
        assert_hidden(&secret().with(field::SERVER, address));
        assert_hidden(&configured(&serde_json::json!({"proxyUrl": address}).to_string()));
    }
}

#[test]
fn not_from_a_stray_key_or_a_copy_in_an_annotation() {
    assert_hidden(&secret().with("data.token", CANARY).with("data.other", CANARY));
    let copy = serde_json::json!({"stringData": {"config": CONFIG}, "data": {"a": "YzRuNHJ5"}});
    for key in keys::OBJECT_COPIES {
        assert_hidden(&secret().annotated(key, &copy.to_string()));
    }
    let mut applied = secret().annotated(keys::LAST_APPLIED, &copy.to_string());
    defaults::apply(&mut applied, None, &policy(""), None);
    assert_absent(&applied.annotations[keys::LAST_APPLIED]);
}

#[test]
fn not_from_a_kubeconfig() {
    for user in [
        "token: c4n4ry, password: c4n4ry, client-key-data: YzRuNHJ5",
        "exec: {command: a c4n4ry, args: [c4n4ry], env: [{name: A, value: c4n4ry}]}",
        "client-key-data: c4n4ry",
        "token: [c4n4ry]",
        "token: \"c4n4ry",
    ] {
        let file = format!(
            "clusters: [{{name: c, cluster: {{server: 'https://u:c4n4ry@c.example'}}}}]\n\
             contexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]"
        );
        assert_absent(&format!("{:?}", kubeconfig::resolve(file.as_bytes(), None)));
    }
}
