//! `clusterwarden presets`.

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use strum::VariantArray;

use crate::cli::Outcome;
use crate::cli::terminal::output;
use crate::cli::terminal::table::{self, Cell};
use crate::config::Preset;

/// List the definitions of sources that ship with clusterwarden, or print one
///
/// Name one under sources.presets in the policy. To change one, copy it to sources.custom.
#[derive(clap::Args)]
pub struct Args {
    /// The preset to print
    #[arg(value_parser = PossibleValuesParser::new(Preset::VARIANTS.iter().map(|it| it.name())))]
    name: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    match args.name {
        None => output::print_styled(&list()?),
        Some(name) => {
            let preset = Preset::VARIANTS.iter().find(|preset| preset.name() == name);
            output::print(preset.context("there is no such preset")?.yaml())
        }
    }?;
    Ok(Outcome::Fine)
}

fn list() -> anyhow::Result<String> {
    let mut rows = vec![["NAME", "GROUP", "KIND"].map(|title| Cell::new(title.to_owned())).into()];
    for preset in Preset::VARIANTS {
        let it = preset.definition()?;
        let group = if it.group.is_empty() { "core".into() } else { it.group };
        rows.push([it.name, group, it.kind].map(Cell::new).into());
    }
    Ok(table::render(&rows))
}
