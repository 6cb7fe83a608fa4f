//! Argo CD's API server, for seeing how its own writes to cluster Secrets fare.

use std::path::Path;

use serde_json::Value;

use super::instance::Instance;
use crate::endpoint::Endpoint;
use crate::port::loopback;
use crate::{Output, Process, Reply, free_port, run};

/// Serves plain HTTP on loopback, without authentication.
pub struct ArgoCdServer {
    process: Process,
    port: u16,
    endpoint: Endpoint,
    instance: Instance,
}

impl ArgoCdServer {
    #[track_caller]
    pub(super) fn start(instance: Instance) -> Self {
        let port = free_port();
        // The defaults for components that are not running are cluster DNS names.
        let nowhere = loopback(free_port());
        let process = instance.spawn(
            "argocd-server",
            &[
                "--insecure",
                "--disable-auth",
                "--address=127.0.0.1",
                &format!("--port={port}"),
                "--metrics-address=127.0.0.1",
                &format!("--metrics-port={}", free_port()),
                &format!("--namespace={}", instance.namespace),
                &format!("--redis={}", instance.redis_address),
                &format!("--repo-server={nowhere}"),
                &format!("--dex-server={nowhere}"),
            ],
        );
        let endpoint = Endpoint::plain(port);
        process.wait_ready(|| endpoint.probe("/api/v1/clusters"));
        Self { process, port, endpoint, instance }
    }

    /// Runs the `argocd` command against this server. `cluster add` reads the kubeconfig.
    #[track_caller]
    pub fn cli(&self, args: &[&str], kubeconfig: &Path) -> Output {
        let mut argocd = self.instance.command("argocd");
        argocd.env("KUBECONFIG", kubeconfig);
        argocd.args(["--plaintext", "--server", &loopback(self.port)]).args(args);
        run(argocd, "")
    }

    /// Calls the REST API, such as `/api/v1/clusters`.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        self.endpoint.json(method, path, body)
    }

    pub fn log(&self) -> String {
        self.process.log()
    }
}
