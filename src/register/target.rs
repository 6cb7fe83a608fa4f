//! Finds the Secret that a registration should write in one instance, and proves it may.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::intent::Intent;
use super::plan::is_same_server;
use super::{ClusterRegistration, Context, Problem, Reason, adopt, tenant};
use crate::cluster::record::Record;
use crate::cluster::{ClusterSecret, RawSecret, address, field, keys};
use crate::fleet::{Key, kinds};
use crate::policy::{Identity, Policy};
use crate::source::Kind;

/// A Secret as read live.
#[derive(Clone)]
pub struct Stored {
    pub secret: ClusterSecret,
    /// The rest of the object, which an update must send back.
    pub shell: Secret,
}

impl From<Secret> for Stored {
    fn from(mut object: Secret) -> Self {
        let metadata = ObjectMeta { managed_fields: None, ..object.metadata.clone() };
        let raw = RawSecret::from(Secret {
            metadata: metadata.clone(),
            data: object.data.take(),
            ..Secret::default()
        });
        Self { secret: raw.into(), shell: Secret { metadata, ..object } }
    }
}

impl Stored {
    pub fn uid(&self) -> String {
        self.shell.uid().unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        Key::of(&self.shell)
    }

    pub fn record(&self) -> Record {
        self.secret.record().unwrap_or_default()
    }

    pub fn registration(&self) -> Option<Key> {
        self.secret
            .annotation(keys::REGISTRATION)
            .filter(|_| self.secret.is_generated())
            .and_then(Key::parse)
    }
}

pub async fn read(context: &Context, key: &Key) -> kube::Result<Option<Stored>> {
    Ok(context.secrets(&key.namespace).get_opt(&key.name).await?.map(Stored::from))
}

/// The Secrets that a registration has generated, at most one in each instance.
pub async fn owned(
    context: &Context,
    registration: &ClusterRegistration,
    policy: &Policy,
) -> kube::Result<Vec<Stored>> {
    let key = Key::of(registration);
    let indexed =
        context.shared.fleet.of_registration(&key).into_iter().map(|entry| entry.key.clone());
    // A Secret that has lost its type label is in no index.
    let mut candidates = noted(registration).chain(indexed).collect::<Vec<_>>();
    candidates.retain(|candidate| policy.instance(&candidate.namespace).is_some());
    let (mut owned, mut tried) = (Vec::<Stored>::new(), BTreeSet::new());
    for candidate in candidates {
        if tried.insert(candidate.clone())
            && owned.iter().all(|found| found.secret.namespace != candidate.namespace)
            && let Some(stored) = read(context, &candidate).await?
            && stored.registration().as_ref() == Some(&key)
        {
            owned.push(stored);
        }
    }
    Ok(owned)
}

/// The Secrets that its status lists.
pub fn noted(registration: &ClusterRegistration) -> impl Iterator<Item = Key> {
    let listed = registration.status.iter().flat_map(|status| status.secrets.iter().flatten());
    listed
        .filter_map(|id| Key::parse(id))
        .filter(|key| crate::cluster::text::is_dns_subdomain(&key.name))
}

pub struct Search<'a> {
    pub intent: &'a Intent,
    pub instance: &'a str,
    pub server: &'a str,
    pub member: &'a str,
    pub may_adopt: bool,
    pub policy: &'a Policy,
}

