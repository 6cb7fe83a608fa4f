//! Who is calling which API server.

use serde_json::{Value, json};

use crate::KeyPair;
use crate::endpoint::Endpoint;
use crate::object::encode;

pub enum Credential {
    Certificate(KeyPair),
    Token(String),
}

pub struct Identity {
    pub url: String,
    pub ca_pem: String,
    pub credential: Credential,
}

impl Identity {
    pub fn connect(&self) -> Endpoint {
        let auth = serde_json::from_value(self.user()).expect("a kubeconfig user");
        Endpoint::new(&self.url, &self.ca_pem, None, auth)
    }

    /// A self-contained kubeconfig whose one context, cluster and user are called `lab`.
    pub fn kubeconfig(&self) -> String {
        let cluster =
            json!({"server": self.url, "certificate-authority-data": encode(&self.ca_pem)});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": self.user()}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        });
        // Tests edit this text, which is hard once a long value is folded.
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(&kubeconfig, options).expect("JSON is YAML")
    }

    fn user(&self) -> Value {
        match &self.credential {
            Credential::Token(token) => json!({"token": token}),
            Credential::Certificate(pair) => json!({
                "client-certificate-data": encode(&pair.cert),
                "client-key-data": encode(&pair.key),
            }),
        }
    }
}
