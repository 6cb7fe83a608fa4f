//! Guardrails add up: none loosens another, and none is escaped by the update that it would deny.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::support::*;
use crate::cluster::{ClusterSecret, RawSecret, field};
use crate::config::Mode;
use crate::policy::{
    Finding, Guardrail, MAX_GUARDRAILS, Policy, evaluate_deletion, evaluate_stored,
};

fn document(name: &str, fields: &str) -> String {
    format!("kind: Guardrail\nmetadata: {{name: {name}}}\nspec: {{{fields}}}\n")
}

fn guardrail(name: &str, fields: &str) -> Arc<Guardrail> {
    Policy::parse(document(name, fields).as_bytes()).unwrap().guardrails[0].clone()
}

/// The Policy with these fields, and a Guardrail `g` with those.
fn guarded(policy_fields: &str, guardrail_fields: &str) -> Policy {
    policy(policy_fields).with_guardrails(vec![guardrail("g", guardrail_fields)])
}

/// Each finding as `deny g:tls-insecure`, or with `would-deny` for its action.
fn shown(findings: &[Finding]) -> Vec<String> {
    let action = |it: &Finding| if it.would_deny { "would-deny" } else { it.action.as_str() };
    findings.iter().map(|it| format!("{} {}", action(it), it.qualified_rule())).collect()
}

fn judge(secret: &RawSecret, previous: Option<&RawSecret>, policy: &Policy) -> Vec<String> {
    shown(&admit(secret, previous, policy, &now()))
}

fn prod() -> RawSecret {
    secret().labelled("env", "prod")
}

const IN_RANGE: &str = "selector: {matchLabels: {env: prod}}, servers: {cidrs: [10.20.0.0/14]}";

#[test]
fn each_field_leads_to_a_finding_of_the_guardrail() {
    let insecure = configured(INSECURE);
    let cases: [(&str, &RawSecret, &[&str]); 10] = [
        ("labels: {required: {team: []}}", &secret(), &["deny g:label-required"]),
        ("annotations: {required: {owner: []}}", &secret(), &["deny g:label-required"]),
        ("servers: {allowed: ['https://*.prod']}", &secret(), &["deny g:server-not-allowed"]),
        ("custom: [{id: no, expression: 'false'}]", &secret(), &["deny g:custom/no"]),
        ("profile: restricted", &insecure, &["deny g:tls-insecure", "warn tls-insecure"]),
        ("rules: {tls-insecure: deny}", &insecure, &["deny g:tls-insecure", "warn tls-insecure"]),
        ("rules: {tls-insecure: off}", &insecure, &["warn tls-insecure"]),
        (
            "instances: ['argo*'], labels: {required: {a: []}}",
            &secret(),
            &["deny g:label-required"],
        ),
        ("instances: [other], labels: {required: {a: []}}", &secret(), &[]),
        (IN_RANGE, &secret(), &[]),
    ];
    for (fields, secret, expected) in cases {
        assert_eq!(judge(secret, None, &guarded("", fields)), expected, "{fields}");
    }
}

#[test]
fn a_guardrail_is_never_stricter_than_the_policy() {
    for (of_policy, of_guardrail, expected) in [
        ("enforce", "enforce", "deny"),
        ("enforce", "warn", "would-deny"),
        ("enforce", "audit", "would-deny"),
        ("warn", "enforce", "would-deny"),
        ("audit", "enforce", "would-deny"),
    ] {
        let policy =
            guarded(&format!("mode: {of_policy}"), &format!("mode: {of_guardrail}, {IN_RANGE}"));
        assert_eq!(judge(&prod(), None, &policy), [format!("{expected} g:server-not-allowed")]);
        let forced = policy.with_mode(Some(Mode::Enforce));
        assert_eq!(judge(&prod(), None, &forced), ["deny g:server-not-allowed"]);
    }
}

#[test]
fn only_what_the_mode_alone_spares_would_be_denied() {
    let (policy, plaintext) =
        (policy("mode: audit"), secret().with(field::SERVER, "http://a.example"));
    assert_eq!(judge(&plaintext, None, &policy), ["would-deny server-plaintext"]);
    assert_eq!(judge(&plaintext, Some(&plaintext), &policy), ["warn server-plaintext"]);
    assert_eq!(judge(&configured(INSECURE), None, &policy), ["warn tls-insecure"]);
}

