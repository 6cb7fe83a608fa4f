//! ApplicationSets and their Applications.

use lab::{kind, until};
use serde_json::{Value, json};

use crate::support::stage::Stage;

/// Generates `<name>-<cluster>` for each cluster labelled `env: prod`.
pub fn application_set(stage: &Stage, name: &str) -> Value {
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": name, "namespace": stage.argocd},
        "spec": {
            "generators": [{"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}],
            "template": {
                "metadata": {"name": format!("{name}-{{{{name}}}}")},
                "spec": {"project": "default", "destination": {"server": "{{server}}", "namespace": stage.team}},
            },
        },
    })
}

/// Stores that set, and the Applications that its controller would make for these clusters.
pub fn deploy(stage: &Stage, set: &str, clusters: &[&str]) {
    let uid = stage.apply(&application_set(stage, set)).ok()["metadata"]["uid"].take();
    for cluster in clusters {
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {
                "name": format!("{set}-{cluster}"),
                "namespace": stage.argocd,
                "finalizers": ["resources-finalizer.argocd.argoproj.io"],
                "ownerReferences": [{"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": set, "uid": uid, "controller": true}],
            },
            "spec": {"project": "default", "destination": {"server": format!("https://{cluster}.example:6443")}},
        });
        stage.create(&application).ok();
    }
}

/// Waits until the server has seen that Applications depend on a Secret.
#[track_caller]
pub fn await_forecast(stage: &Stage, secret: &str) {
    let path = format!("{}?dryRun=All", kind::SECRET.path(&stage.argocd, secret));
    until("the Applications are known", || {
        let reply = stage.request("DELETE", &path, None);
        format!("{:?} {}", reply.warnings, reply.message()).contains("deletes")
    });
}
