//! Admission goes on while Pods come and go.

use std::time::{Duration, Instant};

use lab::{kind, until};

use crate::node::{Node, US, container, program, text};
use crate::traffic::{Counts, Traffic};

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
            let lag = failed_for(&counts, start);
            assert!(counts.wrong.is_empty() && lag < ENDPOINT_LAG, "{counts:#?}");
        }
        traffic.flawless("After that, until reconciling resumes", || node.await_reconcile(US));
    });
    assert_eq!(node.generated_secret(), secret);
}

#[test]
fn a_frozen_replica_leaves_the_service_and_is_restarted() {
    let node = Node::hub();
    node.install(&[]);
    Traffic::during(&node, |traffic| {
        traffic.flawless("Before the freeze", || ());
        let pod = node.pod_names(US).into_iter().max_by_key(|pod| reviews(&node, pod)).unwrap();
        let start = Instant::now();
        let counts = traffic.phase("The busier replica gets SIGSTOP", || {
            tasks(&["kill", "--signal=SIGSTOP", &container_id(&node, &pod)]);
            node.kubectl(&["wait", "pod", &pod, "--for=condition=Ready=false"], "").ok();
            let restarted = "--for=jsonpath={.status.containerStatuses[0].restartCount}=1";
            node.kubectl(&["wait", "pod", &pod, restarted, "--timeout=2m"], "").ok();
            node.await_replacement(&[]);
        });
        // Each connection that was open to it costs one write, whenever it is next used.
        failed_for(&counts, start);
        assert!(counts.wrong.is_empty() && counts.failed.len() * 10 < counts.right, "{counts:#?}");
    });
    let events = node.list(kind::EVENT, US);
    assert!(events.iter().any(|it| text(it, "/message").contains("failed liveness probe")));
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

/// How long after a signal the last write failed.
fn failed_for(counts: &Counts, signalled: Instant) -> Duration {
    let lag = counts.failed.last().map_or(Duration::ZERO, |(last, _)| *last - signalled);
    println!("Writes failed for {lag:.1?} after the signal.");
    lag
}

fn reviews(node: &Node, pod: &str) -> u64 {
    let metrics = node.metrics(pod);
    let series = metrics.lines().filter(|line| line.starts_with("clusterwarden_admissions_total"));
    series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

fn container_id(node: &Node, pod: &str) -> String {
    let pod = node.get(kind::POD, US, pod).unwrap();
    text(container(&pod), "/containerID").strip_prefix("containerd://").unwrap().into()
}

/// Runs `ctr tasks`, which acts on the containers' processes without the kubelet.
fn tasks(args: &[&str]) -> String {
    program("ctr", &[&["--namespace=k8s.io", "tasks"], args].concat(), "").ok()
}
