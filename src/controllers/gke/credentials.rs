//! The credentials of a GCPProvider. They are read for each reconcile, and never kept.

use google_cloud_auth::credentials::{Credentials, mds, service_account};
use kube::Client;
use ring::signature::RsaKeyPair;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::api::gke::{Outcome, ProviderSpec, Reason, SecretKeyRef};
use crate::cluster::text;
use crate::source::Secrets;

const DEFAULT_KEY: &str = "key.json";

/// `namespace` is that of the GKECluster and its provider. `allows_workload_identity` says whether that
/// namespace may use the controller's own.
pub async fn load(
    client: &Client,
    namespace: &str,
    provider: &ProviderSpec,
    allows_workload_identity: bool,
) -> Result<Credentials, Outcome> {
    let built = match &provider.credentials.secret_ref {
        Some(reference) => {
            service_account::Builder::new(read_key(client, namespace, reference).await?).build()
        }
        None if allows_workload_identity => mds::Builder::default().build(),
        None => {
            return Err(Reason::ProviderInvalid.because(format!(
                "namespace {namespace} may not use workloadIdentity; list it in the chart's \
                 gke.workloadIdentityNamespaces, or use secretRef"
            )));
        }
    };
    built.map_err(|_| Reason::CredentialsInvalid.because("the credentials cannot be loaded"))
}

async fn read_key(
    client: &Client,
    namespace: &str,
    SecretKeyRef { name, key }: &SecretKeyRef,
) -> Result<Value, Outcome> {
    let key = key.as_deref().unwrap_or(DEFAULT_KEY);
    let invalid = |cause: &str| {
        let (secret, key) = (text::quoted(&format!("{namespace}/{name}")), text::quoted(key));
        Reason::CredentialsInvalid.because(format!("Secret {secret}, key {key}: {cause}"))
    };
    if !text::is_dns_subdomain(name) {
        return Err(invalid("no Secret can have this name"));
    }
    let secret = Secrets { client, on_read: &drop }.get(namespace, name).await;
    let secret = secret.map_err(|problem| Reason::HubError.because(problem.message))?;
    let secret = secret.ok_or_else(|| invalid("there is no such Secret; create it"))?;
    let file = secret.data.get(key).ok_or_else(|| invalid("the Secret has no such key"))?;
    service_account_key(file.expose()).map_err(invalid)
}

/// Only the fields that signing needs. Other kinds of file name URLs, files and programs to use.
pub(super) fn service_account_key(file: &[u8]) -> Result<Value, &'static str> {
    let text = text::decode(file).ok();
    let file: Value = text.and_then(|text| serde_json::from_str(&text).ok()).ok_or(
        "it is not JSON; store the key file as Google gave it, with `kubectl create secret \
         generic --from-file`",
    )?;
    if file["type"] != "service_account" {
        return Err("its type is not service_account, and no other kind of file is accepted; use \
                    a service account key, or workloadIdentity");
    }
    let mut key = json!({});
    for field in ["client_email", "private_key_id", "private_key", "project_id"] {
        key[field] = file[field].as_str().map(Value::from).ok_or(
            "it lacks client_email, private_key_id, private_key or project_id; create a new key",
        )?;
    }
    let pem = key["private_key"].as_str().unwrap_or_default();
    let der = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).ok();
    der.and_then(|der| RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok())
        .ok_or("its private_key is damaged; store the key file as Google gave it")?;
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_service_account_key_is_accepted_and_no_url_is_kept() {
        let pem = lab::Authority::rsa().client("a", &[]).key;
        let cut_short = pem.replacen(pem.lines().nth(5).unwrap(), "", 1);
        let wanted = json!({"client_email": "a", "private_key_id": "b", "private_key": pem, "project_id": "c"});
        let file = |patch: Value| {
            let mut file =
                json!({"type": "service_account", "token_uri": "x", "universe_domain": "y"});
            [&wanted, &patch].into_iter().for_each(|it| json_patch::merge(&mut file, it));
            file.to_string()
        };
        for text in [file(json!({})), format!("\u{feff}{}\r\n", file(json!({})))] {
            assert_eq!(service_account_key(text.as_bytes()), Ok(wanted.clone()));
        }
        for (text, cause) in [
            (file(json!({"type": "external_account"})), "its type is not service_account"),
            (file(json!({"type": null})), "its type is not service_account"),
            ("[]".into(), "its type is not service_account"),
            (file(json!({"client_email": 1})), "it lacks client_email"),
            (file(json!({"private_key": cut_short})), "its private_key is damaged"),
            ("e30=".into(), "it is not JSON"),
        ] {
            assert!(
                service_account_key(text.as_bytes()).unwrap_err().starts_with(cause),
                "{cause}"
            );
        }
    }
}
