//! The recipe by which a Cluster's facts reach a chart, through the real ApplicationSet controller.

use lab::{ArgoCd, Hub, kind, until, workload};
use serde_json::{Value, json};

use crate::support::stage::Stage;

fn example(name: &str) -> Value {
    let file = lab::repository().join("manifests/examples/gitops-bridge").join(name);
    lab::yaml(&std::fs::read_to_string(file).unwrap())
}

#[test]
fn a_clusters_topology_reaches_an_applications_helm_values() {
    let stage = Stage::on(Hub::fresh());
    let argocd = ArgoCd::start(&stage.hub, &stage.argocd);
    let _warden = stage.serve(example("policy.yaml")["spec"].take());
    let mut set = example("applicationset.yaml");
    set["metadata"]["namespace"] = json!(stage.argocd);
    set["spec"]["template"]["spec"]["source"]["repoURL"] = json!(argocd.repo_url());
    stage.apply(&set).ok();

    stage.put_secret("shop-kubeconfig", json!({"value": workload().kubeconfig_text()}));
    let variables = json!([{"name": "account", "value": 111_122_223_333_u64}, {"name": "region", "value": "eu-west-1"}]);
    let mut cluster = stage.capi_cluster("shop", json!({}));
    for version in ["v1.33.4", "v1.34.1"] {
        cluster["spec"]["topology"] =
            json!({"classRef": {"name": "eks"}, "version": version, "variables": variables});
        stage.apply(&cluster).ok();
        let expected =
            json!({"kubernetesVersion": version, "region": "eu-west-1", "account": "111122223333"});
        until("the Application has the Cluster's facts", || {
            let application = stage.get(kind::APPLICATION, &stage.argocd, "addons-shop");
            application.is_some_and(|it| it["spec"]["source"]["helm"]["valuesObject"] == expected)
        });
    }
}
