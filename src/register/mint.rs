//! The reconciler's visits to a workload cluster.

use std::time::Duration;

use jiff::Timestamp;

use super::credentials::{Mint, Route};
use super::target::Stored;
use super::{Context, Problem, Reason};
use crate::cluster::Redacted;
use crate::cluster::config::Config;
use crate::cluster::record::Grant;
use crate::remote::{self, Failure, access};
use crate::source::{self, Secrets};

const DEADLINE: Duration = Duration::from_secs(10);
/// Removal goes ahead without a cluster that takes longer than this.
const REVOKE_DEADLINE: Duration = Duration::from_secs(5);

/// Sets up or repairs the grant, and returns its token. Whether or not that succeeds, `is_new`
/// says that the grant had no token before.
pub async fn token(
    route: &Route,
    mint: &Mint,
    grant: &Grant,
    current: Option<&Redacted<String>>,
    is_new: &mut bool,
) -> Result<Redacted<String>, Failure> {
    let server = route.server.expose();
    let ensured = remote::within_deadline(DEADLINE, async {
        let client = remote::connect(server, &mint.with).await?;
        *is_new = current.is_none() && !access::has_token(&client, grant).await?;
        access::ensure(&client, grant, &mint.request, current).await
    });
    match (ensured.await, current.zip(mint.request.ttl)) {
        (Err(failure), Some((current, ttl))) if !failure.is_unreachable() => {
            let config = Config { token: current.clone(), ..route.config.clone() };
            self_renew(server, &config, grant, ttl).await?.ok_or(failure)
        }
        (result, _) => result,
    }
}

/// Renews an expiring token with itself, if it is due, for when the source's credential has died.
pub async fn self_renew(
    server: &str,
    config: &Config,
    grant: &Grant,
    ttl: Duration,
) -> Result<Option<Redacted<String>>, Failure> {
    if access::renewal_time(&config.token, ttl) > Timestamp::now() {
        return Ok(None);
    }
    let renewal =
        async { access::renew(&remote::connect(server, config).await?, grant, ttl).await };
    remote::within_deadline(DEADLINE, renewal).await.map(Some)
}

/// Refuses an address that answers with a certificate which the source's CA does not verify.
/// One that does not answer passes: Argo CD will hold it to the same CA.
pub async fn verify_override(route: &Route) -> Result<(), Problem> {
    let handshake = remote::within_deadline(REVOKE_DEADLINE, async {
        let client =
            remote::connect(route.server.expose(), &route.config.without_credentials()).await?;
        client.apiserver_version().await.map_err(|error| Failure::of(&error, "read its version"))
    });
    match handshake.await {
        Err(Failure::Tls(cause)) => {
            Err(Reason::ServerUnverified
                .because(format!("the server override is refused: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Revokes the grant that a Secret records: with the source's credential if that is still
/// there, and otherwise with the token itself, which suffices for the shared account.
pub async fn revoke(context: &Context, stored: &Stored) -> Result<(), Failure> {
    let record = stored.record();
    let (Some(grant), Some(own)) = (&record.grant, stored.secret.config()) else { return Ok(()) };
    let mut credentials = Vec::new();
    if let Some((name, place)) = &grant.made_with {
        let secrets = Secrets { client: &context.shared.client, on_read: &|_| () };
        let secret = secrets.require(&record.source.namespace, name).await;
        let connection = secret.and_then(|secret| source::from_origin(&secret, place));
        // It may since have been pointed at another cluster.
        credentials.extend(
            connection
                .ok()
                .map(|found| found.config)
                .filter(|found| found.tls.ca == own.tls.ca && !own.tls.ca.is_empty()),
        );
    }
    credentials.push(own.clone());
    let server = stored.secret.server();
    remote::within_deadline(REVOKE_DEADLINE, async {
        let mut result = Ok(());
        for config in &credentials {
            result =
                async { access::revoke(&remote::connect(&server, config).await?, grant).await }
                    .await;
            if result.is_ok() {
                break;
            }
        }
        result
    })
    .await
}
