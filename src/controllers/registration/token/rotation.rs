//! When a working token is replaced by one with a new token Secret, which revokes it. Pure.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;

use crate::cluster::grant::Grant;
use crate::cluster::keys;
use crate::k8s::StoredSecret;

/// A request names the token, so it has no effect once that is replaced.
pub fn is_requested(grant: &Grant, stored: &StoredSecret) -> bool {
    stored.secret.annotation(keys::ROTATE) == Some(&grant.token_secret())
}

/// A token with no recorded time is taken to be as old as the Secret that holds it.
pub fn due(grant: &Grant, stored: &StoredSecret, every: Duration) -> Timestamp {
    let minted = grant.minted.or_else(|| Some(stored.rest.creation_timestamp()?.0));
    minted.unwrap_or(Timestamp::UNIX_EPOCH).checked_add(every).unwrap_or(Timestamp::MAX)
}
