//! Which Secrets hold which server and name, for the uniqueness rules.

use std::collections::HashMap;

use super::{Facts, Neighbour};
use crate::cluster::config::UNSEEN;
use crate::cluster::{Fingerprint, RawSecret, field, keys};

/// What a Secret holds that no other in its namespace may. A server can hold a password, so
/// only fingerprints are kept.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub holder: Neighbour,
    pub server: Option<Fingerprint>,
    pub name: Option<Fingerprint>,
}

impl Identity {
    pub fn of(secret: &RawSecret) -> Self {
        let key = |path: &str, value: &str| {
            (!value.contains(UNSEEN)).then(|| Fingerprint::of([&*secret.namespace, path, value]))
        };
        let server = secret.server();
        Self {
            holder: Neighbour {
                name: secret.name.clone(),
                replaces: secret.annotation(keys::REPLACES).map(String::from),
                shard: secret.shard(),
            },
            server: key(field::SERVER, &server).filter(|_| !server.is_empty()),
            name: key(field::NAME, &secret.text(field::NAME)),
        }
    }

    /// The server first, so that two writers who want both never each get one.
    pub fn keys(&self) -> impl Iterator<Item = Fingerprint> + use<> {
        self.server.into_iter().chain(self.name)
    }
}

#[derive(Debug, Default)]
pub struct UniquenessIndex(HashMap<Fingerprint, Vec<Neighbour>>);

impl UniquenessIndex {
    pub fn of(secrets: &[RawSecret]) -> Self {
        let mut uniqueness = Self::default();
        secrets.iter().for_each(|secret| uniqueness.insert(&Identity::of(secret)));
        uniqueness
    }

    pub fn insert(&mut self, identity: &Identity) {
        for key in identity.keys() {
            let holders = self.0.entry(key).or_insert_with(|| Vec::with_capacity(1));
            holders.push(identity.holder.clone());
        }
    }

    pub fn remove(&mut self, identity: &Identity) {
        for key in identity.keys() {
            if let Some(holders) = self.0.get_mut(&key) {
                holders.retain(|holder| holder.name != identity.holder.name);
                if holders.is_empty() {
                    self.0.remove(&key);
                }
            }
        }
    }

    /// The holders of a key other than the Secret `except`. A few are enough to name one.
    pub fn others(&self, key: Option<Fingerprint>, except: &str) -> Vec<Neighbour> {
        let holders = key.and_then(|key| self.0.get(&key)).into_iter().flatten();
        holders.filter(|holder| holder.name != except).take(8).cloned().collect()
    }

    pub fn add_neighbours(&self, identity: &Identity, facts: &mut Facts) {
        facts.same_server.extend(self.others(identity.server, &identity.holder.name));
        facts.same_name.extend(self.others(identity.name, &identity.holder.name));
    }
}
