//! A simulated workload cluster, which issues and checks tokens as a real one does.

use std::collections::BTreeSet;

use http::Method;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::api_server::{ApiServer, Call, Reply, path};
use crate::cluster::token::claims;
use crate::cluster::token::tests::jwt;

const SYSTEM: &str = "kube-system";

pub struct Workload {
    pub server: String,
    pub api: ApiServer,
    pub issued: BTreeSet<String>,
    /// A gateway lets only the administrator's token through.
    pub has_gateway: bool,
    pub calls: usize,
}

impl Workload {
    pub fn new(name: &str) -> Self {
        let mut api = ApiServer::default();
        for namespace in [SYSTEM, "shop"] {
            api.put(path("namespaces", "", namespace), json!({}));
        }
        let server = format!("https://{name}.example:6443");
        Self { server, api, issued: BTreeSet::new(), has_gateway: false, calls: 0 }
    }

    pub fn admin_token(&self) -> String {
        format!("admin-of-{}", self.server.replace([':', '/'], "-"))
    }

    /// Whether the Secret and the account that a token names are there.
    pub fn is_alive(&self, token: &str) -> bool {
        let Some(claims) = claims(token).filter(|_| self.issued.contains(token)) else {
            return false;
        };
        let has_uid = |object: &Value, uid: &str| object["metadata"]["uid"] == uid;
        let secret = self.api.objects.get(&path("secrets", SYSTEM, &claims.secret));
        secret.is_some_and(|secret| claims.secret_uid.is_none_or(|uid| has_uid(secret, &uid)))
            && self.api.list("serviceaccounts", SYSTEM).any(|it| has_uid(it, &claims.account_uid))
    }

    pub fn serve(&mut self, token: &str, mut call: Call) -> Reply {
        self.calls += 1;
        if token != self.admin_token() && (self.has_gateway || !self.is_alive(token)) {
            return Err(401);
        }
        if call.subresource == "token" {
            return self.request_token(&call);
        }
        if call.method == Method::POST && call.body["type"] == "kubernetes.io/service-account-token"
        {
            // Like one signed with RSA, this token is the same whenever its claims are.
            let metadata = &call.body["metadata"];
            let token = jwt(&json!({
                "kubernetes.io/serviceaccount/namespace": SYSTEM,
                "kubernetes.io/serviceaccount/secret.name": metadata["name"],
                "kubernetes.io/serviceaccount/service-account.uid":
                    metadata["annotations"]["kubernetes.io/service-account.uid"],
            }));
            call.body["data"] = json!({"token": ByteString(token.clone().into())});
            self.issued.insert(token);
        }
        self.api.serve(&call)
    }

    fn request_token(&mut self, call: &Call) -> Reply {
        let spec = &call.body["spec"];
        let name = spec["boundObjectRef"]["name"].as_str().unwrap();
        let secret = self.api.objects.get(&path("secrets", SYSTEM, name)).ok_or(404_u16)?;
        let account = self.api.objects.get(&call.path).ok_or(404_u16)?;
        let now = Timestamp::now().as_second();
        let token = jwt(&json!({
            "iat": now,
            "exp": now + spec["expirationSeconds"].as_i64().unwrap(),
            "jti": self.issued.len(),
            "kubernetes.io": {
                "namespace": SYSTEM,
                "secret": {"name": name, "uid": secret["metadata"]["uid"]},
                "serviceaccount": {"uid": account["metadata"]["uid"]},
            },
        }));
        self.issued.insert(token.clone());
        let status = json!({"token": token, "expirationTimestamp": "2100-01-01T00:00:00Z"});
        Ok(json!({"metadata": {}, "spec": spec, "status": status}))
    }
}
