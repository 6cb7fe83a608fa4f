//! Rotates the token of a cluster that `add` registered, which no reconciler looks after.
//!
//! The Secret names each token before it is minted and after it is replaced, so that the next
//! `rotate` or `rm` revokes what a killed run leaves. Every write is conditional on the one before.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use kube::Client;

use super::Rotate;
use crate::cli::Refusal;
use crate::cli::hub::writer::Change;
use crate::cli::terminal::interrupt::Interrupt;
use crate::cli::terminal::output;
use crate::cli::workload::{Workload, token_annotations};
use crate::cluster::config::Config;
use crate::cluster::grant::{AddedGrant, Grant};
use crate::cluster::{Endpoint, Redacted, token};
use crate::k8s::StoredSecret;
use crate::workload::connectivity::State;
use crate::workload::token::{Issuer, has_token_secret, revoke, with_new_name};
use crate::workload::{Dial, Network, Request, within_deadline};

const DEADLINE: Duration = Duration::from_secs(30);

/// The way to the cluster.
struct Route {
    admin: Client,
    /// The admin is the token that is being replaced.
    is_own_token: bool,
    /// Where tokens are tried.
    endpoint: Endpoint,
}

/// Returns the address at which the new token was tried.
pub async fn rotate(
    command: &Rotate<'_>,
    stored: &StoredSecret,
    old: AddedGrant,
    interrupt: &Interrupt,
) -> Result<Endpoint> {
    let old_token = &stored.secret.reading.config.token;
    let mut route = interrupt.or_fail(route(command, stored, &old)).await?;
    let new = with_new_name(&old.grant);
    let mut before_minting = old.clone();
    before_minting.unused.push(new.clone());
    let stored = store(command, stored, &before_minting, old_token).await?;

    let minted = interrupt.or_fail(mint(command, &route, &new, &stored)).await;
    let new_token = match minted {
        Ok(token) => token,
        Err(error) => {
            let cleaned = revoke_unused(command, &route, &stored, before_minting, old_token).await;
            cleaned.unwrap_or_else(|also| output::warning(format_args!("{also:#}")));
            return Err(error.context("the old token stays"));
        }
    };
    let mut replaced = AddedGrant { grant: new, ..old.clone() };
    replaced.unused.push(old.grant);
    let stored = match store(command, &stored, &replaced, &new_token).await {
        Ok(stored) => stored,
        Err(error) if error.is::<Refusal>() => {
            revoke_unused(command, &route, &stored, before_minting, old_token).await?;
            return Err(error);
        }
        // A write that got no answer may yet land, so neither token can be revoked now.
        Err(error) => {
            return Err(error
                .context("both tokens still work; run `rotate` again to revoke the unused one"));
        }
    };
    if route.is_own_token {
        route.admin = Network.dial(&route.endpoint.with_token(new_token)).await?;
    }
    revoke_unused(command, &route, &stored, replaced, old_token).await?;
    Ok(route.endpoint)
}

/// Prefers the Secret's own token, which needs no kubeconfig. A dedicated account may not mint, so it
/// takes an admin's context.
async fn route(command: &Rotate<'_>, stored: &StoredSecret, added: &AddedGrant) -> Result<Route> {
    let secret = &stored.secret;
    let own = command.address_that_answers(secret).await;
    if let Some(endpoint) =
        own.clone().filter(|_| !added.grant.dedicated && command.args.cluster_context.is_none())
        && command.args.probing.probe().secret(secret).await.state == State::Connected
    {
        return Ok(Route { admin: Network.dial(&endpoint).await?, is_own_token: true, endpoint });
    }
    let context = command.args.cluster_context.as_ref().unwrap_or(&added.context);
    let workload = Workload::find(command.hub, context).await;
    let workload =
        workload.context("an admin's context is needed; name one with --cluster-context")?;
    let admin = workload.client()?;
    // At another address, only finding the token shows that this is its cluster.
    let is_same_cluster = workload.endpoint.is_at(&secret.server())
        || within_deadline(DEADLINE, has_token_secret(&admin, &added.grant)).await?;
    ensure!(
        is_same_cluster,
        "context {context} is for another cluster; name the right one with --cluster-context"
    );
    Ok(Route { admin, is_own_token: false, endpoint: own.unwrap_or(workload.endpoint) })
}

/// Mints for the account that the old token is of, and leaves that account's rights as they are.
async fn mint(
    command: &Rotate<'_>,
    route: &Route,
    grant: &Grant,
    stored: &StoredSecret,
) -> Result<Redacted<String>> {
    let claims = token::claims(stored.secret.reading.config.token.expose());
    let account_uid = claims.map(|claims| claims.account_uid).unwrap_or_default();
    let request = &Request::non_expiring(grant.namespace(), Vec::new());
    let annotations = token_annotations(command.hub, &stored.secret).await?;
    let tried = async {
        let issuer = Issuer { admin: &route.admin, request };
        issuer.mint(grant, &account_uid, annotations).await?.try_at(&Network, &route.endpoint).await
    };
    within_deadline(DEADLINE, tried).await.map(|token| token.value).map_err(|failure| {
        anyhow!("cannot mint a token: {failure}; if its account is gone, run `clusterwarden add CONTEXT --upsert`")
    })
}

/// Revokes the tokens that `added` names as unused, and takes them off the Secret. `old_token` can
/// be a copy that Argo CD made of one of them.
async fn revoke_unused(
    command: &Rotate<'_>,
    route: &Route,
    stored: &StoredSecret,
    mut added: AddedGrant,
    old_token: &Redacted<String>,
) -> Result<()> {
    let own_token = &stored.secret.reading.config.token;
    let possible_copy = if own_token == old_token { &Redacted::default() } else { old_token };
    for grant in std::mem::take(&mut added.unused) {
        if let Some(other) = command.writer.other_user_of(&grant, &stored.secret) {
            output::note(format_args!("the old token stays: Secret {other} uses it too"));
            continue;
        }
        within_deadline(DEADLINE, revoke(&route.admin, &grant, possible_copy)).await.with_context(
            || {
                format!(
                    "an unused token is not revoked; run `rotate` again, or {}",
                    grant.how_to_revoke(possible_copy.expose())
                )
            },
        )?;
    }
    store(command, stored, &added, own_token).await.map(drop)
}

/// Writes the grant and the token, and returns the Secret as it then is.
async fn store(
    command: &Rotate<'_>,
    stored: &StoredSecret,
    added: &AddedGrant,
    token: &Redacted<String>,
) -> Result<StoredSecret> {
    let mut next = stored.secret.raw().clone();
    next.set_config(&Config { token: token.clone(), ..stored.secret.reading.config.clone() });
    added.note_on(&mut next)?;
    let written = command.writer.commit(Change::Update(stored, &next.into())).await;
    // A write can succeed and its answer be lost.
    let now = command.writer.read(&stored.secret.name).await?;
    if AddedGrant::of(&now.secret).as_ref() == Some(added) {
        return Ok(now);
    }
    written?;
    Err(anyhow!("Secret {} was changed meanwhile; run the command again", now.secret.id()))
}
