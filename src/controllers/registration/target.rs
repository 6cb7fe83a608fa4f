//! Finds the Secret that a registration has, or may take, in each Argo CD instance.

use std::collections::BTreeSet;

use super::desired::{Desired, DesiredSecret};
use super::takeover::{self, Candidate, Verdict};
use super::template::{Names, Template};
use super::{Registrar, tenant};
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::{Endpoint, RawSecret, field};
use crate::k8s::{Key, StoredSecret, kinds};
use crate::policy::{Identity, Policy};

/// The Secrets that a registration has generated.
pub struct Owned {
    /// At most one in each instance.
    pub secrets: Vec<StoredSecret>,
    /// The status lists a Secret that has been deleted since.
    pub lost_one: bool,
}

#[derive(Clone)]
pub enum Target {
    New {
        instance: String,
        names: Names,
    },
    Owned(StoredSecret),
    /// Another registration's Secret, or nobody's, that this one may take over.
    Takeover(StoredSecret),
    /// The registration's own Secret, in an instance that it no longer registers with.
    Unlisted(StoredSecret),
    Blocked(Problem),
}

impl Target {
    pub fn stored(&self) -> Option<&StoredSecret> {
        match self {
            Self::Owned(stored) | Self::Takeover(stored) | Self::Unlisted(stored) => Some(stored),
            Self::New { .. } | Self::Blocked(_) => None,
        }
    }

    pub fn owned(&self) -> Option<&StoredSecret> {
        self.stored().filter(|_| !matches!(self, Self::Takeover(_)))
    }

    /// `None` if it is blocked.
    pub fn key(&self) -> Option<Key> {
        match self {
            Self::New { instance, names } => Some(Key::new(instance, &names.secret)),
            _ => self.stored().map(StoredSecret::key),
        }
    }
}

pub async fn owned(
    registrar: &Registrar,
    registration: &ClusterRegistration,
    policy: &Policy,
) -> kube::Result<Owned> {
    let key = Key::of(registration);
    // A Secret that has lost its type label is in no index.
    let listed: Vec<_> = in_status(registration).collect();
    let indexed = registrar.index.of_registration(&key).into_iter().map(|entry| entry.key.clone());
    let mut owned = Owned { secrets: Vec::new(), lost_one: false };
    let mut tried = BTreeSet::new();
    for candidate in listed.iter().cloned().chain(indexed) {
        let has_one =
            owned.secrets.iter().any(|found| found.secret.namespace == candidate.namespace);
        if has_one
            || policy.instance(&candidate.namespace).is_none()
            || !tried.insert(candidate.clone())
        {
            continue;
        }
        match registrar.secrets.read(&candidate).await? {
            Some(stored) if stored.registration().as_ref() == Some(&key) => {
                owned.secrets.push(stored)
            }
            Some(_) => {}
            None => owned.lost_one |= listed.contains(&candidate),
        }
    }
    Ok(owned)
}

pub fn in_status(registration: &ClusterRegistration) -> impl Iterator<Item = Key> {
    let listed = registration.status.iter().flat_map(|status| status.secrets.iter().flatten());
    listed.filter_map(|id| Key::parse(id))
}

pub async fn find(registrar: &Registrar, desired: &Desired<'_>, owned: &Owned) -> Vec<Target> {
    let own = |stored: &StoredSecret, is_listed| {
        if is_listed { Target::Owned(stored.clone()) } else { Target::Unlisted(stored.clone()) }
    };
    let DesiredSecret::Whole { template, route } = &desired.secret else {
        return owned.secrets.iter().map(|stored| own(stored, !stored.record().unlisted)).collect();
    };
    let is_listed = |stored: &StoredSecret| template.instances.contains(&stored.secret.namespace);
    let mut targets: Vec<_> =
        owned.secrets.iter().map(|stored| own(stored, is_listed(stored))).collect();
    for instance in &template.instances {
        if owned.secrets.iter().all(|stored| stored.secret.namespace != *instance) {
            targets.push(find_in(registrar, desired, template, &route.endpoint, instance).await);
        }
    }
    targets
}

