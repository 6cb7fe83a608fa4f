//! A hub with clusterwarden on it, and a fleet that can grow.
//!
//! Each cluster is a path on a closed loopback port, so its probe is made and refused.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use lab::{Api, Hub, Request, Scratch, Warden, kind};
use serde_json::{Value, json};

pub const ARGOCD: &str = "argocd";
/// A second instance, for the plain client.
pub const PLAIN: &str = "plain";
pub const SOURCES: &str = "fleet";
pub const ACCOUNT: &str = "system:serviceaccount:clusterwarden:clusterwarden";
const WRITERS: usize = 16;
const PATIENCE: Duration = Duration::from_mins(40);
const NOTICE_EVERY: Duration = Duration::from_mins(1);

/// Every built-in rule is on, and each that needs a setting has one.
const POLICY: &str = r#"
spec:
  profile: restricted
  labels: {required: {env: [], region: [], team: []}}
  managedBy: {allowed: [admin]}
  servers: {allowed: ["https://*.clusters.invalid:6443", "https://127.0.0.1:*/*"]}
  exemptions: [{rules: [server-loopback], secrets: ["*"], reason: the lab is on loopback}]
  exec: {allowed: [{command: argocd-k8s-auth}]}
  probe: {interval: 1h}
  sources:
    custom:
      - name: acme
        group: acme.example.com
        kind: Cluster
        ready: object.?status.?phase.orValue("") == "Running"
        kubeconfig: {secret: object.status.secretName, key: '"value"'}
  registration:
    credentials: Copy
    cloud: {servers: ["https://127.0.0.1:*/*"]}
    removal: {grace: 0s, budget: {percent: 100}}
  overrides:
    - name: default
      selector: {matchLabels: {settings: default}}
      registration: {credentials: ServiceAccount}
      probe: {interval: 1m}
"#;

pub struct Fleet {
    pub hub: Hub,
    warden: Option<Warden>,
    /// How many clusters have a number so far.
    pub size: usize,
    policy: String,
    launcher: PathBuf,
    _scratch: Scratch,
}

impl Fleet {
    /// `instances` are the namespaces that the policy guards.
    pub fn start(instances: &[&str]) -> Self {
        let instances: Value = instances.iter().map(|it| json!({"namespace": it})).collect();
        let policy = format!("{POLICY}  instances: {instances}\n");
        let (hub, scratch) = (Hub::fresh(), Scratch::new());
        for namespace in [ARGOCD, PLAIN, SOURCES] {
            hub.admin().create_namespace(namespace).ok();
        }
        lab::install_schemaless(hub.admin(), kind::ACME);
        let rule = json!({"apiGroups": ["acme.example.com"], "resources": ["clusters"]});
        hub.grant(&json!({"customSources": [rule]}));
        // The lab would have it log every request.
        let launcher = scratch.write(
            "serve",
            format!("#!/bin/sh\nRUST_LOG=info exec '{}' \"$@\"\n", binary().display()),
        );
        std::fs::set_permissions(&launcher, PermissionsExt::from_mode(0o755))
            .expect("our own file");
        let mut fleet = Self { hub, warden: None, size: 0, policy, launcher, _scratch: scratch };
        fleet.restart();
        fleet
    }

    pub fn warden(&self) -> &Warden {
        self.warden.as_ref().expect("it runs between restarts")
    }

    /// Returns how long the new process took to be ready.
    pub fn restart(&mut self) -> Duration {
        self.warden.take().map(|warden| warden.terminate());
        let started = Instant::now();
        self.warden =
            Some(self.hub.serve(&self.launcher, &self.policy, &["--shutdown-delay", "0s"]));
        started.elapsed()
    }

    /// Starts a second replica, and kills the leader once that one is ready.
    pub fn fail_over(&mut self) {
        let standby = self.hub.serve(&self.launcher, &self.policy, &["--shutdown-delay", "0s"]);
        self.warden.replace(standby).inspect(Warden::kill);
    }

    /// Creates ClusterProfiles up to `size`, and returns how long it took until all were registered.
    pub fn grow(&mut self, size: usize) -> Duration {
        let (started, before, first) = (Instant::now(), self.registered(), self.size);
        in_parallel(first..size, |number| {
            drop(self.hub.admin().create(&profile(&format!("c{number:05}"))).ok())
        });
        self.size = size.max(first);
        wait("the clusters are registered", || self.registered() >= before + self.size - first);
        started.elapsed()
    }

    /// Fills the index with hand-written Secrets, which is quicker than generating them.
    pub fn index(&mut self, size: usize) {
        let break_glass = self.break_glass();
        in_parallel(self.size..size, |number| {
            drop(break_glass.create(&like_generated(ARGOCD, &format!("c{number:05}"))).ok())
        });
        self.size = size.max(self.size);
        self.settle();
    }

    pub fn put_kubeconfig(&self, cluster: &str, text: &str) {
        let metadata = json!({"namespace": SOURCES, "name": format!("{cluster}-kubeconfig")});
        let data = json!({"value": crate::inputs::base64(text)});
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
        self.hub.admin().apply(&secret).ok();
    }

