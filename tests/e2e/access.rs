//! The forecast of what a change takes from Applications that stay, and of what the
//! ApplicationSet controller's settings allow.

use lab::{ArgoCd, Reply, kind, until};
use serde_json::{Value, json};

use crate::support::applications::deploy;
use crate::support::stage::{Stage, admin_token, base64};

fn try_out(stage: &Stage, secret: &str, patch: &Value) -> Reply {
    let path = format!("{}?dryRun=All", kind::SECRET.path(&stage.argocd, secret));
    stage.request("PATCH", &path, Some(patch))
}

#[test]
fn an_application_that_is_forecast_to_be_cut_off_is_refused_by_argo_cd() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let _warden = stage.serve(json!({}));
    let argocd = ArgoCd::start(&stage.hub, &stage.argocd);
    let object = |kind: &str, name: &str, spec: Value| {
        let metadata = json!({"name": name, "namespace": stage.argocd});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    workload.admin().create_namespace(&stage.team).ok();
    stage.create(&object("AppProject", "shop", json!({"sourceRepos": ["*"]}))).ok();
    let tls = json!({"caData": base64(workload.ca_pem())});
    let config = json!({"bearerToken": admin_token(workload).0, "tlsClientConfig": tls});
    let sound = json!({"server": workload.url(), "project": "shop", "namespaces": stage.team, "config": config.to_string()});
    let mut secret = stage.cluster_secret("edge");
    json_patch::merge(&mut secret, &json!({"stringData": sound}));
    stage.create(&secret).ok();
    let spec = json!({
        "project": "shop",
        "source": {"repoURL": argocd.repo_url(), "path": "app"},
        "destination": {"server": workload.url(), "namespace": stage.team},
        "syncPolicy": {"automated": {}},
    });
    stage.create(&object("Application", "hello", spec)).ok();
    let await_status = |what: &str, holds: &dyn Fn(&Value) -> bool| {
        until(what, || {
            let refresh =
                json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
            holds(&stage.patch(kind::APPLICATION, &stage.argocd, "hello", &refresh).ok()["status"])
        });
    };
    let patch =
        |patch: &Value| stage.patch(kind::SECRET, &stage.argocd, "cluster-edge", patch).ok();
    let protect =
        |value| patch(&json!({"metadata": {"annotations": {"clusterwarden.io/protected": value}}}));

    for (key, value, refusal) in
        [("project", "", "InvalidSpecError"), ("namespaces", "other", "is not managed")]
    {
        patch(&json!({"stringData": sound}));
        await_status("the Application is synced", &|it| {
            it["sync"]["status"] == "Synced" && it["conditions"].is_null()
        });
        protect("true");
        let change = json!({"stringData": {key: value}});
        let forecast = format!("changing {key} cuts off 1 Application");
        until("protection refuses the change", || {
            let reply = try_out(&stage, "cluster-edge", &change);
            !reply.is_ok()
                && reply.message().contains("[protected]")
                && reply.message().contains(&forecast)
        });
        protect("false");
        patch(&change);
        await_status(refusal, &|it| it["conditions"].to_string().contains(refusal));
        // From here on the project permits the destination by itself.
        let anywhere = json!({"spec": {"destinations": [{"server": "*", "namespace": "*"}]}});
        stage.patch(kind::APP_PROJECT, &stage.argocd, "shop", &anywhere).ok();
    }
}

#[test]
fn a_sets_sync_policy_counts_as_far_as_the_controller_follows_it() {
    let stage = Stage::new();
    let warden = stage.serve(json!({}));
    let mut secret = stage.cluster_secret("edge");
    secret["metadata"]["labels"]["env"] = "prod".into();
    stage.create(&secret).ok();
    deploy(&stage, "addons", &["edge"]);
    let keeps = json!({"spec": {"syncPolicy": {"applicationsSync": "create-update"}}});
    stage.patch(kind::APPLICATION_SET, &stage.argocd, "addons", &keeps).ok();
    let await_forecast = |words: Option<&str>| {
        let is_as_expected =
            |said: String| words.map_or(!said.contains("label env"), |it| said.contains(it));
        let drop_label = json!({"metadata": {"labels": {"env": null}}});
        until(&format!("the webhook forecasts {words:?}"), || {
            is_as_expected(try_out(&stage, "cluster-edge", &drop_label).warnings.concat())
        });
    };
    let command_forecasts = || {
        let output = stage.cli(&["set", "edge", "--label", "env-", "--dry-run"]);
        output.stdout + &output.stderr
    };
    await_forecast(Some("the controller may ignore its applicationsSync"));

    // What the Helm chart wrote before 9.0.0.
    let data = json!({"applicationsetcontroller.policy": "sync"});
    let metadata = json!({"name": "argocd-cmd-params-cm", "namespace": stage.argocd});
    stage
        .create(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        )
        .ok();
    await_forecast(Some("deletes 1 Application and its workloads"));
    assert!(command_forecasts().contains("deletes 1 Application"));

    let labels = json!({"app.kubernetes.io/name": "argocd-applicationset-controller"});
    let container =
        json!({"name": "controller", "image": "none", "args": ["--enable-policy-override"]});
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "controller", "namespace": stage.argocd, "labels": labels},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    });
    stage.create(&deployment).ok();
    await_forecast(None);
    assert!(!command_forecasts().contains("deletes 1 Application"));

    let stated = json!({"namespace": stage.argocd, "applicationSetController": {"policy": "sync"}});
    stage.reload(&warden, json!({"instances": [stated]}));
    await_forecast(Some("deletes 1 Application and its workloads"));
}
