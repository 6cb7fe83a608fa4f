//! Asks the reconciler for a new token. It finishes the rotation even if this command is stopped.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Api;
use tokio::time::{Instant, sleep};

use super::Rotate;
use crate::api::{ClusterRegistration, Reason};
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
        match describe_if(command, stored, |ready| ready.status != "True").await {
            Some(state) => bail!("{state}"),
            None => bail!("the reconciler has not acted; run `clusterwarden doctor`"),
        }
    };
    interrupt.or_fail(replaced).await.with_context(|| {
        format!(
            "Secret {} still has its old token, and the request to rotate it stands",
            stored.secret.id()
        )
    })
}

/// The reason and the message, if the reconciler has been told to leave the Secret alone.
pub async fn why_stopped(command: &Rotate<'_>, stored: &StoredSecret) -> Option<String> {
    let stopped = [Reason::Suspended, Reason::Ignored, Reason::Observed].map(Reason::as_str);
    describe_if(command, stored, |ready| stopped.contains(&&*ready.reason)).await
}

async fn describe_if(
    command: &Rotate<'_>,
    stored: &StoredSecret,
    is_wanted: impl Fn(&Condition) -> bool,
) -> Option<String> {
    let key = stored.registration()?;
    let client = command.writer.instance.client.clone();
    let found = Api::<ClusterRegistration>::namespaced(client, &key.namespace).get(&key.name).await;
    let ready = found.ok()?.ready().filter(|ready| is_wanted(ready))?.clone();
    Some(format!("registration {key} is {}: {}", ready.reason, ready.message))
}
