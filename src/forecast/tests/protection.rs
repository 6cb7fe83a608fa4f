use jiff::Timestamp;

use super::*;
use crate::cluster::Requester;
use crate::policy::{Action, Facts, Finding, Policy, evaluate, evaluate_deletion, is_protected};

const DENIED: [(&str, Action); 1] = [("protected", Action::Deny)];
const WARNED: [(&str, Action); 1] = [("apps-affected", Action::Warn)];
const BY_TIER: &str = "protected: {selectors: [{matchLabels: {tier: gold}}]}";

fn policy(spec: &str) -> Policy {
    Policy::parse(format!("spec: {{{spec}}}").as_bytes()).unwrap()
}

fn guarded() -> RawSecret {
    annotated(alpha(), keys::PROTECTED, "true")
}

fn blind() -> Facts {
    Facts::at(Timestamp::UNIX_EPOCH)
}

fn seeing(before: &RawSecret, after: Option<&RawSecret>) -> Facts {
    let argo_apps = addons(&set(PROD, "{{name}}"), &["alpha"]);
    Facts { impact: Some(argo_apps.forecast(before, after, &[])), ..blind() }
}

fn judge(before: &RawSecret, after: &RawSecret, spec: &str, facts: &Facts) -> Vec<Finding> {
    evaluate(&after.clone().into(), Some(&before.clone().into()), &policy(spec), facts)
}

fn update(before: &RawSecret, after: &RawSecret, spec: &str) -> Vec<Finding> {
    judge(before, after, spec, &seeing(before, Some(after)))
}

fn rules(findings: &[Finding]) -> Vec<(&str, Action)> {
    findings.iter().map(|finding| (&*finding.rule, finding.action)).collect()
}

#[test]
fn a_loss_warns_and_on_a_protected_secret_is_denied() {
    let unselected = unlabelled(alpha(), "env");
    assert_eq!(rules(&update(&alpha(), &unselected, "")), WARNED);
    assert_eq!(judge(&alpha(), &unselected, "", &blind()), []);
    let strict = update(&alpha(), &unselected, "rules: {apps-affected: deny}");
    assert_eq!(rules(&strict), [("apps-affected", Action::Deny)]);

    let findings = update(&guarded(), &unlabelled(guarded(), "env"), "");
    assert_eq!(rules(&findings), [DENIED, WARNED].concat());
    assert_eq!(findings[0].field, "metadata.labels[env]");
    assert!(findings[0].message.contains("removing label env deletes 1 Application"));
    assert!(findings[0].fix.contains("clusterwarden.io/protected=false"));
}

#[test]
fn nobody_may_rename_or_retarget_even_an_idle_cluster() {
    let requester = Some(Requester { is_us: true, ..Requester::default() });
    let facts = Facts { requester, impact: Some(Impact::default()), ..blind() };
    for (path, value) in [(field::NAME, "omega"), (field::SERVER, "https://beta.example.test")] {
        let findings = judge(&guarded(), &with(guarded(), path, value), "", &facts);
        assert_eq!((rules(&findings), &*findings[0].field), (DENIED.to_vec(), path));
    }
}

#[test]
fn harmless_updates_pass() {
    let rotated = with(guarded(), field::CONFIG, r#"{"bearerToken": "second"}"#);
    for after in [guarded(), rotated, labelled(guarded(), "tier", "gold")] {
        assert_eq!(update(&guarded(), &after, ""), []);
        assert_eq!(judge(&guarded(), &after, "", &blind()), []);
    }
}

#[test]
fn what_might_lose_applications_is_denied() {
    let before = labelled(guarded(), "colour", "red");
    for after in [guarded(), labelled(guarded(), "colour", "blue")] {
        assert_eq!(update(&before, &after, ""), []);
        assert_eq!(rules(&judge(&before, &after, "", &blind())), DENIED);

        let unclear = addons(&set(PROD, "{{.name}}{{ len .metadata.labels }}"), &["alpha3"]);
        let facts = Facts { impact: Some(unclear.forecast(&before, Some(&after), &[])), ..blind() };
        assert_eq!(rules(&judge(&before, &after, "", &facts)), [DENIED, WARNED].concat());
    }
}

#[test]
fn lifting_protection_is_a_write_of_its_own() {
    let lifted = annotated(alpha(), keys::PROTECTED, "false");
    let unselected = unlabelled(lifted.clone(), "env");
    assert_eq!(rules(&update(&guarded(), &unselected, "")), [DENIED, WARNED].concat());
    assert_eq!(rules(&update(&guarded(), &annotated(alpha(), keys::PROTECTED, ""), "")), DENIED);
    assert_eq!(update(&guarded(), &lifted, ""), []);
    assert_eq!(rules(&update(&lifted, &unselected, "")), WARNED);
}

#[test]
fn a_selector_protects_and_cannot_be_escaped() {
    let lift = |secret| annotated(secret, keys::PROTECTED, "false");
    let gold = labelled(alpha(), "tier", "gold");
    let protected =
        [&gold, &alpha(), &lift(gold.clone())].map(|s| is_protected(s, &policy(BY_TIER)));
    assert_eq!(protected, [true, false, false]);

    assert_eq!(rules(&update(&gold, &alpha(), BY_TIER)), DENIED);
    assert_eq!(rules(&update(&gold, &lift(alpha()), BY_TIER)), DENIED);
    assert_eq!(update(&gold, &lift(gold.clone()), BY_TIER), []);
    assert_eq!(update(&lift(gold), &lift(alpha()), BY_TIER), []);
}

#[test]
fn a_deletion_is_judged_by_these_two_rules_alone() {
    let delete =
        |secret: RawSecret, spec, facts| evaluate_deletion(&secret.into(), &policy(spec), facts);
    let (facts, blind) = (seeing(&alpha(), None), blind());
    assert_eq!(rules(&delete(with(alpha(), field::CONFIG, "{"), "", &facts)), WARNED);
    assert_eq!(rules(&delete(guarded(), "", &facts)), [DENIED, WARNED].concat());
    assert_eq!(rules(&delete(guarded(), "", &blind)), DENIED);

    let exempt = "exemptions: [{rules: [protected], secrets: [argocd/alpha], reason: teardown}]";
    assert_eq!(delete(guarded(), exempt, &blind), []);
    let terminating = Facts { namespace_terminating: true, ..blind.clone() };
    for findings in [delete(guarded(), "mode: warn", &blind), delete(guarded(), "", &terminating)] {
        assert_eq!(rules(&findings), [("protected", Action::Warn)]);
    }
}

#[test]
fn a_slip_in_asking_for_protection_is_not_silent() {
    assert!(is_protected(&annotated(alpha(), keys::PROTECTED, "yes"), &policy("")));
    let findings = update(&alpha(), &labelled(alpha(), keys::PROTECTED, "true"), "");
    assert_eq!(rules(&findings), [("protected", Action::Warn)]);
}

#[test]
fn dropping_the_lift_restores_the_policys_protection() {
    let mut next = labelled(alpha(), "tier", "gold");
    let lifted = annotated(next.clone(), keys::PROTECTED, "false");
    crate::policy::defaults::apply(&mut next, Some(&lifted), &policy(BY_TIER), None);
    assert!(is_protected(&next, &policy(BY_TIER)));
}
