//! The invitation's inbox on the hub, as the holder of a join file reaches it.

use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use tokio::time::{Instant, sleep};

use super::DEADLINE;
use super::file::JoinFile;
use crate::cli::{Outcome, refuse};
use crate::cluster::address::Url;
use crate::cluster::{Endpoint, text};
use crate::k8s::api_error;
use crate::source::join::{NAMESPACE, Submission};
use crate::workload::{Dial, Failure, Network, within_deadline};

/// The hub's authorizer learns of a new RoleBinding a moment after it is written.
const RBAC_LAG: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);

pub struct Inbox<'a> {
    file: &'a JoinFile,
    hub: Url,
    api: Api<Secret>,
}

pub enum Rejection {
    Used,
    /// The account or the inbox is gone, and the hub will not tell a stranger why.
    Withdrawn,
    /// By some other admission control, in these words.
    Denied(String),
    /// There was no answer, or none that says whether anything was written.
    Unknown(Failure),
}

impl<'a> Inbox<'a> {
    pub async fn connect(file: &'a JoinFile) -> anyhow::Result<Self> {
        let (hub, config) = file.hub()?;
        let endpoint = Endpoint { server: hub.exact().into(), config };
        let client = within_deadline(DEADLINE, Network.dial(&endpoint)).await;
        let client = client.with_context(|| format!("cannot reach the hub at {hub}"))?;
        Ok(Self { file, hub, api: Api::namespaced(client, NAMESPACE) })
    }

    pub async fn dry_run(&self, submission: &Submission) -> Result<(), Rejection> {
        let deadline = Instant::now() + RBAC_LAG;
        loop {
            match self.submit(submission, true).await {
                Err(Rejection::Withdrawn) if Instant::now() < deadline => sleep(POLL).await,
                result => return result,
            }
        }
    }

    pub async fn submit(&self, submission: &Submission, dry_run: bool) -> Result<(), Rejection> {
        let invitation = self.file.invitation();
        let name = invitation.object_name();
        let inbox = invitation.filled_inbox(submission);
        let params = PostParams { dry_run, field_manager: Some("clusterwarden-join".into()) };
        let answer = tokio::time::timeout(DEADLINE, self.api.replace(&name, &params, &inbox)).await;
        let Err(error) = answer.map_err(|_| Rejection::Unknown(Failure::Timeout))? else {
            return Ok(());
        };
        let message = api_error::describe(&error);
        Err(match api_error::status(&error) {
            Some(422) if message.contains("is immutable") => Rejection::Used,
            Some(401 | 404) => Rejection::Withdrawn,
            Some(403) if message.contains("cannot update resource") => Rejection::Withdrawn,
            Some(400..500) => {
                Rejection::Denied(message.replace(submission.token.expose(), "[redacted]"))
            }
            _ => Rejection::Unknown(Failure::of(&error, "write the inbox")),
        })
    }

    pub fn report(&self, rejection: Rejection) -> anyhow::Result<Outcome> {
        let JoinFile { name, expires, .. } = self.file;
        let state = match rejection {
            Rejection::Used => "has already been used".into(),
            Rejection::Withdrawn if Timestamp::now() >= *expires => format!("expired at {expires}"),
            Rejection::Withdrawn => "has already been used, or was deleted or suspended".into(),
            Rejection::Denied(message) => {
                refuse!("the hub refuses the submission: {}", text::shorten(&message, 500))
            }
            Rejection::Unknown(failure) => bail!(
                "cannot reach the hub at {}: {failure}; the inviter sets its address and CA with --hub-url and --hub-ca",
                self.hub
            ),
        };
        refuse!("invitation {name} {state}; ask the hub's admin for another")
    }
}
