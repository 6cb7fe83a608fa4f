//! The results of tests, for people and as JUnit XML.

use super::{CaseResult, Results, Verdict};
use crate::cli::terminal::output::{ERROR, FAINT, STRONG};
use crate::cluster::text::{count, printable};

pub fn text(results: &Results) -> String {
    let mut out = String::new();
    for case in &results.cases {
        let title = printable(&format!("{}/{}", case.test, case.name)).into_owned();
        let word = match case.result {
            Verdict::Pass => {
                out += &format!("{FAINT}PASS{FAINT:#}  {title}\n");
                out.extend(doubts(case).map(|line| format!("      {line}\n")));
                continue;
            }
            Verdict::Fail => "FAIL ",
            Verdict::Error => "ERROR",
        };
        let place = format!("{}:{}", printable(&case.file), case.line);
        out += &format!(
            "{ERROR}{word}{ERROR:#} {STRONG}{title}{STRONG:#} {FAINT}({place}){FAINT:#}\n"
        );
        out.extend(explanation(case).iter().map(|line| format!("      {line}\n")));
    }
    match results.unreached_rules.as_ref() {
        None => {}
        Some(rules) if rules.is_empty() => out += "\nEvery custom rule is violated by a case.\n",
        Some(rules) => {
            out += "\nNo case violates these custom rules:\n";
            out.extend(rules.iter().map(|rule| format!("  {rule}\n")));
        }
    }
    let not_run = match results.count(Verdict::Error) + results.errors.len() {
        0 => String::new(),
        errors => format!("; {}", count(errors, "error")),
    };
    let ran = count(results.cases.len(), "case");
    let [passed, failed] = [Verdict::Pass, Verdict::Fail].map(|verdict| results.count(verdict));
    format!("{out}\n{ran}: {passed} passed, {failed} failed{not_run}.\n")
        .trim_start_matches('\n')
        .into()
}

/// Why a case may have passed for the wrong reason.
fn doubts(case: &CaseResult) -> impl Iterator<Item = String> {
    let failed = case.findings.iter().filter(|finding| finding.is_failure);
    let failed = failed.map(|it| format!("note: {}: {}", it.qualified_rule(), it.message));
    failed.chain(
        case.skipped
            .iter()
            .map(|rule| format!("note: {rule} did not run, since the case has no requester")),
    )
}

/// What differs, and then all that was found.
fn explanation(case: &CaseResult) -> Vec<String> {
    let mut lines = Vec::from_iter(case.error.clone());
    for difference in &case.differences {
        let what = difference.expectation;
        lines.extend(
            difference
                .missing
                .iter()
                .map(|rule| format!("- {what} {rule}: expected, and not found")),
        );
        lines.extend(
            difference
                .unexpected
                .iter()
                .map(|rule| format!("+ {what} {rule}: found, and not expected")),
        );
    }
    let found = case.findings.iter().map(|it| format!("found: {} {it}", it.action.as_str()));
    let skipped = doubts(case).skip(case.findings.iter().filter(|it| it.is_failure).count());
    lines
        .into_iter()
        .chain(found)
        .chain(skipped)
        .map(|line| printable(&line).into_owned())
        .collect()
}

pub fn junit(results: &Results) -> String {
    let totals = |cases: &[CaseResult], more_errors: usize| {
        let count = |verdict| cases.iter().filter(|case| case.result == verdict).count();
        let (failures, errors) = (count(Verdict::Fail), count(Verdict::Error) + more_errors);
        format!(r#"tests="{}" failures="{failures}" errors="{errors}""#, cases.len() + more_errors)
    };
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuites {}>\n", totals(&results.cases, results.errors.len()));
    for cases in results.cases.chunk_by(|a, b| a.test == b.test && a.file == b.file) {
        xml += &format!("  <testsuite name=\"{}\" {}>\n", escape(&cases[0].test), totals(cases, 0));
        xml.extend(cases.iter().map(junit_case));
        xml += "  </testsuite>\n";
    }
    for error in &results.errors {
        let name = escape(error.file.as_deref().unwrap_or("input"));
        let message = escape(&error.to_string());
        xml += &format!(
            "  <testsuite name=\"{name}\" {}>\n    <testcase name=\"load\" classname=\"{name}\">\
             <error message=\"{message}\"/></testcase>\n  </testsuite>\n",
            totals(&[], 1)
        );
    }
    xml + "</testsuites>\n"
}

fn junit_case(case: &CaseResult) -> String {
    let [name, test, file] = [&case.name, &case.test, &case.file].map(|text| escape(text));
    let start = format!(
        r#"    <testcase name="{name}" classname="{test}" file="{file}" line="{}""#,
        case.line
    );
    let element = match case.result {
        Verdict::Pass => return start + "/>\n",
        Verdict::Fail => "failure",
        Verdict::Error => "error",
    };
    let lines = Vec::from_iter(explanation(case).iter().map(|line| escape(line)));
    let first = lines.first().map_or("", String::as_str);
    format!("{start}><{element} message=\"{first}\">{}</{element}></testcase>\n", lines.join("\n"))
}

/// XML has no way to write a control character, U+FFFE or U+FFFF.
fn escape(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
