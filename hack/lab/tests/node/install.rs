//! Installing and uninstalling.

use std::time::Instant;

use lab::{kind, secret_text, until};

use crate::node::{
    CHART, IMAGE, Node, US, broken_secret, cluster_secret, custom_rule, program, text,
};
use crate::traffic::Traffic;

#[test]
fn a_release_installs_registers_a_cluster_and_uninstalls() {
    let node = Node::hub();
    let start = Instant::now();
    node.install(&[]);
    println!("`helm install --wait`, up to the first denial: {:.1?}", start.elapsed());
    let start = Instant::now();
    let secret = node.register();
    println!("From a new Cluster to `Connected`: {:.1?}", start.elapsed());
    assert_eq!(node.tokens().len(), 1);
    run_the_gke_controller(&node);

    node.helm(&["uninstall", US, "--wait"]).ok();
    node.assert_no_webhooks();
    until("every Pod is gone", || node.list(kind::POD, US).is_empty());
    assert_eq!(node.generated_secret(), secret);
    assert_eq!(node.list(kind::REGISTRATION, "").len(), 2);
    let config = lab::yaml(&secret_text(&secret, "config"));
    let review = serde_json::json!({
        "apiVersion": "authentication.k8s.io/v1",
        "kind": "TokenReview",
        "spec": {"token": config["bearerToken"]},
    });
    assert_eq!(node.create(&review).ok()["status"]["authenticated"], true);
}

/// It gets as far as dialling Google, which here is a closed port in its own Pod.
fn run_the_gke_controller(node: &Node) {
    node.upgrade(&["--set=gke.enabled=true,gke.endpoint=http://127.0.0.1:1"]).ok();
    let key = format!("--from-literal=key.json={}", lab::Google::start().key_file());
    node.kubectl(&["create", "secret", "generic", "gcp", "--namespace=fleet", &key], "").ok();
    let example = std::fs::read_to_string("manifests/examples/gke.yaml");
    for document in example.unwrap().split("---\n") {
        until("the kind is served", || node.create(&lab::yaml(document)).is_ok());
    }
    until("the controller reports", || {
        let cluster = node.get(kind::GKE_CLUSTER, "fleet", "shop").unwrap();
        text(&cluster, "/status/conditions/0/message").contains("connection to Google's API failed")
    });
    // The reconciler is in other Pods, and takes some seconds to notice the new CRD.
    until("the GKECluster has a registration", || node.list(kind::REGISTRATION, "").len() == 2);
}

#[test]
fn an_install_that_cannot_work_registers_no_webhook() {
    let node = Node::hub();

    // Nothing listens on this port of the node.
    let unpullable = "--set=image.repository=127.0.0.1:1/clusterwarden";
    let output = node.helm(&["install", US, CHART, unpullable, "--timeout=20s"]);
    assert!(output.code != 0 && output.stderr.contains("clusterwarden-preflight"), "{output:?}");
    until("an Event gives the cause", || {
        node.list(kind::EVENT, US).iter().any(|it| text(it, "/message").contains("Failed to pull"))
    });
    node.assert_no_webhooks();
    node.helm(&["uninstall", US]).ok();

    let output = node.helm(&["install", US, CHART, IMAGE, &custom_rule("cluster.projetc != ''")]);
    assert!(output.code != 0 && output.stderr.contains("projetc"), "{output:?}");
    node.assert_no_webhooks();
    node.helm(&["uninstall", US]).ok();

    // An upgrade to such an image changes nothing.
    node.install(&[]);
    let template = || node.get(kind::DEPLOYMENT, US, US).unwrap()["spec"]["template"].take();
    let before = template();
    let output = node.upgrade(&[unpullable, "--timeout=10s"]);
    assert!(output.code != 0 && output.stderr.contains("clusterwarden-preflight"), "{output:?}");
    assert_eq!(template(), before);
    node.upgrade(&[]).ok();
}

#[test]
fn plain_manifests_move_to_helm() {
    let node = Node::hub();
    program("kubectl", &["apply", "--filename=manifests/install.yaml"], "").ok();
    node.await_replacement(&[]);
    node.await_denial("config-syntax", &broken_secret());
    let (secret, tokens) = (node.register(), node.tokens());

    Traffic::during(&node, |traffic| {
        traffic.flawless("Moving from `install.yaml` to Helm", || {
            let old = node.pod_names(US);
            // This is the command in docs/install.md.
            let flags = ["--take-ownership", "--server-side=false", "--wait"];
            node.helm(&[&["upgrade", "--install", US, CHART, IMAGE][..], &flags].concat()).ok();
            node.await_replacement(&old);
        });
    });
    node.await_reconcile(US);
    assert_eq!((node.generated_secret(), node.tokens()), (secret, tokens));

    // Later upgrades need no flag, even for fields that kubectl once set.
    node.upgrade(&["--set=replicas=1", &custom_rule("cluster.name != 'banned'")]).ok();
    node.await_denial("custom/mine", &cluster_secret("banned"));
    node.helm(&["uninstall", US, "--wait"]).ok();
    node.assert_no_webhooks();
}
