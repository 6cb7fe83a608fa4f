//! Whether a reconciler runs, without which every status is stale.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};

use super::installed;
use crate::cli::terminal::output;
use crate::cluster::keys;

/// Far above the Lease's duration, since this machine's clock may be wrong.
const STALE_AFTER: SignedDuration = SignedDuration::from_mins(2);

pub fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

pub fn renewed(lease: &Lease) -> Option<Timestamp> {
    Some(lease.spec.as_ref()?.renew_time.as_ref()?.0)
}

/// It says nothing to a user who may not read the Lease.
pub async fn warn_if_absent(client: &Client) {
    let leases = Api::<Lease>::namespaced(client.clone(), &installed::namespace(client).await);
    let Ok(lease) = leases.get_opt(keys::LEADER_LEASE).await else { return };
    let renewed = lease.as_ref().filter(|it| holder(it).is_some()).and_then(renewed);
    if renewed.is_none_or(|at| Timestamp::now().duration_since(at) > STALE_AFTER) {
        output::warning(
            "no replica of clusterwarden is leading, so what registrations say may be out of date; \
             run `clusterwarden doctor`",
        );
    }
}
