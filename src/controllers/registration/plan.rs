//! Step 3: what may be done with the Secret in each instance.
//!
//! [`Planner`] is pure. A plan is made before the token step, to see whether the cluster may be
//! contacted at all, and again afterwards with the real token.

use std::collections::BTreeSet;

use super::Registrar;
use super::desired::{Desired, DesiredSecret};
use super::judge::{Admitted, Judge};
use super::render::{self, Credential};
use super::route::Route;
use super::target::Target;
use super::template::Template;
use crate::api::{Problem, Reason};
use crate::cluster::record::{Hold, Record, annotate_command};
use crate::cluster::{ClusterSecret, RawSecret, field, keys};
use crate::controllers::removal::BudgetId;
use crate::controllers::secrets::with_record;
use crate::k8s::StoredSecret;

#[derive(Clone)]
pub enum Plan {
    /// The Secret is as it should be.
    Nothing(Admitted),
    Write(Admitted),
    /// In observe mode, this is what would be written.
    Observe(Admitted),
    /// The change has to wait, but that must not cost Argo CD its access.
    CredentialsOnly {
        next: ClusterSecret,
        why: Problem,
    },
    /// All that Argo CD reads stays as it is. `kept` is our own Secret with its record up to date.
    Refuse {
        why: Problem,
        kept: Option<RawSecret>,
    },
    /// The Secret is in an instance that the registration no longer registers with.
    Leave {
        kept: Option<RawSecret>,
    },
}

pub struct Planned {
    pub target: Target,
    pub plan: Plan,
}

/// Proof that the policy lets some Secret have the route's server. Only [`permit`] makes one, and
/// the token step cannot dial that server without it.
pub struct Permit<'a> {
    route: &'a Route,
}

impl Permit<'_> {
    pub fn route(&self) -> &Route {
        self.route
    }
}

impl Plan {
    /// Whether the Secret is to have the route's server and credential.
    pub fn follows_route(&self) -> bool {
        matches!(self, Self::Nothing(_) | Self::Write(_) | Self::CredentialsOnly { .. })
    }
}

pub fn permit<'a>(desired: &'a Desired, plans: &[Planned]) -> Option<Permit<'a>> {
    let route =
        desired.route().filter(|_| plans.iter().any(|planned| planned.plan.follows_route()))?;
    Some(Permit { route })
}

pub async fn for_each(
    registrar: &Registrar,
    desired: &Desired<'_>,
    targets: Vec<Target>,
) -> Vec<Planned> {
    let mut plans = Vec::new();
    for target in targets {
        let plan = within_budget(registrar, desired, &target, None).await;
        plans.push(Planned { target, plan });
    }
    plans
}

/// Plans, and puts a change that could delete Applications to the removal budget.
pub async fn within_budget(
    registrar: &Registrar,
    desired: &Desired<'_>,
    target: &Target,
    credential: Option<&Credential>,
) -> Plan {
    let planner =
        Planner { desired, target, credential, judge: &Judge::new(registrar, desired.policy) };
    let plan = planner.plan();
    let (Plan::Write(change), Some(stored)) = (&plan, target.stored()) else { return plan };
    if !change.deletes_applications || stored.secret.is_marked(keys::RELEASE) {
        return plan;
    }
    let record = stored.secret.record();
    if record.as_ref().is_some_and(|record| record.held == Some(Hold::Budget)) {
        return planner.over_budget(stored, change);
    }
    // The change counts against the budget that the Secret is under now, so that new labels cannot
    // choose a looser one for themselves.
    let under =
        record.as_ref().map_or(desired.settings.overridden_by, |record| &record.overridden_by);
    let budget =
        BudgetId::new(desired.policy, &stored.secret.namespace, under, &desired.key().namespace);
    let names = std::slice::from_ref(&stored.secret.name);
    match registrar.budgets.spend(desired.policy, &budget, names, &[]).await {
        Ok(true) => plan,
        Ok(false) => planner.over_budget(stored, change),
        Err(error) => refuse(desired, target, error.into()),
    }
}

pub struct Planner<'a> {
    pub desired: &'a Desired<'a>,
    pub target: &'a Target,
    /// `None` before the token step.
    pub credential: Option<&'a Credential>,
    pub judge: &'a Judge<'a>,
}

