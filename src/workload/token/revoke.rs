//! Revokes a token, and confirms that the cluster then refuses it.

use std::time::Duration;

use kube::api::ListParams;
use kube::{Client, ResourceExt};
use tokio::time::{Instant, sleep};

use super::{is_accepted, secrets};
use crate::cluster::grant::Grant;
use crate::cluster::{Endpoint, RawSecret, Redacted};
use crate::workload::account::{self, failed};
use crate::workload::{Dial, Failure, within_deadline};

/// For each credential that is tried.
const DEADLINE: Duration = Duration::from_secs(5);
/// An API server remembers a token that it has accepted for ten seconds.
const CACHE_LIFETIME: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(500);

/// The token's Secret is not in the cluster, or no longer.
#[derive(Debug, PartialEq)]
pub struct Revoked {
    pub was_there: bool,
    /// Why a dedicated account stays, though it has no token left.
    pub account_stays: Option<Failure>,
}

/// Deletes the grant's token Secret, and the copy that `token` names after `rotate-auth`.
pub async fn revoke(
    client: &Client,
    grant: &Grant,
    token: &Redacted<String>,
) -> Result<Revoked, Failure> {
    let api = secrets(client, grant);
    let name = grant.token_secret();
    let mut was_there = has_token_secret(client, grant).await?;
    if was_there {
        account::delete(&api, &name).await?;
    }
    if let Some(copy) = grant.copy_named_by(token.expose()) {
        let found = api.get_opt(&copy).await.map_err(failed(&api, "read", &copy))?;
        if found.is_some_and(|found| RawSecret::from(found).text("token") == **token.expose()) {
            account::delete(&api, &copy).await?;
            was_there = true;
        }
    }
    Ok(Revoked { was_there, account_stays: remove_unused_account(client, grant).await.err() })
}

pub async fn has_token_secret(client: &Client, grant: &Grant) -> Result<bool, Failure> {
    account::exists(&secrets(client, grant), &grant.token_secret()).await
}

/// Tries each credential in turn, since any of them may have died.
pub async fn revoke_with(
    dial: &dyn Dial,
    credentials: &[Endpoint],
    grant: &Grant,
    token: &Redacted<String>,
) -> Result<Revoked, Failure> {
    let mut result = Err(Failure::Unusable("no credential for the cluster is left"));
    for credential in credentials {
        let attempt = async { revoke(&dial.dial(credential).await?, grant, token).await };
        result = within_deadline(DEADLINE, attempt).await;
        if result.as_ref().err().is_none_or(Failure::is_unreachable) {
            break;
        }
    }
    result
}

/// A successor's token, or a retained Secret's, may be for the same account.
async fn remove_unused_account(client: &Client, grant: &Grant) -> Result<(), Failure> {
    if !grant.dedicated
        || token_secrets(client, grant).await?.iter().any(|it| *it != grant.token_secret())
    {
        return Ok(());
    }
    account::remove_dedicated(client, grant).await
}

/// The names of the token Secrets that have this grant's label.
pub(super) async fn token_secrets(client: &Client, grant: &Grant) -> Result<Vec<String>, Failure> {
    let api = secrets(client, grant);
    let listed = api.list_metadata(&ListParams::default().labels(&grant.selector())).await;
    Ok(listed.map_err(failed(&api, "list", ""))?.iter().map(ResourceExt::name_any).collect())
}

#[derive(Debug, PartialEq)]
pub enum Confirmation {
    Refused,
    /// Its API server does not look token Secrets up, or another Secret holds the token.
    StillAccepted,
    Unknown(Failure),
}

/// Waits until the address refuses the token that `revoked` holds.
pub async fn confirm(dial: &dyn Dial, revoked: &Endpoint) -> Confirmation {
    let patience = Instant::now() + CACHE_LIFETIME;
    let polls = async {
        let client = dial.dial(&revoked.with_token(revoked.config.token.clone())).await?;
        while within_deadline(DEADLINE, is_accepted(&client)).await? {
            if Instant::now() >= patience {
                return Ok(Confirmation::StillAccepted);
            }
            sleep(POLL).await;
        }
        Ok(Confirmation::Refused)
    };
    within_deadline(CACHE_LIFETIME + DEADLINE, polls).await.unwrap_or_else(Confirmation::Unknown)
}
