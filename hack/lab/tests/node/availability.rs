//! Admission goes on while Pods come and go.

use std::time::{Duration, Instant};

use lab::{kind, until};
use serde_json::json;

use crate::node::{Node, US, container, program, text};
use crate::traffic::Traffic;

const RECONCILER: &str = "clusterwarden-reconciler";
/// How long Kubernetes may go on sending calls to a process that has died.
const ENDPOINT_LAG: Duration = Duration::from_secs(10);

#[test]
fn admission_outlasts_a_roll_out_and_the_loss_of_a_pod() {
    let node = Node::hub();
    node.install(&[]);
    let secret = node.register();
    // The API server keeps its connections open, so one replica may be getting every call.
    let delete_each = |flags: &[&str]| {
        for pod in node.pod_names(US) {
            let id = container_id(&node, &pod);
            node.kubectl(&[&["delete", "pod", &pod], flags].concat(), "").ok();
            node.await_replacement(&[pod]);
            until("its process has ended", || !tasks(&["list", "--quiet"]).contains(&id));
        }
    };
    Traffic::during(&node, |traffic| {
        traffic.flawless("`kubectl rollout restart`", || node.roll_out());
        traffic.flawless("Each Pod is deleted in turn", || delete_each(&[]));
        traffic.flawless("The same, with `--force --grace-period=0`", || {
            delete_each(&["--force", "--grace-period=0"]);
        });

        for pod in node.pod_names(US) {
            let (id, start) = (container_id(&node, &pod), Instant::now());
            let counts = traffic.phase("A replica's process gets SIGKILL", || {
                tasks(&["kill", "--signal=SIGKILL", &id]);
                until("the container is back", || {
                    let pod = node.get(kind::POD, US, &pod).unwrap();
                    container(&pod)["restartCount"] == 1 && container(&pod)["ready"] == true
                });
            });
            assert!(counts.wrong.is_empty(), "{counts:#?}");
            if let Some((last, _)) = counts.failed.last() {
                println!("The last failure came {:.1?} after SIGKILL.", *last - start);
                assert!(*last - start < ENDPOINT_LAG, "{counts:#?}");
            }
        }
        traffic.flawless("After that, until reconciling resumes", || node.await_reconcile(US));
    });
    assert_eq!(node.generated_secret(), secret);
}

fn container_id(node: &Node, pod: &str) -> String {
    let pod = node.get(kind::POD, US, pod).unwrap();
    text(container(&pod), "/containerID").strip_prefix("containerd://").unwrap().into()
}

/// Runs `ctr tasks`, which acts on the containers' processes without the kubelet.
fn tasks(args: &[&str]) -> String {
    program("ctr", &[&["--namespace=k8s.io", "tasks"], args].concat(), "").ok()
}

#[test]
fn a_split_release_guards_and_registers_with_separate_rights() {
    let node = Node::hub();
    node.install(&[]);
    Traffic::during(&node, |traffic| {
        traffic.flawless("`helm upgrade --set split=true`", || {
            let old = node.pod_names(US);
            node.upgrade(&["--set=split=true"]).ok();
            node.await_replacement(&old);
        });
    });

    // The webhook recognises the reconciler, although the two run as different accounts.
    let secret = node.register();
    let mut edited = secret.clone();
    edited["stringData"] = json!({"server": "https://elsewhere.example:6443"});
    let reply = node.replace(&edited);
    assert!(reply.message().contains("[generated-edit]"), "{reply:?}");

    node.await_reconcile(RECONCILER);
    let leader = node.leader("clusterwarden-webhook", US);
    until("the self-test passes", || node.metrics(&leader).contains("clusterwarden_enforcing 1"));
    for pod in [node.pod_names(US), node.pod_names(RECONCILER)].concat() {
        let log = node.kubectl(&["logs", &pod], "").ok();
        assert!(log.contains("started") && !log.to_lowercase().contains("forbidden"), "{log}");
    }

    let tokens = node.tokens();
    Traffic::during(&node, |traffic| {
        traffic.flawless("`helm upgrade --set split=false`", || {
            let old = node.pod_names(US);
            node.upgrade(&["--set=split=false"]).ok();
            node.await_replacement(&old);
        });
    });
    node.await_reconcile(US);
    assert_eq!((node.generated_secret(), node.tokens()), (secret, tokens));
}

#[test]
fn a_roll_out_on_the_host_network_ends_when_every_node_is_full() {
    let node = Node::hub();
    node.kubectl(&["label", "namespace", US, "pod-security.kubernetes.io/enforce-"], "").ok();
    node.install(&["--set=hostNetwork=true,webhookPort=9443,replicas=1"]);
    node.roll_out();
    let pod = &node.pods(US)[0];
    assert_eq!(pod["status"]["podIP"], pod["status"]["hostIP"]);
    node.register();
}