/// For an instance in which the registration has no Secret.
pub async fn find_in(
    registrar: &Registrar,
    desired: &Desired<'_>,
    template: &Template,
    endpoint: &Endpoint,
    instance: &str,
) -> Target {
    let names = names_in(desired, template, instance);
    let search = async {
        let mut obstacle = None;
        for name in candidates(registrar, desired, template, endpoint, instance, &names)? {
            let Some(stored) = registrar.secrets.read(&Key::new(instance, &name)).await? else {
                continue;
            };
            let candidate = Candidate {
                owner_exists: owner_exists(registrar, template, &stored).await?,
                has_our_name: name == names.secret,
                stored: &stored,
            };
            match takeover::decide(desired, template, endpoint, &candidate) {
                Verdict::Take => return Ok(Some(stored)),
                Verdict::Blocks(problem) => obstacle = Some(problem),
                Verdict::HasOurName(problem) => obstacle = obstacle.or(Some(problem)),
                Verdict::Unrelated => {}
            }
        }
        obstacle.map_or(Ok(None), Err)
    };
    match search.await {
        Ok(Some(stored)) if stored.registration() == Some(desired.key()) => Target::Owned(stored),
        Ok(Some(stored)) => Target::Takeover(stored),
        Ok(None) => Target::New { instance: instance.into(), names },
        Err(problem) => Target::Blocked(problem),
    }
}

/// A Secret that was deleted returns under its old names, whatever the policy's templates now say.
fn names_in(desired: &Desired, template: &Template, instance: &str) -> Names {
    let namespace = &template.registration.namespace;
    let secret = in_status(desired.registration).find(|key| key.namespace == instance);
    let cluster = desired.registration.status.as_ref().and_then(|status| status.name.clone());
    let former =
        secret.zip(cluster).map(|(key, cluster)| Names { secret: key.name.into(), cluster });
    // A tenant may be able to write the status that these came from.
    let is_allowed = |names: &Names| {
        let own = desired.policy.tenant(namespace);
        own.is_none_or(|own| tenant::check_names(names, namespace, own, desired.policy).is_ok())
    };
    former
        .filter(|names| !template.is_named && is_allowed(names))
        .unwrap_or_else(|| template.names.clone())
}

/// The Secrets that have our server, name or source, or have been offered to us.
fn candidates(
    registrar: &Registrar,
    desired: &Desired,
    template: &Template,
    endpoint: &Endpoint,
    instance: &str,
    names: &Names,
) -> Result<BTreeSet<String>, Problem> {
    let index = &registrar.index;
    if index.is_current(instance) != Some(true) {
        return Err(Reason::HubError
            .because(format!("the cluster Secrets in {instance} cannot be listed just now")));
    }
    let mut wanted = RawSecret { namespace: instance.into(), ..RawSecret::default() };
    wanted.set(field::SERVER, endpoint.server.expose().clone());
    wanted.set(field::NAME, &*names.cluster);
    let entries = Identity::of(&wanted)
        .keys()
        .flat_map(|key| index.holders(instance, Some(key)))
        .chain(index.of_registration(&template.registration))
        .chain(index.of_source(&template.source, desired.member()));
    let here = entries.filter(|entry| entry.key.namespace == instance);
    Ok(here.map(|entry| entry.key.name.to_string()).chain([names.secret.clone()]).collect())
}

/// This is looked up only for a Secret of our own source, and is otherwise taken to be so.
async fn owner_exists(
    registrar: &Registrar,
    template: &Template,
    stored: &StoredSecret,
) -> kube::Result<bool> {
    let Some(owner) = stored.registration().filter(|_| stored.record().source == template.source)
    else {
        return Ok(true);
    };
    Ok(kinds::optional(registrar.registrations(&owner.namespace).get_metadata(&owner.name).await)?
        .is_some())
}
