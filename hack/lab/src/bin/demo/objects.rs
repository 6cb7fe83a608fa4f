//! What the demo puts on the hub.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{ControlPlane, kind};
use serde_json::{Value, json};

pub const ARGOCD: &str = "argocd";
/// Where the sources live.
pub const FLEET: &str = "fleet";

pub fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

pub fn token(cluster: &ControlPlane, account: &str) -> String {
    let create = |args: &[&str]| cluster.admin().kubectl(&[&["create"], args].concat(), "").ok();
    create(&["serviceaccount", account]);
    let subject = format!("--serviceaccount=default:{account}");
    create(&["clusterrolebinding", account, "--clusterrole=cluster-admin", &subject]);
    create(&["token", account, "--duration=24h"]).trim().to_owned()
}

fn secret(namespace: &str, name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name}, "stringData": data})
}

pub fn cluster_secret(name: &str, server: &str, config: &str) -> Value {
    let mut secret =
        secret(ARGOCD, name, json!({"name": name, "server": server, "config": config}));
    secret["metadata"]["labels"] =
        json!({"argocd.argoproj.io/secret-type": "cluster", "env": "dev"});
    secret
}

/// What Cluster API leaves behind once a control plane is up.
pub fn capi_cluster(name: &str, cluster: &ControlPlane) -> [Value; 2] {
    let object = json!({
        "apiVersion": kind::CAPI_CLUSTER.api_version,
        "kind": "Cluster",
        "metadata": {"namespace": FLEET, "name": name, "labels": {"env": "prod"}},
        "spec": {"paused": false},
        "status": {"initialization": {"controlPlaneInitialized": true}},
    });
    [
        secret(FLEET, &format!("{name}-kubeconfig"), json!({"value": cluster.kubeconfig_text()})),
        object,
    ]
}

/// A profile whose token is in a Secret beside it.
pub fn profile(name: &str, cluster: &ControlPlane) -> [Value; 2] {
    let object = json!({
        "apiVersion": kind::CLUSTER_PROFILE.api_version,
        "kind": "ClusterProfile",
        "metadata": {"namespace": FLEET, "name": name, "labels": {"env": "prod"}},
        "spec": {"clusterManager": {"name": "demo"}},
        "status": {"accessProviders": [{
            "name": "secretreader",
            "cluster": {"server": cluster.url(), "certificate-authority-data": base64(&cluster.ca_pem())},
        }]},
    });
    [secret(FLEET, name, json!({"token": token(cluster, name)})), object]
}

/// Requires the label `team` on every cluster Secret.
pub fn guardrail(name: &str, mode: &str) -> Value {
    json!({
        "apiVersion": kind::GUARDRAIL.api_version,
        "kind": "Guardrail",
        "metadata": {"name": name},
        "spec": {"mode": mode, "labels": {"required": {"team": []}}},
    })
}

pub fn application_set(repository: &str) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"namespace": ARGOCD, "name": "hello"},
        "spec": {
            "generators": [{"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}],
            "template": {
                "metadata": {"name": "hello-{{name}}"},
                "spec": {
                    "project": "default",
                    "source": {"repoURL": repository, "path": "app"},
                    "destination": {"server": "{{server}}", "namespace": "default"},
                    "syncPolicy": {"automated": {}},
                },
            },
        },
    })
}

/// Replaces the ConfigMap that the lab's repository starts with.
pub fn hello(greeting: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hello"}, "data": {"greeting": greeting}})
}
