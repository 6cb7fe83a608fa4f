//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use serde::Serialize;

use crate::cluster::text;

pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// Styles are dropped unless this is a terminal that wants them.
pub fn print_styled(text: &str) -> anyhow::Result<()> {
    write(anstream::stdout().lock(), text.as_bytes())
}

pub fn print(bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    write(io::stdout().lock(), bytes.as_ref())
}

pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(crate::cli::report::json::pretty(value)?)
}

pub fn print_yaml(value: &impl Serialize) -> anyhow::Result<()> {
    let unfolded = serde_saphyr::ser_options! { prefer_block_scalars: false };
    print(serde_saphyr::to_string_with_options(value, unfolded)?)
}

fn write(mut out: impl Write, bytes: &[u8]) -> anyhow::Result<()> {
    match out.write_all(bytes).and_then(|()| out.flush()) {
        // A reader such as `head` has seen enough, which changes nothing about the result.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

pub fn error(message: impl Display) {
    print_to_stderr(ERROR, "error", &message.to_string());
}

pub fn warning(message: impl Display) {
    print_to_stderr(WARNING, "warning", &message.to_string());
}

pub fn note(message: impl Display) {
    print_to_stderr(STRONG, "note", &message.to_string());
}

/// One cause of the error before it, as kubectl lists them.
pub fn list_item(message: impl Display) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(anstream::stderr(), "* {}", text::printable(&message.to_string()));
}

fn print_to_stderr(style: Style, label: &str, message: &str) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", text::printable(message));
}
