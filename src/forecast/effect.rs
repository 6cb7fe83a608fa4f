//! What becomes of one Application.

use std::collections::HashMap;

use super::application::{Application, Destination};
use super::clusters::Clusters;
use super::controller::{Controller, SyncPolicy};
use super::generator::RowBudget;
use super::outcome::{Effect, Resources, Uncertainty};
use super::set::{ApplicationSet, DesiredApp, DesiredApps};
use super::term::UnknownId;
use crate::cluster::text;

/// The clusters on either side of a change.
pub struct Transition {
    pub before: Clusters,
    pub after: Clusters,
}

impl Transition {
    /// For an Application that nothing rewrites or deletes.
    pub fn effect_if_unchanged(&self, application: &Application) -> Option<Effect> {
        let destination = application.destination();
        let old = self.before.locate(destination)?;
        match self.after.locate(destination) {
            None => Some(Effect::Orphaned),
            Some(new) => (new != old).then_some(Effect::Retargeted),
        }
    }

    fn redirected(&self, application: &Application, to: Destination<&str>) -> Option<Effect> {
        let old = self.before.locate(application.destination());
        (old.is_none() || old != self.after.locate(to)).then_some(Effect::Retargeted)
    }

    /// Argo CD drops the finalizer of an Application whose cluster it no longer knows.
    fn workloads(&self, application: &Application) -> Resources {
        let is_orphaned = self.effect_if_unchanged(application) == Some(Effect::Orphaned);
        if application.cascades && !is_orphaned { Resources::Deleted } else { Resources::Left }
    }
}

/// How a change alters what one ApplicationSet asks for.
pub struct ApplicationSetDiff<'a> {
    set: &'a ApplicationSet,
    clusters: &'a Transition,
    before: DesiredApps,
    after: DesiredApps,
    /// The conditions of the entries under a new name, by origin.
    successors: HashMap<UnknownId, Vec<UnknownId>>,
    /// Argo CD deletes nothing while it fails to create something.
    blocked: bool,
    /// A label or annotation that its templates read is gone.
    loses_value: bool,
}

impl<'a> ApplicationSetDiff<'a> {
    /// `None` if the set asks for the same as before.
    pub fn new(
        set: &'a ApplicationSet,
        clusters: &'a Transition,
        loses_value: bool,
        is_taken: impl Fn(&str) -> bool,
        budget: &mut RowBudget,
    ) -> Result<Option<Self>, Uncertainty> {
        let before = set.plan(&clusters.before, budget)?;
        let after = set.plan(&clusters.after, budget)?;
        if before == after && !loses_value {
            return Ok(None);
        }
        let mut successors = HashMap::new();
        let mut blocked = false;
        for new in after.added_since(&before) {
            if !new.name.known().is_some_and(&is_taken) {
                successors.insert(new.origin, new.conditions.clone());
            }
            // An unknown part could be a letter, so only the known parts can spoil a name.
            blocked |= !text::is_dns_subdomain(&new.name.with_unknown_as("x"));
        }
        Ok(Some(Self { set, clusters, before, after, successors, blocked, loses_value }))
    }

    pub fn effect(
        &self,
        name: &str,
        application: &Application,
        controller: &Controller,
    ) -> Result<Option<Effect>, Uncertainty> {
        let [worst, asked] = controller.policies(self.set.sync_policy);
        let effect = self.effect_under(worst, name, application)?;
        let is_sure = asked == worst || self.effect_under(asked, name, application)? == effect;
        if is_sure { Ok(effect) } else { Err(Uncertainty::SyncPolicy) }
    }

    fn effect_under(
        &self,
        policy: SyncPolicy,
        name: &str,
        application: &Application,
    ) -> Result<Option<Effect>, Uncertainty> {
        let on_this_cluster = self.clusters.before.contains(application.destination());
        let sources = self.sources(name, application);
        if sources.is_empty() {
            return if on_this_cluster { Err(Uncertainty::Unexplained) } else { Ok(None) };
        }
        let candidates: Vec<_> = self.after.candidates(name).collect();
        let continuation = |old: &DesiredApp| {
            let same = |new: &&DesiredApp| new.name == old.name && new.follows_from(old);
            candidates.iter().copied().find(|new| new.is_certain() || same(new))
        };
        let continued: Vec<_> =
            sources.iter().filter_map(|&old| Some((old, continuation(old)?))).collect();
        if continued.len() == sources.len() {
            let is_rendered = policy.updates() && sources.iter().any(|old| old.has_metadata);
            let loss = (self.loses_value && is_rendered).then_some(Effect::LosesValue);
            return Ok(self.kept(policy, application, &continued)?.or(loss));
        }
        if !policy.deletes() {
            return Ok(self.clusters.effect_if_unchanged(application));
        }
        // An entry that did not yield this name before will not start to.
        let is_new = |new: &&DesiredApp| self.before.candidates(name).all(|old| old != *new);
        // A pattern can also fit the Applications of other clusters, and so can a fixed name.
        let is_exact = |old: &&DesiredApp| {
            old.name.known().is_some() && old.could_target(application.destination())
        };
        let is_ours = on_this_cluster || sources.iter().all(is_exact);
        if !continued.is_empty() || candidates.iter().any(is_new) || !is_ours {
            return Err(Uncertainty::Undecided);
        }
        if self.blocked {
            return Err(Uncertainty::Fails);
        }
        let replaced = sources.iter().any(|old| {
            let conditions = self.successors.get(&old.origin);
            conditions.is_some_and(|all| all.iter().all(|one| old.conditions.contains(one)))
        });
        let workloads = self.clusters.workloads(application);
        Ok(Some(if replaced { Effect::Recreated(workloads) } else { Effect::Deleted(workloads) }))
    }

    /// The entries that the Application can have come from.
    fn sources(&self, name: &str, application: &Application) -> Vec<&DesiredApp> {
        let mut sources: Vec<_> = self.before.candidates(name).collect();
        // Argo CD goes by the name, and the destination can have drifted from the template.
        sources.retain(|old| old.is_certain() || old.could_target(application.destination()));
        if sources.iter().any(|old| old.is_certain()) {
            sources.retain(|old| old.is_certain());
        }
        sources
    }

    fn kept(
        &self,
        policy: SyncPolicy,
        application: &Application,
        continued: &[(&DesiredApp, &DesiredApp)],
    ) -> Result<Option<Effect>, Uncertainty> {
        let moved = continued.iter().find(|(old, new)| old.destination != new.destination);
        match moved.filter(|_| policy.updates()) {
            None => Ok(self.clusters.effect_if_unchanged(application)),
            Some(_) if self.set.may_ignore_destination => Err(Uncertainty::Undecided),
            Some((_, new)) => {
                let destination = new.known_destination().ok_or(Uncertainty::Undecided)?;
                Ok(self.clusters.redirected(application, destination))
            }
        }
    }
}
