//! The differences between two versions of a Secret that can affect an Application.

use std::collections::BTreeSet;
use std::fmt;

use super::clusters::is_bookkeeping;
use super::row::{ANNOTATIONS, LABELS};
use super::set::ApplicationSet;
use crate::cluster::{Metadata, RawSecret, field, text};

/// Holds keys and never values, so it is safe to show.
#[derive(Debug, Clone, PartialEq)]
pub enum Edit {
    Deletion,
    TypeLabel,
    Server,
    Name,
    Project,
    Namespaces,
    ClusterResources,
    Label(Verb, String),
    Annotation(Verb, String),
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Adding,
    Changing,
    Emptying,
    Removing,
}

impl Edit {
    pub fn between(before: &RawSecret, after: Option<&RawSecret>) -> Vec<Self> {
        let Some(after) = after else { return vec![Self::Deletion] };
        if !after.is_cluster() {
            return vec![Self::TypeLabel];
        }
        let differs = |path| before.bytes(path) != after.bytes(path);
        let namespaces = |secret: &RawSecret| BTreeSet::from_iter(secret.namespaces());
        let data = [
            (before.server() != after.server()).then_some(Self::Server),
            differs(field::NAME).then_some(Self::Name),
            differs(field::PROJECT).then_some(Self::Project),
            (namespaces(before) != namespaces(after)).then_some(Self::Namespaces),
            (before.cluster_resources() != after.cluster_resources())
                .then_some(Self::ClusterResources),
        ];
        let labels = differences(&before.labels, &after.labels);
        let annotations = differences(&before.annotations, &after.annotations);
        let annotations = annotations.filter(|(_, key)| !is_bookkeeping(key));
        (data.into_iter().flatten())
            .chain(labels.map(|(verb, key)| Self::Label(verb, key.clone())))
            .chain(annotations.map(|(verb, key)| Self::Annotation(verb, key.clone())))
            .collect()
    }

    /// Whether it can change where a destination leads.
    pub(super) fn moves_cluster(&self) -> bool {
        matches!(self, Self::Deletion | Self::TypeLabel | Self::Server | Self::Name)
    }

    /// Whether it can change who may deploy where.
    pub(super) fn changes_access(&self) -> bool {
        matches!(self, Self::Project | Self::Namespaces | Self::ClusterResources)
    }

    /// Whether the set's Applications are left without a value that its templates read.
    pub(super) fn takes_value_from(&self, set: &ApplicationSet) -> bool {
        match self {
            Self::Label(Verb::Emptying | Verb::Removing, key) => {
                set.renders(&[LABELS, key].concat())
            }
            Self::Annotation(Verb::Emptying | Verb::Removing, key) => {
                set.renders(&[ANNOTATIONS, key].concat())
            }
            _ => false,
        }
    }

    pub(super) fn concerns(&self, set: &ApplicationSet) -> bool {
        set.lists_clusters()
            && match self {
                Self::Deletion | Self::TypeLabel | Self::Server | Self::Name => true,
                Self::Project => set.reads("project"),
                Self::Namespaces | Self::ClusterResources => false,
                _ if self.takes_value_from(set) => true,
                Self::Label(_, key) => set.reads(&[LABELS, key].concat()),
                Self::Annotation(_, key) => set.reads(&[ANNOTATIONS, key].concat()),
            }
    }

    /// Where a finding about it points.
    pub fn field(&self) -> String {
        match self {
            Self::Deletion | Self::TypeLabel => "metadata".into(),
            Self::Server => field::SERVER.into(),
            Self::Name => field::NAME.into(),
            Self::Project => field::PROJECT.into(),
            Self::Namespaces => field::NAMESPACES.into(),
            Self::ClusterResources => field::CLUSTER_RESOURCES.into(),
            Self::Label(_, key) => field::label(key),
            Self::Annotation(_, key) => field::annotation(key),
        }
    }
}

fn differences<'a>(
    before: &'a Metadata,
    after: &'a Metadata,
) -> impl Iterator<Item = (Verb, &'a String)> {
    let old = before.iter().filter_map(|(key, value)| match after.get(key) {
        None => Some((Verb::Removing, key)),
        Some(new) if new == value => None,
        Some(new) => Some((if new.is_empty() { Verb::Emptying } else { Verb::Changing }, key)),
    });
    old.chain(after.keys().filter(|key| !before.contains_key(*key)).map(|key| (Verb::Adding, key)))
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, noun, key) = match self {
            Self::Deletion => return f.write_str("deleting the Secret"),
            Self::TypeLabel => return f.write_str("removing the type label"),
            Self::Server => return f.write_str("changing server"),
            Self::Name => return f.write_str("changing name"),
            Self::Project => return f.write_str("changing project"),
            Self::Namespaces => return f.write_str("changing namespaces"),
            Self::ClusterResources => return f.write_str("changing clusterResources"),
            Self::Label(verb, key) => (verb, "label", key),
            Self::Annotation(verb, key) => (verb, "annotation", key),
        };
        write!(f, "{verb} {noun} {}", text::printable(&text::shorten(key, 63)))
    }
}
