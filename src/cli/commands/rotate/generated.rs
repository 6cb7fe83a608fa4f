//! Asks the reconciler for a new token. Its journal accounts for both tokens, whoever is stopped.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::Api;
use tokio::time::{Instant, sleep};

use super::Rotate;
use crate::api::ClusterRegistration;
use crate::cli::terminal::interrupt::Interrupt;
use crate::cluster::grant::Grant;
use crate::cluster::{ClusterSecret, keys};
use crate::k8s::StoredSecret;

const POLL: Duration = Duration::from_millis(250);

/// Returns the Secret with its new token.
pub async fn rotate(
    command: &Rotate<'_>,
    stored: &StoredSecret,
    old: &Grant,
    interrupt: &Interrupt,
) -> Result<ClusterSecret> {
    let Rotate { writer, args, .. } = *command;
    let name = &stored.secret.name;
    writer.instance.annotate(name, keys::ROTATE, &old.token_secret()).await?;
    let deadline = Instant::now() + args.wait.0;
    let replaced = async {
        while Instant::now() < deadline {
            let now = writer.read(name).await?;
            if now.record().grant.is_some_and(|it| it.token_secret() != old.token_secret()) {
                return Ok(now.secret);
            }
            sleep(POLL).await;
        }
        bail!("{}", state(command, stored).await)
    };
    interrupt.or_fail(replaced).await.with_context(|| {
        format!(
            "Secret {} still has its old token, and the request to rotate it stands",
            stored.secret.id()
        )
    })
}

/// Why the reconciler may not have acted.
async fn state(command: &Rotate<'_>, stored: &StoredSecret) -> String {
    let read = async {
        let key = stored.registration()?;
        let client = command.writer.instance.client.clone();
        let found =
            Api::<ClusterRegistration>::namespaced(client, &key.namespace).get(&key.name).await;
        let ready = found.ok()?.ready().filter(|ready| ready.status != "True")?.clone();
        Some(format!("registration {key} is {}: {}", ready.reason, ready.message))
    };
    read.await.unwrap_or_else(|| "the reconciler has not acted; run `clusterwarden doctor`".into())
}
