//! Shows what a change costs, and asks whether to go on.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;

use crate::cli::terminal::output;
use crate::cli::terminal::table::{self, Cell};
use crate::cli::{refuse, summary};
use crate::forecast::Impact;

/// On standard error, beside the question.
pub fn show(impact: &Impact) {
    if impact.affected.is_empty() {
        return;
    }
    let header = ["APPLICATION", "APPLICATIONSET", "WOULD BE"];
    let header = header.map(|title| Cell::new(title).styled(output::STRONG));
    let rows = impact.affected.iter().map(|affected| {
        let set = affected.set.as_deref().unwrap_or_default();
        [&*affected.application, set, affected.effect.as_str()].map(summary::shown).map(Cell::new)
    });
    let rows: Vec<_> = [header].into_iter().chain(rows).map(Vec::from).collect();
    // There is nowhere left to report a failure of this.
    let _ = write!(anstream::stderr(), "{}", table::render(&rows));
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal()
}

pub fn ask(question: &str) -> anyhow::Result<()> {
    if !can_ask() {
        refuse!("there is no terminal to ask on; pass --yes to go ahead");
    }
    write!(io::stderr(), "{question} [y/N] ").context("cannot ask; pass --yes")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer; pass --yes")?;
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => refuse!("not confirmed; nothing was changed"),
    }
}