impl Planner<'_> {
    pub fn plan(&self) -> Plan {
        let Self { desired, target, .. } = *self;
        match (&desired.secret, target) {
            (_, Target::Blocked(why)) => Plan::Refuse { why: why.clone(), kept: None },
            (_, Target::Unlisted(stored)) => self.leave(stored),
            (DesiredSecret::Unchanged { why }, _) => refuse(desired, target, why.clone()),
            (_, Target::Owned(stored) | Target::Takeover(stored))
                if let Some(why) = why_untouchable(stored) =>
            {
                refuse(desired, target, why)
            }
            (DesiredSecret::CredentialsOnly { why, .. }, _) => {
                self.hold_back(why.clone(), |record| record.held)
            }
            (DesiredSecret::Whole { template, route }, _) => match self.change(template, route) {
                Ok(change) if desired.observes(&change.secret.namespace) => Plan::Observe(change),
                Ok(change) if target.stored().is_some_and(|it| *it.secret == *change.secret) => {
                    Plan::Nothing(change)
                }
                Ok(change) => Plan::Write(change),
                Err(why) if why.reason == Reason::ChangeHeld => self.protected(template, &why),
                Err(why) => self.hold_back(why, |_| None),
            },
        }
    }

    fn change(&self, template: &Template, route: &Route) -> Result<Admitted, Problem> {
        let stored = self.target.stored();
        let former_owner = stored.and_then(StoredSecret::registration);
        if former_owner.is_none_or(|owner| owner.namespace != template.registration.namespace) {
            self.judge.check_tenant_size(&template.registration)?;
        }
        let base = match self.target {
            Target::New { instance, names } => render::blank(instance, names).into(),
            _ => stored.map_or_else(|| RawSecret::default().into(), |it| it.secret.clone()),
        };
        let is_adopted = stored.is_some_and(|stored| !stored.secret.is_generated());
        let server = route.endpoint.server.expose();
        let record = self.desired.record_of(stored);
        let credential = self.credential(route);
        let template = &template.with_last_values(&base, self.desired.policy);
        let next = render::render(&base, is_adopted, template, server, &credential, record);
        self.judge.review(next, stored)
    }

    /// Before a token is minted, the core judges the Secret with the token that it has, or a stand-in.
    fn credential(&self, route: &Route) -> Credential {
        match self.credential {
            Some(credential) => credential.clone(),
            None if route.mint.is_none() => Credential::copied(route),
            None => {
                let kept = self.target.stored().and_then(|stored| Credential::kept(route, stored));
                let (token, grant) = match kept {
                    Some(kept) => (kept.config.token, kept.grant),
                    None => ("to-be-minted".to_owned().into(), route.grant.clone()),
                };
                Credential { config: route.endpoint.with_token(token).config, grant }
            }
        }
    }

    fn protected(&self, template: &Template, why: &Problem) -> Plan {
        let Some(secret) = self.target.stored().map(|stored| &stored.secret) else {
            return refuse(self.desired, self.target, why.clone());
        };
        let key = &template.registration;
        let remedy = if self.target.owned().is_some()
            && template.annotations.contains_key(keys::PROTECTED)
        {
            let patch = serde_json::json!({"spec": {"annotations": {keys::PROTECTED: "false"}}});
            format!(
                "`kubectl -n {} patch clusterregistration {} --type=merge -p '{patch}'`",
                key.namespace, key.name
            )
        } else {
            Hold::Protected.remedy(&secret.namespace, &secret.name)
        };
        let why = Reason::ChangeHeld.because(format!("{}; to go ahead, run {remedy}", why.message));
        self.hold_back(why, |_| Some(Hold::Protected))
    }

    pub fn over_budget(&self, stored: &StoredSecret, change: &Admitted) -> Plan {
        let secret = &stored.secret;
        // `release` knows only of holds that are recorded, and a record is only for our own Secret.
        let remedy = match self.target.owned() {
            Some(_) => Hold::Budget.remedy(&secret.namespace, &secret.name),
            None => annotate_command(&secret.namespace, &secret.name, keys::RELEASE, "true"),
        };
        let why = Reason::ChangeHeld.because(format!(
            "changing {} could delete Applications, and {}; to go ahead, run {remedy}",
            changes(secret, &change.secret).join(", "),
            Hold::Budget.explanation(),
        ));
        self.hold_back(why, |_| Some(Hold::Budget))
    }

    /// Leaves the Secret as it is but for its credentials, if those are for the server that it has.
    fn hold_back(&self, why: Problem, hold: impl Fn(&Record) -> Option<Hold>) -> Plan {
        let record = kept_record(self.desired, self.target);
        let (Some(stored), Some(mut record), Some(route)) =
            (self.target.owned(), record, self.desired.route())
        else {
            return Plan::Refuse { why, kept: None };
        };
        record.held = hold(&record);
        let mut next = with_record(stored, &record);
        // Protection has to be lifted in a write of its own, which this one is.
        if let DesiredSecret::Whole { template, .. } = &self.desired.secret {
            let asked = template.annotations.get(keys::PROTECTED).cloned();
            let dropped = record.owns.annotations.remove(keys::PROTECTED).then(|| "false".into());
            record.owns.annotations.extend(asked.as_ref().map(|_| keys::PROTECTED.to_owned()));
            next.annotations
                .extend(asked.or(dropped).map(|value| (keys::PROTECTED.to_owned(), value)));
            next.set_record(&record);
        }
        let mut rotated = next.clone();
        let credential = self.credential(route);
        rotated.set_config(&credential.config);
        rotated.set_record(&Record { grant: credential.grant, ..record });
        if stored.secret.is_cluster()
            && is_same_access(route, stored)
            && let Ok(admitted) = self.judge.review(rotated, Some(stored))
        {
            return Plan::CredentialsOnly { next: admitted.secret, why };
        }
        Plan::Refuse { why, kept: Some(next) }
    }

    /// A change of the policy's default removes nothing: that would be one edit that removes a fleet.
    fn leave(&self, stored: &StoredSecret) -> Plan {
        let is_whole = matches!(self.desired.secret, DesiredSecret::Whole { .. });
        let is_explicit =
            self.desired.registration.spec.instances.as_ref().is_some_and(|list| !list.is_empty());
        let record =
            stored.secret.record().filter(|_| !self.desired.observes(&stored.secret.namespace));
        let record = record.map(|record| Record {
            unlisted: record.unlisted || (is_whole && is_explicit),
            ..record
        });
        Plan::Leave { kept: record.map(|record| with_record(stored, &record)) }
    }
}

