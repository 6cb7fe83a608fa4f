//! `clusterwarden explain`.

use anyhow::bail;

use super::check::registration;
use crate::cli::Outcome;
use crate::cli::terminal::output::{self, STRONG};
use crate::cluster::text;
use crate::policy::rules::{self, Rule, Severity};

const PAGE_WIDTH: usize = 80;

/// Say why a rule exists and how to satisfy it
#[derive(clap::Args)]
pub struct Args {
    /// The rule, as findings name it [default: list them all]
    rule: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    output::print_styled(&match args.rule.as_deref() {
        None => list(),
        Some(id) if id.starts_with("custom/") => custom_page(&text::printable(id)),
        Some(id @ registration::INVALID) => section(
            id,
            "`check` reports this for a ClusterRegistration that the API server or the reconciler \
             would refuse, whatever the rules say. A policy cannot turn it off.",
        ),
        Some(id) => page(find(id)?),
    })?;
    Ok(Outcome::Fine)
}

fn find(id: &str) -> anyhow::Result<&'static Rule> {
    if let Some(rule) = rules::ALL.iter().find(|rule| rule.id == id) {
        return Ok(rule);
    }
    let ids = || rules::ALL.iter().map(|rule| rule.id);
    let containing = ids().find(|known| !id.is_empty() && known.contains(id));
    match containing.or_else(|| text::closest(id, ids())) {
        Some(meant) => bail!("there is no rule {}; did you mean {meant}?", text::quoted(id)),
        None => bail!("there is no rule {}; `clusterwarden explain` lists them", text::quoted(id)),
    }
}

/// What a rule does under `baseline` and under `restricted`.
pub fn actions(rule: &Rule) -> (&'static str, &'static str) {
    match rule.severity {
        Severity::Deny => ("deny", "deny"),
        Severity::Risky => ("warn", "deny"),
        Severity::Warn => ("warn", "warn"),
        Severity::Off => ("off", "off"),
    }
}

/// The rules by subject, in the registry's order.
pub fn subjects() -> impl Iterator<Item = (&'static str, &'static [Rule])> {
    let groups = rules::ALL.chunk_by(|a, b| a.subject == b.subject);
    groups.filter_map(|rules| Some((rules.first()?.subject, rules)))
}

fn list() -> String {
    let width = rules::ALL.iter().map(|rule| rule.id.len()).max().unwrap_or_default();
    let mut list = String::new();
    for (subject, rules) in subjects() {
        list += &format!("{STRONG}{subject}{STRONG:#}\n");
        for rule in rules {
            let (baseline, restricted) = actions(rule);
            let action = format!("{baseline}{}", if baseline == restricted { "" } else { "*" });
            list += &format!("  {:width$}  {action:5}  {}\n", rule.id, rule.summary);
        }
    }
    list + "\n* denies under `profile: restricted`. For more, run `clusterwarden explain RULE`.\n"
}

fn page(rule: &Rule) -> String {
    let (baseline, restricted) = actions(rule);
    let action = format!(
        "baseline: {baseline}, restricted: {restricted}. A policy can choose deny, warn or off in \
         spec.rules, and excuse single Secrets in spec.exemptions."
    );
    let sections =
        [(rule.id, rule.summary), ("Why", rule.why), ("Fix", rule.fix), ("Action", &action)];
    sections.map(|(heading, body)| section(heading, body)).join("\n")
}

fn custom_page(id: &str) -> String {
    let name = id.trim_start_matches("custom/");
    let body = format!(
        "This rule is not built in. Its expression and message are in your Policy or a Guardrail, under \
         spec.custom with the id {name}."
    );
    section(id, &body)
}

fn section(heading: &str, body: &str) -> String {
    let mut section = format!("{STRONG}{heading}{STRONG:#}");
    let mut column = PAGE_WIDTH;
    for word in body.split_whitespace() {
        if column + 1 + word.len() > PAGE_WIDTH {
            section.push_str("\n ");
            column = 1;
        }
        section.extend([" ", word]);
        column += 1 + word.len();
    }
    section + "\n"
}
