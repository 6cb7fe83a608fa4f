//! etcd, kube-apiserver and kube-controller-manager: a cluster without nodes.
//!
//! It is set up as kubeadm does it, and with the stricter settings of managed clusters, because
//! a lab that is kinder than a real cluster hides faults.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::json;

use crate::authority::new_rsa_key;
use crate::identity::{Credential, Identity};
use crate::object::text;
use crate::port::loopback;
use crate::{Api, Authority, Crd, Process, Request, Router, Scratch};
use crate::{audit, crd, free_port, kind, tool};

const CONTROLLERS: &str =
    "serviceaccount-token,serviceaccount,garbagecollector,namespace,clusterrole-aggregation";

/// One workload cluster for all the tests in a process.
pub fn workload() -> &'static ControlPlane {
    static WORKLOAD: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::start);
    &WORKLOAD
}

pub struct ControlPlane {
    // Fields drop in this order: each process before what it depends on.
    controller_manager: Option<Process>,
    apiserver: Mutex<Option<Process>>,
    _etcd: Process,
    etcd_url: String,
    port: u16,
    authority: Arc<Authority>,
    extra_flags: Vec<String>,
    admin: Api,
    router: Router,
    scratch: Scratch,
}

impl ControlPlane {
    #[track_caller]
    pub fn start() -> Self {
        Self::start_with(&[], &[])
    }

    /// A control plane with these CRDs and manifest files applied.
    #[track_caller]
    pub fn start_with(crds: &[Crd], manifests: &[PathBuf]) -> Self {
        Self::launch(Arc::new(Authority::rsa()), &[], crds, manifests)
    }

    /// Another cluster under this one's CA, as where one company CA signs for a whole fleet.
    #[track_caller]
    pub fn start_under_same_ca(&self) -> Self {
        Self::launch(self.authority.clone(), &[], &[], &[])
    }

    /// A control plane whose API server gets these flags as well.
    #[track_caller]
    pub fn start_with_flags(flags: &[&str]) -> Self {
        Self::launch(Arc::new(Authority::rsa()), flags, &[], &[])
    }

    #[track_caller]
    fn launch(
        authority: Arc<Authority>,
        extra_flags: &[&str],
        crds: &[Crd],
        manifests: &[PathBuf],
    ) -> Self {
        let (scratch, port) = (Scratch::new(), free_port());
        write_apiserver_files(&scratch, &authority);
        let (etcd, etcd_url) = start_etcd(&scratch);
        let admin = Api::new(Identity {
            url: format!("https://{}", loopback(port)),
            ca_pem: authority.pem(),
            credential: Credential::Certificate(authority.client("admin", &["system:masters"])),
        });
        let mut plane = Self {
            controller_manager: None,
            apiserver: Mutex::default(),
            _etcd: etcd,
            etcd_url,
            port,
            authority,
            extra_flags: extra_flags.iter().map(ToString::to_string).collect(),
            admin,
            router: Router::start(),
            scratch,
        };
        plane.start_apiserver();
        // The garbage collector would take half a minute to notice CRDs that came after it.
        crd::install(&plane.admin, crds, manifests);
        plane.controller_manager = Some(plane.start_controller_manager());
        plane
    }

    pub fn url(&self) -> String {
        format!("https://{}", loopback(self.port))
    }

