//! What the demo reads from the hub and the clusters.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lab::{ControlPlane, Hub, kind, secret_text};
use serde_json::Value;

use crate::objects::{ARGOCD, FLEET};

/// One key of a cluster Secret.
pub fn data(hub: &Hub, secret: &str, key: &str) -> String {
    secret_text(&hub.admin().get(kind::SECRET, ARGOCD, secret).expect("it is registered"), key)
}

/// The token in a cluster Secret. Never print it.
pub fn token(hub: &Hub, secret: &str) -> String {
    let config: Value = serde_json::from_str(&data(hub, secret, "config")).expect("config is JSON");
    config["bearerToken"].as_str().expect("it has a token").to_owned()
}

/// The `namespace/name` of a minted token's Secret in its own cluster.
pub fn token_secret(hub: &Hub, registration: &str) -> Option<String> {
    let registration = hub.admin().get(kind::REGISTRATION, FLEET, registration)?;
    registration["status"]["tokenSecret"].as_str().map(str::to_owned)
}

/// What a token is signed with.
pub fn algorithm(token: &str) -> String {
    let (header, _) = token.split_once('.').expect("it is a JWT");
    let header = BASE64_URL_SAFE_NO_PAD.decode(header).expect("its header is base64");
    let header: Value = serde_json::from_slice(&header).expect("its header is JSON");
    header["alg"].as_str().unwrap_or_default().to_owned()
}

pub fn user(cluster: &ControlPlane, token: &str) -> String {
    let whoami = ["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"];
    cluster.with_token(token).kubectl(&whoami, "").ok()
}

/// The HTTP status with which a cluster answers a token.
pub fn answer(cluster: &ControlPlane, token: &str) -> u16 {
    cluster.with_token(token).request("GET", "/api", None).code
}

/// The commit of an Application's last sync, if that succeeded.
pub fn synced(hub: &Hub, application: &str) -> Option<String> {
    let application = hub.admin().get(kind::APPLICATION, ARGOCD, application)?;
    let operation = &application["status"]["operationState"];
    let revision = operation["syncResult"]["revision"].as_str()?;
    (operation["phase"] == "Succeeded").then(|| revision.to_owned())
}

/// What the deployed ConfigMap says.
pub fn greeting(cluster: &ControlPlane) -> String {
    let hello = cluster.admin().get(kind::CONFIG_MAP, "default", "hello").expect("it is deployed");
    hello["data"]["greeting"].as_str().unwrap_or_default().to_owned()
}
