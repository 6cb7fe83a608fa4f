//! `clusterwarden completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::terminal::output;
use crate::cli::{Cli, Outcome};

/// Print a shell's completion script
///
/// For example, put `source <(clusterwarden completions bash)` in ~/.bashrc.
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "clusterwarden", &mut script);
    output::print(script)?;
    Ok(Outcome::Fine)
}
