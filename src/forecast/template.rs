//! The strings of an ApplicationSet, in either of its template languages.

use super::go;
use super::outcome::Uncertainty;
use super::row::Row;
use super::term::{Term, UnknownId};
use crate::cluster::Redacted;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Dialect {
    /// `{{name}}`, the default.
    Fast,
    /// `{{.name}}`, with what a missing key turns into.
    Go(Missing),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Missing {
    Placeholder,
    Empty,
    Error,
}

/// A list element can hold a password, so the text is never shown.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Template {
    source: Redacted<Box<str>>,
    /// Empty for a string without tags.
    segments: Redacted<Vec<Segment>>,
}

#[derive(Clone, PartialEq)]
pub enum Segment {
    Text(String),
    /// Stays as it was written if there is no such parameter.
    Tag {
        path: String,
        written: String,
    },
    Pipeline(go::Pipeline),
    /// Not understood, except for the parameters that it can depend on.
    Opaque {
        source: UnknownId,
        reads: Vec<String>,
    },
}

impl Template {
    pub fn parse(source: &str, dialect: Dialect) -> Self {
        let segments = match dialect {
            _ if !source.contains("{{") => Vec::new(),
            Dialect::Fast => parse_tags(source),
            Dialect::Go(missing) => go::parse(source, missing),
        };
        Self { source: Box::<str>::from(source).into(), segments: segments.into() }
    }

    /// An unknown value that changes whenever one of `parts` would.
    pub fn opaque<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut source = UnknownId::default();
        let mut reads = Vec::new();
        for part in parts {
            source = UnknownId::of((source, part.source.expose()));
            reads.extend(part.reads().map(String::from));
        }
        reads.sort();
        reads.dedup();
        let segments = vec![Segment::Opaque { source, reads }];
        Self { source: Redacted::default(), segments: segments.into() }
    }

    pub fn is_empty(&self) -> bool {
        self.source.expose().is_empty() && self.segments.expose().is_empty()
    }

    /// The text, if it has no tags.
    pub fn constant(&self) -> Option<&str> {
        self.segments.expose().is_empty().then_some(self.source.expose())
    }

    /// The paths of the parameters that it can depend on.
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        let paths = self.segments.expose().iter().flat_map(|segment| match segment {
            Segment::Text(_) => &[],
            Segment::Tag { path, .. } => std::slice::from_ref(path),
            Segment::Pipeline(pipeline) => std::slice::from_ref(&pipeline.path),
            Segment::Opaque { reads, .. } => reads,
        });
        paths.map(String::as_str)
    }

    pub fn render(&self, row: &Row) -> Result<Term, Uncertainty> {
        if let Some(text) = self.constant() {
            return Ok(text.into());
        }
        let mut term = Term::default();
        for segment in self.segments.expose() {
            match segment {
                Segment::Text(text) => term.push_text(text),
                Segment::Tag { path, written } => match row.get(path) {
                    Some(value) => term.push(&value),
                    None => term.push_text(written),
                },
                Segment::Pipeline(pipeline) => term.push(&pipeline.run(row)?),
                Segment::Opaque { source, reads } => {
                    term.push(&Term::unknown((source, row.digest(reads))));
                }
            }
        }
        Ok(term)
    }

    /// Argo CD renders a generator's own strings only in the second half of a matrix.
    pub fn interpolate(&self, context: Option<&Row>) -> Result<Term, Uncertainty> {
        context.map_or_else(|| Ok(Term::from(&**self.source.expose())), |row| self.render(row))
    }
}

fn parse_tags(mut source: &str) -> Vec<Segment> {
    let mut segments = Vec::new();
    while let Some((text, rest)) = source.split_once("{{")
        && let Some((tag, rest)) = rest.split_once("}}")
    {
        segments.push(Segment::Text(text.to_owned()));
        segments
            .push(Segment::Tag { path: tag.trim().into(), written: ["{{", tag, "}}"].concat() });
        source = rest;
    }
    segments.push(Segment::Text(source.to_owned()));
    segments
}
