//! However a Secret is written or saved, it gets the same verdict.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::yaml;
use serde_json::json;

use crate::support::*;

#[test]
fn a_sound_secret_passes() {
    check(&cluster("prod")).passes();
}

#[test]
fn a_finding_points_at_its_field_or_the_nearest_parent() {
    let misspelled = cluster("c").replace("insecure\": false", "ca_data\": \"eA==\"");
    let serverless = cluster("d").replace("  server: https://d.example.com\n", "");
    let run = check(&stream(&[plaintext("a"), insecure("b"), misspelled, serverless])).exits(1);
    assert_eq!(
        run.findings(&["line", "rule"]),
        ["9 server-plaintext", "31 tls-insecure", "48 field-misplaced", "58 server-invalid"]
    );
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let text = plaintext("prod");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = Folder::with(&[]);
    for bytes in [text.as_bytes(), text.trim_end().as_bytes(), windows.as_bytes(), &utf16] {
        folder.0.write("saved.yaml", bytes);
        let run = folder.check(&["saved.yaml"]).exits(1);
        assert_eq!(run.findings(&["line", "rule"]), ["9 server-plaintext"]);
    }
}

#[test]
fn json_comes_alone_in_sequence_and_in_lists() {
    let [a, b] = ["a", "b"].map(|name| yaml(&plaintext(name)));
    let kindless = json!({"metadata": b["metadata"], "stringData": b["stringData"]});
    let tabbed = serde_json::to_string_pretty(&json!([a, b])).unwrap().replace("  ", "\t");
    let escaped = a
        .to_string()
        .replace("http://", r"http:\/\/")
        .replace(r#""labels":"#, r#""annotations":{"note":"\ud83d\ude80"},"labels":"#);
    for text in [
        format!("{a}{b}"),
        format!("{escaped}\n{b}\n"),
        format!("---\n{a}\n---\n{b}\n"),
        tabbed,
        json!({"apiVersion": "v1", "kind": "List", "items": [a, b]}).to_string(),
        json!({"apiVersion": "v1", "kind": "SecretList", "items": [a, kindless]}).to_string(),
    ] {
        assert_eq!(
            check(&text).exits(1).findings(&["secret", "rule"]),
            ["argocd/a server-plaintext", "argocd/b server-plaintext"]
        );
    }
}

#[test]
fn data_is_decoded_and_string_data_wins() {
    let encoded = BASE64_STANDARD.encode("http://prod.example.com");
    let (head, tail) = encoded.split_at(12);
    let both = cluster("prod") + &format!("data:\n  shard:\n  server: |\n    {head}\n    {tail}\n");
    check(&both).passes();
    let run = check(&both.replace("  server: https://prod.example.com\n", "")).exits(1);
    assert_eq!(run.findings(&["line", "rule"]), ["18 server-plaintext"]);
}

#[test]
fn a_folded_config_is_read() {
    let run = check(&insecure("prod").replace("config: |", "config: >-")).exits(0);
    assert_eq!(run.findings(&["line", "rule"]), ["10 tls-insecure"]);
}

#[test]
fn anchors_and_merge_keys_are_followed() {
    let run = check(
        r#"kind: List
items:
  - &first
    apiVersion: v1
    kind: Secret
    metadata: {name: a, labels: &labels {argocd.argoproj.io/secret-type: cluster}}
    stringData: &data
      name: a
      server: https://a.example.com
      config: '{"bearerToken": "t"}'
  - <<: *first
    metadata: {name: b, labels: *labels}
    stringData: {name: b, <<: [*data]}
"#,
    );
    assert_eq!(
        run.exits(1).findings(&["secret", "line", "rule"]),
        ["argocd/a 9 duplicate-server", "argocd/b 9 duplicate-server"]
    );
}

#[test]
fn everything_else_is_skipped() {
    let others = [
        "# Source: chart/templates/empty.yaml\n".to_owned(),
        plaintext("a").replace("kind: Secret", "kind: ConfigMap"),
        plaintext("b").replace("apiVersion: v1", "apiVersion: example.com/v1"),
        plaintext("c").replace("type: cluster", "type: repository"),
        "kind: Secret\nmetadata: {name: db}\ndata: {port: 5432, password: '!'}\n".to_owned(),
        "on: [push]\njobs: {[a, b]: !Ref c, run: '${{ env.X }}'}\n".to_owned(),
        "{\n  // tsconfig.json\n  \"strict\": true\n}\n".to_owned(),
        "- just\n- a list\n...\n".to_owned(),
        "kind: Deployment\nmetadata:\n  name: {{ .Release.Name }}\n".to_owned(),
    ];
    check(&stream(&others)).passes();
    check("").passes();
}

#[test]
fn a_cluster_without_its_label_is_noticed() {
    let unlabelled = cluster("prod").replace("argocd.argoproj.io/secret-type", "team");
    let run = check(&unlabelled).exits(0);
    assert_eq!(run.findings(&["line", "action", "rule"]), ["5 warn label-required"]);
    let misspelled = cluster("prod").replace("secret-type", "secret_type");
    assert_eq!(check(&misspelled).exits(1).rules(), ["label-required"]);
}
