//! What Google can answer, and credentials that cannot be used.

use lab::{Fault, Google, GoogleMethod as Method, kind, until};
use serde_json::{Value, json};

use super::{Project, RECORD};
use crate::support::kinds::object;
use crate::support::stage::condition;

#[test]
fn each_failure_has_its_reason_and_its_event_and_ends_when_its_cause_does() {
    let project = Project::new();
    let (google, controller) = (&project.google, project.controller(&[]));
    let refusals = [
        (
            400,
            "",
            "Basic authentication was removed for GKE cluster versions >= 1.19.",
            "RequestRefused",
        ),
        (
            403,
            "PERMISSION_DENIED",
            "Required \"container.clusters.create\" permission(s).",
            "PermissionDenied",
        ),
        (
            403,
            "PERMISSION_DENIED",
            "Insufficient regional quota to satisfy request: resource \"CPUS\".",
            "QuotaExceeded",
        ),
        (409, "", "Already exists: clusters/shop.", "OperationBlocked"),
        (503, "UNAVAILABLE", "No backend for {token}", "CloudUnavailable"),
    ];
    for (code, status, message, reason) in refusals {
        google.fail(Method::Create, Fault::Error(code, status, message));
        project.apply(&project.manifest("shop", json!({"clusterName": "shop"}))).ok();
        project.look_now("shop");
        project.says("shop", reason, &message.replace("{token}", "[redacted]"));
    }
    project.assert_no_leak(&controller);

    google.fail(Method::Create, Fault::FailOperation("Zone has no resources: GCE_STOCKOUT"));
    project.says("shop", "ClusterError", "GCE_STOCKOUT");
    google.heal();
    google.edit("shop", &Value::Null);
    project.look_now("shop");
    project.says("shop", "OperationFailed", "GCE_STOCKOUT; it will be tried again");
    assert_eq!(google.created(), 1);
    let stored = project.cluster("shop").unwrap();
    let mut record = lab::yaml(stored["metadata"]["annotations"][RECORD].as_str().unwrap());
    record["stage"] = json!({"failed": "2020-01-01T00:00:00Z"});
    let long_ago =
        json!({"metadata": {"annotations": {RECORD: record.to_string(), "look": "later"}}});
    project.patch(kind::GKE_CLUSTER, &project.team, "shop", &long_ago).ok();
    project.await_running("shop");

    for (state, reason, part) in [
        (6, "Degraded", "DEGRADED: The CA is expiring"),
        (42, "UnknownState", "shop is 42"),
        (2, "Running", "shop is running"),
    ] {
        google.edit(
            "shop",
            &json!({"status": state, "conditions": [{"message": "The CA is expiring"}]}),
        );
        project.look_now("shop");
        project.says("shop", reason, part);
    }

    google.fail(Method::Get, Fault::ProxyNotFound);
    project.look_now("shop");
    project.says("shop", "CloudUnavailable", "HTTP 404, and not from Google's API");
    assert_eq!(condition(&project.cluster("shop").unwrap(), "Ready").unwrap()["status"], "Unknown");
    project.assert_no_leak(&controller);
    google.heal();
    google.edit("shop", &Value::Null);
    project.says("shop", "ClusterMissing", "is not made again");
    project.remove("shop");
    project.await_gone("shop");
    assert_eq!(google.created(), 2);
}

