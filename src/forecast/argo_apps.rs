//! The Applications, ApplicationSets and AppProjects of one Argo CD, and the questions asked of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::access::Access;
use super::application::Application;
use super::change::Edit;
use super::clusters::Clusters;
use super::controller::Controller;
use super::effect::{ApplicationSetDiff, Transition};
use super::generator::RowBudget;
use super::outcome::{Affected, Effect, Impact, Uncertainty};
use super::project::Project;
use super::set::ApplicationSet;
use crate::cluster::RawSecret;

#[derive(Debug, Default)]
pub struct ArgoApps {
    applications: HashMap<Box<str>, Application>,
    /// In order, so that the same sets are left out whenever the budget runs short.
    sets: BTreeMap<Box<str>, ApplicationSet>,
    projects: HashMap<Box<str>, Project>,
    pub controller: Controller,
}

impl ArgoApps {
    pub fn put_application(&mut self, name: &str, application: Application) {
        self.applications.insert(name.into(), application);
    }

    pub fn remove_application(&mut self, name: &str) {
        self.applications.remove(name);
    }

    pub fn put_set(&mut self, name: &str, set: ApplicationSet) {
        self.sets.insert(name.into(), set);
    }

    pub fn remove_set(&mut self, name: &str) {
        self.sets.remove(name);
    }

    /// `None` removes it.
    pub fn set_project(&mut self, name: &str, project: Option<Project>) {
        match project {
            Some(project) => self.projects.insert(name.into(), project),
            None => self.projects.remove(name),
        };
    }

    fn clusters(&self, secret: Option<&RawSecret>, duplicates: &[RawSecret]) -> Clusters {
        Clusters::new(secret, duplicates, self.controller.version)
    }

    /// What Argo CD will do once `before` has become `after`, or is gone.
    ///
    /// `duplicates` are the other Secrets with the same server or name, which go on providing the
    /// cluster.
    pub fn forecast(
        &self,
        before: &RawSecret,
        after: Option<&RawSecret>,
        duplicates: &[RawSecret],
    ) -> Impact {
        let mut edits = Edit::between(before, after);
        edits.retain(|edit| {
            edit.moves_cluster()
                || edit.changes_access()
                || self.sets.values().any(|s| edit.concerns(s))
        });
        if edits.is_empty() || !before.is_cluster() {
            return Impact::default();
        }
        let after = after.filter(|secret| secret.is_cluster());
        let clusters = Transition {
            before: self.clusters(Some(before), duplicates),
            after: self.clusters(after, duplicates),
        };
        let access = after.map(|after| [before, after].map(Access::of));
        let mut impact = self.consequences(&edits, &clusters, access);
        // Of several edits, name those that the sets in question can have noticed.
        let sets: Vec<_> = impact.sets().into_iter().map(|name| self.sets.get(name)).collect();
        let cuts_off = impact
            .affected
            .iter()
            .any(|it| matches!(it.effect, Effect::CutOff | Effect::MayBeCutOff));
        edits.retain(|edit| {
            edit.moves_cluster()
                || (cuts_off && edit.changes_access())
                || sets.iter().any(|set| set.is_none_or(|set| edit.concerns(set)))
        });
        impact.cause = edits;
        impact
    }

    fn consequences(
        &self,
        edits: &[Edit],
        clusters: &Transition,
        access: Option<[Access; 2]>,
    ) -> Impact {
        let mut budget = RowBudget::default();
        let is_taken = |name: &str| self.applications.contains_key(name);
        let diffs: HashMap<_, _> = (self.sets.iter())
            .filter(|(_, set)| edits.iter().any(|edit| edit.concerns(set)))
            .map(|(name, set)| {
                let loses_value = edits.iter().any(|edit| edit.takes_value_from(set));
                (
                    &**name,
                    ApplicationSetDiff::new(set, clusters, loses_value, is_taken, &mut budget),
                )
            })
            .collect();
        let mut impact = Impact::default();
        for (name, application) in self.applications.iter().filter(|(_, app)| !app.terminating) {
            let owner = application.owner.as_deref();
            let is_here = clusters.before.contains(application.destination());
            let effect = match owner.map(|owner| (owner, diffs.get(owner))) {
                Some((_, Some(Ok(Some(diff))))) => diff.effect(name, application, &self.controller),
                Some((_, Some(Err(uncertainty)))) => Err(*uncertainty),
                Some((owner, None)) if is_here && !self.sets.contains_key(owner) => {
                    Err(Uncertainty::Unseen)
                }
                _ => Ok(clusters.effect_if_unchanged(application)),
            };
            let cut_off = access.as_ref().filter(|_| is_here).and_then(|[before, after]| {
                before.effect(after, application, self.projects.get(&*application.project))
            });
            match effect.map(|effect| effect.into_iter().chain(cut_off).min()) {
                Ok(None) => {}
                Ok(Some(effect)) => impact.affected.push(Affected {
                    effect,
                    application: name.to_string(),
                    set: owner.map(String::from),
                }),
                Err(uncertainty) => impact.note(owner.unwrap_or_default(), uncertainty),
            }
        }
        impact.affected.sort();
        impact
    }

    /// The Secret without as many of `labels` as can go. One stays if its absence would attract
    /// new Applications, as under `NotIn` or `DoesNotExist`.
    pub fn drained(&self, secret: &RawSecret, labels: &BTreeSet<String>) -> RawSecret {
        let plan = |set: &ApplicationSet, secret: &RawSecret| {
            set.plan(&self.clusters(Some(secret), &[]), &mut RowBudget::default()).ok()
        };
        let sets = self.sets.values().filter(|set| set.lists_clusters());
        let before: Vec<_> = sets.filter_map(|set| Some((set, plan(set, secret)?))).collect();
        let adds_applications = |next: &RawSecret| {
            before.iter().any(|(set, before)| {
                plan(set, next).is_some_and(|after| after.added_since(before).next().is_some())
            })
        };
        let mut drained = secret.clone();
        drained.labels.retain(|key, _| !labels.contains(key));
        if !adds_applications(&drained) {
            return drained;
        }
        labels.iter().fold(secret.clone(), |kept, key| {
            let mut next = kept.clone();
            next.labels.remove(key);
            if adds_applications(&next) { kept } else { next }
        })
    }

    /// How many generated Applications on this cluster Argo CD has yet to finish deleting.
    ///
    /// Those of a set that is known never to delete are not counted, since waiting would not help.
    pub fn lingering(&self, secret: &RawSecret) -> usize {
        let clusters = self.clusters(Some(secret), &[]);
        let mut plans = HashMap::new();
        let mut budget = RowBudget::default();
        let lingering = self.applications.iter().filter(|(name, application)| {
            let here = clusters.contains(application.destination());
            let deletes =
                |set: &&ApplicationSet| self.controller.policies(set.sync_policy)[0].deletes();
            let Some(owner) = application.owner.as_deref().filter(|_| here) else { return false };
            application.terminating
                || self.sets.get(owner).filter(deletes).is_some_and(|set| {
                    let plan =
                        plans.entry(owner).or_insert_with(|| set.plan(&clusters, &mut budget));
                    plan.as_ref().is_ok_and(|plan| plan.candidates(name).next().is_none())
                })
        });
        lingering.count()
    }
}
