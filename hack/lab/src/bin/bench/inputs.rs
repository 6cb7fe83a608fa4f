//! The Secrets that are judged: the same for every server, with throw-away keys.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use lab::Scratch;
use serde_json::{Value, json};

use crate::fleet::{ARGOCD, cluster_secret};

const SERVER: &str = "https://new.clusters.invalid:6443";

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub fn secrets() -> [(&'static str, Value); 2] {
    configs().map(|(kind, config)| (kind, cluster_secret(ARGOCD, "new", SERVER, &config)))
}

/// One with an RSA-2048 client certificate, as kubeadm issues, and one with a token.
pub fn configs() -> [(&'static str, Value); 2] {
    let scratch = Scratch::new();
    for arguments in [
        "genrsa -traditional -out ca.key 2048",
        "genrsa -traditional -out client.key 2048",
        "req -x509 -key ca.key -subj /CN=kubernetes -days 3650 -out ca.crt",
        "req -x509 -key client.key -CA ca.crt -CAkey ca.key -subj /O=argocd:managers/CN=argocd-manager -days 365 -out client.crt",
    ] {
        let mut openssl = lab::tool("openssl");
        openssl.current_dir(scratch.path()).args(arguments.split(' '));
        lab::run(openssl, "").ok();
    }
    let file =
        |name: &str| base64(std::fs::read(scratch.path().join(name)).expect("openssl wrote it"));
    let certificate = json!({"tlsClientConfig": {"insecure": false, "caData": file("ca.crt"), "certData": file("client.crt"), "keyData": file("client.key")}});
    let token = json!({"bearerToken": token(), "tlsClientConfig": {"insecure": false, "caData": file("ca.crt")}});
    [("certificate", certificate), ("token", token)]
}

/// In the shape and size of a ServiceAccount's lasting token.
fn token() -> String {
    let header = json!({"alg": "RS256", "kid": "k".repeat(43)});
    let claims = json!({
        "iss": "kubernetes/serviceaccount",
        "kubernetes.io/serviceaccount/namespace": "kube-system",
        "kubernetes.io/serviceaccount/secret.name": "argocd-manager-token",
        "kubernetes.io/serviceaccount/service-account.name": "argocd-manager",
        "kubernetes.io/serviceaccount/service-account.uid": "00000000-0000-4000-8000-000000000000",
        "sub": "system:serviceaccount:kube-system:argocd-manager",
    });
    [header.to_string(), claims.to_string(), "s".repeat(256)]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".")
}

/// A dry-run creation, as the API server would send it.
pub fn review(secret: &Value) -> String {
    let owned = |map: &Value| {
        let keys = map.as_object().into_iter().flatten().map(|(key, _)| format!("f:{key}"));
        keys.chain([".".to_owned()]).map(|key| (key, json!({}))).collect::<Value>()
    };
    let (uid, now) = ("00000000-0000-4000-8000-000000000001", "2026-01-01T00:00:00Z");
    let mut object = secret.clone();
    (object["metadata"]["uid"], object["metadata"]["creationTimestamp"]) = (json!(uid), json!(now));
    object["metadata"]["managedFields"] = json!([{
        "manager": "kubectl-create", "operation": "Update", "apiVersion": "v1", "time": now, "fieldsType": "FieldsV1",
        "fieldsV1": {"f:data": owned(&secret["data"]), "f:metadata": {"f:labels": owned(&secret["metadata"]["labels"])}, "f:type": {}},
    }]);
    let kind = json!({"group": "", "version": "v1", "kind": "Secret"});
    let resource = json!({"group": "", "version": "v1", "resource": "secrets"});
    let rest = json!({
        "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
        "name": secret["metadata"]["name"], "namespace": ARGOCD, "operation": "CREATE",
        "userInfo": {"username": "admin", "groups": ["platform", "system:authenticated"]},
        "object": object, "oldObject": null, "dryRun": true,
        "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1", "fieldManager": "kubectl-create"},
    });
    // The uid comes first, as it does from the API server.
    let rest = &rest.to_string()[1..];
    format!(
        r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{{"uid":"{uid}",{rest}}}"#
    )
}
