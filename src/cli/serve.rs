//! `clusterwarden serve`.

use super::Outcome;
use super::hub::{self, HubArgs};

/// Run the admission webhook and the reconciler
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    hub::client(hub.config().await?)?;
    anyhow::bail!("this build has no server")
}
