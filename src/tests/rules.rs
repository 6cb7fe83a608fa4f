//! Every rule, with a Secret that passes it and one that fails it.

use super::fixtures::{self, Fixture};
use super::support::*;
use crate::cluster::config::UNSEEN;
use crate::cluster::record::{Owned, Record, SourceRef};
use crate::cluster::{ClusterSecret, RawSecret, field, keys};
use crate::policy::{Facts, Finding, Policy, evaluate, report_unlabelled, rules};

/// These need an earlier Secret, a template, a live hub or a Secret that no API server stores, and
/// so have a test in place of files.
const TESTED_IN_CODE: &[&str] = &[
    "not-checked",
    "metadata-invalid",
    "credential-removed",
    "project-unknown",
    "generated-edit",
    "apps-affected",
    "protected",
];

fn policy_of(fixture: &Fixture) -> Policy {
    let file = fixture.policy.as_ref().map(|path| std::fs::read(path).unwrap());
    Policy::parse(&file.unwrap_or_default()).unwrap()
}

fn judge(fixture: &Fixture) -> Vec<Finding> {
    let policy = policy_of(fixture);
    let secret = RawSecret::from(fixture.secret.clone());
    let neighbours: Vec<_> = fixture.neighbours.iter().cloned().map(RawSecret::from).collect();
    admit(&secret, None, &policy, &beside(&secret, &neighbours))
}

