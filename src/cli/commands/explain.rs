//! `clusterwarden explain`.

use anyhow::bail;

use super::check::registration;
use crate::cli::choose_policy::PolicyArgs;
use crate::cli::hub::{self, HubArgs, installed};
use crate::cli::terminal::output::{self, STRONG};
use crate::cli::{Outcome, block_on, reasons};
use crate::cluster::text;
use crate::config::{CustomRule, RuleAction};
use crate::policy::Policy;
use crate::policy::rules::{self, Rule, Severity};

const PAGE_WIDTH: usize = 80;

/// Say what a rule or a reason means, and what to do about it
///
/// A custom rule is looked up in --policy, or else in the hub's Policy and Guardrails.
#[derive(clap::Args)]
pub struct Args {
    /// A rule such as tls-insecure or custom/ID, or a reason such as PolicyDenied [default: list the
    /// built-in rules]
    rule: Option<String>,
    #[command(flatten)]
    policy: PolicyArgs,
}

pub fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    output::print_styled(&match args.rule.as_deref() {
        None => list(),
        Some(id) if let Some((_, name)) = id.split_once("custom/") => {
            custom_pages(name, policy(&args.policy, hub)?.as_ref())?
        }
        Some(id @ registration::INVALID) => section(
            id,
            "`check` reports this for a ClusterRegistration that the API server or the reconciler \
             would refuse, whatever the rules say. A policy cannot turn it off.",
        ),
        Some(id) if let Some(rule) = rules::ALL.iter().find(|rule| rule.id == id) => page(rule),
        Some(id) => reason_pages(id)?,
    })?;
    Ok(Outcome::Fine)
}

/// Everything that can be explained without a policy.
pub fn topics() -> Vec<&'static str> {
    let reasons = reasons::all().into_iter().flat_map(|(_, reasons)| reasons);
    rules::ALL.iter().map(|rule| rule.id).chain(reasons.map(|it| it.reason)).collect()
}

/// Two kinds of object can have a reason of the same name.
fn reason_pages(wanted: &str) -> anyhow::Result<String> {
    let mut pages = Vec::new();
    for (place, reasons) in reasons::all() {
        for found in reasons.iter().filter(|it| it.reason.eq_ignore_ascii_case(wanted)) {
            pages.push(section(&format!("{} ({place})", found.reason), &found.meaning));
            pages.extend(found.next_step.map(|step| section("Next step", step)));
        }
    }
    if !pages.is_empty() {
        return Ok(pages.join("\n"));
    }
    let containing = topics().into_iter().find(|it| !wanted.is_empty() && it.contains(wanted));
    let shown = text::quoted(wanted);
    match containing.or_else(|| text::closest(wanted, topics())) {
        Some(meant) => bail!("there is no rule {shown}; did you mean {meant}?"),
        None => bail!("there is no rule {shown}; `clusterwarden explain` lists them"),
    }
}

/// `None` if no policy is named, and the hub has none that can be read.
fn policy(args: &PolicyArgs, hub: &HubArgs) -> anyhow::Result<Option<Policy>> {
    if let Some(chosen) = args.given()? {
        return Ok(Some(chosen.policy));
    }
    block_on(async {
        let Ok(client) = hub.config().await.and_then(hub::client) else { return Ok(None) };
        let chosen = installed::read(&client).await;
        let is_read = chosen.origin.source == "hub" || !chosen.origin.guardrails.is_empty();
        Ok(is_read.then_some(chosen.policy))
    })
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
    list + "\n* denies under `profile: restricted`. For more, run `clusterwarden explain RULE`.\n\
            That also takes custom/ID, and a reason such as PolicyDenied.\n"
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

/// The Policy and each Guardrail can have a rule of this name.
fn custom_pages(name: &str, policy: Option<&Policy>) -> anyhow::Result<String> {
    let id = text::printable(&format!("custom/{name}")).into_owned();
    let Some(policy) = policy else {
        let body = "This rule is not built in. It is in your Policy or a Guardrail, under \
                    spec.custom. To see it here, pass --policy, or name the hub with --context.";
        return Ok(section(&id, body));
    };
    let own = policy.spec.custom.iter().map(|rule| ("the Policy".to_owned(), rule));
    let added = policy.guardrails.iter().flat_map(|guardrail| {
        guardrail.spec.custom.iter().map(|rule| (format!("Guardrail {}", guardrail.name), rule))
    });
    let all: Vec<_> = own.chain(added).collect();
    let matching = all.iter().filter(|(_, rule)| rule.id == name);
    let pages: Vec<_> = matching.map(|(owner, rule)| custom_page(&id, owner, rule)).collect();
    match text::closest(name, all.iter().map(|(_, rule)| &*rule.id)) {
        _ if !pages.is_empty() => Ok(pages.join("\n")),
        Some(meant) => bail!("the policy has no rule {id}; did you mean custom/{meant}?"),
        None => bail!("the policy has no rule {id}; name the policy that has it with --policy"),
    }
}

fn custom_page(id: &str, owner: &str, rule: &CustomRule) -> String {
    let action = match rule.action {
        None | Some(RuleAction::Deny) => "deny",
        Some(RuleAction::Warn) => "warn",
        Some(RuleAction::Off) => "off",
    };
    let origin = format!("{action}, as set in {owner}");
    let sections = [
        (id, Some(rule.message.as_deref().unwrap_or("The rule has no message."))),
        ("Requires", Some(&*rule.expression)),
        ("Fix", rule.fix.as_deref()),
        ("Action", Some(&*origin)),
    ];
    let present = sections.iter().filter_map(|(heading, body)| Some(section(heading, (*body)?)));
    present.collect::<Vec<_>>().join("\n")
}

fn section(heading: &str, body: &str) -> String {
    let mut section = format!("{STRONG}{heading}{STRONG:#}");
    let mut column = PAGE_WIDTH;
    for word in body.split_whitespace() {
        if column + 1 + word.len() > PAGE_WIDTH {
            section.push_str("\n ");
            column = 1;
        }
        section.extend([" ", &text::printable(word)]);
        column += 1 + word.len();
    }
    section + "\n"
}
