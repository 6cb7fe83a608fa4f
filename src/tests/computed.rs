//! Defaults that depend on the Secret.

use super::support::*;
use crate::cluster::{RawSecret, field};
use crate::policy::{Policy, defaults};

fn mutated(secret: &RawSecret, policy: &Policy) -> RawSecret {
    let mut secret = secret.clone();
    defaults::apply(&mut secret, None, policy, None);
    secret
}

#[test]
fn a_default_is_added_only_where_it_is_absent_and_has_a_usable_value() {
    for (expression, expected) in [
        ("cluster.url.host.split('.')[0]", Some("alpha")),
        ("cluster.labels.?tier", Some("standard")),
        ("cluster.labels.?absent", None),
        ("cluster.labels.absent", None),
        ("cluster.project", None),
        ("cluster.server", None),
    ] {
        let policy = policy(&format!(
            r#"labels: {{defaults: {{tier: standard}}, computed: {{site: "{expression}"}}}}"#
        ));
        let once = mutated(&secret(), &policy);
        assert_eq!(once.labels.get("site").map(String::as_str), expected, "{expression}");
        assert_eq!(once.data, secret().data);
        assert_eq!(mutated(&once, &policy), once);
        assert_eq!(mutated(&secret().labelled("site", "own"), &policy).labels["site"], "own");
    }
}

#[test]
fn the_rules_see_a_computed_default() {
    let policy = policy("labels: {required: {team: []}, computed: {team: cluster.project}}");
    assert_eq!(create(&secret(), &policy), ["deny label-required"]);
    assert_eq!(
        create(&secret().with(field::PROJECT, "shop").with(field::NAMESPACES, "shop"), &policy),
        NOTHING
    );
}

#[test]
fn a_default_that_could_differ_between_two_applies_is_refused() {
    for (computed, expected) in [
        ("a: requester.username", "requester"),
        ("a: string(now)", "now"),
        ("a: previous.name", "previous"),
        ("a: cluster.name, b: cluster.labels.a", "can hold a computed default"),
        ("a: string(size(cluster.labels))", "can hold a computed default"),
        ("clusterwarden.io/record: cluster.name", "sets this itself"),
    ] {
        let file = format!("spec: {{labels: {{computed: {{{computed}}}}}}}");
        let error = Policy::parse(file.as_bytes()).unwrap_err().to_string();
        assert!(error.contains("spec.labels.computed.") && error.contains(expected), "{error}");
    }
}