    /// Signs the serving certificate, and is trusted for client certificates.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    pub fn ca_pem(&self) -> String {
        self.authority.pem()
    }

    pub fn router(&self) -> &Router {
        &self.router
    }

    /// The user `admin`, in `system:masters`.
    pub fn admin(&self) -> &Api {
        &self.admin
    }

    /// The admin's kubeconfig, with all data embedded.
    pub fn kubeconfig_text(&self) -> String {
        self.admin.kubeconfig_text()
    }

    #[track_caller]
    pub fn as_user(&self, name: &str, groups: &[&str]) -> Api {
        self.with(Credential::Certificate(self.authority.client(name, groups)))
    }

    /// Acts as a service account, creating it if need be.
    #[track_caller]
    pub fn as_service_account(&self, namespace: &str, name: &str) -> Api {
        if self.admin.get(kind::SERVICE_ACCOUNT, namespace, name).is_none() {
            let metadata = json!({"namespace": namespace, "name": name});
            let account =
                json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
            self.admin.apply(&account).ok();
        }
        let path = format!("{}/token", kind::SERVICE_ACCOUNT.path(namespace, name));
        let request = json!({"spec": {"expirationSeconds": 24 * 60 * 60}});
        let issued = self.admin.request("POST", &path, Some(&request)).ok();
        self.with_token(text(&issued, "/status/token"))
    }

    pub fn with_token(&self, token: &str) -> Api {
        self.with(Credential::Token(token.to_owned()))
    }

    /// Every request so far by `system:serviceaccount:NAMESPACE:NAME`, oldest first.
    pub fn requests_by(&self, username: &str) -> Vec<Request> {
        self.requests_between(0..self.audit_position(), username)
    }

    /// How far the audit log has come.
    pub fn audit_position(&self) -> u64 {
        fs::metadata(self.scratch.path().join("audit.log")).map_or(0, |log| log.len())
    }

    /// [`Self::requests_by`], between two of [`Self::audit_position`].
    pub fn requests_between(&self, positions: Range<u64>, username: &str) -> Vec<Request> {
        let mut part = vec![0; (positions.end - positions.start) as usize];
        if let Ok(log) = fs::File::open(self.scratch.path().join("audit.log")) {
            log.read_exact_at(&mut part, positions.start).expect("the log only grows");
        }
        audit::requests_by(&String::from_utf8_lossy(&part), username)
    }

    /// Kills the controller manager, for good.
    pub fn stop_controllers(&mut self) {
        self.controller_manager = None;
    }

    /// Kills the API server. Its data stays in etcd.
    pub fn stop_apiserver(&self) {
        self.apiserver().take();
    }

    /// Starts the API server on the port it had before, and waits until it is ready.
    #[track_caller]
    pub fn start_apiserver(&self) {
        let mut slot = self.apiserver();
        assert!(slot.is_none(), "the API server is already running");
        let mut command = tool("kube-apiserver");
        command
            .current_dir(self.scratch.path())
            .env("HTTPS_PROXY", self.router.url())
            .args(["--etcd-servers", &self.etcd_url])
            .args(["--secure-port", &self.port.to_string()])
            .args(&self.extra_flags)
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=127.77.0.0/24",
                "--authorization-mode=RBAC",
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
                "--client-ca-file=ca.crt",
                // kubeadm gives every cluster this issuer, so it does not tell their tokens apart.
                "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
                // As on EKS, a token can be shorter than was asked for.
                "--service-account-max-token-expiration=24h",
                // As on OpenShift, changing an object's owners takes the right to delete it.
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                "--service-account-key-file=tokens.pub",
                "--service-account-signing-key-file=tokens.key",
                "--audit-policy-file=audit.yaml",
                "--audit-log-path=audit.log",
                "--audit-log-mode=blocking",
                // In MB. Rotating it would lose requests that have been counted.
                "--audit-log-maxsize=100000",
            ]);
        let apiserver = Process::spawn("kube-apiserver", &mut command);
        let paths = ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"];
        let answers = |path: &&str| self.admin.request("GET", path, None).is_ok();
        apiserver.wait_ready(|| paths.iter().all(answers));
        *slot = Some(apiserver);
    }

    #[track_caller]
    fn start_controller_manager(&self) -> Process {
        let mut command = tool("kube-controller-manager");
        command
            .current_dir(self.scratch.path())
            .arg("--kubeconfig")
            .arg(self.admin.kubeconfig())
            .args(["--controllers", CONTROLLERS])
            .args([
                "--secure-port=0",
                "--leader-elect=false",
                // Otherwise each controller would act as the admin.
                "--use-service-account-credentials",
                "--service-account-private-key-file=tokens.key",
                "--root-ca-file=ca.crt",
                // Deleting a namespace takes two requests for every kind.
                "--kube-api-qps=500",
                "--kube-api-burst=500",
            ]);
        let manager = Process::spawn("kube-controller-manager", &mut command);
        manager
            .wait_ready(|| self.admin.get(kind::SERVICE_ACCOUNT, "default", "default").is_some());
        manager
    }

    fn with(&self, credential: Credential) -> Api {
        Api::new(Identity { url: self.url(), ca_pem: self.ca_pem(), credential })
    }

    fn apiserver(&self) -> MutexGuard<'_, Option<Process>> {
        self.apiserver.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn write_apiserver_files(scratch: &Scratch, authority: &Authority) {
    let serving = authority.server(&["127.0.0.1", "localhost"]);
    // RSA signatures repeat, so a token Secret that is made again holds the same token again.
    let tokens = new_rsa_key();
    scratch.write("ca.crt", authority.pem());
    scratch.write("tls.crt", serving.cert);
    scratch.write("tls.key", serving.key);
    scratch.write("tokens.key", tokens.serialize_pem());
    scratch.write("tokens.pub", tokens.public_key_pem());
    scratch.write("audit.yaml", audit::POLICY);
}

#[track_caller]
fn start_etcd(scratch: &Scratch) -> (Process, String) {
    let [client, peer] =
        [free_port(), free_port()].map(|port| format!("http://{}", loopback(port)));
    let mut command = tool("etcd");
    command
        .current_dir(scratch.path())
        .args(["--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=error"])
        // A lone member still waits out an election before it serves.
        .args(["--heartbeat-interval=20", "--election-timeout=100"])
        .args(["--listen-client-urls", &client, "--advertise-client-urls", &client])
        .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
        .args(["--initial-cluster", &format!("default={peer}")]);
    (Process::spawn("etcd", &mut command), client)
}
