//! What the spec asks of Google, and which edits the API server accepts.

use lab::{Fault, GoogleMethod as Method, until};
use serde_json::{Value, json};

use super::Project;

/// The manual's examples of a GKECluster, by name.
fn documented(project: &Project, name: &str) -> Value {
    let page = std::fs::read_to_string(lab::repository().join("docs/gke.md")).unwrap();
    let mut blocks = page.split("```").filter_map(|block| block.strip_prefix("yaml"));
    let block = blocks.find(|block| block.contains(&format!("{{name: {name},"))).unwrap();
    lab::yaml(&block.replace("fleet", &project.team))
}

#[test]
fn the_spec_reaches_google_and_changes_follow_one_operation_at_a_time() {
    let project = Project::new();
    let (google, _controller) = (&project.google, project.controller(&[]));
    project.create(&documented(&project, "batch")).ok();
    project.await_running("batch");
    let writes = || Vec::from_iter(google.requests().into_iter().filter(|(it, _)| !it.is_read()));
    let [(Method::Create, request)] = &writes()[..] else { panic!("{:?}", writes()) };
    for (path, expected) in [
        ("name", json!("batch")),
        ("initialClusterVersion", json!("1.33")),
        ("releaseChannel/channel", json!(2)),
        ("network", json!("shared")),
        ("subnetwork", json!("europe")),
        ("networkConfig/defaultEnablePrivateNodes", json!(true)),
        ("workloadIdentityConfig/workloadPool", json!("lab-project.svc.id.goog")),
        ("controlPlaneEndpointsConfig/dnsEndpointConfig/allowExternalTraffic", json!(false)),
        (
            "controlPlaneEndpointsConfig/ipEndpointsConfig/authorizedNetworksConfig",
            json!({"enabled": true, "cidrBlocks": [{"cidrBlock": "203.0.113.0/24"}]}),
        ),
        ("resourceLabels/team", json!("data")),
        ("nodePools/0/initialNodeCount", json!(2)),
        ("nodePools/0/config/machineType", json!("e2-standard-4")),
        ("nodePools/1/autoscaling", json!({"enabled": true, "maxNodeCount": 10})),
        ("nodePools/1/config/spot", json!(true)),
        ("nodePools/1/config/serviceAccount", json!("nodes@my-project.iam.gserviceaccount.com")),
    ] {
        assert_eq!(request["cluster"].pointer(&format!("/{path}")), Some(&expected), "{path}");
    }

    google.edit("batch", &json!({"resourceLabels": {"billing": "theirs"}}));
    let mut pools = documented(&project, "batch")["spec"]["nodePools"].take();
    pools[0]["size"] = json!(5);
    json_patch::merge(&mut pools[1], &json!({"autoscaling": null, "size": 1}));
    project
        .edit(
            "batch",
            json!({"version": "1.34", "labels": {"team": null, "tier": "1"}, "nodePools": pools}),
        )
        .ok();
    use Method::{Create, SetAutoscaling, SetLabels, SetSize, Update};
    let expected = [Create, SetLabels, SetSize, SetAutoscaling, SetSize, Update, Update, Update];
    // Together, the pauses between the operations come close to the deadline of one wait.
    for count in 2..=expected.len() {
        until("the next change is requested", || writes().len() >= count);
    }
    project.await_condition("batch", "Synced", "Applied");
    // The stand-in refuses a second operation, so a request too many would show here.
    let methods = Vec::from_iter(writes().into_iter().map(|(method, _)| method));
    assert_eq!(methods, expected);
    let cluster = project.in_google("batch").unwrap();
    let labels = Vec::from_iter(cluster["resourceLabels"].as_object().unwrap().keys());
    assert_eq!(labels, ["billing", "clusterwarden-hub", "clusterwarden-object", "tier"]);
    for (pool, size) in cluster["nodePools"].as_array().unwrap().iter().zip([5, 1]) {
        assert_eq!((&pool["labSize"], &pool["version"]), (&json!(size), &json!("1.34.5-gke.100")));
    }

    google.fail(SetSize, Fault::FailOperation("Quota CPUS exceeded"));
    pools[0]["size"] = json!(500);
    project.edit("batch", json!({"nodePools": pools})).ok();
    let message = project.await_condition("batch", "Synced", "QuotaExceeded");
    assert!(message.contains("failed to resize pool system to 500: Quota CPUS"), "{message}");
    project.await_condition("batch", "Ready", "Running");
    // The failed resize may have added some nodes, so going back is a resize too.
    google.heal();
    pools[0]["size"] = json!(5);
    project.edit("batch", json!({"nodePools": pools, "version": "1.33"})).ok();
    assert!(project.await_condition("batch", "Synced", "Applied").contains("never downgraded"));
    assert_eq!(
        writes().last().map(|(method, body)| (method, &body["nodeCount"])),
        Some((&SetSize, &json!(5)))
    );
}

