//! Step 5: writes each instance's Secret, by a plan that is made with the real credential.

use std::collections::BTreeSet;

use super::Registrar;
use super::desired::{Desired, DesiredSecret};
use super::plan::{self, Plan, Planned};
use super::render::Credential;
use super::takeover::NewOwner;
use super::target::{self, Target};
use super::token::{Access, Tokens};
use crate::api::Problem;
use crate::cluster::record::Record;
use crate::cluster::{Fingerprint, RawSecret};
use crate::controllers::revocation::IssuedToken;
use crate::k8s::StoredSecret;
use crate::policy::Identity;

/// What became of one instance's Secret.
pub struct Written {
    pub target: Target,
    pub plan: Plan,
    /// The Secret as it now is, if it is the registration's.
    pub secret: Option<StoredSecret>,
    /// Why the write failed.
    pub problem: Option<Problem>,
}

pub async fn apply(
    registrar: &Registrar,
    desired: &Desired<'_>,
    plans: &[Planned],
    tokens: &Tokens,
) -> Vec<Written> {
    let mut written = Vec::new();
    for planned in plans {
        written.push(apply_one(registrar, desired, planned, tokens).await);
    }
    written
}

async fn apply_one(
    registrar: &Registrar,
    desired: &Desired<'_>,
    planned: &Planned,
    tokens: &Tokens,
) -> Written {
    // Whoever wants the same server or name next sees our Secret, even when no webhook is running.
    let _locks = registrar.locks.lock_all(contested(desired, planned)).await;
    let target = match (&planned.target, &desired.secret) {
        (Target::New { instance, .. }, DesiredSecret::Whole { template, route })
            if !desired.member().is_empty() =>
        {
            let new_owner = NewOwner { desired, template, endpoint: &route.endpoint };
            target::find_in(registrar, new_owner, instance).await.unwrap_or_else(Target::Blocked)
        }
        (target, _) => target.clone(),
    };
    let renewed = target.key().and_then(|key| tokens.renewed.get(&key)?.clone().ok());
    let plan = match tokens.access.as_ref().filter(|_| planned.plan.follows_route()) {
        None => planned.plan.clone(),
        Some(access) => match credential(desired, &target, access, renewed.as_ref()) {
            Ok(credential) => {
                plan::within_budget(registrar, desired, &target, Some(&credential)).await
            }
            Err(why) => plan::refuse(desired, &target, why),
        },
    };
    let next = match &plan {
        Plan::Nothing(_) | Plan::Observe(_) => None,
        Plan::Write(change) => Some(change.secret.raw().clone()),
        Plan::CredentialsOnly { next, .. } => Some(next.raw().clone()),
        Plan::Refuse { kept, .. } | Plan::Leave { kept } => {
            kept.clone().map(|kept| with_renewal(kept, renewed))
        }
    };
    let (secret, problem) = match next {
        None => (target.owned().cloned(), None),
        Some(next) => match write(registrar, desired, target.stored(), &next).await {
            Ok(written) => (Some(written), None),
            Err(error) => (target.owned().cloned(), Some(error.into())),
        },
    };
    Written { target, plan, secret, problem }
}

/// Labels still propagate to a Secret whose own token is for the route's server. No token is ever
/// written beside a server that has not accepted it.
fn credential(
    desired: &Desired,
    target: &Target,
    access: &Access,
    renewed: Option<&Credential>,
) -> Result<Credential, Problem> {
    let why = match access {
        Access::Ready(credential) => return Ok((**credential).clone()),
        Access::Unchecked(failure) => failure.clone().into(),
        Access::Failed(problem) => problem.clone(),
    };
    let kept = target.owned().and_then(|stored| Credential::kept(desired.route()?, stored));
    kept.map(|kept| renewed.cloned().unwrap_or(kept)).ok_or(why)
}

fn with_renewal(mut secret: RawSecret, renewed: Option<Credential>) -> RawSecret {
    if let Some((Credential { config, grant }, record)) = renewed.zip(secret.record()) {
        secret.set_config(&config);
        secret.set_record(&Record { grant, ..record });
    }
    secret
}

async fn write(
    registrar: &Registrar,
    desired: &Desired<'_>,
    stored: Option<&StoredSecret>,
    next: &RawSecret,
) -> kube::Result<StoredSecret> {
    // The Secret is the only record of its token, so the journal has to take over first.
    let kept = next.record().and_then(|record| record.grant).map(|grant| grant.token_secret());
    let own = stored.and_then(IssuedToken::of).filter(|old| Some(old.grant.token_secret()) != kept);
    let adopted = stored.and_then(|stored| IssuedToken::of_adopted(stored, desired.key()));
    let adopted = adopted.filter(|old| !old.is_used_by(&next.clone().into()));
    for old in own.into_iter().chain(adopted) {
        registrar.revoker.record(IssuedToken { registration: desired.key(), ..old }).await?;
    }
    registrar.secrets.write(stored, next).await
}

/// What this write takes that another registration may want too.
fn contested(desired: &Desired, planned: &Planned) -> BTreeSet<Fingerprint> {
    let mut keys = BTreeSet::new();
    let Plan::Write(change) = &planned.plan else { return keys };
    let identity = Identity::of(&change.secret);
    if planned.target.owned().is_some_and(|stored| Identity::of(&stored.secret) == identity) {
        return keys;
    }
    keys.extend(identity.keys());
    if !desired.member().is_empty() {
        keys.insert(Fingerprint::of([&*change.secret.namespace, desired.member()]));
    }
    let namespace = desired.key().namespace;
    if desired.policy.tenant(&namespace).is_some_and(|tenant| tenant.max_clusters.is_some()) {
        keys.insert(Fingerprint::of([namespace]));
    }
    keys
}