#[test]
fn a_stored_violation_is_ratcheted_unless_the_update_brings_it_under_the_guardrail() {
    let policy = guarded("", IN_RANGE);
    let rotated = prod().with(field::CONFIG, r#"{"bearerToken": "new"}"#);
    assert_eq!(judge(&rotated, Some(&prod()), &policy), ["warn g:server-not-allowed"]);
    assert_eq!(judge(&prod(), Some(&secret()), &policy), ["deny g:server-not-allowed"]);
}

#[test]
fn an_exemption_reaches_only_the_findings_of_its_own_document() {
    let exempt = "exemptions: [{rules: ['*'], until: 2099-01-01, reason: moving}]";
    let plaintext = prod().with(field::SERVER, "http://a.example");
    assert_eq!(judge(&plaintext, None, &guarded(exempt, IN_RANGE)), ["deny g:server-not-allowed"]);
    let policy = guarded("", &format!("{exempt}, {IN_RANGE}"));
    let (_, judgement) = evaluate_stored(plaintext, &policy, &now());
    assert_eq!(shown(&judgement.findings), ["deny server-plaintext"]);
    let [exempted] = &judgement.exempted[..] else { panic!("{judgement:?}") };
    assert_eq!(exempted.finding.qualified_rule(), "g:server-not-allowed");
    assert_eq!(exempted.terms(), "until 2099-01-01: moving");
}

#[test]
fn a_range_holds_addresses_and_no_name_that_looks_like_one() {
    let policy = guarded("", "servers: {cidrs: [10.20.0.0/14, 'fd00::/8']}");
    for (host, is_allowed) in [
        ("10.20.0.1", true),
        ("10.23.255.255", true),
        ("[fd12::1]", true),
        ("10.24.0.0", false),
        ("10.21.evil.example", false),
        ("10.21.0.1.evil.example", false),
        ("10.020.0.1", false),
        ("[fe00::1]", false),
        ("10.20.0.1 ", false),
    ] {
        let found =
            judge(&secret().with(field::SERVER, format!("https://{host}:6443")), None, &policy);
        assert_eq!(!found.contains(&"deny g:server-not-allowed".into()), is_allowed, "{host}");
    }
}

#[test]
fn a_rule_sees_only_the_operations_that_it_names() {
    let policy = guarded(
        "",
        "custom: [{id: usual, expression: 'false'},
                  {id: keep, operations: [DELETE], expression: '\"admins\" in requester.groups'}]",
    );
    let delete = |groups| shown(&evaluate_deletion(&secret().into(), &policy, &by("a", groups)));
    assert_eq!(judge(&secret(), None, &policy), ["deny g:custom/usual"]);
    assert_eq!(delete(&[]), ["deny g:custom/keep"]);
    assert_eq!(delete(&["admins"]), NOTHING);
}

#[test]
fn a_guardrail_protects_what_it_selects() {
    let policy = guarded("", "protected: {selectors: [{matchLabels: {env: prod}}]}");
    let delete =
        |it: RawSecret| shown(&evaluate_deletion(&ClusterSecret::from(it), &policy, &now()));
    assert_eq!(delete(prod()), ["deny g:protected"]);
    assert_eq!(delete(secret()), NOTHING);
}

