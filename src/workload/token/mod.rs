//! A token's life, for the reconciler and the commands alike: mint, try, store, renew, revoke.
//!
//! Each token ends with a Secret of its own in the workload cluster. That Secret's name is never
//! used again: a legacy token holds nothing else of it, and RSA would sign the same token twice.

mod mint;
pub mod renewal;
mod revoke;
mod setup;

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

pub use mint::{Found, Issuer, bound_request, renew, with_new_name};
pub use revoke::{Confirmation, Revoked, confirm, has_token_secret, revoke, revoke_with};
pub use setup::Setup;

use super::{Dial, Failure, probe};
use crate::cluster::grant::Grant;
use crate::cluster::{Endpoint, Redacted};

/// One of several API servers may learn of a new token a moment after the others.
const TRIAL_PAUSE: Duration = Duration::from_millis(100);
const TRIALS: u32 = 5;

/// A token that may be stored, with the grant to record beside it.
#[derive(Debug, Clone)]
pub struct Token {
    pub value: Redacted<String>,
    pub grant: Grant,
}

/// A token that a cluster has issued. Whatever is in front of that cluster may still refuse it.
#[must_use]
pub struct Untried(Token);

impl Untried {
    /// Tries it at the address that Argo CD will use.
    pub async fn try_at(&self, dial: &dyn Dial, endpoint: &Endpoint) -> Result<Token, Failure> {
        let client = dial.dial(&endpoint.with_token(self.0.value.clone())).await?;
        for earlier in 0..TRIALS {
            tokio::time::sleep(TRIAL_PAUSE * earlier).await;
            if is_accepted(&client).await? {
                return Ok(self.0.clone());
            }
        }
        Err(Failure::TokenRefused)
    }

    /// For an address that only the hub can reach, when a person mints from elsewhere.
    pub fn without_trial(self) -> Token {
        self.0
    }
}

/// Discovery is open to every account, whatever its rights, and closed to anonymous callers.
async fn is_accepted(client: &Client) -> Result<bool, Failure> {
    match probe::call::<serde::de::IgnoredAny>(client, "/api", None, "discover its API").await {
        Err(failure) if failure.is_about_credential() => Ok(false),
        answer => answer.map(|_| true),
    }
}

fn secrets(client: &Client, grant: &Grant) -> Api<Secret> {
    Api::namespaced(client.clone(), grant.namespace())
}
