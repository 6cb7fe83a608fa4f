//! Small repositories, each with its right result: the files of `tests/fixtures/check`.
//!
//! A fixture opens with a sentence, then `key: value` lines, then its files, each under a line
//! `-- NAME --`. It is checked under policy version 2, unless it has a `policy.yaml`.
//!
//! | Key | Value |
//! |---|---|
//! | `exit` | The exit status. `exit under version 1` gives it for the default policy, if it differs |
//! | `arguments` | In place of `.` |
//! | `finding` | `FILE:LINE ACTION RULE`, for every finding in order |
//! | `says` | Words in the JSON output, the summary or standard error |

use std::fs;
use std::path::Path;

use lab::Scratch;
use serde_json::json;

use crate::support::*;

fn differences(fixture: &str, version_2: &str) -> Vec<String> {
    let fixture = fixture.replace("CANARY", CANARY);
    let mut parts = fixture.split("\n-- ");
    let header = parts.next().unwrap();
    let values =
        |key| header.lines().filter_map(move |it| it.strip_prefix(key)?.strip_prefix(": "));
    let files: Vec<_> = parts.map(|part| part.split_once(" --\n").unwrap()).collect();
    let folder = Folder::with(&files);
    let arguments: Vec<_> = values("arguments").next().unwrap_or(".").split(' ').collect();
    let has_policy = files.iter().any(|(name, _)| *name == "policy.yaml");
    let policy = ["--policy", if has_policy { "policy.yaml" } else { version_2 }];

    let checked = folder.check(&[&policy, &arguments[..]].concat());
    let as_text = run(folder.command(&[&["check"], &arguments[..]].concat()), "");
    let mut wrong = Vec::new();
    let exit = values("exit").next().unwrap();
    let exit_before = values("exit under version 1").next().unwrap_or(exit);
    if checked.code.to_string() != exit || !has_policy && as_text.code.to_string() != exit_before {
        wrong.push(format!("exits with {}, and {} under version 1", checked.code, as_text.code));
    }
    let findings = checked.findings(&["file", "line", "action", "rule"]);
    let findings: Vec<_> = findings.iter().map(|it| it.replacen(' ', ":", 1)).collect();
    if !findings.iter().eq(values("finding")) {
        wrong.push(format!("finds {findings:?}"));
    }
    let said = [checked.stdout, checked.stderr, as_text.stdout].concat();
    wrong.extend(
        values("says").filter(|it| !said.contains(it)).map(|it| format!("lacks {it:?} in {said}")),
    );
    wrong
}

#[test]
fn each_gives_its_right_result() {
    let scratch = Scratch::new();
    let version_2 = scratch.write("policy.json", policy(json!({"version": 2})));
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/check");
    let fixtures: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(fixtures.len() > 21);
    let mut wrong = Vec::new();
    for path in fixtures {
        let found = differences(&fs::read_to_string(&path).unwrap(), version_2.to_str().unwrap());
        wrong.extend(
            found.iter().map(|it| format!("{}: {it}", path.file_stem().unwrap().display())),
        );
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