pub fn refuse(desired: &Desired, target: &Target, why: Problem) -> Plan {
    let kept = target.owned().zip(kept_record(desired, target));
    Plan::Refuse { why, kept: kept.map(|(stored, record)| with_record(stored, &record)) }
}

/// `None` for a Secret that is not ours to write.
fn kept_record(desired: &Desired, target: &Target) -> Option<Record> {
    let stored = target.owned().filter(|stored| !desired.observes(&stored.secret.namespace))?;
    stored.secret.record().is_some().then(|| desired.record_of(Some(stored)))
}

fn why_untouchable(stored: &StoredSecret) -> Option<Problem> {
    let id = stored.secret.id();
    if stored.secret.is_marked(keys::PAUSED) {
        Some(Reason::Paused.because(format!("Secret {id} is annotated {}", keys::PAUSED)))
    } else if stored.rest.immutable == Some(true) && !stored.secret.is_generated() {
        let fix = "replace it with a copy that is not";
        let message = format!("Secret {id} is immutable, so it cannot be kept up to date; {fix}");
        Some(Reason::Conflict.because(message))
    } else {
        None
    }
}

/// Whether the route's credential fits a Secret that keeps its server and its `namespaces`.
fn is_same_access(route: &Route, stored: &StoredSecret) -> bool {
    let is_same_scope = route.mint.as_ref().is_none_or(|mint| {
        let asked = &mint.request.namespaces;
        let is_ours =
            !asked.is_empty() || stored.record().owns.data.contains(field::leaf(field::NAMESPACES));
        !is_ours
            || BTreeSet::from_iter(asked.clone()) == BTreeSet::from_iter(stored.secret.namespaces())
    });
    is_same_scope && route.endpoint.is_at(&stored.secret.server())
}

/// What a write changes, without the annotations that only say how it came about.
pub fn changes(old: &ClusterSecret, next: &ClusterSecret) -> Vec<String> {
    let mut changes = old.differences(next);
    changes.retain(|change| {
        !change.contains(" clusterwarden.io/") || change.ends_with(keys::PROTECTED)
    });
    changes
}
