//! Every provider's object in `tests/fixtures/sources` ends in the right Secret or reason.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use End::{Secret, Waits};
use lab::{Crd, Hub, kind, secret_text, until, yaml};
use serde_json::{Value, json};

use crate::support::stage::{Stage, base64, config_of};

const CERT: &str = "certificate";
const GCP: &str = "argocd-k8s-auth gcp";
const AZURE: &str = "argocd-k8s-auth azure";
const EKS_TOKEN: &str = "k8s-aws-v1.PLACEHOLDER";
const TOKEN: &str = "PLACEHOLDER-TOKEN";
const GATEWAY: &str =
    "us-west1-connectgateway.example/v1/projects/123/locations/us-west1/gkeMemberships/gke-fleet";

enum End {
    /// The server, and how Argo CD authenticates: first under `Copy`, then under any `Cloud`.
    Secret(&'static str, &'static [&'static str]),
    /// What `SourceNotReady` says.
    Waits(&'static str),
}

#[rustfmt::skip]
const CURRENT: &[(&str, End)] = &[
    ("capi-aks", Secret("aks.example:443", &["PLACEHOLDER-ENTRA-TOKEN", AZURE])),
    ("capi-eks", Secret("eks.example", &[EKS_TOKEN, "aws eks-cloud-name"])),
    ("capi-gke", Secret("gke.example", &["PLACEHOLDER-OAUTH-TOKEN", GCP])),
    ("capi-k0s-proxied", Secret("k0s.example:6443", &["certificate via http://tunnel.example:31443"])),
    ("capi-k0smotron", Secret("hosted.example:6443", &[CERT])),
    ("capi-k3s", Secret("k3s.example:6443", &[CERT])),
    ("capi-kamaji", Secret("kamaji.samples.svc.example:6443", &[CERT])),
    ("capi-kubeadm", Secret("kubeadm.example:6443", &[CERT])),
    ("capi-moving", Waits("moving-kubeconfig")),
    ("capi-not-initialized", Waits("control plane")),
    ("capi-rancher", Secret("127.0.0.1:1/k8s/clusters/c-m-abcd1234", &["PLACEHOLDER-RANCHER-TOKEN"])),
    ("capi-rke2", Secret("rke2.example:6443", &[CERT])),
    ("capi-talos", Secret("talos.example:6443", &[CERT])),
    ("crossplane-eks-clusterscoped", Secret("eks-clusterscoped.example", &[EKS_TOKEN, "aws eks-clusterscoped"])),
    ("crossplane-eks-namespaced", Secret("eks-namespaced.example", &[EKS_TOKEN, "aws eks-namespaced"])),
    ("crossplane-gke", Secret("xgke.example", &[GCP])),
    ("crossplane-gke-dns", Secret("uid.us-central1.gke.example", &[GCP])),
    ("profile-additional-envs", Secret("envs.example:6443", &["kubelogin get-token"])),
    ("profile-credentialproviders", Secret("legacy.example:6443", &[TOKEN])),
    ("profile-gke-fleet", Secret(GATEWAY, &[GCP])),
    ("profile-kubeconfig-secretreader", Secret("member.example:6443", &[CERT])),
    ("profile-kubefleet", Waits("access provider with a server")),
    ("profile-labelled-secret", Waits("access provider with a server")),
    ("profile-ocm", Secret("cluster-proxy-addon-user.example:9092/ocm", &[TOKEN])),
    ("profile-secretreader", Secret("spoke.example:6443", &[TOKEN])),
];

/// These need CRDs that the usual hub does not have.
const OLDER: &[(&str, End)] = &[
    ("capi-v1beta1", Secret("old.example:6443", &[CERT])),
    ("crossplane-2018", Secret("gke2018.example", &[CERT, GCP])),
    ("crossplane-aks", Secret("xaks.example:443", &[CERT, AZURE])),
    ("crossplane-provider-gcp", Secret("oldgke.example", &[GCP])),
];

#[test]
fn every_sample_is_listed() {
    let files = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name());
    let found: BTreeSet<_> = files
        .filter_map(|name| Some(name.to_str()?.strip_suffix(".yaml")?.replace(".secrets", "")))
        .collect();
    assert_eq!(found, CURRENT.iter().chain(OLDER).map(|(file, _)| file.to_string()).collect());
}

#[test]
fn current_providers() {
    let kinds = json!([
        {"group": "container.gcp.m.upbound.io", "kind": "Cluster"},
        {"group": "eks.aws.m.upbound.io", "kind": "ClusterAuth"},
        {"group": "eks.aws.upbound.io", "kind": "ClusterAuth"},
    ]);
    check(&Stage::new(), kinds, CURRENT);
}

#[test]
fn older_providers() {
    let stage = Stage::on(Hub::fresh_with(&[Crd::CapiClusterV1beta1]));
    let stand_in = lab::repository().join("tests/crds/crossplane-gke-cluster.yaml");
    let kinds = [
        ("container.gcp.crossplane.io", "Cluster"),
        ("containerservice.azure.upbound.io", "KubernetesCluster"),
    ];
    for (group, kind) in kinds {
        let plural = format!("{}s", kind.to_lowercase());
        let mut crd = yaml(&fs::read_to_string(&stand_in).unwrap());
        let spec =
            json!({"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}});
        json_patch::merge(
            &mut crd,
            &json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec}),
        );
        stage.create(&crd).ok();
        let path = format!("/apis/{group}/v1beta1/{plural}");
        until("the CRD is served", || stage.request("GET", &path, None).is_ok());
    }
    check(&stage, json!(kinds.map(|(group, kind)| json!({"group": group, "kind": kind}))), OLDER);
}

fn check(stage: &Stage, crossplane_kinds: Value, cases: &[(&str, End)]) {
    let consumer = format!("{}-consumer", stage.team);
    stage.create_namespace(&consumer).ok();
    let registrations: Vec<_> = cases.iter().map(|(file, _)| install(stage, file)).collect();
    let providers = folder().join("provider-file.json");
    let policy = json!({
        "registration": {
            "credentials": "Copy",
            "cloud": {"servers": ["https://*.example:*", "https://*.example:*/*"]},
        },
        "sources": {
            "crossplane": {"kinds": crossplane_kinds},
            "clusterProfile": {"secretNamespaces": [consumer]},
        },
    });
    let warden =
        stage.serve_with(policy, &["--clusterprofile-provider-file", providers.to_str().unwrap()]);

    for (round, registration, end) in
        (0..2).flat_map(|n| registrations.iter().zip(cases).map(move |(r, (_, end))| (n, r, end)))
    {
        match end {
            Waits(says) => {
                let message = stage.await_reason(registration, "SourceNotReady");
                assert!(message.contains(says), "{registration}: {message}");
            }
            Secret(server, ways) if round < ways.len() => {
                if round == 1 {
                    let cloud = json!({"spec": {"credentials": "Cloud"}});
                    stage.patch(kind::REGISTRATION, &stage.team, registration, &cloud).ok();
                }
                stage.await_reason(registration, "Registered");
                let name = match registration.split_once('-').unwrap() {
                    ("clusterprofile", name) => format!("{}.{name}", stage.team),
                    (_, name) => format!("cluster-{name}"),
                };
                let secret = stage.secret(&name).unwrap();
                assert_eq!(secret_text(&secret, "server"), format!("https://{server}"));
                let config = config_of(&secret);
                assert_eq!(authentication(&config), ways[round], "{registration}");
                let is_public = [GATEWAY, "uid.us-central1.gke.example"].contains(server);
                assert_eq!(config["tlsClientConfig"]["caData"].is_null(), is_public, "{name}");
            }
            Secret(..) => {}
        }
    }
    // A provider's second kubeconfig is not a second cluster.
    let expected = cases.iter().filter(|(_, end)| matches!(end, Secret(..))).count();
    assert_eq!(stage.list(kind::SECRET, &stage.argocd).len(), expected);
    assert!(!warden.log().contains("PLACEHOLDER"));
}

/// Applies a sample, and returns the name that discovery gives its registration.
fn install(stage: &Stage, file: &str) -> String {
    let pair = stage.hub.authority().client("admin", &[]);
    let read = |name: String| {
        let mut text = fs::read_to_string(folder().join(name)).unwrap_or_default();
        for (part, pem) in [("CERT", &pair.cert), ("KEY", &pair.key)] {
            let placeholder = format!("PLACEHOLDER-CLIENT-{part}");
            text = text.replace(&base64(&placeholder), &base64(pem));
            text = text.replace(&placeholder, &json!(pem).to_string());
        }
        text.replace("namespace: samples", &format!("namespace: {}", stage.team))
    };
    for secret in read(format!("{file}.secrets.yaml")).split_terminator("\n---\n") {
        stage.apply(&yaml(secret)).ok();
    }
    let source = yaml(&read(format!("{file}.yaml")));
    stage.apply(&source).ok();
    let prefix = file.split('-').next().unwrap().replace("profile", "clusterprofile");
    format!("{prefix}-{}", source["metadata"]["name"].as_str().unwrap())
}

/// Every credential in a config, so that a leftover one shows.
fn authentication(config: &Value) -> String {
    let exec = &config["execProviderConfig"];
    let words = [
        config["bearerToken"].as_str(),
        config["tlsClientConfig"].get("keyData").and(Some(CERT)),
        config.get("awsAuthConfig").and(Some("aws")),
        config["awsAuthConfig"]["clusterName"].as_str(),
        exec["command"].as_str(),
        exec["args"][0].as_str(),
        config.get("proxyUrl").and(Some("via")),
        config["proxyUrl"].as_str(),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn folder() -> PathBuf {
    lab::repository().join("tests/fixtures/sources")
}
