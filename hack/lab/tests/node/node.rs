//! The node that this process runs on, as `hack/lab/node/boot` has left it.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use lab::{Api, KeyPair, Output, eventually, kind, run, until};
use serde_json::{Value, json};

/// The release, its namespace, and nearly everything in it.
pub const US: &str = "clusterwarden";
pub const ARGOCD: &str = "argocd";
pub const CHART: &str = "manifests/chart";
pub const IMAGE: &str = "--set=image.repository=node.test/clusterwarden,image.tag=latest";

const FLEET: &str = "fleet";
const HOME: &str = "/run/node";
const SERVER: &str = "https://198.18.0.1:6443";

pub struct Node(Api);

impl Deref for Node {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.0
    }
}

impl Node {
    /// Adds what a hub has before we are installed.
    pub fn hub() -> Self {
        let read = |name| {
            std::fs::read_to_string(Path::new(HOME).join(name)).expect("run this with hack/node")
        };
        let admin = KeyPair { cert: read("admin.crt"), key: read("admin.key") };
        let node = Self(Api::connect(SERVER, read("ca.crt"), admin));
        for crd in
            ["capi-cluster", "argocd-application", "argocd-applicationset", "argocd-appproject"]
        {
            let crd = std::fs::read_to_string(format!("crds/{crd}.yaml")).unwrap();
            node.create(&lab::yaml(&crd)).ok();
        }
        node.kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "").ok();
        for namespace in [ARGOCD, FLEET] {
            node.create_namespace(namespace).ok();
        }
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": US, "labels": labels});
        node.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).ok();
        node
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str], stdin: &str) -> Output {
        program("kubectl", &[&["--namespace", US], args].concat(), stdin)
    }

    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> Output {
        program("helm", &[&["--namespace", US], args].concat(), "")
    }

    #[track_caller]
    pub fn install(&self, args: &[&str]) {
        self.helm(&[&["install", US, CHART, IMAGE, "--wait"], args].concat()).ok();
        self.await_denial("config-syntax", &broken_secret());
    }

    #[track_caller]
    pub fn upgrade(&self, args: &[&str]) -> Output {
        self.helm(&[&["upgrade", US, CHART, "--reuse-values", "--wait"], args].concat())
    }

    #[track_caller]
    pub fn await_denial(&self, rule: &str, secret: &Value) {
        until(&format!("{rule} denies"), || {
            self.dry_run(secret).message().contains(&format!("[{rule}]"))
        });
    }

    /// A Deployment's Pods, including those that are terminating.
    pub fn pods(&self, deployment: &str) -> Vec<Value> {
        let mut pods = self.list(kind::POD, US);
        pods.retain(|pod| pod["metadata"]["labels"]["app.kubernetes.io/name"] == deployment);
        pods
    }

    pub fn pod_names(&self, deployment: &str) -> Vec<String> {
        self.pods(deployment).iter().map(|pod| text(pod, "/metadata/name").into()).collect()
    }

    /// Waits until none of these Pods is left, and every other one is ready.
    #[track_caller]
    pub fn await_replacement(&self, old: &[String]) {
        self.kubectl(&["rollout", "status", "deployment", US, "--timeout=3m"], "").ok();
        until("the old Pods are gone, and the new ones are ready", || {
            let replicas = self.get(kind::DEPLOYMENT, US, US).unwrap()["spec"]["replicas"].take();
            let pods = self.pods(US);
            pods.len() == replicas
                && pods.iter().all(|pod| {
                    !old.iter().any(|name| name == text(pod, "/metadata/name"))
                        && container(pod)["ready"] == true
                })
        });
    }

    #[track_caller]
    pub fn roll_out(&self) {
        let old = self.pod_names(US);
        self.kubectl(&["rollout", "restart", "deployment", US], "").ok();
        self.await_replacement(&old);
    }

    /// The Pod of this Deployment that holds the Lease.
    #[track_caller]
    pub fn leader(&self, lease: &str, deployment: &str) -> String {
        eventually(&format!("a Pod of {deployment} holds the Lease {lease}"), || {
            let lease = self.get(kind::LEASE, US, lease)?;
            let (holder, _) = text(&lease, "/spec/holderIdentity").split_once('_')?;
            self.pod_names(deployment).into_iter().find(|pod| pod == holder)
        })
    }

    pub fn metrics(&self, pod: &str) -> String {
        let path = format!("{}:8080/proxy/metrics", kind::POD.path(US, pod));
        self.request("GET", &path, None).message().into()
    }

    /// Adds a Cluster API Cluster, waits until it is connected, and returns its Secret. The hub is
    /// its own workload cluster, by the node's address.
    #[track_caller]
    pub fn register(&self) -> Value {
        self.create(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "alpha-kubeconfig", "namespace": FLEET},
            "stringData": {"value": self.kubeconfig_text()},
        }))
        .ok();
        self.apply(&json!({
            "apiVersion": kind::CAPI_CLUSTER.api_version,
            "kind": "Cluster",
            "metadata": {"name": "alpha", "namespace": FLEET},
            "spec": {"paused": false},
            "status": {"initialization": {"controlPlaneInitialized": true}},
        }))
        .ok();
        until("the cluster is connected", || {
            let row = self.kubectl(&["get", "clusterregistrations", "--all-namespaces"], "").stdout;
            row.contains(" Registered ") && row.contains(" Connected ")
        });
        self.generated_secret()
    }

    #[track_caller]
    pub fn generated_secret(&self) -> Value {
        self.get(kind::SECRET, ARGOCD, "cluster-alpha").expect("the generated Secret exists")
    }

    /// Waits until the current leader has reconciled the registration and found it in order.
    #[track_caller]
    pub fn await_reconcile(&self, deployment: &str) {
        until("the leader has reconciled", || {
            let metrics = self.metrics(&self.leader(US, deployment));
            metrics.contains(r#"clusterwarden_registrations{reason="Registered"} 1"#)
        });
    }

    /// The names and UIDs of the Secrets that hold minted tokens.
    pub fn tokens(&self) -> Vec<(String, String)> {
        let secrets = self.list(kind::SECRET, "");
        let tokens =
            secrets.iter().filter(|it| it["type"] == "kubernetes.io/service-account-token");
        tokens
            .map(|it| (text(it, "/metadata/name").into(), text(it, "/metadata/uid").into()))
            .collect()
    }

    #[track_caller]
    pub fn assert_no_webhooks(&self) {
        for configuration in [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK] {
            assert_eq!(self.get(configuration, "", US), None);
        }
        until("cluster Secrets can be written", || self.dry_run(&broken_secret()).is_ok());
    }
}

#[track_caller]
pub fn program(name: &str, args: &[&str], stdin: &str) -> Output {
    let mut command = Command::new(name);
    command.args(args);
    run(command, stdin)
}

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The status of a Pod's one container.
pub fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

pub fn cluster_secret(name: &str) -> Value {
    let labels = json!({"argocd.argoproj.io/secret-type": "cluster"});
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": ARGOCD, "labels": labels},
        "stringData": {
            "name": name,
            "server": format!("https://{name}.example:6443"),
            "config": r#"{"bearerToken": "made-up"}"#,
        },
    })
}

pub fn broken_secret() -> Value {
    let mut secret = cluster_secret("broken");
    secret["stringData"]["config"] = json!("{");
    secret
}

/// For Helm: a policy whose one custom rule is called `mine`.
pub fn custom_rule(expression: &str) -> String {
    format!("--set-json=policy.custom={}", json!([{"id": "mine", "expression": expression}]))
}