    /// Registers a cluster with the default settings: a minted token, checked every minute.
    pub fn register(&self, name: &str, kubeconfig: &str) {
        self.put_kubeconfig(name, kubeconfig);
        let (source, mut labels) =
            (json!({"secret": {"name": format!("{name}-kubeconfig")}}), labels());
        labels["settings"] = json!("default");
        let registration = json!({
            "apiVersion": kind::REGISTRATION.api_version,
            "kind": "ClusterRegistration",
            "metadata": {"namespace": SOURCES, "name": name},
            "spec": {"source": source, "labels": labels},
        });
        self.hub.admin().create(&registration).ok();
    }

    pub fn break_glass(&self) -> Api {
        self.hub.as_user("admin", &["system:masters", "clusterwarden:break-glass"])
    }

    pub fn registered(&self) -> usize {
        self.warden()
            .metric(r#"clusterwarden_registrations{reason="Registered"}"#)
            .unwrap_or_default() as usize
    }

    /// The sum of a metric's series.
    pub fn total(&self, name: &str) -> usize {
        let (metrics, prefix) = (self.warden().metrics(), format!("clusterwarden_{name}{{"));
        let series = metrics.lines().filter(|line| line.starts_with(&prefix));
        series.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok()).sum()
    }

    pub fn await_claims_swept(&self) {
        let claims = "/apis/coordination.k8s.io/v1/namespaces/clusterwarden/leases?limit=2";
        wait("the claims are swept", || {
            self.hub.admin().request("GET", claims, None).ok()["items"][1].is_null()
        });
    }

    /// Waits until the claims are swept and the server has nothing left to do.
    pub fn settle(&self) {
        self.await_claims_swept();
        wait("every cluster is probed", || {
            self.total("cluster_connections") == self.total("cluster_secrets")
        });
        wait("the server is idle", || {
            let before = crate::usage::cpu(self.warden().process());
            std::thread::sleep(Duration::from_secs(2));
            crate::usage::cpu(self.warden().process()) - before <= Duration::from_millis(60)
        });
    }

    /// Every write of ours so far, but for the leader's Lease and what stores nothing.
    pub fn writes(&self) -> usize {
        let stores = |request: &&Request| {
            ["create", "update", "patch", "delete", "deletecollection"].contains(&&*request.verb)
                && !request.dry_run
                && request.resource != "selfsubjectreviews"
                && (request.resource != kind::LEASE.plural || request.name != "clusterwarden")
        };
        self.hub.requests_by(ACCOUNT).iter().filter(stores).count()
    }
}

pub fn binary() -> PathBuf {
    std::env::current_exe().expect("our own path").with_file_name("clusterwarden")
}

pub fn server(name: &str) -> String {
    static CLOSED: LazyLock<u16> = LazyLock::new(lab::free_port);
    format!("https://127.0.0.1:{}/{name}", *CLOSED)
}

pub fn labels() -> Value {
    json!({"env": "prod", "region": "eu-west-1", "team": "platform"})
}

pub fn kubeconfig(cluster: &Value, token: &str) -> String {
    json!({
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": token}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    })
    .to_string()
}

pub fn profile(name: &str) -> Value {
    json!({
        "apiVersion": kind::CLUSTER_PROFILE.api_version,
        "kind": "ClusterProfile",
        "metadata": {"namespace": SOURCES, "name": name, "labels": labels(), "annotations": {"gateway.gke.io/endpoint": server(name)}},
        "spec": {"clusterManager": {"name": "bench"}},
    })
}

pub fn cluster_secret(namespace: &str, name: &str, server: &str, config: &Value) -> Value {
    let mut labels = labels();
    labels["argocd.argoproj.io/secret-type"] = json!("cluster");
    let [encoded_name, server, config] =
        [name, server, &config.to_string()].map(crate::inputs::base64);
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "Opaque",
        "metadata": {"namespace": namespace, "name": format!("cluster-{name}"), "labels": labels},
        "data": {"name": encoded_name, "server": server, "config": config},
    })
}

/// By hand, the Secret that [`profile`] becomes.
pub fn like_generated(namespace: &str, name: &str) -> Value {
    let plugin = json!({"command": "argocd-k8s-auth", "args": ["gcp"], "apiVersion": "client.authentication.k8s.io/v1beta1"});
    cluster_secret(namespace, name, &server(name), &json!({"execProviderConfig": plugin}))
}

pub fn in_parallel(numbers: std::ops::Range<usize>, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(numbers.start);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < numbers.end);
    std::thread::scope(|scope| {
        for _ in 0..WRITERS {
            scope.spawn(|| std::iter::from_fn(take).for_each(&work));
        }
    });
}

/// The lab's own wait is too impatient for ten thousand clusters.
pub fn wait(what: &str, holds: impl Fn() -> bool) {
    let (started, mut notice) = (Instant::now(), NOTICE_EVERY);
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        if started.elapsed() > notice {
            eprintln!("after {} s, still waiting until {what}", notice.as_secs());
            notice += NOTICE_EVERY;
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
