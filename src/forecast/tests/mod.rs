//! What the test against a real Argo CD, in `src/tests/forecast.rs`, cannot easily show.

mod access;
mod destinations;
mod limits;
mod protection;
mod unknowns;

use serde_json::{Value, json};

use super::{Application, ApplicationSet, ArgoApps, Impact};
use crate::cluster::{RawSecret, field, keys};

const SERVER: &str = "https://alpha.example.test";
const PROD: &str = "{clusters: {selector: {matchLabels: {env: prod}}}}";

fn alpha() -> RawSecret {
    let mut secret =
        RawSecret { namespace: "argocd".into(), name: "alpha".into(), ..Default::default() };
    secret.set(field::NAME, "alpha");
    secret.set(field::SERVER, SERVER);
    secret.set(field::CONFIG, r#"{"bearerToken": "first"}"#);
    labelled(labelled(secret, keys::TYPE, keys::TYPE_CLUSTER), "env", "prod")
}

fn labelled(mut secret: RawSecret, key: &str, value: &str) -> RawSecret {
    secret.labels.insert(key.into(), value.into());
    secret
}

fn unlabelled(mut secret: RawSecret, key: &str) -> RawSecret {
    secret.labels.remove(key);
    secret
}

fn annotated(mut secret: RawSecret, key: &str, value: &str) -> RawSecret {
    secret.annotations.insert(key.into(), value.into());
    secret
}

fn with(mut secret: RawSecret, path: &str, value: &str) -> RawSecret {
    secret.set(path, value);
    secret
}

fn application(owner: Option<&str>, destination: Value) -> Value {
    let owner =
        owner.map(|name| json!({"kind": "ApplicationSet", "name": name, "controller": true}));
    json!({
        "metadata": {
            "ownerReferences": Vec::from_iter(owner),
            "finalizers": ["resources-finalizer.argocd.argoproj.io/background"],
        },
        "spec": {"destination": destination},
    })
}

/// A set that deploys to the cluster's server. One whose `name` has `{{.` uses Go templates.
fn set(generators: &str, name: &str) -> Value {
    let is_go = name.replace(' ', "").contains("{{.");
    let server = if is_go { "{{.server}}" } else { "{{server}}" };
    json!({"spec": {
        "goTemplate": is_go,
        "generators": lab::yaml(&format!("[{generators}]")),
        "template": {"metadata": {"name": name}, "spec": {"destination": {"server": server}}},
    }})
}

impl ArgoApps {
    /// Adds a set with these Applications on alpha.
    fn with_set(mut self, name: &str, set: &Value, applications: &[&str]) -> Self {
        self.put_set(name, ApplicationSet::from_json(set));
        let generated = application(Some(name), json!({"server": SERVER}));
        applications.iter().fold(self, |all, name| all.with_application(name, &generated))
    }

    fn with_application(mut self, name: &str, application: &Value) -> Self {
        self.put_application(name, Application::from_json(application));
        self
    }

    fn after(&self, secret: &RawSecret) -> Impact {
        self.forecast(&alpha(), Some(secret), &[])
    }
}

fn addons(set: &Value, applications: &[&str]) -> ArgoApps {
    ArgoApps::default().with_set("addons", set, applications)
}
