//! The GKE controller, on a real hub and against a stand-in for Google.

mod crashes;
mod failures;
mod lifecycle;
mod ownership;
mod spec;

use lab::{GkeController, Google, Hub, eventually, kind, until};
use serde_json::{Value, json};

use crate::support::kinds::object;
use crate::support::stage::{Stage, binary, condition};

const RECORD: &str = "clusterwarden.io/gke-record";

/// A hub with what `gke.enabled` installs, and the provider `prod` in the team's namespace.
struct Project {
    stage: Stage,
    google: Google,
}

impl std::ops::Deref for Project {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl Project {
    fn new() -> Self {
        let project = Self { stage: Stage::on(Hub::fresh_with(&[])), google: Google::start() };
        let mut helm = lab::tool("helm");
        helm.current_dir(lab::repository()).args(["template", "manifests/chart"]);
        helm.args(["--namespace=clusterwarden", "--set=gke.enabled=true"]);
        helm.arg("--show-only=templates/gke.yaml");
        project.kubectl(&["apply", "--server-side", "-f", "-"], &lab::run(helm, "").ok()).ok();
        for kind in [kind::GCP_PROVIDER, kind::GKE_CLUSTER] {
            lab::await_served(&project, kind);
        }
        project.put_secret("gcp", json!({"key.json": project.google.key_file().to_string()}));
        project.put_provider("prod", json!({"secretRef": {"name": "gcp"}}));
        project
    }

    fn put_provider(&self, name: &str, credentials: Value) {
        let spec = json!({"projectID": Google::PROJECT, "credentials": credentials});
        self.apply(&object(self, kind::GCP_PROVIDER, name, json!({"spec": spec}))).ok();
    }

    /// The last controller's Lease would otherwise have to lapse.
    fn controller(&self, args: &[&str]) -> GkeController {
        let _ = self.delete(kind::LEASE, "clusterwarden", "clusterwarden-gke");
        self.google.controller(&self.hub, binary(), args)
    }

    /// An Autopilot cluster that is deleted with its object, unless `spec` says otherwise.
    fn manifest(&self, name: &str, spec: Value) -> Value {
        let mut all = json!({
            "providerRef": {"name": "prod"},
            "location": "europe-west1",
            "autopilot": true,
            "reclaimPolicy": "Delete",
        });
        json_patch::merge(&mut all, &spec);
        object(self, kind::GKE_CLUSTER, name, json!({"spec": all}))
    }

    fn add(&self, name: &str, spec: Value) {
        self.create(&self.manifest(name, spec)).ok();
    }

    fn cluster(&self, name: &str) -> Option<Value> {
        self.get(kind::GKE_CLUSTER, &self.team, name)
    }

    fn edit(&self, name: &str, spec: Value) -> lab::Reply {
        self.patch(kind::GKE_CLUSTER, &self.team, name, &json!({"spec": spec}))
    }

    /// Ends the backoff.
    fn look_now(&self, name: &str) {
        let patch = json!({"metadata": {"annotations": {"look": lab::unique("now")}}});
        self.patch(kind::GKE_CLUSTER, &self.team, name, &patch).ok();
    }

    fn remove(&self, name: &str) {
        self.delete(kind::GKE_CLUSTER, &self.team, name).ok();
    }

    #[track_caller]
    fn await_gone(&self, name: &str) {
        until(&format!("GKECluster {name} is gone"), || self.cluster(name).is_none());
    }

    /// Waits until a condition has this reason for the current spec, and returns its message.
    #[track_caller]
    fn await_condition(&self, name: &str, kind: &str, reason: &str) -> String {
        let mut last = Value::Null;
        eventually(&format!("{kind} of {name} is {reason}"), || {
            let found = self.cluster(name)?;
            let condition = condition(&found, kind)?;
            if std::mem::replace(&mut last, condition.clone()) != *condition {
                println!("{name}: {} {}", condition["reason"], condition["message"]);
            }
            let is_current = condition["observedGeneration"] == found["metadata"]["generation"];
            (is_current && condition["reason"] == reason)
                .then(|| condition["message"].as_str().unwrap().to_owned())
        })
    }

    /// Waits for this reason on `Ready`, and for its Event.
    #[track_caller]
    fn says(&self, name: &str, reason: &str, part: &str) {
        let message = self.await_condition(name, "Ready", reason);
        assert!(message.contains(part), "{message}");
        self.await_event(&self.team, name, reason);
    }

    /// Waits until it runs, and returns its name in Google Cloud.
    #[track_caller]
    fn await_running(&self, name: &str) -> String {
        self.await_condition(name, "Ready", "Running");
        self.await_condition(name, "Synced", "Applied");
        self.cluster(name).unwrap()["status"]["clusterName"].as_str().unwrap().to_owned()
    }

    fn in_google(&self, name: &str) -> Option<Value> {
        self.google.clusters().into_iter().find(|cluster| cluster["name"] == name)
    }

    /// Neither the key, a token nor the cluster's password is in a log, a status or an Event.
    #[track_caller]
    fn assert_no_leak(&self, controller: &GkeController) {
        let objects = [kind::GKE_CLUSTER, kind::EVENT].map(|kind| self.list(kind, &self.team));
        let shown =
            format!("{}{}{}", json!(objects), controller.process.log(), controller.metrics());
        let key = self.google.key_file()["private_key"].as_str().unwrap().to_owned();
        for secret in [key.lines().nth(3).unwrap(), "eyJ", "ya29.", "cluster-password"] {
            assert!(!shown.contains(secret), "{secret} in {shown}");
        }
    }
}
