//! Restores, imports, and clusters that are someone else's.

use lab::{Fault, GoogleMethod as Method, kind, secret_text};
use serde_json::{Value, json};

use super::{Project, RECORD};

/// As a backup tool would create it again.
fn restored(backup: &Value) -> Value {
    let mut object = backup.clone();
    let dropped = json!({"metadata": {"uid": null, "resourceVersion": null}, "status": null});
    json_patch::merge(&mut object, &dropped);
    object
}

#[test]
fn a_restored_object_finds_its_cluster_and_a_copy_or_another_hubs_does_not_take_it() {
    let project = Project::new();
    let _controller = project.controller(&[]);
    let retained = json!({"reclaimPolicy": "Retain"});
    project.add("shop", retained.clone());
    let name = project.await_running("shop");
    let backup = project.cluster("shop").unwrap();
    let replace_with = |object: &Value| {
        project.remove("shop");
        project.await_gone("shop");
        project.create(object).ok();
    };

    for object in [restored(&backup), project.manifest("shop", retained.clone())] {
        replace_with(&object);
        assert_eq!(project.await_running("shop"), name);
        let uid = project.cluster("shop").unwrap()["metadata"]["uid"].take();
        lab::until("the new object owns the connection Secret", || {
            let secret = project.get(kind::SECRET, &project.team, "shop-connection");
            secret.is_some_and(|it| it["metadata"]["ownerReferences"][0]["uid"] == uid)
        });
    }

    let mut copy = restored(&backup);
    json_patch::merge(
        &mut copy,
        &json!({"metadata": {"name": "copy"}, "spec": {"reclaimPolicy": "Delete"}}),
    );
    project.create(&copy).ok();
    project.says("copy", "NotOwned", "was copied from");
    project.remove("copy");
    project.await_gone("copy");

    // From here on, this is another hub than the one that made the cluster.
    project.google.edit(&name, &json!({"resourceLabels": {"clusterwarden-hub": "first-hub"}}));
    let mut from_first_hub = restored(&backup);
    let record = &mut from_first_hub["metadata"]["annotations"][RECORD];
    let mut parsed = lab::yaml(record.as_str().unwrap());
    parsed["hub"] = json!("first-hub");
    *record = json!(parsed.to_string());
    replace_with(&from_first_hub);
    assert_eq!(project.await_running("shop"), name);

    replace_with(&project.manifest("shop", retained));
    let message = project.await_condition("shop", "Ready", "NotOwned");
    let command = message.split('`').nth(1).unwrap().replace('\'', "");
    project.kubectl(&Vec::from_iter(command.split(' ').skip(1)), "").ok();
    assert_eq!(project.await_running("shop"), name);
    assert_eq!((project.google.created(), project.google.count(Method::Delete)), (1, 0));
}

#[test]
fn a_strangers_cluster_can_be_imported_and_is_never_changed_or_deleted() {
    let project = Project::new();
    let (google, _controller) = (&project.google, project.controller(&[]));
    google.add_cluster("europe-west1", &json!({"name": "theirs"}));
    project.add("taken", json!({"clusterName": "theirs", "labels": {"a": "b"}}));
    project.says("taken", "NotOwned", "spec.existingCluster");

    let import = |name| json!({"autopilot": null, "reclaimPolicy": null, "existingCluster": name});
    project.add("typo", import("their"));
    project.says("typo", "ClusterMissing", "there is no cluster their in europe-west1");
    project.add("imported", import("theirs"));
    project.await_running("imported");
    let connection = project.get(kind::SECRET, &project.team, "imported-connection").unwrap();
    assert_eq!(secret_text(&connection, "endpoint"), "127.0.1.1");
    assert_eq!(project.get(kind::SECRET, &project.team, "taken-connection"), None);
    assert!(google.requests().iter().all(|(method, _)| method.is_read()));

    google.fail(Method::Create, Fault::NameTaken);
    project.add("raced", json!({"clusterName": "raced"}));
    project.says("raced", "NotOwned", "raced exists");
    google.heal();
    project.add("relabelled", json!({"clusterName": "relabelled"}));
    project.await_running("relabelled");
    google.edit("relabelled", &json!({"resourceLabels": null}));
    project.look_now("relabelled");
    project.says("relabelled", "NotOwned", "give it the labels clusterwarden-hub=");

    for name in ["taken", "typo", "imported", "raced", "relabelled"] {
        project.remove(name);
        project.await_gone(name);
    }
    assert!(
        project.await_event(&project.team, "relabelled", "NotDeleted").contains("left as it is")
    );
    assert_eq!((google.clusters().len(), google.count(Method::Delete)), (3, 0));
}
