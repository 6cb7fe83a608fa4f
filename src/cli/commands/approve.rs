//! `clusterwarden approve`: lets a submission be registered.

use std::time::Duration;

use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::invite;
use crate::api::{ClusterRegistration, Reason};
use crate::cli::hub::instance::{failed, timed_config};
use crate::cli::hub::{HubArgs, client};
use crate::cli::terminal::{output, prompt};
use crate::cli::{Outcome, refuse};
use crate::cluster::text;
use crate::config::scalar::HumanDuration;
use crate::source::join::{self, NAMESPACE};

/// A script may approve the moment that `join` ends, before the status shows the submission.
const STATUS_LAG: Duration = Duration::from_secs(3);

/// Approve what a cluster submitted to an invitation
///
/// The digest covers the server, the CA and the token. Take it from the person who ran `join`:
/// that proves that the submission is theirs.
#[derive(clap::Args)]
pub struct Args {
    /// The invitation
    #[arg(value_parser = invite::name)]
    name: String,
    /// The digest that `join` printed
    digest: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// How long to wait for the reconciler. After that, the approval stands
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: HumanDuration,
}

pub async fn run(args: Args, hub: &HubArgs) -> anyhow::Result<Outcome> {
    let config = timed_config(hub).await?;
    let api = Api::<ClusterRegistration>::namespaced(client(config)?, NAMESPACE);
    let Args { name, digest, yes, timeout } = &args;
    let deadline = Instant::now() + STATUS_LAG.min(timeout.0);
    let (submitted, server, state) = loop {
        let (found, state) = invite::await_status(&api, name, timeout.0).await?;
        let status = found.status.unwrap_or_default();
        match status.invitation.and_then(|invitation| invitation.submission) {
            None if Instant::now() < deadline => sleep(STATUS_LAG / 20).await,
            submitted => break (submitted, status.server.unwrap_or_default(), state),
        }
    };
    let Some(submitted) = submitted else {
        refuse!("nothing has been submitted to invitation {name}: {state}");
    };
    output::note(format_args!("invitation {name} was used to submit the server {server}"));
    // An earlier release put the digest itself in the status.
    let is_digest = submitted == *digest && !digest.starts_with("hash-");
    if submitted != join::hash_of_digest(digest) && !is_digest {
        refuse!(
            "that is not the digest of what was submitted to {name}; if it is what the joiner was shown, someone else used the file: delete the registration"
        );
    }
    if !yes && prompt::can_ask() {
        prompt::ask("Register it with Argo CD?")?;
    }
    let patch = Patch::Merge(json!({ "spec": { "source": { "join": { "approved": digest } } } }));
    let patched = api.patch(name, &PatchParams::default(), &patch).await;
    patched.map_err(failed(format!("update ClusterRegistration {NAMESPACE}/{name}")))?;
    let (found, state) = invite::await_status(&api, name, timeout.0).await?;
    let Some(ready) = found.ready().filter(|ready| ready.reason == Reason::Registered.as_str())
    else {
        refuse!("{name} is approved, but not registered: {state}");
    };
    output::print(format!(
        "{name} approved, and {}\n",
        text::printable(&format!("{server} is {}", ready.message))
    ))?;
    Ok(Outcome::Fine)
}