#[test]
fn a_message_is_computed_and_falls_back_to_the_fixed_one() {
    let message = |expression: &str| {
        let fields = format!(
            "variables: [{{name: host, expression: cluster.url.host}}],
             custom: [{{id: a, expression: 'false', message: fixed, messageExpression: '{expression}'}}]"
        );
        admit(&secret(), None, &guarded("", &fields), &now())[0].explanation()
    };
    assert_eq!(message(r#"variables.host + "!""#), "Guardrail g: alpha.example!");
    assert_eq!(message("cluster.labels.absent"), "Guardrail g: fixed");
}

#[test]
fn one_that_spends_its_budget_takes_nothing_from_another() {
    let greedy = "mode: warn, custom: [{id: greedy, expression: 'lists.range(size(cluster.labels) * 30000) != []'}]";
    let modest = guardrail("modest", "custom: [{id: named, expression: 'cluster.name != \"\"'}]");
    let policy = policy("").with_guardrails(vec![guardrail("g", greedy), modest]);
    let findings = admit(&secret(), None, &policy, &now());
    assert_eq!(shown(&findings), ["would-deny g:custom/greedy"]);
    assert!(findings[0].message.contains("could not be evaluated"), "{}", findings[0]);
}

#[test]
fn what_cannot_be_in_force_is_refused_with_its_field() {
    let rules = |count: usize, expression: &str| {
        let rules = (0..count).map(|n| format!("{{id: r{n}, expression: \"{expression}\"}}"));
        format!("custom: [{}]", Vec::from_iter(rules).join(","))
    };
    let cases = [
        ("servrs: {}".into(), "did you mean `servers`"),
        ("labels: {defaults: {a: b}}".into(), "defaults"),
        ("labels: {required: {cost: }}".into(), "spec.labels.required.cost: it has no value"),
        (
            "exemptions: [{rules: ['*'], users: }]".into(),
            "spec.exemptions[0].users: it has no value",
        ),
        ("selector: {matchLabels: {env: }}".into(), "a value is missing"),
        ("instances: []".into(), "spec.instances: name at least one"),
        ("rules: {tls-insecur: deny}".into(), "did you mean tls-insecure"),
        ("selector: {matchExpressions: [{key: a, operator: In}]}".into(), "need values"),
        ("servers: {allowed: ['https://10.20.0.0/14:6443']}".into(), "cidrs"),
        ("servers: {allowed: ['https://10.2[0-3].*']}".into(), "cidrs"),
        ("servers: {cidrs: [10.20.0.0]}".into(), "is not a range such as"),
        (rules(1, "cluster.nmae == ''"), "spec.custom[0].expression: rule r0"),
        (rules(1, "variables.host == ''"), "there is no variable host"),
        (rules(1, "lists.range(30000) != []"), "it needs more than 20000 steps"),
        (rules(51, "true"), "at most 50"),
        (rules(33, "cluster.name.matches('a')"), "over 32 regular expressions"),
        (format!("instances: [{}]", "a".repeat(70_000)), "at most 64 KiB"),
    ];
    for (fields, expected) in cases {
        let error = Policy::parse(document("g", &fields).as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{fields:.80}: {error}");
    }
    let many = (0..=MAX_GUARDRAILS).map(|n| document(&format!("g{n}"), ""));
    let error = Policy::parse(Vec::from_iter(many).join("---\n").as_bytes()).unwrap_err();
    assert!(error.to_string().contains("at most 100 Guardrails"), "{error}");
}

/// Fields that tighten, and fields that would loosen if they could reach beyond their document.
const FIELDS: [&[&str]; 8] = [
    &["mode: warn", "mode: audit", "mode: enforce"],
    &["profile: restricted", "profile: baseline"],
    &[
        "rules: {tls-insecure: off, server-plaintext: off, label-required: off}",
        "rules: {tls-insecure: deny, server-not-allowed: warn}",
    ],
    &["labels: {required: {team: []}}", "labels: {required: {env: [dev]}}"],
    &["servers: {cidrs: [10.0.0.0/8]}", "servers: {allowed: ['https://*:*', 'http://*:*']}"],
    &["exemptions: [{rules: ['*']}]", "exemptions: [{rules: ['server-*']}]"],
    &[
        "custom: [{id: a, expression: 'true'}]",
        "custom: [{id: a, expression: 'cluster.project != \"\"'}]",
    ],
    &["protected: {selectors: [{matchLabels: {env: prod}}]}", "protected: {selectors: []}"],
];

fn any_fields() -> impl Strategy<Value = String> {
    let chosen = subsequence(&FIELDS[..], 0..5);
    let chosen = chosen.prop_flat_map(|fields| Vec::from_iter(fields.into_iter().map(select)));
    chosen.prop_map(|fields| fields.join(", "))
}

fn any_secret() -> impl Strategy<Value = RawSecret> {
    let servers =
        ["https://10.0.0.1", "https://a.example", "https://b.example", "http://a.example"];
    let labels = subsequence(vec![("env", "dev"), ("env", "prod"), ("team", "shop")], 0..3);
    let config = select(&[INSECURE, r#"{"bearerToken": "t"}"#][..]);
    (select(servers.to_vec()), labels, config).prop_map(|(server, labels, config)| {
        let secret = configured(config).with(field::SERVER, server);
        labels.into_iter().fold(secret, |secret, (key, value)| secret.labelled(key, value))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn adding_a_guardrail_changes_no_finding_of_the_policy_or_of_another(
        (base, first, added) in (any_fields(), any_fields(), any_fields()),
        name in select(&["a", "z"][..]),
        new in any_secret(),
        old in prop::option::of(any_secret()),
    ) {
        let before = guarded(&base, &first);
        let after = policy(&base).with_guardrails(vec![guardrail("g", &first), guardrail(name, &added)]);
        let all = |policy: &Policy| {
            let deleted = evaluate_deletion(&new.clone().into(), policy, &now());
            [admit(&new, old.as_ref(), policy, &now()), deleted].map(|mut findings| {
                findings.retain(|it| it.guardrail.as_deref() != Some(name));
                findings
            })
        };
        prop_assert_eq!(all(&before), all(&after));
    }

    #[test]
    fn dropping_the_selected_label_lifts_no_denial(
        fields in any_fields(),
        new in any_secret(),
        old in any_secret(),
    ) {
        let policy = guarded("", &format!("selector: {{matchLabels: {{tier: gold}}}}, {fields}"));
        let old = old.labelled("tier", "gold");
        let denials = |new: &RawSecret| BTreeSet::from_iter(
            judge(new, Some(&old), &policy).into_iter().filter(|it| it.starts_with("deny")),
        );
        let kept = denials(&new.clone().labelled("tier", "gold"));
        prop_assert!(denials(&new).is_superset(&kept));
        prop_assert!(denials(&new.labelled("tier", "tin")).is_superset(&kept));
    }
}
