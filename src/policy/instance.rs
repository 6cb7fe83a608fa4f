//! Gathers the facts about a write from what else an Argo CD instance has.
//!
//! The webhook, the reconciler and the commands each learn of the instance in their own way, and
//! all gather their facts here.

use std::collections::{BTreeSet, HashSet};

use super::{Facts, Identity, UniquenessIndex};
use crate::cluster::{RawSecret, field};
use crate::forecast::ArgoApps;

/// One Argo CD instance. `None` stands for what cannot be seen.
pub struct InstanceView<'a> {
    pub secrets: &'a UniquenessIndex,
    pub projects: Option<&'a HashSet<String>>,
    pub argo_apps: Option<&'a ArgoApps>,
}

pub struct Write<'a> {
    /// Of the Secret as it will be, or as it was if it is being deleted.
    pub identity: &'a Identity,
    pub before: Option<&'a RawSecret>,
    pub after: Option<&'a RawSecret>,
    /// Other Secrets with the server or name of `before`, which go on providing its cluster.
    pub duplicates: &'a [RawSecret],
}

impl<'a> Write<'a> {
    /// For a Secret that is judged as it stands.
    pub fn creating(secret: &'a RawSecret, identity: &'a Identity) -> Self {
        Self { identity, before: None, after: Some(secret), duplicates: &[] }
    }
}

impl InstanceView<'_> {
    /// Adds the duplicates, the project and the impact to `facts`.
    pub fn add_facts(&self, write: &Write, mut facts: Facts) -> Facts {
        self.secrets.add_neighbours(write.identity, &mut facts);
        if let (Some(projects), Some(after)) = (self.projects, write.after) {
            facts.project_exists = Some(projects.contains(&*after.text(field::PROJECT)));
        }
        if let (Some(argo_apps), Some(before)) = (self.argo_apps, write.before) {
            facts.impact = Some(argo_apps.forecast(before, write.after, write.duplicates));
        }
        facts
    }

    /// The names of the other Secrets that have this one's server or name.
    pub fn duplicates_of(&self, secret: &RawSecret) -> BTreeSet<String> {
        let keys = Identity::of(secret).keys();
        let holders = keys.flat_map(|key| self.secrets.others(Some(key), &secret.name));
        holders.map(|holder| holder.name).collect()
    }
}
