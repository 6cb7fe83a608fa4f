//! One set of parameters that a generator yields, from which one Application is rendered.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::term::{Term, UnknownId};

pub const LABELS: &str = "metadata.labels.";
pub const ANNOTATIONS: &str = "metadata.annotations.";

/// Nested values are flattened to dotted paths, as in `metadata.labels.env`.
pub type Parameters = BTreeMap<String, Term>;

#[derive(Clone, Default)]
pub struct Row {
    /// The first that has a path wins. Shared, since a matrix repeats each many times.
    layers: Vec<Rc<Parameters>>,
    /// Set if a generator that we cannot run adds parameters of its own.
    pub open: Option<UnknownId>,
    /// The unknowns on which it depends whether Argo CD has this row at all.
    pub conditions: Vec<UnknownId>,
    /// Its place among the generators, which outlasts a change of the cluster's name.
    pub origin: UnknownId,
}

impl Row {
    pub fn new(parameters: impl Into<Rc<Parameters>>) -> Self {
        Self { layers: vec![parameters.into()], ..Self::default() }
    }

    /// Stands for all the rows, if any, of a generator that we cannot run.
    pub fn unknown(source: UnknownId) -> Self {
        Self { open: Some(source), conditions: vec![source], ..Self::default() }
    }

    /// Both rows as one, in which this one's parameters win.
    pub fn over(&self, other: &Self) -> Self {
        Self {
            layers: [&self.layers[..], &other.layers].concat(),
            open: match (self.open, other.open) {
                (Some(a), Some(b)) => Some(UnknownId::of((a, b))),
                (a, b) => a.or(b),
            },
            conditions: [&self.conditions[..], &other.conditions].concat(),
            origin: UnknownId::of((self.origin, other.origin)),
        }
    }

    pub fn overridden(mut self, parameters: Parameters) -> Self {
        if !parameters.is_empty() {
            self.layers.insert(0, Rc::new(parameters));
        }
        self
    }

    pub fn get(&self, path: &str) -> Option<Cow<'_, Term>> {
        if let Some(term) = self.stated(path) {
            return Some(Cow::Borrowed(term));
        }
        // A label that the cluster lacks is not going to come from Git.
        let is_metadata = path.starts_with(LABELS) || path.starts_with(ANNOTATIONS);
        let open = self.open.filter(|_| !is_metadata || self.stated("nameNormalized").is_none())?;
        Some(Cow::Owned(Term::unknown((open, path))))
    }

    fn stated(&self, path: &str) -> Option<&Term> {
        self.layers.iter().find_map(|layer| layer.get(path))
    }

    /// The parameters at `path` or inside it.
    pub fn within<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a String, &'a Term)> {
        let all = self.layers.iter().flat_map(|layer| layer.iter());
        all.filter(move |(candidate, _)| is_within(candidate, path))
    }

    /// Changes whenever one of these parameters does.
    pub fn digest(&self, paths: &[String]) -> UnknownId {
        paths.iter().fold(UnknownId::default(), |digest, path| {
            // A generator that we cannot run adds nothing to a parameter that is a plain string.
            let open = self.open.filter(|_| self.stated(path).is_none());
            self.within(path)
                .fold(UnknownId::of((digest, open)), |sum, entry| UnknownId::of((sum, entry)))
        })
    }
}

/// The empty path contains every other.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    ancestor.is_empty() || crate::cluster::field::is_within(path, ancestor)
}
