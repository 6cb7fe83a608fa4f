//! The webhook and the reconciler as two Deployments.

use std::collections::BTreeSet;

use lab::until;
use serde_json::json;

use crate::node::{Node, US, program, text};
use crate::traffic::Traffic;

const RECONCILER: &str = "clusterwarden-reconciler";

/// Notes who connects to the workload cluster, before a Service address is rewritten to the same.
const NOTE_CALLERS: &str = "table ip workload {
    set callers { type ipv4_addr; flags dynamic; }
    chain note {
        type filter hook prerouting priority raw;
        ip daddr 198.18.0.1 tcp dport 6443 iifname pods add @callers { ip saddr }
    }
}
";

#[test]
fn a_split_release_guards_and_registers_and_only_its_reconciler_dials() {
    let node = Node::hub();
    node.install(&[]);
    set_split(&node, true);
    program("nft", &["--file", "-"], NOTE_CALLERS).ok();

    // The webhook recognises the reconciler, although the two run as different accounts.
    let secret = node.register();
    let mut edited = secret.clone();
    edited["stringData"] = json!({"server": "https://elsewhere.example:6443"});
    let reply = node.replace(&edited);
    assert!(reply.message().contains("[generated-edit]"), "{reply:?}");
    node.await_reconcile(RECONCILER);

    // A new leader would probe every Secret at once.
    node.roll_out();
    until("the self-test passes", || {
        node.metrics(&node.leader("clusterwarden-webhook", US))
            .contains("clusterwarden_enforcing 1")
    });
    let reconcilers = node.pods(RECONCILER);
    let reconcilers = reconcilers.iter().map(|pod| text(pod, "/status/podIP").into()).collect();
    let callers = callers();
    assert!(!callers.is_empty() && callers.is_subset(&reconcilers), "{callers:?} {reconcilers:?}");
    for pod in [node.pod_names(US), node.pod_names(RECONCILER)].concat() {
        let log = node.kubectl(&["logs", &pod], "").ok();
        assert!(log.contains("started") && !log.to_lowercase().contains("forbidden"), "{log}");
    }

    let tokens = node.tokens();
    set_split(&node, false);
    node.await_reconcile(US);
    assert_eq!((node.generated_secret(), node.tokens()), (secret, tokens));
}

#[track_caller]
fn set_split(node: &Node, split: bool) {
    Traffic::during(node, |traffic| {
        traffic.flawless(&format!("`helm upgrade --set split={split}`"), || {
            let old = node.pod_names(US);
            node.upgrade(&[&format!("--set=split={split}")]).ok();
            node.await_replacement(&old);
        });
    });
}

fn callers() -> BTreeSet<String> {
    let listing = program("nft", &["--json", "list set ip workload callers"], "").ok();
    let addresses = lab::yaml(&listing)["nftables"][1]["set"]["elem"].take();
    serde_json::from_value(addresses).unwrap_or_default()
}
