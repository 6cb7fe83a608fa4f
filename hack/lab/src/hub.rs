//! A control plane with `manifests/install.yaml` applied, unchanged.

use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::object::address;
use crate::{Api, ControlPlane, Crd, Kind, NAME, Warden, crd, kind, repository};

/// Hubs that no test is using. Starting one takes seconds, and resetting one milliseconds.
static IDLE: Mutex<Vec<ControlPlane>> = Mutex::new(Vec::new());

/// Clones are handles to one hub. Each [`Warden`] holds one, so none outlives its hub's lease.
#[derive(Clone)]
pub struct Hub(Arc<Lease>);

struct Lease {
    plane: Option<ControlPlane>,
    reusable: AtomicBool,
}

impl Hub {
    /// A hub with every usual CRD, for this test alone until it is dropped.
    ///
    /// Earlier tests' namespaces, Secrets and audit entries are still there, so use
    /// [`unique`](crate::unique) names. To alter the installation itself, use [`Self::fresh`].
    #[track_caller]
    pub fn shared() -> Self {
        let idle = IDLE.lock().expect("no holder panics").pop();
        Self::lease(idle.unwrap_or_else(|| start(&usual_crds())), true)
    }

    /// A hub with every usual CRD that no other test has used or will use.
    #[track_caller]
    pub fn fresh() -> Self {
        Self::fresh_with(&usual_crds())
    }

    /// A fresh hub with only these CRDs, and clusterwarden's own.
    #[track_caller]
    pub fn fresh_with(crds: &[Crd]) -> Self {
        Self::lease(start(crds), false)
    }

    /// Installs a CRD. The garbage collector may take half a minute to learn of it.
    #[track_caller]
    pub fn install_crd(&self, crd: Crd) {
        self.0.reusable.store(false, SeqCst);
        crd::install(self.admin(), &[crd], &[]);
    }

    /// Gives clusterwarden's account the rights that the chart renders with these values.
    #[track_caller]
    pub fn grant(&self, values: &Value) {
        let mut helm = crate::tool("helm");
        helm.current_dir(repository()).args(["template", "manifests/chart", "--values=-"]);
        helm.args(["--namespace=clusterwarden", "--show-only=templates/rbac.yaml"]);
        let roles = crate::run(helm, &values.to_string()).ok();
        self.admin()
            .kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"], &roles)
            .ok();
    }

    /// Runs `clusterwarden serve` with its ServiceAccount's rights, until it takes traffic.
    #[track_caller]
    pub fn serve(&self, binary: &Path, policy_yaml: &str, extra_args: &[&str]) -> Warden {
        let warden = self.spawn(binary, policy_yaml, extra_args);
        warden.wait_ready();
        warden
    }

    /// [`Self::serve`] without the wait.
    #[track_caller]
    pub fn spawn(&self, binary: &Path, policy_yaml: &str, extra_args: &[&str]) -> Warden {
        Warden::spawn(self.clone(), binary, policy_yaml, extra_args, &[])
    }

    /// [`Self::serve`] with these environment variables.
    #[track_caller]
    pub fn serve_with_env(&self, binary: &Path, policy_yaml: &str, env: &[(&str, &str)]) -> Warden {
        let warden = Warden::spawn(self.clone(), binary, policy_yaml, &[], env);
        warden.wait_ready();
        warden
    }

    /// Spares the next process the wait for a killed leader's Lease to lapse.
    #[track_caller]
    pub fn forget_leader(&self) {
        let reply = self.admin().delete(kind::LEASE, NAME, NAME);
        if reply.code != 404 {
            reply.ok();
        }
    }

    fn lease(plane: ControlPlane, reusable: bool) -> Self {
        Self(Arc::new(Lease { plane: Some(plane), reusable: reusable.into() }))
    }
}

impl Deref for Hub {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.0.plane.as_ref().expect("a lease has its plane until it is dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(plane) = self.plane.take()
            && self.reusable.load(SeqCst)
            && !thread::panicking()
            && reset(plane.admin())
        {
            IDLE.lock().expect("no holder panics").push(plane);
        }
    }
}

fn usual_crds() -> Vec<Crd> {
    [Crd::SOURCES, Crd::ARGO_CD].concat()
}

#[track_caller]
fn start(crds: &[Crd]) -> ControlPlane {
    ControlPlane::start_with(crds, &[repository().join("manifests/install.yaml")])
}

/// Removes what the next test's clusterwarden would act on. False if that failed.
fn reset(admin: &Api) -> bool {
    let mut kinds =
        Crd::SOURCES.iter().map(|crd| crd.kind()).chain([kind::REGISTRATION, kind::GUARDRAIL]);
    kinds.all(|kind| purge(admin, kind))
        && admin.delete_all(kind::LEASE, NAME).is_ok()
        && ["clusterwarden-removals", "clusterwarden-tokens"]
            .iter()
            .all(|name| matches!(admin.delete(kind::CONFIG_MAP, NAME, name).code, 200 | 404))
}

/// Deletes every object of a kind, finalizers or not.
fn purge(admin: &Api, kind: Kind) -> bool {
    let list = admin.request("GET", &kind.collection(""), None);
    let mut objects = list.body["items"].as_array().into_iter().flatten();
    matches!(list.code, 200 | 404)
        && objects.all(|object| {
            let (namespace, name) = address(object);
            if object["metadata"].get("finalizers").is_some() {
                let release = json!({"metadata": {"finalizers": null}});
                let _ = admin.patch(kind, namespace, name, &release);
            }
            matches!(admin.delete(kind, namespace, name).code, 200 | 404)
        })
}
