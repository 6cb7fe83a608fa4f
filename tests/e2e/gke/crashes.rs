//! The controller is killed at each write to the hub, and before and after each call to Google.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use lab::{Authority, Fault, Gateway, GkeController, GoogleMethod as Method, Reply, kind, until};
use serde_json::{Value, json};

use super::lifecycle::{as_argo_cd_reads, await_nothing_left, example};
use super::{Project, RECORD};
use crate::support::stage::{base64, condition};

/// Kills the controller the first time that it reaches each step.
#[derive(Default)]
struct Killer {
    controller: Option<GkeController>,
    steps: BTreeSet<String>,
    /// Each step counts again when the cluster is deleted.
    phase: &'static str,
}

impl Killer {
    fn reach(&mut self, step: String) -> bool {
        let is_new =
            self.controller.is_some() && self.steps.insert(format!("{}: {step}", self.phase));
        if is_new {
            self.controller = None;
        }
        is_new
    }
}

/// Tells one write from another.
fn step_of(request: &Value) -> String {
    let object = &request["object"];
    let record = lab::yaml(object["metadata"]["annotations"][RECORD].as_str().unwrap_or("{}"));
    let stage =
        record["stage"].as_object().map_or(record["stage"].clone(), |it| json!(it.keys().next()));
    let reason = condition(object, "Ready").map(|it| &it["reason"]);
    let is_held = object["metadata"]["finalizers"].is_array();
    json!([
        object["kind"],
        request["subResource"],
        stage,
        reason,
        object["status"]["operation"]["type"],
        is_held
    ])
    .to_string()
}

/// An admission webhook sees each write before it is stored. The first time, the write is refused.
/// The second time it is let through, to a writer that is no longer there.
fn kill_at_writes(project: &Project, killer: Arc<Mutex<Killer>>) -> Gateway {
    let authority = Authority::new();
    let gateway = Gateway::start(&authority.server(&["127.0.0.1"]), move |call| {
        let request = &call.body.as_ref().unwrap()["request"];
        let is_controller = request["userInfo"]["username"].as_str().unwrap().ends_with("-gke");
        let mut killer = killer.lock().unwrap();
        let is_refused = is_controller && killer.reach(format!("before {}", step_of(request)));
        let _ = is_controller && !is_refused && killer.reach(format!("at {}", step_of(request)));
        let response = json!({"uid": request["uid"], "allowed": !is_refused});
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        Reply { code: 200, body, warnings: Vec::new() }
    });
    let rule = |group, resources| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources});
    let webhook = json!({
        "name": "kill.example.com",
        "clientConfig": {"url": gateway.url(), "caBundle": base64(authority.pem())},
        "rules": [rule("clusterwarden.io", json!(["gkeclusters", "gkeclusters/status"])), rule("", json!(["secrets"]))],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    let kind = kind::VALIDATING_WEBHOOK;
    project.create(&json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "kill"}, "webhooks": [webhook]})).ok();
    until("the webhook is called", || {
        project.put_secret("probe", json!({"a": lab::unique("a")}));
        !gateway.calls().is_empty()
    });
    gateway
}

#[test]
fn a_controller_killed_at_each_step_makes_one_cluster_and_leaves_nothing() {
    let project = Project::new();
    let _warden = project.serve(json!({}));
    let killer = Arc::new(Mutex::new(Killer { phase: "create", ..Killer::default() }));
    let _webhook = kill_at_writes(&project, killer.clone());
    let at_calls = killer.clone();
    project.google.interrupt(move |method, is_after| {
        let when = if is_after { "after" } else { "before" };
        at_calls.lock().unwrap().reach(format!("{when} {method:?}"))
    });
    // Each restart has the whole deadline, since there are dozens.
    let restart_until = |is_done: &dyn Fn() -> bool| {
        while !is_done() {
            let mut waiting = killer.lock().unwrap();
            waiting.controller.get_or_insert_with(|| project.controller(&[]));
            drop(waiting);
            until("it is killed or done", || {
                is_done() || killer.lock().unwrap().controller.is_none()
            });
        }
    };

    project.kubectl(&["apply", "-f", "-"], &example(&project)).ok();
    restart_until(&|| project.secret("cluster-shop").is_some());
    let secret = project.secret("cluster-shop").unwrap();
    as_argo_cd_reads(&project, &lab::secret_text(&secret, "server"));
    assert_eq!(project.google.clusters().len(), 1);

    killer.lock().unwrap().phase = "delete";
    project.kubectl(&["delete", "--wait=false", "-f", "-"], &example(&project)).ok();
    restart_until(&|| project.cluster("shop").is_none());
    await_nothing_left(&project);
    assert_eq!(project.google.created(), 1);
    let steps = &killer.lock().unwrap().steps;
    println!("{steps:#?}");
    for step in [
        "create: before Create",
        "create: after Create",
        "create: at [\"Secret\"",
        "delete: before Delete",
        "delete: after Delete",
    ] {
        assert!(steps.iter().any(|it| it.starts_with(step)), "{step}");
    }
}

#[test]
fn a_lost_reply_makes_no_second_cluster_and_one_deleted_meanwhile_is_not_leaked() {
    let project = Project::new();
    let controller = project.controller(&[]);
    project.google.hold_operations(true);
    for method in [Method::Create, Method::Delete] {
        project.google.fail(method, Fault::LoseReply);
    }
    project.add("shop", json!({}));
    until("the cluster is being made", || project.google.created() == 1);
    drop(controller);
    project.remove("shop");

    let _controller = project.controller(&[]);
    project.google.heal();
    project.says("shop", "OperationBlocked", "incompatible operation");
    project.google.fail(Method::Delete, Fault::LoseReply);
    project.google.hold_operations(false);
    project.await_gone("shop");
    assert_eq!((project.google.clusters(), project.google.created()), (vec![], 1));
}
