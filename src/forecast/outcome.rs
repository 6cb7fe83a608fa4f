//! A forecast, and how it is put into words.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::change::Edit;
use crate::cluster::text;

/// How many edits or ApplicationSets a message names before it counts the rest.
const MAX_LISTED: usize = 3;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Impact {
    pub cause: Vec<Edit>,
    /// The worst first.
    pub affected: Vec<Affected>,
    /// The ApplicationSets that may do more than is forecast.
    pub unknown: BTreeMap<String, Uncertainty>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Affected {
    pub effect: Effect,
    pub application: String,
    /// The ApplicationSet that generated it.
    pub set: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Deleted(Resources),
    /// Deleted, and generated again under another name.
    Recreated(Resources),
    /// It stays, with a destination that Argo CD no longer knows.
    Orphaned,
    /// It moves to another server, and leaves its workloads on the old one.
    Retargeted,
    /// Its project or its namespace is no longer permitted on the cluster, so it stops syncing.
    CutOff,
    /// The same, depending on an AppProject or on resources that cannot be seen.
    MayBeCutOff,
    /// Its template reads a label or annotation that is gone, so what it deploys can change.
    LosesValue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resources {
    Deleted,
    Left,
}

/// Why the forecast for an ApplicationSet is incomplete.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Uncertainty {
    #[error("it would fail to render, and delete nothing until that is repaired")]
    Fails,
    #[error(
        "the controller may ignore its applicationsSync; state that controller's settings in instances[].applicationSetController"
    )]
    SyncPolicy,
    #[error("it depends on Git, a plugin or a template that only Argo CD can evaluate")]
    Undecided,
    #[error("it has Applications on this cluster that its generators do not account for")]
    Unexplained,
    #[error("it pairs this cluster with others")]
    PairsClusters,
    #[error("it generates too many combinations")]
    TooLarge,
    #[error("its generators are not understood")]
    NotUnderstood,
    #[error("it owns Applications but was not found")]
    Unseen,
}

impl Impact {
    /// Nothing happens, and that is certain.
    pub fn is_empty(&self) -> bool {
        self.affected.is_empty() && self.unknown.is_empty()
    }

    /// Some are certain to be deleted, if only to be recreated.
    #[cfg(test)]
    pub fn deletes_applications(&self) -> bool {
        self.affected.iter().any(|affected| affected.effect.is_deletion())
    }

    /// The forecast for changes to several clusters.
    pub fn sum(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            for edit in part.cause {
                if !all.cause.contains(&edit) {
                    all.cause.push(edit);
                }
            }
            all.affected.extend(part.affected);
            part.unknown.iter().for_each(|(set, uncertainty)| all.note(set, *uncertainty));
        }
        all.affected.sort();
        all.affected.dedup();
        all
    }

    /// Whether the change deletes Applications, or might: a template that loses a value can prune workloads.
    pub fn may_delete(&self) -> bool {
        let may_delete = |it: &Affected| it.effect.is_deletion() || it.effect == Effect::LosesValue;
        !self.unknown.is_empty() || self.affected.iter().any(may_delete)
    }

    /// The ApplicationSets that are, or may be, concerned.
    pub fn sets(&self) -> BTreeSet<&str> {
        let certain = self.affected.iter().filter_map(|affected| affected.set.as_deref());
        certain.chain(self.unknown.keys().map(String::as_str)).collect()
    }

    /// Keeps the same reason in whichever order they arrive.
    pub(super) fn note(&mut self, set: &str, uncertainty: Uncertainty) {
        let noted = self.unknown.entry(set.to_owned()).or_insert(uncertainty);
        *noted = uncertainty.min(*noted);
    }
}

impl Effect {
    pub fn is_deletion(self) -> bool {
        matches!(self, Self::Deleted(_) | Self::Recreated(_))
    }

    /// Completes "it would be ...".
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deleted(Resources::Deleted) => "deleted with its workloads",
            Self::Deleted(Resources::Left) => "deleted, leaving its workloads",
            Self::Recreated(Resources::Deleted) => "recreated with its workloads",
            Self::Recreated(Resources::Left) => "recreated, leaving its workloads",
            Self::Orphaned => "orphaned",
            Self::Retargeted => "retargeted",
            Self::CutOff => "cut off",
            Self::MayBeCutOff => "perhaps cut off",
            Self::LosesValue => "rendered without a value",
        }
    }

    fn describe(self, number: usize) -> String {
        let applications = text::count(number, "Application");
        let their = if number == 1 { "its" } else { "their" };
        let (verb, workloads) = match self {
            Self::Deleted(workloads) => ("deletes", workloads),
            Self::Recreated(workloads) => ("deletes and recreates", workloads),
            Self::Orphaned => return format!("orphans {applications}"),
            Self::Retargeted => return format!("retargets {applications}"),
            Self::CutOff => return format!("cuts off {applications}"),
            Self::MayBeCutOff => return format!("may cut off {applications}"),
            Self::LosesValue => {
                return format!("takes a value from the template of {applications}");
            }
        };
        let link = if workloads == Resources::Deleted { "and" } else { "but not" };
        format!("{verb} {applications} {link} {their} workloads")
    }
}

impl fmt::Display for Impact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("no Application is affected");
        }
        write!(f, "{}", abridged(self.cause.iter().map(Edit::to_string)))?;
        for (index, group) in self.affected.chunk_by(|a, b| a.effect == b.effect).enumerate() {
            let separator = if index == 0 { " " } else { ", " };
            write!(f, "{separator}{}", group[0].effect.describe(group.len()))?;
        }
        let sets: BTreeSet<_> = self.affected.iter().filter_map(|a| a.set.as_deref()).collect();
        if !sets.is_empty() {
            write!(f, " ({})", named_sets(sets.into_iter()))?;
        }
        let Some((set, uncertainty)) = self.unknown.first_key_value() else { return Ok(()) };
        let opening = if self.affected.is_empty() { " has" } else { "; it has" };
        let sets = named_sets(self.unknown.keys().map(String::as_str));
        match self.unknown.len() {
            1 => write!(f, "{opening} an unknown effect on {sets} ({uncertainty})"),
            _ => write!(f, "{opening} an unknown effect on {sets} ({}: {uncertainty})", shown(set)),
        }
    }
}

fn named_sets<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let plural = if names.len() == 1 { "" } else { "s" };
    format!("ApplicationSet{plural} {}", abridged(names.map(shown)))
}

fn shown(name: &str) -> String {
    text::printable(&text::shorten(name, 40)).into_owned()
}

fn abridged(all: impl ExactSizeIterator<Item = String>) -> String {
    let omitted = all.len().saturating_sub(MAX_LISTED);
    let listed = all.take(MAX_LISTED).collect::<Vec<_>>().join(", ");
    if omitted == 0 { listed } else { format!("{listed} and {omitted} more") }
}