#[test]
fn the_finalizer_stays_until_google_itself_says_that_the_cluster_is_gone() {
    let project = Project::new();
    let (google, _controller) = (&project.google, project.controller(&[]));
    project.add("shop", json!({}));
    let name = project.await_running("shop");

    google.fail(Method::Get, Fault::ProxyNotFound);
    project.remove("shop");
    project.says("shop", "CloudUnavailable", "cannot read the cluster");
    google.fail(Method::Delete, Fault::ProxyNotFound);
    google.fail(Method::Get, Fault::Error(404, "", "no route"));
    project.says("shop", "RequestRefused", "no route");
    google.hold_operations(true);
    google.repair(&name);
    google.heal();
    project.look_now("shop");
    project.says("shop", "OperationBlocked", "cannot delete the cluster");
    google.fail(Method::Delete, Fault::FailOperation("The network is in use"));
    google.hold_operations(false);
    project.says("shop", "OperationFailed", "failed to delete the cluster: The network is in use");

    google.heal();
    google.hold_operations(true);
    project.look_now("shop");
    project.says("shop", "Deleting", "deleting");
    let polls = google.count(Method::GetOperation);
    until("the operation is followed", || google.count(Method::GetOperation) > polls + 1);
    assert_eq!(project.cluster("shop").unwrap()["status"]["state"], "STOPPING");
    google.hold_operations(false);
    project.await_gone("shop");
    assert_eq!(google.clusters(), Vec::<Value>::new());
}

#[test]
fn only_a_key_of_the_same_namespace_or_a_listed_namespace_reaches_google() {
    let project = Project::new();
    let (google, controller) = (&project.google, project.controller(&[]));
    let mut elsewhere = project.manifest("elsewhere", json!({}));
    elsewhere["metadata"]["namespace"] = json!(project.argocd);
    project.create(&elsewhere).ok();
    let message = project.await_event(&project.argocd, "elsewhere", "ProviderInvalid");
    assert!(message.contains("there is no GCPProvider \"prod\""), "{message}");

    project.put_provider("lent", json!({"workloadIdentity": {}}));
    project.add("lent", json!({"providerRef": {"name": "lent"}}));
    project.says("lent", "ProviderInvalid", "gke.workloadIdentityNamespaces");

    project.put_provider("other", json!({"secretRef": {"name": "other"}}));
    project.add("other", json!({"providerRef": {"name": "other"}}));
    project.says("other", "CredentialsInvalid", "there is no such Secret");
    let federated =
        json!({"type": "external_account", "credential_source": {"file": "/etc/passwd"}});
    for (file, part) in [
        (federated, "its type is not service_account"),
        (Google::start().key_file(), "invalid authentication credentials"),
    ] {
        project.put_secret("other", json!({"key.json": file.to_string()}));
        until(part, || {
            project.await_condition("other", "Ready", "CredentialsInvalid").contains(part)
        });
    }
    assert_eq!(google.requests(), []);
    // Nothing was made for it, so it needs no credentials to go.
    project.remove("other");
    project.await_gone("other");
    assert!(
        project.await_event(&project.team, "other", "NotDeleted").contains("could not be asked")
    );

    drop(controller);
    let controller = project.controller(&["--workload-identity-namespaces", &project.team]);
    project.await_running("lent");
    project.add("kept", json!({"reclaimPolicy": null}));
    project.add("stuck", json!({}));
    project.add("clash", json!({"connectionSecret": {"name": "other"}}));
    project.says("clash", "SecretConflict", "is not this object's connection Secret");
    let untouched = project.get(kind::SECRET, &project.team, "other").unwrap();
    assert_eq!(untouched["data"].as_object().unwrap().len(), 1);
    let names = ["kept", "stuck"].map(|name| project.await_running(name));

    let moved =
        json!({"spec": {"projectID": "another", "credentials": {"secretRef": {"name": "gcp"}}}});
    project.apply(&object(&project, kind::GCP_PROVIDER, "prod", moved)).ok();
    project.says("stuck", "ProviderInvalid", "set its projectID back");
    project.delete(kind::GCP_PROVIDER, &project.team, "prod").ok();
    project.delete(kind::SECRET, &project.team, "gcp").ok();
    project.remove("kept");
    project.remove("stuck");
    project.await_gone("kept");
    assert!(project.await_event(&project.team, "kept", "Retained").contains(&names[0]));
    project.says("stuck", "CredentialsInvalid", "set reclaimPolicy: Retain");
    project.assert_no_leak(&controller);
    project.put_secret("gcp", json!({"key.json": google.key_file().to_string()}));
    project.await_gone("stuck");
    assert_eq!(names.map(|name| project.in_google(&name).is_some()), [true, false]);
}
