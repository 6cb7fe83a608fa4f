//! The command line. Each command has a file in `commands`, and what they share is here.

mod args;
mod choose_policy;
mod commands;
mod files;
mod hub;
mod report;
mod summary;
mod terminal;
mod workload;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::commands::{
    add, adopt, approve, audit, check, completions, explain, generate, get, invite, join, list,
    pause, presets, release, rm, serve, set, test,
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
    List(list::Args),
    Get(get::Args),
    Add(add::Args),
    Set(set::Args),
    Rm(rm::Args),
    /// Stop repairing one generated Secret, so that a fix by hand stays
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
#[error("{0}")]
struct Refusal(String);

/// Like `bail!`, with a [`Refusal`].
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::cli::Refusal(format!($($message)*)).into()) };
}
use refuse;

/// Runs the program with the arguments of this process.
pub fn run() -> ExitCode {
    let Cli { hub, command } = Cli::parse_from(arguments());
    let result = match command {
        Command::Serve(args) => block_on(serve::run(args, &hub)),
        Command::Check(args) => check::run(args, &hub),
        Command::Audit(args) => block_on(audit::run(args, &hub)),
        Command::Test(args) => test::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Presets(args) => presets::run(args),
        Command::List(args) => block_on(list::run(args, &hub)),
        Command::Get(args) => block_on(get::run(args, &hub)),
        Command::Add(args) => block_on(add::run(args, &hub)),
        Command::Set(args) => block_on(set::run(args, &hub)),
        Command::Rm(args) => block_on(rm::run(args, &hub)),
        Command::Pause(args) => block_on(pause::run(pause::Switch::Pause, args, &hub)),
        Command::Resume(args) => block_on(pause::run(pause::Switch::Resume, args, &hub)),
        Command::Adopt(args) => block_on(adopt::run(args, &hub)),
        Command::Release(args) => block_on(release::run(args, &hub)),
        Command::Invite(args) => block_on(invite::run(args, &hub)),
        Command::Join(args) => block_on(join::run(args, &hub)),
        Command::Approve(args) => block_on(approve::run(args, &hub)),
        Command::Completions(args) => completions::run(args),
        Command::Generate(args) => generate::run(args),
    };
    let outcome = result.unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        if error.is::<Refusal>() { Outcome::Refused } else { Outcome::Failed }
    });
    ExitCode::from(outcome as u8)
}

/// As a kubectl plugin, help and errors name the command as it was typed.
fn arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os().enumerate().map(|(index, argument)| {
        let is_plugin = index == 0 && Path::new(&argument).ends_with("kubectl-clusterwarden");
        if is_plugin { "kubectl clusterwarden".into() } else { argument }
    })
}

fn block_on(command: impl Future<Output = anyhow::Result<Outcome>>) -> anyhow::Result<Outcome> {
    // Nearly all of the work is waiting, and every further thread would have a heap of its own.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}
