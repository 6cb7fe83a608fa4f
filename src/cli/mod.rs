//! The command line. Each command has a file in `commands`, and what they share is here.

mod args;
mod bulk;
mod choose_policy;
mod commands;
mod files;
mod hub;
mod reasons;
mod report;
mod summary;
mod terminal;
mod workload;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[cfg(any(fuzzing, test))]
pub use self::commands::join::file::JoinFile;
use self::commands::{
    add, adopt, approve, audit, check, completions, doctor, explain, generate, get, invite, join,
    list, pause, presets, release, rm, rotate, serve, set, test,
};
use self::terminal::output;

/// Guards and generates the Secrets that register clusters with Argo CD.
#[derive(Parser)]
#[command(name = "clusterwarden", version)]
pub struct Cli {
    #[command(flatten)]
    hub: hub::HubArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Check(check::Args),
    Audit(audit::Args),
    Test(test::Args),
    Explain(explain::Args),
    Presets(presets::Args),
    Doctor(doctor::Args),
    #[command(visible_alias = "ls")]
    List(list::Args),
    #[command(visible_alias = "describe")]
    Get(get::Args),
    Add(add::Args),
    Set(set::Args),
    Rotate(rotate::Args),
    #[command(visible_alias = "delete")]
    Rm(rm::Args),
    /// Stop repairing a generated Secret, so that a fix by hand stays
    ///
    /// This also lifts the rule generated-edit. Every other rule still applies.
    Pause(pause::Args),
    /// Repair a paused Secret again, which undoes any edits to what is generated
    Resume(pause::Args),
    Adopt(adopt::Args),
    Release(release::Args),
    Invite(invite::Args),
    Join(join::Args),
    Approve(approve::Args),
    Completions(completions::Args),
    /// Print the version
    Version,
    #[command(hide = true, name = "__complete")]
    Complete(completions::Words),
    #[command(hide = true)]
    Generate(generate::Args),
}

/// The exit status. A command that returns an error ends as [`Outcome::Failed`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Fine = 0,
    /// Something is denied or refused.
    Refused = 1,
    /// The job could not be done.
    Failed = 2,
}

/// An error that ends a command as [`Outcome::Refused`].
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refusal {
    message: String,
    /// Printed as a list below the message.
    causes: Vec<String>,
}

/// Like `bail!`, with a [`Refusal`].
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::cli::Refusal { message: format!($($message)*), causes: Vec::new() }.into()) };
}
use refuse;

/// Runs the program with the arguments of this process.
pub fn run() -> ExitCode {
    let Cli { hub, command } = Cli::parse_from(arguments());
    let result = match command {
        Command::Serve(args) => block_on(serve::run(args, &hub)),
        Command::Check(args) => check::run(args, &hub.without_impersonation()),
        Command::Audit(args) => block_on(audit::run(args, &hub)),
        Command::Test(args) => test::run(args),
        Command::Explain(args) => explain::run(args, &hub),
        Command::Presets(args) => presets::run(args),
        Command::Doctor(args) => block_on(doctor::run(args, &hub)),
        Command::List(args) => block_on(list::run(args, &hub)),
        Command::Get(args) => block_on(get::run(args, &hub)),
        Command::Add(args) => block_on(add::run(args, &hub)),
        Command::Set(args) => block_on(set::run(args, &hub)),
        Command::Rotate(args) => block_on(rotate::run(args, &hub)),
        Command::Rm(args) => block_on(rm::run(args, &hub)),
        Command::Pause(args) => block_on(pause::run(pause::Switch::Pause, args, &hub)),
        Command::Resume(args) => block_on(pause::run(pause::Switch::Resume, args, &hub)),
        Command::Adopt(args) => block_on(adopt::run(args, &hub)),
        Command::Release(args) => block_on(release::run(args, &hub)),
        Command::Invite(args) => block_on(invite::run(args, &hub)),
        Command::Join(args) => block_on(join::run(args, &hub)),
        Command::Approve(args) => block_on(approve::run(args, &hub)),
        Command::Completions(args) => completions::run(args),
        Command::Version => output::print(Cli::command().render_version()).map(|()| Outcome::Fine),
        Command::Complete(words) => completions::complete(words),
        Command::Generate(args) => generate::run(args),
    };
    ExitCode::from(result.unwrap_or_else(|error| report_error(&error)) as u8)
}

/// Prints an error, and says what it makes of the exit status.
fn report_error(error: &anyhow::Error) -> Outcome {
    output::error(format_args!("{error:#}"));
    let Some(refusal) = error.downcast_ref::<Refusal>() else { return Outcome::Failed };
    refusal.causes.iter().for_each(output::list_item);
    Outcome::Refused
}

fn arguments() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    match words.first().and_then(|program| Path::new(program).file_name()?.to_str()) {
        // Help and errors then name the command as it was typed.
        Some("kubectl-clusterwarden") => words[0] = "kubectl clusterwarden".into(),
        Some("kubectl_complete-clusterwarden") => words.insert(1, "__complete".into()),
        _ => {}
    }
    with_command_first(words)
}

/// kubectl takes `-n` before the command, but here each command has its own. clap also drops the
/// `--as-group`s before the command when there are more after it.
fn with_command_first(mut words: Vec<OsString>) -> Vec<OsString> {
    const WITH_VALUE: [&str; 6] =
        ["-n", "--namespace", "--context", "--kubeconfig", "--as", "--as-group"];
    let mut at = 1;
    let mut must_move = false;
    while let Some(option) =
        words.get(at).and_then(|it| it.to_str()).filter(|it| it.starts_with('-'))
    {
        must_move |= ["-n", "--namespace", "--as-group"].iter().any(|it| option.starts_with(it));
        at += if WITH_VALUE.contains(&option) { 2 } else { 1 };
    }
    if let Some(leading) = words.get_mut(1..=at).filter(|_| must_move) {
        leading.rotate_right(1);
    }
    words
}

fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // Nearly all of the work is waiting, and every further thread would have a heap of its own.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}
