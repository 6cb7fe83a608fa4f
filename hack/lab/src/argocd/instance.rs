//! What every Argo CD component needs: settings in a namespace, Redis, and somewhere to write.

use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::port::loopback;
use crate::{ControlPlane, Crd, Process, Scratch, crd, free_port, tool};

/// Each defaults to a place that exists only in Argo CD's image, or is shared between instances.
const FOLDER_VARIABLES: [&str; 6] = [
    "HOME",
    "TMPDIR",
    "ARGOCD_GNUPGHOME",
    "ARGOCD_PLUGINSOCKFILEPATH",
    "ARGOCD_SSH_DATA_PATH",
    "ARGOCD_TLS_DATA_PATH",
];

pub struct Instance {
    pub namespace: String,
    pub redis_address: String,
    _redis: Process,
    scratch: Scratch,
}

impl Instance {
    #[track_caller]
    pub fn prepare(plane: &ControlPlane, namespace: &str) -> Self {
        let admin = plane.admin();
        let is_served = |crd: &Crd| admin.request("GET", &crd.kind().collection(""), None).is_ok();
        if !Crd::ARGO_CD.iter().all(is_served) {
            crd::install(admin, Crd::ARGO_CD, &[]);
        }
        admin.create_namespace(namespace).ok();
        for object in settings(namespace) {
            admin.apply(&object).ok();
        }

        let scratch = Scratch::new();
        // Some components take their namespace from the context, whatever their flags say.
        let mut kubeconfig = crate::yaml(&plane.kubeconfig_text());
        kubeconfig["contexts"][0]["context"]["namespace"] = namespace.into();
        scratch.write("kubeconfig", kubeconfig.to_string());

        let port = free_port();
        let mut redis = tool("redis-server");
        redis.current_dir(scratch.path());
        redis.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
        let redis = Process::spawn("redis", &mut redis);
        redis.wait_ready(|| is_listening(port));

        Self { namespace: namespace.into(), redis_address: loopback(port), _redis: redis, scratch }
    }

    #[track_caller]
    pub fn spawn(&self, component: &str, args: &[&str]) -> Process {
        Process::spawn(component, self.command(component).args(args))
    }

    /// One program is every component, and the command line too.
    #[track_caller]
    pub fn command(&self, component: &str) -> Command {
        let mut command = tool("argocd");
        // The repo server looks for helm and kustomize, which are installed side by side.
        let tools = std::path::Path::new(tool("helm").get_program()).with_file_name("");
        let path = format!("{}:{}", tools.display(), std::env::var("PATH").unwrap_or_default());
        command
            .env_clear()
            .env("PATH", path)
            .env("ARGOCD_BINARY_NAME", component)
            .env("ARGOCD_FAKE_IN_CLUSTER", "true")
            .env("ARGOCD_GPG_ENABLED", "false")
            // Otherwise gRPC asks DNS for a service configuration.
            .env("GRPC_ENABLE_TXT_SERVICE_CONFIG", "false")
            .env("KUBECONFIG", self.scratch.path().join("kubeconfig"))
            .envs(FOLDER_VARIABLES.map(|name| (name, self.scratch.path())));
        command
    }
}

pub fn is_listening(port: u16) -> bool {
    TcpStream::connect(loopback(port)).is_ok()
}

fn settings(namespace: &str) -> [Value; 3] {
    let labels = json!({"app.kubernetes.io/part-of": "argocd"});
    let metadata = |name| json!({"namespace": namespace, "name": name, "labels": labels});
    [
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": metadata("argocd-cm"),
            // The built-in cluster's address is not on loopback.
            "data": {"cluster.inClusterEnabled": "false"},
        }),
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata("argocd-secret"),
            "stringData": {"server.secretkey": "lab"},
        }),
        json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "AppProject",
            "metadata": metadata("default"),
            "spec": {
                "sourceRepos": ["*"],
                "destinations": [{"server": "*", "namespace": "*"}],
                "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
            },
        }),
    ]
}
