//! A folder imports only from the rows below its own, and the lower rows stay pure.

use std::collections::BTreeSet;

use regex::Regex;

use super::support::{files, in_repository};

const ROWS: [&[&str]; 11] = [
    &["cli"],
    &["app"],
    &["webhook", "controllers"],
    &["source"],
    &["index", "workload"],
    &["k8s", "telemetry"],
    &["api", "net"],
    &["manifest", "policy"],
    &["config"],
    &["forecast", "cel"],
    &["cluster"],
];
const FIRST_PURE_ROW: usize = 7;

/// Each file of a folder, by its path below `src`, without comments and unit tests.
fn sources(folder: &str) -> Vec<(String, String)> {
    let unit_tests = Regex::new(r"#\[cfg\(test\)\]\n(pub )?mod tests \{").unwrap();
    let mut sources = Vec::new();
    for (path, text) in files(&format!("src/{folder}"), "rs") {
        let path = path.strip_prefix(in_repository("src")).unwrap();
        if path.iter().all(|part| part != "tests" && part != "tests.rs") {
            let code = unit_tests.split(&text).next().unwrap();
            let lines: Vec<_> =
                code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            sources.push((path.display().to_string(), lines.join("\n")));
        }
    }
    assert!(!sources.is_empty(), "{folder} has moved");
    sources
}

/// The folders that a file names from the crate's root, by `crate::` or by enough of `super::`.
fn imports(path: &str, code: &str) -> BTreeSet<String> {
    let depth = path.trim_end_matches("/mod.rs").split('/').count();
    let from_root = format!(r"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*)");
    let first_word = Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap();
    let mut found = BTreeSet::new();
    for path in Regex::new(&from_root).unwrap().captures_iter(code) {
        found.extend(first_word.captures_iter(&path[1]).map(|word| word[1].to_owned()));
    }
    found
}

#[test]
fn every_folder_has_a_row() {
    let entries = std::fs::read_dir(in_repository("src")).unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().is_dir() && entry.file_name() != "tests");
    let folders: BTreeSet<_> =
        folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    assert_eq!(folders, ROWS.concat().into_iter().map(String::from).collect());
}

#[test]
fn a_folder_imports_only_from_the_rows_below() {
    let mut upwards = Vec::new();
    for (row, folders) in ROWS.iter().enumerate() {
        let closed = ROWS[..=row].concat();
        for folder in *folders {
            for (path, code) in sources(folder) {
                let found = imports(&path, &code).into_iter();
                let found = found.filter(|name| name != folder && closed.contains(&name.as_str()));
                upwards.extend(found.map(|name| format!("{path}: {name}")));
            }
        }
    }
    assert_eq!(upwards, [""; 0]);
}

#[test]
fn imports_are_found_however_they_are_spelled() {
    let cases = [
        ("k8s/watch.rs", "use crate::cli::output;", &["cli"][..]),
        ("k8s/watch.rs", "use crate::{app, cli};", &["app", "cli"]),
        ("k8s/watch.rs", "super::super::cli::run()", &["cli"]),
        ("k8s/mod.rs", "use super::cli;", &["cli"]),
        ("k8s/watch.rs", "use super::list;", &[]),
    ];
    for (path, code, expected) in cases {
        assert_eq!(Vec::from_iter(imports(path, code)), expected, "{code}");
    }
}

#[test]
fn the_core_has_no_runtime_client_file_or_clock() {
    let impure = r"(?x) \b(tokio|hyper|kube|futures|tracing|walkdir|fastrand)(_\w+)?::
        | \b(fs|io|env|process):: | \bstd::(\{[^;]*)?\b(fs|io|env|process)\b
        | \b(SystemTime|Instant|TcpStream|UdpSocket|ToSocketAddrs)\b | ::now\b | \basync\b";
    let impure = Regex::new(impure).unwrap();
    for (path, code) in ROWS[FIRST_PURE_ROW..].concat().into_iter().flat_map(sources) {
        assert_eq!(impure.find(&code).map(|found| found.as_str()), None, "{path}");
    }
}
