//! A hub with clusterwarden running, and the objects that stories put on it.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use lab::{Api, ControlPlane, Hub, Output, Warden, eventually, kind, secret_text, unique};
use ring::digest;
use serde_json::{Value, json};

pub const TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
pub const MANAGED_BY: &str = "clusterwarden.io/managed-by";
pub const ACCOUNT: &str = "system:serviceaccount:clusterwarden:clusterwarden";
/// A credential that must never be seen again outside a Secret's data.
pub const CANARY: &str = "CANARY-7f3a91c2";

pub fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_clusterwarden"))
}

/// Derefs to the hub's admin.
pub struct Stage {
    pub hub: Hub,
    /// Argo CD's namespace, unique to the test.
    pub argocd: String,
    /// A namespace for sources, unique to the test.
    pub team: String,
}

impl std::ops::Deref for Stage {
    type Target = Api;

    fn deref(&self) -> &Api {
        self.hub.admin()
    }
}

impl Stage {
    pub fn new() -> Self {
        Self::on(Hub::shared())
    }

    pub fn on(hub: Hub) -> Self {
        let stage = Self { hub, argocd: unique("argocd"), team: unique("team") };
        stage.create_namespace(&stage.argocd).ok();
        stage.create_namespace(&stage.team).ok();
        stage
    }

    /// `spec` over this stage's defaults. The probe is off unless a test turns it on, so that
    /// nothing dials the made-up servers; nor does `credentials: Copy`.
    pub fn policy(&self, spec: Value) -> String {
        let mut all = json!({
            "instances": [{"namespace": self.argocd}],
            "probe": {"enabled": false},
            "registration": {"removal": {"grace": "1s"}},
        });
        json_patch::merge(&mut all, &spec);
        json!({"apiVersion": "clusterwarden.io/v1alpha1", "kind": "Policy", "spec": all})
            .to_string()
    }

    pub fn serve(&self, spec: Value) -> Warden {
        self.serve_with(spec, &[])
    }

    pub fn serve_with(&self, spec: Value, args: &[&str]) -> Warden {
        self.hub.serve(binary(), &self.policy(spec), args)
    }

    /// Returns once the server judges by the new policy.
    pub fn reload(&self, warden: &Warden, spec: Value) {
        let reloads = || warden.log().matches("the new policy is in force").count();
        let before = reloads();
        warden.set_policy(&self.policy(spec));
        lab::until("the policy is reloaded", || reloads() > before);
    }

    /// Runs a command as the hub's admin, on this stage's Argo CD namespace.
    pub fn cli(&self, args: &[&str]) -> Output {
        let mut command = Command::new(binary());
        command.args(args).args(["-n", &self.argocd]).env("KUBECONFIG", self.kubeconfig());
        lab::run(command, "")
    }

    /// A valid hand-written cluster Secret, `cluster-<name>`, with [`CANARY`] as its token.
    pub fn cluster_secret(&self, name: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": format!("cluster-{name}"), "namespace": self.argocd, "labels": {TYPE_LABEL: "cluster"}},
            "stringData": {
                "name": name,
                "server": format!("https://{name}.example:6443"),
                "config": json!({"bearerToken": CANARY}).to_string(),
            },
        })
    }

    pub fn secret(&self, name: &str) -> Option<Value> {
        self.get(kind::SECRET, &self.argocd, name)
    }

    #[track_caller]
    pub fn await_secret(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("Secret {name} is as expected"), || self.secret(name).filter(&holds))
    }

    #[track_caller]
    pub fn await_removal(&self, name: &str) {
        lab::until(&format!("Secret {name} is removed"), || self.secret(name).is_none());
    }

    /// An unlabelled Opaque Secret in the team's namespace.
    pub fn put_secret(&self, name: &str, data: Value) {
        let metadata = json!({"name": name, "namespace": self.team});
        self.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).ok();
    }

    /// An initialized CAPI Cluster, without its kubeconfig.
    pub fn capi_cluster(&self, name: &str, labels: Value) -> Value {
        json!({
            "apiVersion": kind::CAPI_CLUSTER.api_version,
            "kind": "Cluster",
            "metadata": {"name": name, "namespace": self.team, "labels": labels},
            "spec": {"paused": false},
            "status": {"initialization": {"controlPlaneInitialized": true}},
        })
    }

    /// Creates an initialized CAPI Cluster, and its kubeconfig Secret.
    pub fn add_capi(&self, name: &str, labels: Value, kubeconfig: &str) {
        self.put_secret(&format!("{name}-kubeconfig"), json!({"value": kubeconfig}));
        self.apply(&self.capi_cluster(name, labels)).ok();
    }

    pub fn profile(&self, name: &str, providers: Value) -> Value {
        json!({
            "apiVersion": kind::CLUSTER_PROFILE.api_version,
            "kind": "ClusterProfile",
            "metadata": {"name": name, "namespace": self.team},
            "spec": {"clusterManager": {"name": "test"}},
            "status": {"accessProviders": providers},
        })
    }

    pub fn registration(&self, name: &str, spec: Value) -> Value {
        json!({
            "apiVersion": kind::REGISTRATION.api_version,
            "kind": "ClusterRegistration",
            "metadata": {"name": name, "namespace": self.team},
            "spec": spec,
        })
    }

    /// Waits until `Ready`, for the current spec, has this reason, and returns its message.
    #[track_caller]
    pub fn await_reason(&self, registration: &str, reason: &str) -> String {
        self.await_reason_in(&self.team, registration, reason)
    }

    #[track_caller]
    pub fn await_reason_in(&self, namespace: &str, registration: &str, reason: &str) -> String {
        let mut last = Value::Null;
        eventually(&format!("registration {registration} is {reason}"), || {
            let found = self.get(kind::REGISTRATION, namespace, registration)?;
            let ready = condition(&found, "Ready")?;
            if std::mem::replace(&mut last, ready.clone()) != *ready {
                println!("{registration}: {} {}", ready["reason"], ready["message"]);
            }
            let current = ready["observedGeneration"] == found["metadata"]["generation"];
            (current && ready["reason"] == reason)
                .then(|| ready["message"].as_str().unwrap().to_owned())
        })
    }

    /// Waits for an Event about an object, and returns its message.
    #[track_caller]
    pub fn await_event(&self, namespace: &str, about: &str, reason: &str) -> String {
        eventually(&format!("{about} has an Event {reason}"), || {
            let mut events = self.list(kind::EVENT, namespace).into_iter();
            let event =
                events.find(|e| e["involvedObject"]["name"] == about && e["reason"] == reason)?;
            Some(event["message"].as_str()?.to_owned())
        })
    }
}

