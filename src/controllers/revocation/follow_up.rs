//! What comes after an attempt to revoke a token, and that nothing has to wait for.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::IssuedToken;
use super::report::Reporter;
use crate::cluster::Endpoint;
use crate::controllers::secrets::ClusterSecrets;
use crate::k8s::backoff::Backoff;
use crate::workload::Dial;
use crate::workload::token::{self, Confirmation};

/// For a cluster that does not answer: about ten minutes in all.
const RETRY: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_mins(2) };
const RETRIES: u32 = 8;

pub struct FollowUp {
    pub token: IssuedToken,
    pub secrets: ClusterSecrets,
    pub dial: Arc<dyn Dial>,
    pub reporter: Reporter,
    pub confirmations: Arc<Semaphore>,
}

impl FollowUp {
    /// A cluster may be down only briefly, and nobody else may have a credential for it.
    pub async fn retry(self, credentials: Vec<Endpoint>) {
        let token = &self.token;
        for earlier in 0..RETRIES {
            tokio::time::sleep(RETRY.delay(earlier)).await;
            // Someone may have restored the Secret meanwhile.
            if !self.secrets.users_of(token).await.is_ok_and(|users| users.is_empty()) {
                continue;
            }
            match token::revoke_with(&*self.dial, &credentials, &token.grant, &token.value()).await
            {
                Ok(_) => {
                    tracing::info!(
                        token = token.grant.token_secret(),
                        "revoked a token whose cluster answers again"
                    );
                    return self.confirm().await;
                }
                Err(failure) if failure.is_unreachable() => {}
                Err(_) => return,
            }
        }
    }

    /// This takes ten seconds for a token that was in use.
    pub async fn confirm(self) {
        let Some(own) = &self.token.own else { return };
        let _permit = self.confirmations.acquire().await;
        if token::confirm(&*self.dial, own).await == Confirmation::StillAccepted {
            self.reporter.still_accepted(&self.token).await;
        }
    }
}
