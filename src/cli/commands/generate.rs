//! `clusterwarden generate`: the files in the repository that are derived from the code.

use clap::{Arg, Command, CommandFactory};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::explain;
use crate::api::{ClusterRegistration, guardrail};
use crate::cli::terminal::output;
use crate::cli::{Cli, Outcome};
use crate::config::File;

/// Print a file that is derived from the code
#[derive(clap::Args)]
pub struct Args {
    file: Generated,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Generated {
    /// manifests/chart/files/crd.yaml
    Crd,
    /// manifests/chart/files/guardrail-crd.yaml
    GuardrailCrd,
    /// docs/policy.schema.json
    Schema,
    /// manifests/chart/values.schema.json, from hack/values.schema.json on standard input
    Values,
    /// docs/rules.md
    Rules,
    /// docs/commands.md
    Commands,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    output::print(match args.file {
        Generated::Crd => serde_saphyr::to_string(&ClusterRegistration::crd())?,
        Generated::GuardrailCrd => serde_saphyr::to_string(&guardrail::crd())?,
        Generated::Schema => format!("{:#}\n", schema()),
        Generated::Values => values()?,
        Generated::Rules => rules(),
        Generated::Commands => commands(),
    })?;
    Ok(Outcome::Fine)
}

/// Draft 7 is the newest that editors support in full.
fn schema() -> Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let mut schema = generator.into_root_schema_for::<File>().to_value();
    let ids: Vec<_> = crate::policy::rules::ALL.iter().map(|rule| rule.id).collect();
    for owner in ["Spec", "Instance"] {
        schema["definitions"][owner]["properties"]["rules"]["propertyNames"] =
            json!({"anyOf": [{"enum": ids}, {"pattern": "^custom/"}]});
    }
    schema
}

/// A slip in the policy then fails `helm install`, and not the Pods behind a closed webhook.
fn values() -> serde_json::Result<String> {
    let mut values: Value = serde_json::from_reader(std::io::stdin())?;
    json_patch::merge(&mut values["definitions"], &schema()["definitions"]);
    Ok(format!("{values:#}\n"))
}

fn rules() -> String {
    let mut page = title("Rules", "rules");
    page += "The `baseline` profile denies what is broken and warns of what is risky. `restricted` \
             denies more. A policy can set any rule to `deny`, `warn` or `off` in `spec.rules`. \
             `clusterwarden explain RULE` prints the same text as this page.\n\n\
             | Rule | `baseline` | `restricted` | Finds |\n|---|---|---|---|\n";
    for rule in explain::subjects().flat_map(|(_, rules)| rules) {
        let (id, (baseline, restricted)) = (rule.id, explain::actions(rule));
        let summary = cell(rule.summary);
        page += &format!("| [`{id}`](#{id}) | {baseline} | {restricted} | {summary} |\n");
    }
    for (subject, rules) in explain::subjects() {
        page += &format!("\n## {subject}\n");
        for rule in rules {
            let [summary, why, fix] = [rule.summary, rule.why, rule.fix].map(prose);
            page += &format!("\n### {}\n\n{summary}.\n\n{why}\n\n**Fix:** {fix}\n", rule.id);
        }
    }
    page
}

fn commands() -> String {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut page = title("Commands", "commands");
    page += "The exit status is 0 if all is fine, 1 if something is denied or refused, and 2 if the \
             job could not be done. Commands that talk to the hub take these options:\n";
    page += &arguments(cli.get_arguments().filter(|arg| arg.is_global_set()));
    for command in cli.get_subcommands_mut().filter(|command| !command.is_hide_set()) {
        page += &command_section(command);
    }
    page
}

fn command_section(command: &mut Command) -> String {
    let usage = command.render_usage().to_string();
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default().to_string();
    let about: String =
        about.split("\n\n").map(|text| prose(text.trim_end_matches('.')) + ".\n\n").collect();
    let own = command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help");
    format!(
        "\n## {}\n\n{about}```text\n{}\n```\n{}",
        command.get_name(),
        usage.trim_start_matches("Usage: "),
        arguments(own)
    )
}

fn arguments<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = arguments.filter(|arg| !arg.is_hide_set()).map(argument_row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n|---|---|\n{rows}") }
}

fn argument_row(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut meaning = arg.get_help().unwrap_or_default().to_string();
    if arg.get_action().takes_values() {
        let values = arg.get_possible_values();
        let values: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !values.is_empty() {
            meaning += &format!(": {}", values.join(", "));
        }
        if let Some(default) = arg.get_default_values().first() {
            meaning += &format!(" [default: `{}`]", default.display());
        }
    }
    if let Some(variable) = arg.get_env() {
        meaning += &format!(" [env: `{}`]", variable.display());
    }
    format!("| `{short}{arg}` | {} |\n", cell(&meaning))
}

fn title(title: &str, file: &str) -> String {
    format!("<!-- Generated by `clusterwarden generate {file}`. Do not edit. -->\n\n# {title}\n\n")
}

/// Outside code spans, Markdown takes `<name>` for a tag and `*` for emphasis.
fn prose(text: &str) -> String {
    let spans = text.split('`').enumerate().map(|(index, span)| match index % 2 {
        0 => span.replace('<', "\\<").replace('*', "\\*"),
        _ => span.to_owned(),
    });
    spans.collect::<Vec<_>>().join("`")
}

fn cell(text: &str) -> String {
    prose(text).replace('|', "\\|")
}
