//! One running `clusterwarden serve`, standing in for a Pod.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};

use kube::config::AuthInfo;

use crate::endpoint::{Endpoint, JSON};
use crate::object::{decode, text};
use crate::port::loopback;
use crate::tools::isolated;
use crate::{Hub, NAME, Process, Replica, Reply, SERVICE_HOST, Scratch, free_port, kind};

const POLICY_FILE: &str = "policy.yaml";

/// Dropping it takes it out of the Service and kills it.
pub struct Warden {
    replica: Mutex<Option<Arc<Replica>>>,
    process: Process,
    webhook_port: u16,
    metrics_port: u16,
    health: Endpoint,
    scratch: Scratch,
    hub: Hub,
}

impl Warden {
    #[track_caller]
    pub(crate) fn spawn(
        hub: Hub,
        binary: &Path,
        policy: &str,
        extra_args: &[&str],
        env: &[(&str, &str)],
    ) -> Self {
        let (scratch, webhook_port, metrics_port) = (Scratch::new(), free_port(), free_port());
        let kubeconfig = hub.as_service_account(NAME, NAME).kubeconfig_text();
        let mut command = isolated(binary);
        command
            .env("KUBECONFIG", scratch.write("kubeconfig", kubeconfig))
            .env("RUST_LOG", "clusterwarden=trace")
            .envs(env.iter().copied())
            .args(["serve", "--policy"])
            .arg(scratch.write(POLICY_FILE, policy))
            .args(["--listen", &loopback(webhook_port)])
            .args(["--metrics-listen", &loopback(metrics_port)])
            .args(extra_args);
        Self {
            process: Process::spawn(NAME, &mut command),
            replica: Mutex::new(Some(hub.router().register(webhook_port, metrics_port))),
            webhook_port,
            metrics_port,
            health: Endpoint::plain(metrics_port),
            scratch,
            hub,
        }
    }

    /// Waits until it is ready and the API server's calls can reach it.
    #[track_caller]
    pub fn wait_ready(&self) {
        self.process.wait_ready(|| {
            self.replica.lock().expect("no holder panics").as_ref().is_some_and(|it| it.is_routed())
        });
    }

    pub fn is_ready(&self) -> bool {
        self.health.probe("/readyz")
    }

    pub fn policy_file(&self) -> PathBuf {
        self.scratch.path().join(POLICY_FILE)
    }

    /// Replaces the policy file in one step. Does not wait for the reload.
    pub fn set_policy(&self, yaml: &str) {
        self.scratch.write(POLICY_FILE, yaml);
    }

    #[track_caller]
    pub fn metrics(&self) -> String {
        self.health.json("GET", "/metrics", None).ok().as_str().unwrap_or_default().to_owned()
    }

    /// One series, written exactly as it is exposed: `name{label="value"}`.
    #[track_caller]
    pub fn metric(&self, series: &str) -> Option<f64> {
        let metrics = self.metrics();
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn webhook_port(&self) -> u16 {
        self.webhook_port
    }

    pub fn metrics_port(&self) -> u16 {
        self.metrics_port
    }

    /// Calls the webhook directly on a new connection, trusting what the API server trusts.
    #[track_caller]
    pub fn post(&self, path: &str, body: Vec<u8>) -> Reply {
        let configuration = self.hub.admin().get(kind::VALIDATING_WEBHOOK, "", NAME);
        let configuration = configuration.expect("the webhook configuration is installed");
        let bundle = decode(text(&configuration, "/webhooks/0/clientConfig/caBundle"));
        let url = format!("https://{}", loopback(self.webhook_port));
        let webhook = Endpoint::new(&url, &bundle, Some(SERVICE_HOST), AuthInfo::default());
        webhook.send("POST", path, JSON, body)
    }

    /// SIGKILL. It leaves the Service at once, so only calls already sent to it are lost.
    #[track_caller]
    pub fn kill(&self) {
        self.replica.lock().expect("no holder panics").take();
        self.process.signal("KILL");
        self.process.wait_exit();
    }

    /// SIGTERM, then waits for the exit. It gets traffic for as long as it says that it is ready.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.process.signal("TERM");
        self.process.wait_exit()
    }
}
