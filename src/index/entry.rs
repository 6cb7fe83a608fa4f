//! What the index keeps of one cluster Secret, and the keys by which it is found.

use std::sync::Arc;
use std::time::Instant;

use compact_str::CompactString;
use k8s_openapi::api::core::v1::Secret;

use crate::cluster::record::{Hold, SourceRef};
use crate::cluster::{ClusterSecret, Fingerprint, RawSecret, keys, token};
use crate::k8s::{Key, StoredSecret};
use crate::policy::Identity;

/// One cluster Secret, without its credentials.
#[derive(Debug)]
pub struct Entry {
    pub key: Key,
    pub resource_version: String,
    pub identity: Identity,
    /// When we first saw it with this server and name.
    pub identity_since: Instant,
    pub paused: bool,
    pub generated: Option<Generated>,
    /// The registration that may take it over.
    pub offered_to: Option<Key>,
    /// A hash of the name of the workload cluster's Secret whose deletion revokes the token.
    token_secret: Option<Fingerprint>,
}

#[derive(Debug)]
pub struct Generated {
    pub registration: Key,
    pub source: SourceRef,
    pub source_kind: CompactString,
    pub discovered: bool,
    pub member: String,
    pub overridden_by: String,
    /// Its removal has begun, or is called for.
    pub leaving: bool,
    pub held: Option<Hold>,
}

#[derive(Clone)]
pub struct SecretChange {
    pub before: Option<Arc<Entry>>,
    pub after: Option<Arc<Entry>>,
    /// The last state of a Secret that was deleted or lost its label, if the watch saw it.
    pub deleted: Option<Arc<StoredSecret>>,
}

impl SecretChange {
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.before.iter().chain(&self.after)
    }

    /// Whether a server or name was given up.
    pub fn frees_identity(&self) -> bool {
        let after = self.after.as_ref().map(|entry| &entry.identity);
        self.before.as_ref().is_some_and(|before| Some(&before.identity) != after)
    }
}

impl Entry {
    pub(super) fn new(secret: Secret, before: Option<&Self>) -> Self {
        let key = Key::of(&secret);
        let resource_version = secret.metadata.resource_version.clone().unwrap_or_default();
        let raw = ClusterSecret::from(RawSecret::from(secret));
        let claims = raw.config().and_then(|config| token::claims(config.token.expose()));
        let identity = Identity::of(&raw);
        let registration = raw.annotation(keys::REGISTRATION).and_then(Key::parse);
        let generated = raw.record().zip(registration).map(|(record, registration)| Generated {
            registration,
            leaving: record.unlisted || record.gone_since.is_some(),
            source: record.source,
            source_kind: record.source_kind,
            discovered: record.discovered,
            member: record.member,
            overridden_by: record.overridden_by,
            held: record.held,
        });
        let unchanged = before.filter(|before| before.identity == identity);
        Self {
            identity_since: unchanged.map_or_else(Instant::now, |before| before.identity_since),
            paused: raw.is_marked(keys::PAUSED),
            offered_to: raw.annotation(keys::ADOPT).and_then(Key::parse),
            token_secret: claims.map(|claims| token_link(&claims.secret)),
            key,
            resource_version,
            identity,
            generated,
        }
    }

    /// The registrations that a change to this Secret concerns.
    pub fn registrations(&self) -> impl Iterator<Item = &Key> {
        self.generated.iter().map(|generated| &generated.registration).chain(&self.offered_to)
    }

    pub(super) fn links(&self) -> impl Iterator<Item = Fingerprint> {
        let sources =
            self.generated.iter().flat_map(|made| source_links(&made.source, &made.member));
        self.registrations().map(registration_link).chain(sources).chain(self.token_secret)
    }
}

pub(super) fn registration_link(registration: &Key) -> Fingerprint {
    Fingerprint::of([&registration.namespace, &registration.name])
}

pub(super) fn token_link(token_secret: &str) -> Fingerprint {
    Fingerprint::of(["", "", token_secret])
}

pub(super) fn source_links(
    source: &SourceRef,
    member: &str,
) -> impl Iterator<Item = Fingerprint> + use<> {
    let member = (!member.is_empty()).then(|| Fingerprint::of([member]));
    member.into_iter().chain([Fingerprint::of([
        &source.group,
        &source.kind,
        &source.namespace,
        &source.name,
    ])])
}
