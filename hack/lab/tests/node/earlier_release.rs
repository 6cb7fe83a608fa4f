//! Upgrading from the release that `hack/node --upgrade` builds from Git.

use crate::node::{IMAGE, Node, US, broken_secret, container};
use crate::traffic::Traffic;

#[test]
fn an_upgrade_rewrites_no_secret_and_mints_no_token() {
    let node = Node::hub();
    let earlier = "--set=image.repository=node.test/earlier,image.tag=latest";
    node.helm(&["install", US, "earlier-chart", earlier, "--wait"]).ok();
    node.await_denial("config-syntax", &broken_secret());
    let (secret, tokens) = (node.register(), node.tokens());
    assert_eq!(tokens.len(), 1);
    let image = || container(&node.pods(US)[0])["imageID"].clone();
    let (old, old_image) = (node.pod_names(US), image());

    Traffic::during(&node, |traffic| {
        traffic.flawless("`helm upgrade` from the earlier release", || {
            node.upgrade(&[IMAGE]).ok();
            node.await_replacement(&old);
            node.await_reconcile(US);
        });
    });
    assert_ne!(image(), old_image);
    // The comparison includes the resourceVersion.
    assert_eq!((node.generated_secret(), node.tokens()), (secret, tokens));
}
