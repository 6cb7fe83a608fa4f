//! `clusterwarden pause` and `resume`: leaves a generated Secret alone, for a fix in an incident.

use anyhow::Result;

use crate::cli::Outcome;
use crate::cli::bulk::{Operation, Plan, TargetArgs};
use crate::cli::hub::HubArgs;
use crate::cli::hub::writer::{Change, Writer, WriterArgs};
use crate::cli::terminal::interrupt::Interrupt;
use crate::cluster::{ClusterSecret, keys};
use crate::k8s::StoredSecret;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    writer: WriterArgs,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    Pause,
    Resume,
}

pub async fn run(switch: Switch, args: Args, hub: &HubArgs) -> Result<Outcome> {
    let writer = &args.writer.open(hub).await?;
    args.targets.run(writer, &Pause { switch, writer }).await
}

struct Pause<'a> {
    switch: Switch,
    writer: &'a Writer,
}

impl Operation for Pause<'_> {
    type Change = ClusterSecret;

    fn done(&self) -> &'static str {
        if self.switch == Switch::Pause { "paused" } else { "resumed" }
    }

    async fn plan(&self, stored: &StoredSecret) -> Result<Plan<ClusterSecret>> {
        let mut next = stored.secret.raw().clone();
        let already = match self.switch {
            Switch::Pause if !next.is_generated() => {
                let why = "is not generated, so nothing repairs it; edit it freely";
                return Ok(Plan::NotApplicable(why.into()));
            }
            Switch::Pause => {
                next.annotations.insert(keys::PAUSED.into(), "true".into());
                "is already paused"
            }
            Switch::Resume => {
                next.annotations.remove(keys::PAUSED);
                "is not paused"
            }
        };
        if next == *stored.secret {
            return Ok(Plan::Unchanged(already));
        }
        let next = next.into();
        let review = self.writer.review_silently(Change::Update(stored, &next)).await?;
        Ok(Plan::Change(next, review))
    }

    async fn apply(
        &self,
        stored: &StoredSecret,
        next: ClusterSecret,
        _: &Interrupt,
    ) -> Result<String> {
        self.writer.commit(Change::Update(stored, &next)).await?;
        Ok(match self.switch {
            Switch::Pause => "paused: edits stay, and its token is not rotated, until `resume`",
            Switch::Resume => "resumed: it follows its source again",
        }
        .into())
    }
}