pub fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == name)
}

/// The policy under which sources are never dialled.
pub fn copying() -> Value {
    json!({"registration": {"credentials": "Copy"}})
}

pub fn kubeconfig(cluster: Value, user: Value) -> String {
    json!({
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": "context", "context": {"cluster": "cluster", "user": "user"}}],
        "current-context": "context",
    })
    .to_string()
}

/// For `https://<name>.example:6443`. Use it only with [`copying`].
pub fn made_up_kubeconfig(name: &str, token: &str) -> String {
    kubeconfig(json!({"server": format!("https://{name}.example:6443")}), json!({"token": token}))
}

pub fn config_of(secret: &Value) -> Value {
    serde_json::from_str(&secret_text(secret, "config")).unwrap()
}

pub fn token_of(secret: &Value) -> String {
    config_of(secret)["bearerToken"].as_str().unwrap_or_default().to_owned()
}

/// Whether a cluster accepts a token.
pub fn accepts(cluster: &ControlPlane, token: &str) -> bool {
    cluster.with_token(token).request("GET", "/api", None).is_ok()
}

#[track_caller]
pub fn await_refusal(cluster: &ControlPlane, token: &str) {
    lab::until("the cluster refuses the token", || !accepts(cluster, token));
}

pub fn claims_of(token: &str) -> Value {
    let payload = token.split('.').nth(1).unwrap();
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(payload).unwrap()).unwrap()
}

/// The name of the Secret, in its own cluster, that a token ends with.
pub fn token_secret_of(token: &str) -> String {
    let claims = claims_of(token);
    let bound = claims["kubernetes.io"]["secret"]["name"].as_str();
    bound.or(claims["kubernetes.io/serviceaccount/secret.name"].as_str()).unwrap().to_owned()
}

/// The names of a cluster's token Secrets for Argo CD, in any namespace.
pub fn token_secrets(cluster: &ControlPlane) -> Vec<String> {
    let secrets = cluster.admin().list(kind::SECRET, "").into_iter();
    let names = secrets.map(|secret| secret["metadata"]["name"].as_str().unwrap().to_owned());
    names.filter(|name| name.starts_with("argocd-manager")).collect()
}

/// A kubeconfig for `server`, which this cluster's CA verifies.
pub fn kubeconfig_at(server: &str, cluster: &ControlPlane, token: &str) -> String {
    let entry = json!({"server": server, "certificate-authority-data": base64(cluster.ca_pem())});
    kubeconfig(entry, json!({"token": token}))
}

/// The token of a new account with all rights, and that account's user name.
pub fn admin_token(cluster: &ControlPlane) -> (String, String) {
    let name = unique("admin");
    let create = |args: &[&str]| cluster.admin().kubectl(&[&["create"], args].concat(), "").ok();
    create(&["serviceaccount", &name]);
    let subject = format!("--serviceaccount=default:{name}");
    create(&["clusterrolebinding", &name, "--clusterrole=cluster-admin", &subject]);
    (create(&["token", &name]).trim().to_owned(), format!("system:serviceaccount:default:{name}"))
}

pub fn base64(text: impl AsRef<[u8]>) -> String {
    STANDARD.encode(text)
}

/// The first `bytes` of the hash that the product takes of `parts`, in hex.
pub fn fingerprint(parts: &[&[u8]], bytes: usize) -> String {
    let mut hash = digest::Context::new(&digest::SHA256);
    for part in parts {
        hash.update(&(part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hash.finish().as_ref()[..bytes].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The ids in brackets in a denial, a warning or a status message.
pub fn rule_ids(text: &str) -> std::collections::BTreeSet<String> {
    let bracketed = text.split(": [").skip(1).filter_map(|rest| rest.split_once("] "));
    bracketed.map(|(id, _)| id.to_owned()).collect()
}
