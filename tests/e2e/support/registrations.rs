//! Registrations and ClusterProfiles, made and edited.

use lab::kind;
use serde_json::{Value, json};

use crate::support::stage::Stage;

pub const EXEC: &str = "client.authentication.k8s.io/exec";

/// A kubeconfig Secret and a registration of it, both of one name.
pub fn register(stage: &Stage, name: &str, kubeconfig: &str, mut spec: Value) {
    stage.put_secret(name, json!({"config": kubeconfig}));
    spec["source"]["secret"]["name"] = json!(name);
    stage.apply(&stage.registration(name, spec)).ok();
}

pub fn edit(stage: &Stage, registration: &str, spec: Value) {
    stage.patch(kind::REGISTRATION, &stage.team, registration, &json!({"spec": spec})).ok();
}

/// The same hub and Argo CD, seen from another namespace of sources.
pub fn neighbour(stage: &Stage, team: String) -> Stage {
    stage.create_namespace(&team).ok();
    Stage { hub: stage.hub.clone(), argocd: stage.argocd.clone(), team }
}

/// A profile's one access provider, with its exec extension.
pub fn offer(provider: &str, host: &str, config: Value) -> Value {
    let extensions = json!([{"name": EXEC, "extension": config}]);
    json!([{"name": provider, "cluster": {"server": format!("https://{host}"), "extensions": extensions}}])
}

#[track_caller]
pub fn assert_says(stage: &Stage, registration: &str, reason: &str, words: &str) {
    let message = stage.await_reason(registration, reason);
    assert!(message.contains(words), "{registration}: {message}");
}
