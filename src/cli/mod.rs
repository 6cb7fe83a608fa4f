//! The command line, a file per command.

mod adopt;
mod approve;
mod audit;
mod check;
mod completions;
mod explain;
mod files;
mod generate;
mod hub;
mod instance;
mod invite;
mod join;
mod join_file;
mod live;
mod output;
mod parallel;
mod release;
mod report;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Guards and generates the Secrets that register clusters with Argo CD.
#[derive(Parser)]
#[command(name = "clusterwarden", version)]
struct Cli {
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
    Explain(explain::Args),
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

/// Runs the program with the arguments of this process.
pub fn run() -> ExitCode {
    let Cli { hub, command } = Cli::parse();
    let result = match command {
        Command::Serve(args) => block_on(serve::run(args, &hub)),
        Command::Check(args) => check::run(args, &hub),
        Command::Audit(args) => block_on(audit::run(args, &hub)),
        Command::Explain(args) => explain::run(args),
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
        Outcome::Failed
    });
    ExitCode::from(outcome as u8)
}

fn block_on(command: impl Future<Output = anyhow::Result<Outcome>>) -> anyhow::Result<Outcome> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    result
}
