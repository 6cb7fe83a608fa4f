//! A policy that does not load never becomes an outage.

use lab::{Output, kind, until};
use serde_json::json;

use crate::node::{Node, US, cluster_secret, container, custom_rule, text};
use crate::traffic::Traffic;

const LAST_GOOD: &str = "clusterwarden-last-good-policy";
const DENIAL: &str = "clusterwarden cannot load this policy";
const GOOD: &str = "cluster.name != 'banned'";
const MISSPELLED: &str = "cluster.nmae != 'banned'";
const COMPLAINT: &str = "there is no field nmae; did you mean name?";

#[test]
fn a_bad_policy_is_refused_and_one_that_gets_in_is_not_used() {
    let node = Node::hub();
    node.install(&[&custom_rule(GOOD)]);
    let stored = || node.get(kind::CONFIG_MAP, US, US).unwrap();
    let (good, pods) = (stored(), node.pod_names(US));

    let refused = |output: Output, by: &str| {
        let explained = output.stderr.contains(by) && output.stderr.contains(COMPLAINT);
        assert!(output.code != 0 && explained, "{output:?}");
    };
    refused(node.upgrade(&[&custom_rule(MISSPELLED)]), "pre-upgrade");
    refused(node.upgrade(&[&custom_rule(MISSPELLED), "--set=preflight=never"]), DENIAL);

    let policy = text(&good, "/data/policy.yaml").replace("cluster.name", "cluster.nmae");
    let bad = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": US, "annotations": good["metadata"]["annotations"]},
        "data": {"policy.yaml": policy},
    });
    let apply = |flags: &[&str]| {
        node.kubectl(&[&["apply", "--filename=-"], flags].concat(), &bad.to_string())
    };
    refused(apply(&[]), DENIAL);
    assert_eq!((stored(), node.pod_names(US)), (good, pods));

    until("the good policy is saved", || node.get(kind::CONFIG_MAP, US, LAST_GOOD).is_some());
    apply(&["--as=on-call", "--as-group=clusterwarden:break-glass", "--as-group=system:masters"])
        .ok();
    Traffic::during(&node, |traffic| {
        traffic.flawless("A roll-out with a policy that does not load", || node.roll_out());
    });
    assert_last_good_is_enforced(&node);
    until("an Event says so", || {
        let events = node.list(kind::EVENT, US);
        events.iter().any(|it| it["reason"] == "PolicyRejected" && it["type"] == "Warning")
    });

    node.delete(kind::CONFIG_MAP, US, US).ok();
    Traffic::during(&node, |traffic| {
        traffic.flawless("A roll-out with the policy's ConfigMap deleted", || node.roll_out());
    });
    assert_last_good_is_enforced(&node);

    // With nothing saved, a new Pod does not start, and so cannot enforce a looser policy.
    node.kubectl(&["scale", "deployment", US, "--replicas=0"], "").ok();
    until("every Pod is gone", || node.pods(US).is_empty());
    node.delete(kind::CONFIG_MAP, US, LAST_GOOD).ok();
    node.kubectl(&["scale", "deployment", US, "--replicas=1"], "").ok();
    until("the Pod gives up", || {
        node.pods(US).iter().any(|pod| container(pod)["lastState"]["terminated"]["exitCode"] == 2)
    });

    // The policy can be mended during that outage.
    node.upgrade(&[&custom_rule("cluster.name != 'other'")]).ok();
    node.await_denial("custom/mine", &cluster_secret("other"));
}

#[track_caller]
fn assert_last_good_is_enforced(node: &Node) {
    let reply = node.dry_run(&cluster_secret("banned"));
    assert!(reply.message().contains("[custom/mine]"), "{reply:?}");
    for pod in node.pod_names(US) {
        let metrics = node.metrics(&pod);
        assert!(metrics.contains(r#"clusterwarden_config_valid{file="policy"} 0"#), "{metrics}");
    }
}
