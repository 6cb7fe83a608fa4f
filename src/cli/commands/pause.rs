//! `clusterwarden pause` and `resume`: hands off one generated Secret, for a fix in an incident.

use crate::cli::hub::HubArgs;
use crate::cli::hub::writer::{Change, WriterArgs};
use crate::cli::{Outcome, refuse, summary};
use crate::cluster::keys;

#[derive(clap::Args)]
pub struct Args {
    /// The cluster, by name, server or Secret
    cluster: String,
    #[command(flatten)]
    writer: WriterArgs,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    Pause,
    Resume,
}

pub async fn run(switch: Switch, args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let writer = args.writer.open(hub).await?;
    let stored = writer.find(&args.cluster).await?;
    let mut next = stored.secret.raw().clone();
    let (done, already) = match switch {
        Switch::Pause if !next.is_generated() => {
            let title = summary::title(&next);
            refuse!("{title} is not generated, so nothing repairs it; edit it freely");
        }
        Switch::Pause => {
            next.annotations.insert(keys::PAUSED.into(), "true".into());
            (
                "paused: edits stay, and its token is not rotated, until `resume`",
                "is already paused",
            )
        }
        Switch::Resume => {
            next.annotations.remove(keys::PAUSED);
            ("resumed: it follows its source again", "is not paused")
        }
    };
    if next == *stored.secret {
        writer.announce(&next, already)?;
        return Ok(Outcome::Fine);
    }
    let next = next.into();
    let change = Change::Update(&stored, &next);
    writer.review(change).await?;
    writer.commit(change).await?;
    writer.announce(&next, done)?;
    Ok(Outcome::Fine)
}
