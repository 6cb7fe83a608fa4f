//! A real Argo CD.
//!
//! It dials every cluster Secret in its namespace and runs their exec plugins. Show it only
//! loopback servers, and never `awsAuthConfig` or `argocd-k8s-auth`, which look for cloud metadata.

mod git;
mod instance;
mod server;

use std::sync::LazyLock;

pub use server::ArgoCdServer;

use crate::port::loopback;
use crate::{ControlPlane, Process, free_port, run, tool};
use git::Repository;
use instance::{Instance, is_listening};

static VERSION: LazyLock<(u16, u16)> = LazyLock::new(|| {
    let mut argocd = tool("argocd");
    argocd.args(["version", "--client", "--short"]);
    let said = run(argocd, "").ok();
    let mut numbers = said.trim_start_matches("argocd: v").split('.').map(str::parse);
    match (numbers.next(), numbers.next()) {
        (Some(Ok(major)), Some(Ok(minor))) => (major, minor),
        _ => panic!("argocd gave no version: {said}"),
    }
});

/// The controllers that deploy, and a Git repository to deploy from.
pub struct ArgoCd {
    processes: [Process; 3],
    repository: Repository,
    _instance: Instance,
}

impl ArgoCd {
    /// The major and minor version, for tests of what differs between those of `hack/versions`.
    pub fn version() -> (u16, u16) {
        *VERSION
    }

    #[track_caller]
    pub fn start(plane: &ControlPlane, namespace: &str) -> Self {
        Self::start_with(plane, namespace, &[], &[])
    }

    /// `flags` and `variables` are for the ApplicationSet controller.
    #[track_caller]
    pub fn start_with(
        plane: &ControlPlane,
        namespace: &str,
        flags: &[&str],
        variables: &[(&str, &str)],
    ) -> Self {
        let instance = Instance::prepare(plane, namespace);
        let [repo_port, metrics_port, probe_port] = [free_port(), free_port(), free_port()];
        let repo_address = loopback(repo_port);

        let repo_server = instance.spawn(
            "argocd-repo-server",
            &[
                "--address=127.0.0.1",
                &format!("--port={repo_port}"),
                "--metrics-address=127.0.0.1",
                &format!("--metrics-port={}", free_port()),
                &format!("--redis={}", instance.redis_address),
            ],
        );
        repo_server.wait_ready(|| is_listening(repo_port));

        let applications = instance.spawn(
            "argocd-application-controller",
            &[
                &format!("--namespace={namespace}"),
                &format!("--repo-server={repo_address}"),
                &format!("--redis={}", instance.redis_address),
                &format!("--metrics-port={metrics_port}"),
            ],
        );
        let mut command = instance.command("argocd-applicationset-controller");
        command.envs(variables.iter().copied()).args(flags).args([
            format!("--namespace={namespace}"),
            format!("--argocd-repo-server={repo_address}"),
            format!("--probe-addr={}", loopback(probe_port)),
            format!("--metrics-addr={}", loopback(free_port())),
            format!("--webhook-addr={}", loopback(free_port())),
        ]);
        let application_sets = Process::spawn("argocd-applicationset-controller", &mut command);
        applications.wait_ready(|| is_listening(metrics_port));
        application_sets.wait_ready(|| is_listening(probe_port));

        let argocd = Self {
            processes: [applications, application_sets, repo_server],
            repository: Repository::init(),
            _instance: instance,
        };
        argocd.commit("app/hello.yaml", HELLO);
        argocd
    }

    /// Argo CD's API server, without the controllers.
    #[track_caller]
    pub fn server(plane: &ControlPlane, namespace: &str) -> ArgoCdServer {
        ArgoCdServer::start(Instance::prepare(plane, namespace))
    }

    /// A repository with the branch `main`, whose folder `app` holds the ConfigMap `hello`.
    pub fn repo_url(&self) -> String {
        self.repository.url()
    }

    /// Commits a file. Argo CD caches what a branch points to, so commit before creating an
    /// Application, or annotate it with `argocd.argoproj.io/refresh`.
    #[track_caller]
    pub fn commit(&self, path: &str, text: &str) {
        self.repository.commit(path, text);
    }

    /// The components' logs, one after another.
    pub fn log(&self) -> String {
        self.processes.iter().map(Process::log).collect()
    }
}

const HELLO: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: hello}
data: {greeting: hello}
";