#[test]
fn each_fixture_gets_exactly_the_findings_it_lists() {
    let mut wrong = Vec::new();
    for fixture in fixtures::all() {
        let findings = judge(&fixture);
        let as_listed = findings.len() == fixture.expected.len()
            && findings.iter().zip(&fixture.expected).all(|(found, expected)| {
                found.action.as_str() == expected.action
                    && found.rule == expected.rule
                    && found.message.contains(&expected.says)
            });
        if !as_listed || fixture.fails() != findings.iter().any(|f| f.rule == fixture.rule) {
            wrong.push(format!("{}: {findings:?}", fixture.name));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_rule_has_a_passing_and_a_failing_fixture() {
    let fixtures = fixtures::all();
    for rule in rules::ALL.iter().filter(|rule| !TESTED_IN_CODE.contains(&rule.id)) {
        for fails in [false, true] {
            let exists = fixtures.iter().any(|f| f.rule == rule.id && f.fails() == fails);
            assert!(exists, "{} needs a fixture with fails = {fails}", rule.id);
        }
    }
}

#[test]
fn a_stored_fixture_can_always_be_labelled() {
    for fixture in fixtures::all() {
        let policy = policy_of(&fixture);
        let old = RawSecret::from(fixture.secret);
        let neighbours: Vec<_> = fixture.neighbours.into_iter().map(RawSecret::from).collect();
        let new = old.clone().labelled("touched", "yes");
        let findings = admit(&new, Some(&old), &policy, &beside(&new, &neighbours));
        assert_eq!(findings.iter().find(|found| found.denies()), None, "{}", fixture.name);
    }
}

#[test]
fn not_checked_reports_a_hidden_value_and_the_rest_is_checked() {
    let check = |config: &str| {
        let template = ClusterSecret::from_template(configured(&config.replace('?', UNSEEN)));
        verdicts(&evaluate(&template, None, &Policy::default(), &now()))
    };
    assert_eq!(check(r#"{"bearerToken": "t"}"#), NOTHING);
    assert_eq!(check("?"), ["warn not-checked"]);
    assert_eq!(
        check(r#"{"bearerToken": "?", "proxyUrl": "proxy"}"#),
        ["deny proxy-invalid", "warn not-checked"]
    );
}

#[test]
fn metadata_invalid_follows_the_api_server() {
    let check = |secret: RawSecret| create(&secret, &policy("version: 2"));
    for (key, value) in [("a/b/c", "x"), ("Example.com/a", "x"), ("a", "two words"), ("a", "-x")] {
        assert_eq!(
            check(secret().labelled(key, value)),
            ["deny metadata-invalid"],
            "{key} {value}"
        );
    }
    assert_eq!(check(secret().labelled("a", &"x".repeat(64))), ["deny metadata-invalid"]);
    assert_eq!(check(secret().annotated("a b", "x")), ["deny metadata-invalid"]);
    assert_eq!(check(secret().named("argocd", "Prod_1")), ["deny metadata-invalid"]);
    assert_eq!(
        check(secret().labelled("example.com/A_b", "").annotated("Example.com/a", "b c")),
        NOTHING
    );
}

#[test]
fn a_check_that_an_old_rule_gained_denies_only_under_its_version() {
    let aws = |fields: &str| configured(&format!(r#"{{"awsAuthConfig": {{{fields}}}}}"#));
    let plugin = |args: &str| {
        configured(&format!(
            r#"{{"execProviderConfig": {{"command": "argocd-k8s-auth", "args": [{args}],
                "apiVersion": "client.authentication.k8s.io/v1beta1"}}}}"#
        ))
    };
    for secret in [
        aws(r#""clusterName": "arn:aws:eks:us-east-2:123456789012:cluster/a""#),
        aws(r#""clusterName": "a", "roleARN": "deployer""#),
        plugin(r#""aws", "--cluster-name", "a", "--region=us-east-2""#),
        plugin(r#""aws", "--cluster-name", "a", "--role-arn", "deployer""#),
    ] {
        assert_eq!(create(&secret, &policy("version: 2")), ["deny auth-invalid"]);
        for earlier in ["", "profile: restricted", "rules: {auth-invalid: deny}"] {
            assert!(create(&secret, &policy(earlier)).contains(&"warn auth-invalid".into()));
        }
    }
    let role = r#""--role-arn", "arn:aws:iam::123456789012:role/a""#;
    let sound = plugin(&format!(r#""aws", "--cluster-name=a", {role}, "--profile", "p""#));
    assert_eq!(create(&sound, &policy("version: 2")), NOTHING);
}

#[test]
fn credential_removed_allows_only_replacing() {
    let after = |config| update(&secret(), &configured(config), &Policy::default());
    assert_eq!(after(r#"{"username": "u", "password": "p"}"#), NOTHING);
    assert_eq!(after("{}"), ["deny credential-removed", "warn credential-missing"]);
}

#[test]
fn project_unknown_needs_a_live_hub() {
    let secret = secret().with(field::PROJECT, "shop").with(field::NAMESPACES, "shop");
    let check = |project_exists| {
        verdicts(&admit(&secret, None, &Policy::default(), &Facts { project_exists, ..now() }))
    };
    assert_eq!(check(None), NOTHING);
    assert_eq!(check(Some(true)), NOTHING);
    assert_eq!(check(Some(false)), ["warn project-unknown"]);
}

fn generated() -> RawSecret {
    let data = ["server".into(), "config".into()].into();
    let record = Record {
        source: SourceRef { name: "alpha".into(), ..SourceRef::default() },
        owns: Owned { data, labels: ["env".into()].into(), ..Owned::default() },
        ..Record::default()
    };
    secret()
        .labelled("env", "prod")
        .annotated(keys::MANAGED_BY, keys::MANAGED_BY_US)
        .annotated(keys::REGISTRATION, "team/alpha")
        .annotated(keys::RECORD, &record.to_annotation())
}

#[test]
fn generated_edit_guards_only_the_meaning_of_what_we_set() {
    let after = |new: RawSecret| update(&generated(), &new, &Policy::default());
    let rewritten = r#"{"bearerToken":"t","tlsClientConfig":{"insecure":false}}"#;
    let relabelled = || generated().labelled("env", "dev");
    assert_eq!(after(generated().with(field::CONFIG, rewritten).labelled("team", "a")), NOTHING);
    assert_eq!(after(relabelled().annotated(keys::PAUSED, "true")), NOTHING);
    assert_eq!(after(relabelled()), ["deny generated-edit"]);
}

#[test]
fn only_the_reconciler_marks_an_existing_secret_as_generated() {
    let mut facts = by("alice", &[]);
    let check =
        |facts: &Facts| verdicts(&admit(&generated(), Some(&secret()), &Policy::default(), facts));
    assert_eq!(check(&facts), ["deny managed-by"]);
    facts.requester.as_mut().unwrap().is_us = true;
    assert_eq!(check(&facts), NOTHING);
}

#[test]
fn a_config_as_large_as_a_secret_can_be_gets_one_finding_for_each_mistake() {
    let findings = |config: String| create(&secret().with(field::CONFIG, config), &policy(""));
    let repeated = [r#""username":"u","#.repeat(30_000), r#""password":"p","#.repeat(30_000)];
    let repeated = format!(r#"{{{}"proxyUrl":""}}"#, repeated.concat());
    assert_eq!(findings(repeated), ["deny config-ambiguous"; 2]);
    let nested = |n| format!(r#"{{"bearerToken":"t","x":{}{}}}"#, "[".repeat(n), "]".repeat(n));
    assert_eq!(findings(nested(9_999)), ["warn field-unknown"]);
    assert_eq!(findings(nested(10_000)), ["deny config-syntax"]);
    assert_eq!(findings(nested(500_000)), ["deny config-syntax"]);
}

#[test]
fn a_name_that_is_not_utf8_is_denied() {
    let secret = secret().with(field::NAME, *b"caf\xe9");
    assert_eq!(create(&secret, &Policy::default()), ["deny name-invalid"]);
}

#[test]
fn a_secret_without_the_type_label_is_reported_if_meant_as_a_cluster() {
    let bare = || RawSecret { labels: [].into(), ..secret() };
    let check = |s: RawSecret| verdicts(&report_unlabelled(&s.into(), &Policy::default(), &now()));
    assert_eq!(check(bare()), ["warn label-required"]);
    assert_eq!(check(bare().annotated(keys::TYPE, "cluster")), ["deny label-required"]);
    assert_eq!(check(bare().labelled(keys::TYPE, "repository")), NOTHING);
    assert_eq!(check(bare().with(field::CONFIG, "")), NOTHING);
}
