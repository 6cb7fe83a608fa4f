//! Finds the Secret that a registration has, or may take, in each Argo CD instance.

use std::collections::BTreeSet;

use super::desired::{Desired, DesiredSecret};
use super::takeover::{self, Candidate, NewOwner, Verdict};
use super::template::{Names, Template};
use super::{Registrar, tenant};
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::{RawSecret, field};
use crate::index::Index;
use crate::k8s::{Key, StoredSecret, kinds};
use crate::policy::{Identity, Policy};

/// The Secrets that a registration has generated.
pub struct Owned {
    /// At most one in each instance.
    pub secrets: Vec<StoredSecret>,
    /// The status lists a Secret that has been deleted since.
    pub has_deleted_secret: bool,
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
    let mut owned = Owned { secrets: Vec::new(), has_deleted_secret: false };
    let mut tried = BTreeSet::new();
    for candidate in listed.iter().cloned().chain(indexed) {
        let instance = &candidate.namespace;
        let has_one = owned.secrets.iter().any(|found| found.secret.namespace == *instance);
        if has_one || policy.instance(instance).is_none() || !tried.insert(candidate.clone()) {
            continue;
        }
        match registrar.secrets.read(&candidate).await? {
            Some(stored) if stored.registration().as_ref() == Some(&key) => {
                owned.secrets.push(stored)
            }
            Some(_) => {}
            None => owned.has_deleted_secret |= listed.contains(&candidate),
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
    let new_owner = NewOwner { desired, template, endpoint: &route.endpoint };
    for instance in &template.instances {
        if owned.secrets.iter().all(|stored| stored.secret.namespace != *instance) {
            let found = find_in(registrar, new_owner, instance).await;
            targets.push(found.unwrap_or_else(Target::Blocked));
        }
    }
    targets
}

/// For an instance in which the registration has no Secret.
pub async fn find_in(
    registrar: &Registrar,
    new_owner: NewOwner<'_>,
    instance: &str,
) -> Result<Target, Problem> {
    let NewOwner { desired, template, .. } = new_owner;
    if registrar.index.is_current(instance) != Some(true) {
        let message = format!("the cluster Secrets in {instance} cannot be listed just now");
        return Err(Reason::HubError.because(message));
    }
    let names = names_in(desired, template, instance);
    let mut obstacle = None;
    for name in candidates(&registrar.index, new_owner, instance, &names) {
        let Some(stored) = registrar.secrets.read(&Key::new(instance, &name)).await? else {
            continue;
        };
        // The owner of another source's Secret is taken to exist, and is not looked up.
        let owner_exists = match stored.registration() {
            Some(owner) if stored.record().source == template.source => {
                let api = registrar.registrations(&owner.namespace);
                kinds::optional(api.get_metadata(&owner.name).await)?.is_some()
            }
            _ => true,
        };
        let candidate =
            Candidate { stored: &stored, owner_exists, has_our_name: name == names.secret };
        match takeover::decide(new_owner, &candidate) {
            Verdict::Take if stored.registration() == Some(desired.key()) => {
                return Ok(Target::Owned(stored));
            }
            Verdict::Take => return Ok(Target::Takeover(stored)),
            Verdict::Blocks(problem) => obstacle = Some(problem),
            Verdict::HasOurName(problem) => obstacle = obstacle.or(Some(problem)),
            Verdict::Unrelated => {}
        }
    }
    obstacle.map_or(Ok(Target::New { instance: instance.into(), names }), Err)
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
    index: &Index,
    new_owner: NewOwner,
    instance: &str,
    names: &Names,
) -> BTreeSet<String> {
    let NewOwner { desired, template, endpoint } = new_owner;
    let mut wanted = RawSecret { namespace: instance.into(), ..RawSecret::default() };
    wanted.set(field::SERVER, endpoint.server.expose().clone());
    wanted.set(field::NAME, &*names.cluster);
    let entries = Identity::of(&wanted)
        .keys()
        .flat_map(|key| index.holders(instance, Some(key)))
        .chain(index.of_registration(&template.registration))
        .chain(index.of_source(&template.source, desired.member()));
    let here = entries.filter(|entry| entry.key.namespace == instance);
    here.map(|entry| entry.key.name.to_string()).chain([names.secret.clone()]).collect()
}
