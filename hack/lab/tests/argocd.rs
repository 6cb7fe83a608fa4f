//! The lab's Argo CD really deploys, and its command line really registers clusters.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{ArgoCd, ControlPlane, Crd, kind, secret_text, until, workload};
use serde_json::json;

#[test]
fn syncs_into_a_second_control_plane() {
    let (hub, target) = (ControlPlane::start_with(Crd::ARGO_CD, &[]), workload());
    let argocd = ArgoCd::start(&hub, "argocd");
    let pair = target.authority().client("argocd", &["system:masters"]);
    let config = json!({"tlsClientConfig": {
        "caData": BASE64_STANDARD.encode(target.ca_pem()),
        "certData": BASE64_STANDARD.encode(pair.cert),
        "keyData": BASE64_STANDARD.encode(pair.key),
    }});
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "namespace": "argocd",
            "name": "target",
            "labels": {"argocd.argoproj.io/secret-type": "cluster"},
        },
        "stringData": {"name": "target", "server": target.url(), "config": config.to_string()},
    });
    let everywhere = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"namespace": "argocd", "name": "hello"},
        "spec": {
            "generators": [{"clusters": {}}],
            "template": {
                "metadata": {"name": "hello-{{name}}"},
                "spec": {
                    "project": "default",
                    "source": {"repoURL": argocd.repo_url(), "path": "app"},
                    "destination": {"server": "{{server}}", "namespace": "default"},
                    "syncPolicy": {"automated": {}},
                },
            },
        },
    });
    hub.admin().create(&secret).ok();
    hub.admin().create(&everywhere).ok();

    until("it syncs", || target.admin().get(kind::CONFIG_MAP, "default", "hello").is_some());
    assert_eq!(hub.admin().list(kind::APPLICATION, "argocd").len(), 1);
}

#[test]
fn the_command_line_adds_a_cluster() {
    let (hub, target) = (ControlPlane::start(), workload());
    let server = ArgoCd::server(&hub, "argocd");
    server.cli(&["cluster", "add", "lab", "--yes"], target.admin().kubeconfig()).ok();

    let clusters = server.request("GET", "/api/v1/clusters", None).ok();
    assert_eq!(clusters["items"][0]["server"], target.url());
    let secrets = hub.admin().list(kind::SECRET, "argocd");
    let added = secrets.iter().find(|secret| secret["data"].get("server").is_some()).unwrap();
    assert_eq!(secret_text(added, "server"), target.url());
}
