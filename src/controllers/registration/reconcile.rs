//! One registration, from its source to its status. Each step returns a value for the next.

use super::desired::Desired;
use super::limits::Slot;
use super::outcome::Outcome;
use super::{Registrar, plan, source, status, target, token, write};
use crate::api::{ClusterRegistration, Problem};
use crate::k8s::StoredSecret;

pub async fn reconcile(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    mut slot: Slot,
) -> Result<Outcome, Problem> {
    slot.weigh(registration);
    let policy = registrar.policy.borrow().clone();
    let hub_id = registrar.revoker.hub_id().await?;
    let owned = target::owned(registrar, registration, &policy).await?;

    // What the Secrets should be. A source that is of no use leaves them as they are.
    let source = source::read(registrar, registration, &owned, &policy).await;
    let desired = Desired::new(registration, &source, &owned.secrets, &policy, hub_id);
    let source = source.without_object();

    // What may be done in each Argo CD instance. Only a plan gives a permit to dial the source's server.
    let targets = target::find(registrar, &desired, &owned).await;
    let plans = plan::for_each(registrar, &desired, targets).await;
    let permit = plan::permit(&desired, &plans);

    // A new token is journalled, minted and tried. Afterwards, every token that no Secret holds is
    // revoked: the old one if the writes succeeded, and the new one if they did not.
    let tokens = token::ensure(registrar, &mut slot, &desired, &plans, permit.as_ref()).await;
    let written = write::apply(registrar, &desired, &plans, &tokens).await;
    token::retire(registrar, &mut slot, &desired, &owned, &written, &tokens).await;

    let is_connected = |stored: &StoredSecret| registrar.connections.is_connected(&stored.secret);
    let outcome = Outcome::new(&source, &desired, &tokens, written, is_connected);
    status::publish(registrar, registration, &outcome, &policy).await?;
    Ok(outcome)
}
