//! The manual's policies load, its commands parse and its links lead somewhere.

use std::path::PathBuf;

use clap::Parser;
use clap::error::ErrorKind;
use regex::Regex;

use super::support::{files, in_repository};
use crate::cli::Cli;
use crate::policy::Policy;

fn pages() -> Vec<(PathBuf, String)> {
    ["README.md", "certs", "docs"].into_iter().flat_map(|place| files(place, "md")).collect()
}

#[test]
fn every_policy_in_the_manual_loads() {
    let mut loaded = 0;
    for (path, page) in pages() {
        let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        for document in blocks.flat_map(|block| block.split("\n---\n")) {
            let mut lines = document.lines().map(str::trim).filter(|line| !line.starts_with('#'));
            if lines.clone().any(|line| line == "kind: Policy")
                && document.contains("clusterwarden.io/")
                || lines.next().is_some_and(|line| line.starts_with("spec:"))
            {
                let error = Policy::parse(document.as_bytes()).err();
                assert!(error.is_none(), "{}: {error:?}\n{document}", path.display());
                loaded += 1;
            }
        }
    }
    assert!(loaded > 3);
}

#[test]
fn the_manual_lists_every_field_that_a_custom_rule_sees() {
    let page = std::fs::read_to_string(in_repository("docs/policy.md")).unwrap();
    let view = crate::cel::view::sample();
    for (name, value) in view["cluster"].as_object().unwrap() {
        let row = page
            .lines()
            .find(|line| line.starts_with('|') && line.contains(&format!("`cluster.{name}`")));
        let row = row.unwrap_or_else(|| panic!("cluster.{name} is missing"));
        for inner in value.as_object().into_iter().flat_map(|fields| fields.keys()) {
            assert!(row.contains(&format!("`{inner}`")), "cluster.{name}.{inner} is missing");
        }
    }
}

#[test]
fn every_command_in_the_manual_parses() {
    let command = Regex::new(r"(?m)(?:^|^\$ |\| |run: )(clusterwarden [a-z][^#|>\n]*)").unwrap();
    let mut parsed = 0;
    // The reference is generated, and shows the syntax.
    for (path, page) in pages().iter().filter(|(path, _)| !path.ends_with("commands.md")) {
        for block in page.replace("\\\n", "").split("```").skip(1).step_by(2) {
            for line in command.captures_iter(block).map(|found| found[1].to_owned()) {
                let error = Cli::try_parse_from(line.split_whitespace()).err();
                let error = error.filter(|error| error.kind() != ErrorKind::DisplayHelp);
                assert!(error.is_none(), "{}: {line}\n{}", path.display(), error.unwrap());
                parsed += 1;
            }
        }
    }
    assert!(parsed > 20);
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor_of = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = match &found[1] {
                "" => path.clone(),
                relative => path.with_file_name(relative),
            };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            if let Some(anchor) = found.get(2) {
                let text = std::fs::read_to_string(target).unwrap();
                let mut anchors = text.lines().filter(|line| line.starts_with('#')).map(anchor_of);
                assert!(
                    anchors.any(|it| it == anchor.as_str()),
                    "{}: {}",
                    path.display(),
                    &found[0]
                );
            }
        }
    }
}
