//! Generated Secrets, their records and their removal.

use lab::{Warden, kind};
use serde_json::{Value, json};

use crate::support::stage::{Stage, made_up_kubeconfig};

pub const RECORD: &str = "clusterwarden.io/record";

/// A policy under which clusters labelled `purpose: ci` come and go freely.
pub fn with_grace(grace: &str) -> Value {
    let free = json!({"removal": {"grace": "1s", "budget": {"percent": 100}}});
    json!({
        "registration": {"credentials": "Copy", "removal": {"grace": grace}},
        "overrides": [{"name": "ci", "selector": {"matchLabels": {"purpose": "ci"}}, "registration": free}],
    })
}

pub fn secret_of(stage: &Stage, name: &str) -> Value {
    stage.secret(&format!("cluster-{name}")).unwrap_or_else(|| panic!("{name} has no Secret"))
}

pub fn record(secret: &Value) -> Value {
    serde_json::from_str(secret["metadata"]["annotations"][RECORD].as_str().unwrap()).unwrap()
}

#[track_caller]
pub fn await_record(stage: &Stage, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    stage.await_secret(&format!("cluster-{name}"), |secret| holds(&record(secret)))
}

#[track_caller]
pub fn await_hold(stage: &Stage, name: &str, hold: &str) -> Value {
    await_record(stage, name, |record| record["held"] == hold)
}

/// The Secret, once it is complete and no removal is under way.
#[track_caller]
pub fn await_settled(stage: &Stage, name: &str) -> Value {
    stage.await_secret(&format!("cluster-{name}"), |secret| {
        let record = record(secret);
        record["uid"] == secret["metadata"]["uid"] && record["goneSince"].is_null()
    })
}

/// Adds CAPI Clusters, and returns their Secrets.
#[track_caller]
pub fn add(stage: &Stage, names: &[&str], labels: &Value) -> Vec<Value> {
    for name in names {
        stage.add_capi(name, labels.clone(), &made_up_kubeconfig(name, "token"));
    }
    names.iter().map(|name| await_settled(stage, name)).collect()
}

/// Registers a kubeconfig Secret as a person would, and returns the cluster Secret.
#[track_caller]
pub fn register(stage: &Stage, name: &str, mut spec: Value) -> Value {
    let kubeconfig = format!("{name}-kubeconfig");
    stage.put_secret(&kubeconfig, json!({"value": made_up_kubeconfig(name, "token")}));
    spec["source"] = json!({"secret": {"name": kubeconfig}});
    stage.create(&stage.registration(name, spec)).ok();
    await_settled(stage, name)
}

#[track_caller]
pub fn delete(stage: &Stage, names: &[&str]) {
    for name in names {
        stage.delete(kind::CAPI_CLUSTER, &stage.team, name).ok();
    }
}

/// Has another cluster come and go, which shows that removal has had its chance.
#[track_caller]
pub fn remove_a_control(stage: &Stage) {
    let name = lab::unique("control");
    register(stage, &name, json!({"labels": {"purpose": "ci"}}));
    stage.delete(kind::REGISTRATION, &stage.team, &name).ok();
    stage.await_removal(&format!("cluster-{name}"));
}

/// Each is still the same object, with all that Argo CD reads of it.
#[track_caller]
pub fn assert_intact(stage: &Stage, secrets: &[Value]) {
    for before in secrets {
        let name = before["metadata"]["name"].as_str().unwrap();
        let now = stage.secret(name).unwrap_or_else(|| panic!("{name} was removed"));
        for part in ["/metadata/uid", "/metadata/labels", "/data"] {
            assert_eq!(now.pointer(part), before.pointer(part), "{part} of {name}");
        }
    }
}

#[track_caller]
pub fn kill(stage: &Stage, warden: Warden) {
    warden.kill();
    stage.hub.forget_leader();
}