/// For a registration without a Secret here: one that it may take over, or `None` to create one.
pub async fn claim(context: &Context, search: &Search<'_>) -> Result<Option<Stored>, Problem> {
    let Search { intent, instance, .. } = *search;
    let fleet = &context.shared.fleet;
    if fleet.is_current(instance) != Some(true) {
        return Err(Reason::HubError
            .because(format!("the cluster Secrets in {instance} cannot be listed just now")));
    }
    let mut wanted = RawSecret { namespace: instance.into(), ..RawSecret::default() };
    wanted.set(field::SERVER, search.server);
    wanted.set(field::NAME, &*intent.cluster_name);
    let identity = Identity::of(&wanted);
    let entries = identity.keys().flat_map(|key| fleet.holders(instance, Some(key)));
    let entries = entries
        .chain(fleet.of_registration(&intent.registration))
        .chain(fleet.of_source(&intent.source, search.member));
    let mut names: BTreeSet<_> = entries
        .filter(|entry| entry.key.namespace == instance)
        .map(|entry| entry.key.name.to_string())
        .collect();
    names.insert(intent.secret_name.clone());

    let mut obstacle = None;
    for name in names {
        let Some(stored) = read(context, &Key::new(instance, &name)).await? else { continue };
        match standing(context, search, &stored).await? {
            Standing::Takeable => return Ok(Some(stored)),
            Standing::Blocks(problem) => obstacle = Some(problem),
            Standing::Unrelated if name == intent.secret_name => {
                let advice = match stored.registration() {
                    Some(owner) => format!("belongs to registration {owner}; set spec.name"),
                    None => "is not ours and is left alone; set spec.name, or hand it over with `clusterwarden adopt`".into(),
                };
                obstacle.get_or_insert(
                    Reason::Conflict.because(format!("Secret {instance}/{name} {advice}")),
                );
            }
            // If it holds our server or name, the uniqueness rules say so.
            Standing::Unrelated => {}
        }
    }
    obstacle.map_or(Ok(None), Err)
}

enum Standing {
    Takeable,
    Blocks(Problem),
    Unrelated,
}

async fn standing(
    context: &Context,
    search: &Search<'_>,
    stored: &Stored,
) -> Result<Standing, Problem> {
    let (intent, secret) = (search.intent, &stored.secret);
    let (id, same_server) = (secret.id(), is_same_server(&secret.server(), search.server));
    if let Some(owner) = stored.registration() {
        let record = stored.record();
        let same_member = !search.member.is_empty() && record.member == search.member;
        let twin_profile = [&record.source, &intent.source]
            .iter()
            .all(|source| Kind::of(&source.group) == Kind::Profile)
            && (same_server || same_member)
            && tenant::are_one(search.policy, &owner.namespace, &intent.registration.namespace);
        // The registration that a person wrote may be next in the backup, with its labels.
        if record.source == intent.source
            && !record.discovered
            && record.is_of_another(&stored.uid())
            && owner != intent.registration
        {
            return Ok(Standing::Blocks(Reason::Conflict.because(format!(
                "Secret {id} is a restored copy that waits for its registration {owner}; restore that, or delete the Secret"
            ))));
        }
        let takeable = owner == intent.registration
            || twin_profile && record.gone_since.is_some() && !record.unlisted
            || record.source == intent.source
                && kinds::optional(
                    context.registrations(&owner.namespace).get_metadata(&owner.name).await,
                )?
                .is_none();
        return Ok(match takeable {
            true => Standing::Takeable,
            false if same_member && twin_profile => {
                Standing::Blocks(Reason::Duplicate.because(format!(
                    "Secret {id} already registers this inventory member, from {}",
                    record.source
                )))
            }
            false => Standing::Unrelated,
        });
    }
    let offered = secret.annotation(keys::ADOPT) == Some(&intent.registration.to_string());
    let maker = adopt::maker(secret, &intent.source).filter(|_| secret.is_cluster());
    Ok(match maker {
        _ if (offered || maker.is_some() && search.may_adopt) && same_server => Standing::Takeable,
        None if !offered => Standing::Unrelated,
        Some(tool) if !offered && !search.may_adopt => Standing::Blocks(Reason::Conflict.because(format!(
            "Secret {id} was made from this source by {tool}; set registration.adopt in the policy, or run `clusterwarden adopt`"
        ))),
        _ => Standing::Blocks(Reason::Conflict.because(format!(
            "Secret {id} is not taken over: its server {} is not the source's, and changing it would retarget Applications; set spec.server to keep it",
            address::redact(&secret.server())
        ))),
    })
}
