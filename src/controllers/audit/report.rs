//! Turns the audit's results into the bodies of reports. Pure.
//!
//! A body holds no time, so the same results always give the same bytes.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use super::results::{Audited, Results};
use crate::cluster::{Fingerprint, keys, text};
use crate::k8s::{Key, events};
use crate::policy::Finding;

/// With the two limits below, a report stays far under etcd's 1.5 MiB.
const TARGET_BYTES: usize = 256 << 10;
const MAX_RESULTS_EACH: usize = 50;
const MAX_TEXT_CHARS: usize = 500;
/// About what a result takes besides its texts.
const RESULT_BYTES: usize = 400;

/// The Secrets of one namespace, divided among its reports by a hash of their names. So a change
/// to one Secret rewrites one report.
pub fn divide(results: &Results, namespace: &str) -> Vec<Vec<Key>> {
    let secrets = results.secrets.iter().filter(|(key, _)| key.namespace == namespace);
    let size = |(_, Audited { outcome, .. }): (_, &Audited)| {
        let all = outcome.findings.iter().chain(outcome.exempted.iter().map(|it| &it.finding));
        let sizes =
            all.take(MAX_RESULTS_EACH).map(|it| RESULT_BYTES + it.message.len() + it.fix.len());
        sizes.sum::<usize>().max(RESULT_BYTES)
    };
    let count = secrets.clone().map(size).sum::<usize>().div_ceil(TARGET_BYTES).next_power_of_two();
    let mut reports = vec![Vec::new(); count];
    for (key, _) in secrets {
        let hash = usize::from_str_radix(&Fingerprint::of([&key.name]).hex(4), 16);
        reports[hash.unwrap_or_default() % count].push(key.clone());
    }
    reports
}

/// The fields `summary` and `results`, which both groups of reports share.
pub fn body(results: &Results, secrets: &[Key]) -> Value {
    let secrets = secrets.iter().filter_map(|key| Some((key, results.secrets.get(key)?)));
    let all: Vec<_> = secrets.flat_map(|(key, audited)| of_secret(key, audited)).collect();
    let count = |word: &str| all.iter().filter(|result| result["result"] == word).count();
    let summary =
        BTreeMap::from(["pass", "fail", "warn", "error", "skip"].map(|it| (it, count(it))));
    let mut body = json!({ "summary": summary });
    body["results"] = all.into();
    body
}

fn of_secret(key: &Key, Audited { uid, outcome, .. }: &Audited) -> Vec<Value> {
    let about = events::about_secret(&key.namespace, &key.name, uid);
    let mut repeats = HashMap::<_, usize>::new();
    // An id leaves out the message, which can count down days, and the result, which an exemption
    // or a mode changes.
    let mut result = |word: &str, policy: &str, rule: &str, field: &str| {
        let id = Fingerprint::of([&*key.namespace, &key.name, policy, rule, field]);
        let repeat = repeats.entry(id).and_modify(|count| *count += 1).or_default();
        json!({
            "source": keys::CONTROLLER,
            "policy": policy,
            "rule": rule,
            "result": word,
            "resources": [about],
            "properties": { "resultID": Fingerprint::of([id.hex(16), repeat.to_string()]).hex(16) },
        })
    };
    let short = |text: &str| Value::from(text::shorten(text, MAX_TEXT_CHARS));
    let active = outcome.findings.iter().map(|finding| (finding, None));
    let all = active.chain(outcome.exempted.iter().map(|it| (&it.finding, Some(it))));
    let mut results = Vec::new();
    for (finding, exempted) in all.clone().take(MAX_RESULTS_EACH) {
        let Finding { rule, field, message, fix, guardrail, would_deny, .. } = finding;
        let word = match exempted {
            Some(_) => "skip",
            None if finding.denies() || *would_deny => "fail",
            None => "warn",
        };
        let mut result =
            result(word, guardrail.as_deref().unwrap_or(keys::CONTROLLER), rule, field);
        result["message"] = short(message);
        let properties = [
            ("field", Some(short(field))),
            ("fix", Some(short(fix))),
            ("guardrail", guardrail.as_deref().map(Value::from)),
            ("wouldDeny", would_deny.then(|| "true".into())),
            ("exemptionReason", exempted.and_then(|it| it.reason.as_deref()).map(short)),
            ("exemptionUntil", exempted.and_then(|it| it.until).map(|day| day.to_string().into())),
        ];
        for (name, value) in properties.into_iter().filter_map(|(name, it)| Some((name, it?))) {
            result["properties"][name] = value;
        }
        results.push(result);
    }
    if let Some(more @ 1..) = all.count().checked_sub(MAX_RESULTS_EACH) {
        let mut rest = result("error", keys::CONTROLLER, "more-findings", "");
        rest["message"] =
            format!("and {more} more; `{} audit` lists them all", keys::PROGRAM).into();
        results.push(rest);
    } else if results.is_empty() {
        results.push(result("pass", keys::CONTROLLER, "all", ""));
    }
    results
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::super::results::Outcome;
    use super::*;
    use crate::policy::Action;

    fn fleet(clusters: usize, findings: usize, message: &str) -> Results {
        let mut results = Results::default();
        let finding = Finding::new(Action::Deny, "label-required", "metadata", message, "set it");
        let outcome =
            results.share(Outcome { findings: vec![finding; findings], ..Outcome::default() });
        for number in 0..clusters {
            let uid = "0".repeat(36);
            let audited =
                Audited { uid, outcome: outcome.clone(), event: None, expiry: None, due: None };
            results.secrets.insert(Key::new("argocd", &format!("cluster-{number}")), audited);
        }
        results
    }

    fn ids(results: &Results) -> Vec<String> {
        let bodies = divide(results, "argocd").into_iter().map(|secrets| body(results, &secrets));
        let mut ids = Vec::new();
        for body in bodies {
            assert!(body.to_string().len() < 1 << 20);
            let all = body["results"].as_array().unwrap().iter();
            ids.extend(all.map(|result| result["properties"]["resultID"].to_string()));
        }
        ids
    }

    #[test]
    fn ten_thousand_clusters_fit_and_so_do_clusters_with_endless_findings() {
        for (clusters, findings, each) in [(10_000, 0, 1), (10_000, 3, 3), (100, 500, 51)] {
            let ids = ids(&fleet(clusters, findings, &"long ".repeat(findings)));
            assert_eq!(HashSet::<_>::from_iter(ids).len(), clusters * each);
        }
    }

    #[test]
    fn an_id_outlasts_a_change_of_its_message() {
        assert_eq!(ids(&fleet(5, 2, "ends in 9 days")), ids(&fleet(5, 2, "ends in 8 days")));
    }
}
