//! Values that Git does not hold in the clear are reported as such, and the rest is checked.

use crate::support::*;

const TOKEN: &str = "not-checked data.config.bearerToken";
const INSECURE: &str = "tls-insecure data.config.tlsClientConfig.insecure";

#[track_caller]
fn findings(manifest: &str) -> Vec<String> {
    check(manifest).exits(0).findings(&["rule", "field"])
}

/// The fields that the one `not-checked` warning names.
#[track_caller]
fn hidden(manifest: &str) -> String {
    let messages = check(manifest).exits(0).findings(&["message"]);
    let lists: Vec<_> = messages.iter().filter_map(|it| it.strip_prefix("not checked: ")).collect();
    assert_eq!(lists.len(), 1, "{messages:?}");
    lists[0].trim_end_matches(" are encrypted or filled in later").to_owned()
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
    let run = check(&encrypted).exits(0);
    assert_eq!(run.findings(&["secret", "line", "rule"]), ["argocd/(encrypted) 8 not-checked"]);
    assert!(run.findings(&["fix"])[0].contains("sops -d"));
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
    assert_eq!(findings(sealed), ["not-checked data", INSECURE]);
    assert_eq!(hidden(sealed), "bearerToken and name");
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
    assert_eq!(hidden(fetched), "config, name and server");
    check(&fetched.replace("argocd.argoproj.io/secret-type", "team")).passes();

    let templated = format!("{fetched}      data: {{name: prod, config: '{{{{ .config }}}}'}}\n");
    assert_eq!(
        check(&templated).exits(1).findings(&["secret", "rule"]),
        ["argocd/prod server-invalid", "argocd/prod not-checked"]
    );
    let merged = format!("{templated}      mergePolicy: Merge\n");
    assert_eq!(hidden(&merged), "config and server");
    let indirect = format!("{templated}      templateFrom: [{{configMap: {{name: cluster}}}}]\n");
    assert_eq!(hidden(&indirect), "config and server");
}

#[test]
fn a_placeholder_excuses_no_mistake_beside_it() {
    let templated = cluster("prod").replace(CANARY, "${TOKEN}");
    let comma = templated.replace("\"${TOKEN}\"", "\"${TOKEN}\",");
    assert!(check(&comma).exits(1).rules().contains(&"config-syntax".to_owned()));
    let plain = templated.replace("https://prod.example.com", "http://${HOST}");
    assert!(check(&plain).exits(1).rules().contains(&"server-plaintext".to_owned()));
}
