//! `baseline` against what Argo CD does with each Secret in `tests/fixtures/argocd.json`.

use serde::Deserialize;

use super::fixtures::fill;
use super::support::*;
use crate::cluster::{Metadata, RawSecret, pem};
use crate::policy::{Finding, Policy, report_unlabelled};

/// Cases that go wrong and get no finding, because only a connection could tell.
const UNDETECTABLE: &[(&str, &str)] = &[
    ("tls-wrong-ca", "the certificate is sound; only the server shows who signed its own"),
    ("tls-wrong-servername", "only the server shows which names its certificate has"),
    ("auth-cert-and-bad-token", "only the server knows which tokens it accepts"),
];

#[derive(Deserialize)]
struct Case {
    id: String,
    argo: String,
    data: Metadata,
    labels: Option<Metadata>,
    #[serde(default)]
    annotations: Metadata,
    peer: Option<Metadata>,
}

fn holding(data: &Metadata) -> RawSecret {
    let pem = String::from_utf8(pem::decode_base64(fill("${CA}")).unwrap()).unwrap();
    let value = |text: &str| {
        let text = text.replace("${SERVER}", "https://alpha.example:6443");
        fill(&text.replace("${CA_PEM}", &pem).replace("_B64}", "}")).into_bytes().into()
    };
    RawSecret { data: data.iter().map(|(k, text)| (k.clone(), value(text))).collect(), ..secret() }
}

fn judge(case: &Case) -> Vec<Finding> {
    let mut secret = RawSecret { annotations: case.annotations.clone(), ..holding(&case.data) };
    secret.labels = case.labels.clone().unwrap_or(secret.labels);
    let peers = Vec::from_iter(case.peer.iter().map(|data| holding(data).named("argocd", "peer")));
    let facts = beside(&secret, &peers);
    if secret.is_cluster() {
        admit(&secret, None, &Policy::default(), &facts)
    } else {
        report_unlabelled(&secret.into(), &Policy::default(), &facts)
    }
}

fn judged(wanted: impl Fn(&str) -> bool) -> Vec<(String, Vec<Finding>)> {
    let cases: Vec<Case> =
        serde_json::from_str(include_str!("../../tests/fixtures/argocd.json")).unwrap();
    let cases = cases.iter().filter(|case| wanted(&case.argo));
    let judged: Vec<_> = cases.map(|case| (case.id.clone(), judge(case))).collect();
    assert!(judged.len() > 10);
    judged
}

#[test]
fn what_breaks_other_clusters_is_denied() {
    for (id, mut findings) in judged(|outcome| outcome == "breaks-others") {
        findings.retain(Finding::denies);
        let expected = match &*id {
            "name-in-cluster" => "deny name-reserved",
            "dup-server" => "deny duplicate-server",
            "dup-name" => "deny duplicate-name",
            _ => "deny config-syntax",
        };
        assert_eq!(verdicts(&findings), [expected], "{id}");
    }
}

#[test]
fn what_works_is_admitted_unless_ambiguous() {
    for (id, findings) in judged(|outcome| outcome == "works") {
        let denial = findings.iter().find(|f| f.denies() && f.rule != "config-ambiguous");
        assert_eq!(denial, None, "{id}");
    }
}

#[test]
fn everything_else_gets_a_finding_unless_only_a_connection_could_tell() {
    let judged = judged(|outcome| !["works", "breaks-others"].contains(&outcome));
    let missed = judged.iter().filter(|(_, findings)| findings.is_empty()).map(|(id, _)| &**id);
    assert_eq!(Vec::from_iter(missed), Vec::from_iter(UNDETECTABLE.iter().map(|(id, _)| *id)));
}
