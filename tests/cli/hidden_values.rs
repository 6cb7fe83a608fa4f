//! Values that Git does not hold in the clear are reported as such, and the rest is checked.

use crate::support::*;

const TOKEN: &str = "not-checked data.config.bearerToken";
const INSECURE: &str = "tls-insecure data.config.tlsClientConfig.insecure";

#[track_caller]
fn findings(manifest: &str) -> Vec<String> {
    check(manifest).exits(0).findings(&["rule", "field"])
}

#[test]
fn a_placeholder_hides_only_itself() {
    for placeholder in [
        r#""<path:kv/data/prod#token>""#,
        r#""vault:kv/data/prod#token""#,
        r#""ref+awssecrets://prod/token""#,
        r#""${TOKEN}""#,
        r#""{{ index . "token" }}""#,
        "{{ .token | toJson }}",
    ] {
        let manifest = insecure("prod").replace(&format!("\"{CANARY}\""), placeholder);
        assert_eq!(findings(&manifest), [TOKEN, INSECURE], "{placeholder}");
    }
}

#[test]
fn a_bare_name_is_a_placeholder_only_for_the_vault_plugin() {
    let blank = cluster("prod").replace("insecure\": false", "caData\": \"<ca>\"");
    assert_eq!(check(&blank).exits(1).rules(), ["config-syntax"]);
    let annotation = "  annotations: {avp.kubernetes.io/path: kv/prod}\n  labels:";
    assert_eq!(
        findings(&blank.replace("  labels:", annotation)),
        ["not-checked data.config.tlsClientConfig.caData"]
    );
}

#[test]
fn hidden_servers_are_not_duplicates() {
    let hidden = |name| cluster(name).replace(&format!("https://{name}.example.com"), "${SERVER}");
    assert_eq!(findings(&stream(&["a", "b"].map(hidden))), ["not-checked data.server"; 2]);
}

#[test]
fn sops_may_encrypt_every_value() {
    let encrypted = "apiVersion: ENC
kind: ENC
metadata:
    name: ENC
    namespace: ENC
    labels:
        argocd.argoproj.io/secret-type: ENC
data:
    name: ENC
    server: ENC
    config: ENC
sops: {version: 3.9.0}
"
    .replace("ENC", "ENC[AES256_GCM,data:a/b=,iv:c+d=,tag:ef==,type:str]");
    assert_eq!(
        check(&encrypted).exits(0).findings(&["secret", "line", "rule"]),
        [9, 10, 11].map(|line| format!("argocd/(encrypted) {line} not-checked"))
    );
    check(&encrypted.replace("server:", "url:")).passes();
}

#[test]
fn a_sealed_secret_is_read_through_its_template() {
    let sealed = r#"apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata: {name: prod}
spec:
  encryptedData: {name: AgBy3i4O, token: AgAKAoiQ}
  template:
    metadata:
      labels: {argocd.argoproj.io/secret-type: cluster}
    data:
      server: https://prod.example.com
      config: '{"bearerToken":"{{ .token }}","tlsClientConfig":{"insecure":true}}'
"#;
    assert_eq!(findings(sealed), ["not-checked data.name", TOKEN, INSECURE]);
}

#[test]
fn an_external_secret_is_read_through_its_template() {
    let fetched = "apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: fetch}
spec:
  dataFrom: [{extract: {key: prod}}]
  target:
    name: prod
    template:
      metadata:
        labels: {argocd.argoproj.io/secret-type: cluster}
";
    let all = ["config", "name", "server"].map(|key| format!("not-checked data.{key}"));
    assert_eq!(findings(fetched), all);
    check(&fetched.replace("argocd.argoproj.io/secret-type", "team")).passes();

    let templated = format!("{fetched}      data: {{name: prod, config: '{{{{ .config }}}}'}}\n");
    assert_eq!(
        check(&templated).exits(1).findings(&["secret", "rule"]),
        ["argocd/prod server-invalid", "argocd/prod not-checked"]
    );
    let merged = format!("{templated}      mergePolicy: Merge\n");
    assert_eq!(findings(&merged), ["not-checked data.server", "not-checked data.config"]);
    let indirect = format!("{templated}      templateFrom: [{{configMap: {{name: cluster}}}}]\n");
    assert_eq!(findings(&indirect), ["not-checked data.config", "not-checked data.server"]);
}

#[test]
fn a_placeholder_excuses_no_mistake_beside_it() {
    let templated = cluster("prod").replace(CANARY, "${TOKEN}");
    let comma = templated.replace("\"${TOKEN}\"", "\"${TOKEN}\",");
    assert!(check(&comma).exits(1).rules().contains(&"config-syntax".to_owned()));
    let plain = templated.replace("https://prod.example.com", "http://${HOST}");
    assert!(check(&plain).exits(1).rules().contains(&"server-plaintext".to_owned()));
}