#[test]
fn the_api_server_refuses_what_the_controller_would_not_apply() {
    let project = Project::new();
    let pools = |pool: Value| json!({"autopilot": null, "nodePools": [pool]});
    for (spec, refusal) in [
        (json!({"autopilot": false}), "set exactly one of"),
        (json!({"nodePools": [{"name": "a"}]}), "set exactly one of"),
        (json!({"location": "europe-west1-b"}), "Autopilot needs a region"),
        (json!({"location": "../x"}), "spec.location"),
        (json!({"workloadIdentity": false}), "Autopilot always has"),
        (json!({"clusterName": "Shop"}), "spec.clusterName"),
        (json!({"authorizedNetworks": ["999.0.113.7/99"]}), "spec.authorizedNetworks[0]"),
        (json!({"version": 1.3}), "spec.version"),
        (json!({"labels": {"clusterwarden-hub": "x"}}), "reserved"),
        (
            json!({"labels": {"app.kubernetes.io/name": "x"}}),
            "a key starts with a lowercase letter",
        ),
        (json!({"labels": {"team": "Data"}}), "spec.labels.team"),
        (json!({"autopilot": null, "existingCluster": "a"}), "never deleted"),
        (
            json!({"autopilot": null, "existingCluster": "a", "reclaimPolicy": null, "version": "1.33"}),
            "leave version out",
        ),
        (pools(json!({"name": "a", "size": 1, "autoscaling": {"min": 1, "max": 2}})), "not both"),
        (pools(json!({"name": "a", "autoscaling": {"min": 3, "max": 2}})), "greater than max"),
    ] {
        let reply = project.create(&project.manifest("bad", spec.clone()));
        assert!(reply.message().contains(refusal), "{spec}: {reply:?}");
    }

    for name in ["batch", "legacy"] {
        project.create(&documented(&project, name)).ok();
    }
    project.add("auto", json!({}));
    let spec = documented(&project, "batch")["spec"].take();
    let with_pool = |patch: Value| {
        let mut pools = spec["nodePools"].clone();
        json_patch::merge(&mut pools[1], &patch);
        json!({"nodePools": pools})
    };
    for (name, edit, refusal) in [
        ("batch", json!({"providerRef": {"name": "other"}}), "providerRef cannot be changed"),
        ("batch", json!({"location": "europe-west1"}), "location cannot be changed"),
        ("batch", json!({"clusterName": null}), "clusterName cannot be changed"),
        ("batch", json!({"releaseChannel": "Rapid"}), "releaseChannel cannot be changed"),
        ("batch", json!({"network": "a"}), "network cannot be changed"),
        ("batch", json!({"subnetwork": null}), "subnetwork cannot be changed"),
        ("batch", json!({"privateNodes": false}), "privateNodes cannot be changed"),
        (
            "batch",
            json!({"authorizedNetworks": ["0.0.0.0/0"]}),
            "authorizedNetworks cannot be changed",
        ),
        ("batch", json!({"workloadIdentity": false}), "workloadIdentity cannot be changed"),
        ("batch", json!({"endpoint": "DNS"}), "endpoint cannot be changed"),
        ("batch", json!({"connectionSecret": {"name": "a"}}), "connectionSecret cannot be changed"),
        (
            "batch",
            json!({"nodePools": [spec["nodePools"][0]]}),
            "cannot be added, removed or renamed",
        ),
        ("batch", with_pool(json!({"name": "other"})), "cannot be added, removed or renamed"),
        ("batch", with_pool(json!({"machineType": "a"})), "machineType cannot be changed"),
        ("batch", with_pool(json!({"spot": null})), "spot cannot be changed"),
        ("batch", with_pool(json!({"serviceAccount": "a"})), "serviceAccount cannot be changed"),
        ("auto", pools(json!({"name": "a"})), "autopilot cannot be changed"),
        ("legacy", json!({"existingCluster": "other"}), "existingCluster cannot be changed"),
        ("legacy", json!({"reclaimPolicy": "Delete"}), "never deleted"),
    ] {
        let reply = project.edit(name, edit.clone());
        assert!(reply.message().contains(refusal), "{edit}: {reply:?}");
    }
}
