//! Step 4: all that a reconcile does in a workload cluster.
//!
//! The source's server is dialled only with a [`Permit`]. Without one, the most that happens is
//! that a Secret's expiring token renews itself, at the server that the Secret already has.

mod permitted;
pub mod rotation;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use self::permitted::PermittedCalls;
use super::Registrar;
use super::desired::{Desired, RecordUpdate};
use super::limits::Slot;
use super::plan::{Permit, Planned};
use super::render::Credential;
use super::target::{self, Owned};
use super::write::Written;
use crate::api::{Problem, Reason};
use crate::cluster::grant::Grant;
use crate::cluster::{Endpoint, keys};
use crate::controllers::revocation::{self, IssuedToken, Origin};
use crate::k8s::{Key, StoredSecret};
use crate::workload::token::{self, Token, renewal};
use crate::workload::{Dial, Failure, within_deadline};

const DEADLINE: Duration = Duration::from_secs(10);

/// The way to workload clusters, which no other step can open.
pub struct Workloads(Arc<dyn Dial>);

impl From<Arc<dyn Dial>> for Workloads {
    fn from(dial: Arc<dyn Dial>) -> Self {
        Self(dial)
    }
}

#[derive(Default)]
pub struct Tokens {
    /// `None` without a permit.
    pub access: Option<Access>,
    /// The stored tokens that were due and were not renewed with the source's credential.
    pub renewed: BTreeMap<Key, Result<Credential, Problem>>,
    /// A token was asked for, so another attempt is not free.
    pub has_minted: bool,
    /// The source's credential, if a plan permits its server and it is at hand.
    admin: Option<Endpoint>,
}

pub enum Access {
    /// It was copied, or it has been accepted at the route's server.
    Ready(Box<Credential>),
    /// The source's credential got nowhere, but the stored token may well be fine.
    Unchecked(Failure),
    Failed(Problem),
}

pub async fn ensure(
    registrar: &Registrar,
    slot: &mut Slot,
    desired: &Desired<'_>,
    plans: &[Planned],
    permit: Option<&Permit<'_>>,
) -> Tokens {
    let mut tokens = Tokens::default();
    if let Some(permit) = permit {
        let calls = PermittedCalls::new(registrar, desired, plans, permit);
        let (access, has_minted) = if calls.is_needed() {
            slot.release_during(calls.run()).await
        } else {
            (Access::Ready(Credential::copied(permit.route()).into()), false)
        };
        let stored = permit.route().mint.as_ref().filter(|mint| mint.issuer.is_none());
        let admin = calls.issued_admin.into_inner().or(stored.map(|mint| mint.admin.clone()));
        tokens = Tokens { access: Some(access), has_minted, admin, ..tokens };
    }
    let is_ready = matches!(tokens.access, Some(Access::Ready(_)));
    let left_out = plans.iter().filter(|planned| !(is_ready && planned.plan.follows_route()));
    for stored in left_out.filter_map(|planned| planned.target.owned()) {
        if let Some((token, ttl)) = expiring_token(desired, stored)
            .filter(|(it, ttl)| renewal::due(it, *ttl) <= Timestamp::now())
        {
            let renewed =
                slot.release_during(self_renew(&*registrar.workloads.0, stored, &token, ttl)).await;
            tokens.renewed.insert(stored.key(), renewed.map_err(Problem::from));
            tokens.has_minted = true;
        }
    }
    tokens
}

/// Settles the tokens that this reconcile has minted or replaced, and any that an earlier one left.
pub async fn retire(
    registrar: &Registrar,
    slot: &mut Slot,
    desired: &Desired<'_>,
    owned: &Owned,
    written: &[Written],
    tokens: &Tokens,
) {
    let key = desired.key();
    if let Some(token) = of_deleted_secret(desired).filter(|_| owned.has_deleted_secret) {
        registrar.revoker.enqueue(token);
    }
    // A write that got no answer may yet land. The revoker comes back to these tokens by itself.
    let is_unsure =
        written.iter().filter_map(|it| it.problem.as_ref()).any(|it| it.reason == Reason::HubError);
    if is_unsure || !registrar.revoker.has_unsettled(&key) {
        return;
    }
    let admin = tokens.admin.as_ref();
    if let Err(problem) = slot.release_during(registrar.revoker.settle(&key, admin)).await {
        tracing::warn!(registration = %key, error = problem.message, "cannot revoke an unused token");
    }
}

/// The status is the last trace of a token whose Secret was deleted while no replica ran.
fn of_deleted_secret(desired: &Desired) -> Option<IssuedToken> {
    // Removal deletes Secrets too, and has settled their tokens by then.
    let is_source_gone = matches!(desired.record, RecordUpdate::SourceGone { .. });
    let status = desired.registration.status.as_ref().filter(|_| !is_source_gone)?;
    let secret = Key::parse(status.token_secret.as_ref()?)?;
    let holder = revocation::holder(desired.hub_id, &desired.key());
    Some(IssuedToken {
        registration: desired.key(),
        origin: Origin::Minted(desired.key()),
        server: status.server.clone()?,
        grant: Grant {
            made_with: desired.route().and_then(|route| route.grant.as_ref()?.made_with.clone()),
            ..Grant::of_token_secret(&holder, &secret.namespace, &secret.name)?
        },
        secrets: target::in_status(desired.registration)
            .filter(|it| desired.policy.instance(&it.namespace).is_some())
            .collect(),
        own: None,
    })
}

/// A Secret's token and the life of its successor, unless it never expires or is not to be renewed.
pub fn expiring_token(desired: &Desired, stored: &StoredSecret) -> Option<(Token, Duration)> {
    let secret = &stored.secret;
    let is_frozen = desired.registration.is_suspended()
        || secret.is_marked(keys::PAUSED)
        || desired.observes(&secret.namespace);
    let token = stored_token(stored).filter(|_| !is_frozen)?;
    let ttl = renewal::next_ttl(&token, desired.token_ttl())?;
    Some((token, ttl))
}

fn stored_token(stored: &StoredSecret) -> Option<Token> {
    let grant = stored.record().grant.filter(Grant::is_well_formed)?;
    let value = stored.secret.config().map(|config| config.token.clone()).unwrap_or_default();
    Some(Token { value, grant })
}

/// A token may renew itself, for when the source is of no use.
async fn self_renew(
    dial: &dyn Dial,
    stored: &StoredSecret,
    token: &Token,
    ttl: Duration,
) -> Result<Credential, Failure> {
    let own = Endpoint::of(&stored.secret)
        .ok_or(Failure::Unusable("Argo CD cannot read the Secret's config"))?;
    let renewal = async {
        token::renew(&dial.dial(&own).await?, &token.grant, ttl).await?.try_at(dial, &own).await
    };
    let Token { value, grant } = within_deadline(DEADLINE, renewal).await?;
    Ok(Credential { config: own.with_token(value).config, grant: Some(grant) })
}
