//! `clusterwarden completions`, and the hidden command that shells and kubectl ask for candidates.

use std::time::Duration;

use clap::{Command, CommandFactory, Parser};
use clap_complete::Shell;

use super::explain;
use crate::cli::hub::HubArgs;
use crate::cli::hub::instance::InstanceArgs;
use crate::cli::terminal::output;
use crate::cli::{Cli, Outcome, block_on, summary};

/// A person is waiting at the prompt.
const DEADLINE: Duration = Duration::from_secs(3);
/// kubectl's codes for whether to offer file names too.
const WITH_FILES: &str = ":0";
const WITHOUT_FILES: &str = ":4";

// Each asks `__complete` first, and leaves the rest to the generated script.
const BASH: &str = r#"
_clusterwarden_with_names() {
    local found
    found=$(clusterwarden __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | grep -v '^:')
    if [[ -n $found ]]; then COMPREPLY=($found); else _clusterwarden "$@"; fi
}
complete -F _clusterwarden_with_names -o bashdefault -o default clusterwarden
"#;
const ZSH: &str = r#"
_clusterwarden_with_names() {
    local -a found=(${(f)"$(clusterwarden __complete "${(@)words[2,CURRENT]}" 2>/dev/null | grep -v '^:')"})
    if (( $#found )); then compadd -a found; else _clusterwarden "$@"; fi
}
compdef _clusterwarden_with_names clusterwarden
"#;
const FISH: &str = r#"
complete -c clusterwarden -a "(clusterwarden __complete (commandline -opc)[2..] (commandline -ct | string collect --allow-empty) 2>/dev/null | string match -v ':*')"
"#;

/// Print a shell's completion script
///
/// For example, put `source <(clusterwarden completions bash)` in ~/.bashrc. Bash, zsh and fish also
/// complete the names of clusters. For the kubectl plugin, link this program to
/// `kubectl_complete-clusterwarden` on your PATH.
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut visible_commands(), "clusterwarden", &mut script);
    script.extend(
        match args.shell {
            Shell::Bash => BASH,
            Shell::Zsh => ZSH,
            Shell::Fish => FISH,
            _ => "",
        }
        .bytes(),
    );
    output::print(script)?;
    Ok(Outcome::Fine)
}

fn visible_commands() -> Command {
    let all = Cli::command();
    let visible = all.get_subcommands().filter(|it| !it.is_hide_set());
    Command::new("clusterwarden")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(visible)
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Words {
    /// The command line without the program. The last word is the one being typed.
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<String>,
}

/// The options of a half-typed line that say where its clusters are.
#[derive(Parser)]
struct Place {
    #[command(flatten)]
    hub: HubArgs,
    #[command(flatten)]
    instance: InstanceArgs,
}

pub fn complete(Words { mut words }: Words) -> anyhow::Result<Outcome> {
    let typed = words.pop().unwrap_or_default();
    let found = candidates(&words, &typed);
    let directive = if found.is_some() { WITHOUT_FILES } else { WITH_FILES };
    let matching = found.into_iter().flatten().filter(|it| it.starts_with(&typed));
    output::print(matching.chain([directive.into()]).map(|it| it + "\n").collect::<String>())?;
    Ok(Outcome::Fine)
}

/// `None` where any text can follow.
fn candidates(words: &[String], typed: &str) -> Option<Vec<String>> {
    let mut root = visible_commands();
    root.build();
    let Some(command) = words.iter().find_map(|word| root.find_subcommand(word)) else {
        let is_value = words.last().is_some_and(|it| it.starts_with('-') && !it.contains('='));
        return (!is_value)
            .then(|| root.get_subcommands().map(|it| it.get_name().into()).collect());
    };
    let option = |word: &str| {
        command.get_arguments().find(|it| {
            it.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long))
                || it.get_short().is_some_and(|short| word == format!("-{short}"))
        })
    };
    let awaits_value =
        words.last().and_then(|word| option(word)).filter(|it| it.get_action().takes_values());
    if awaits_value.is_none() && typed.starts_with('-') {
        return Some(
            command
                .get_arguments()
                .filter_map(|it| Some(format!("--{}", it.get_long()?)))
                .collect(),
        );
    }
    let argument = awaits_value.or_else(|| command.get_positionals().next())?;
    let values: Vec<_> =
        argument.get_possible_values().iter().map(|it| it.get_name().into()).collect();
    match argument.get_id().as_str() {
        "cluster" | "clusters" => Some(cluster_names(words).unwrap_or_default()),
        "rule" => Some(explain::topics().into_iter().map(String::from).collect()),
        _ => Some(values).filter(|values| !values.is_empty()),
    }
}

fn cluster_names(words: &[String]) -> anyhow::Result<Vec<String>> {
    // Bash makes a word of each `=`, and other shells do not.
    let words: Vec<_> =
        words.iter().flat_map(|it| it.splitn(2, '=')).filter(|it| !it.is_empty()).collect();
    let is_about_place =
        |pair: &&[&str]| ["-n", "--namespace", "--context", "--kubeconfig"].contains(&pair[0]);
    let options = words.windows(2).filter(is_about_place).flatten().copied();
    let Place { hub, instance } =
        Place::try_parse_from(["clusterwarden"].into_iter().chain(options))?;
    let read = async { instance.connect(&hub).await?.secrets().await };
    let secrets = block_on(async { tokio::time::timeout(DEADLINE, read).await? })?;
    Ok(secrets.iter().map(summary::name).collect())
}
