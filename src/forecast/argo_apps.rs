//! The Applications and ApplicationSets of one Argo CD, and the questions asked of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::application::Application;
use super::change::Edit;
use super::clusters::Clusters;
use super::effect::{ApplicationSetDiff, Transition};
use super::generator::RowBudget;
use super::outcome::{Affected, Impact, Uncertainty};
use super::set::ApplicationSet;
use crate::cluster::RawSecret;

#[derive(Debug, Default)]
pub struct ArgoApps {
    applications: HashMap<Box<str>, Application>,
    /// In order, so that the same sets are left out whenever the budget runs short.
    sets: BTreeMap<Box<str>, ApplicationSet>,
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
        edits.retain(|edit| edit.moves_cluster() || self.sets.values().any(|s| edit.concerns(s)));
        if edits.is_empty() || !before.is_cluster() {
            return Impact::default();
        }
        let clusters = Transition {
            before: Clusters::new(Some(before), duplicates),
            after: Clusters::new(after.filter(|secret| secret.is_cluster()), duplicates),
        };
        let mut impact = self.consequences(&edits, &clusters);
        // Of several edits, name those that the sets in question can have noticed.
        let sets: Vec<_> = impact.sets().into_iter().map(|name| self.sets.get(name)).collect();
        edits.retain(|edit| {
            edit.moves_cluster() || sets.iter().any(|set| set.is_none_or(|set| edit.concerns(set)))
        });
        impact.cause = edits;
        impact
    }

    fn consequences(&self, edits: &[Edit], clusters: &Transition) -> Impact {
        let mut budget = RowBudget::default();
        let is_taken = |name: &str| self.applications.contains_key(name);
        let diffs: HashMap<_, _> = (self.sets.iter())
            .filter(|(_, set)| edits.iter().any(|edit| edit.concerns(set)))
            .map(|(name, set)| {
                (&**name, ApplicationSetDiff::new(set, clusters, is_taken, &mut budget))
            })
            .collect();
        let mut impact = Impact::default();
        for (name, application) in self.applications.iter().filter(|(_, app)| !app.terminating) {
            let owner = application.owner.as_deref();
            let effect = match owner.map(|owner| (owner, diffs.get(owner))) {
                Some((_, Some(Ok(Some(diff))))) => diff.effect(name, application),
                Some((_, Some(Err(uncertainty)))) => Err(*uncertainty),
                Some((owner, None))
                    if clusters.before.contains(application.destination())
                        && !self.sets.contains_key(owner) =>
                {
                    Err(Uncertainty::Unseen)
                }
                _ => Ok(clusters.effect_if_unchanged(application)),
            };
            match effect {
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
            set.plan(&Clusters::new(Some(secret), &[]), &mut RowBudget::default()).ok()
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
    /// Those of a set that never deletes are not counted, since waiting would not help.
    pub fn lingering(&self, secret: &RawSecret) -> usize {
        let clusters = Clusters::new(Some(secret), &[]);
        let mut plans = HashMap::new();
        let mut budget = RowBudget::default();
        let lingering = self.applications.iter().filter(|(name, application)| {
            let here = clusters.contains(application.destination());
            let Some(owner) = application.owner.as_deref().filter(|_| here) else { return false };
            application.terminating
                || self.sets.get(owner).filter(|set| set.may_delete).is_some_and(|set| {
                    let plan =
                        plans.entry(owner).or_insert_with(|| set.plan(&clusters, &mut budget));
                    plan.as_ref().is_ok_and(|plan| plan.candidates(name).next().is_none())
                })
        });
        lingering.count()
    }
}
