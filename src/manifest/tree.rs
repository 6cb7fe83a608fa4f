//! A YAML or JSON document as a tree that remembers its lines.
//!
//! An alias shares its anchor's node, but counts against the limits as if it were a copy. So
//! whatever walks a tree, or drops it, does bounded work at a bounded depth.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle};

use super::{Document, MAX_FILE_BYTES};

/// Above the schemas of the largest CustomResourceDefinitions.
pub const MAX_DEPTH: usize = 128;
/// Room for a List of 10,000 Secrets with their managed fields.
pub const MAX_NODES: usize = 2_000_000;
/// How many times its own size aliases may add to a document.
pub const MAX_EXPANSION: usize = 100;

#[derive(Clone)]
pub struct Node<'a> {
    pub line: usize,
    pub value: Rc<Value<'a>>,
}

pub enum Value<'a> {
    Scalar(Cow<'a, str>, Style),
    List(Vec<Node<'a>>),
    /// In the file's order and with any repeated keys, after those that `<<` brought in.
    Map(Vec<Entry<'a>>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Its spelling decides its type.
    Plain,
    /// A `|` block, whose lines are those of the file.
    Literal,
    Quoted,
}

#[derive(Clone)]
pub struct Entry<'a> {
    pub key: Cow<'a, str>,
    pub line: usize,
    pub node: Node<'a>,
}

impl<'a> Node<'a> {
    /// Empty unless this is a mapping.
    pub fn entries(&self) -> &[Entry<'a>] {
        if let Value::Map(entries) = &*self.value { entries } else { &[] }
    }

    /// Empty unless this is a list.
    pub fn items(&self) -> &[Node<'a>] {
        if let Value::List(items) = &*self.value { items } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries().iter().rfind(|entry| entry.key == key)
    }

    pub fn at(&self, path: &[&str]) -> Option<&Node<'a>> {
        path.iter().try_fold(self, |node, key| Some(&node.entry(key)?.node))
    }
}

pub struct ParseError {
    pub line: usize,
    pub cause: Cause,
}

pub enum Cause {
    Syntax(ErrorKind),
    /// `{{ x }}` is well-formed YAML: a mapping whose key is a mapping.
    Braces,
    /// So is a `//` comment in JSON, which becomes the start of the next key.
    Comment,
    BadMerge,
    TooDeep,
    TooManyNodes,
    TooManyAliases,
}

pub fn parse<'a>(document: &Document<'a>) -> Result<Vec<Node<'a>>, ParseError> {
    let in_file = |line: usize| document.line + line.saturating_sub(1);
    let mut builder = Builder {
        alias_allowance: document.text.len().saturating_mul(MAX_EXPANSION).min(MAX_FILE_BYTES),
        ..Builder::default()
    };
    for parsed in Parser::new_from_str(document.text) {
        let (event, span) = parsed.map_err(|error| ParseError {
            line: in_file(error.marker().line()),
            cause: Cause::Syntax(error.kind().clone()),
        })?;
        let line = in_file(span.start.line());
        builder.accept(event, line).map_err(|cause| ParseError { line, cause })?;
    }
    Ok(builder.roots)
}

#[derive(Default)]
struct Builder<'a> {
    roots: Vec<Node<'a>>,
    open: Vec<Collection<'a>>,
    anchors: HashMap<usize, (Node<'a>, Extent)>,
    nodes: usize,
    alias_allowance: usize,
}

/// A list or mapping whose end is still to come.
struct Collection<'a> {
    line: usize,
    anchor: Option<usize>,
    /// For a mapping, keys and values in turn.
    children: Vec<Node<'a>>,
    extent: Extent,
}

/// The measure of a node with its aliases expanded.
#[derive(Clone, Copy)]
struct Extent {
    size: usize,
    depth: usize,
}

impl<'a> Builder<'a> {
    fn accept(&mut self, event: Event<'a>, line: usize) -> Result<(), Cause> {
        let anchor = event.anchor_id();
        let is_tagged = event.tag().is_some();
        match event {
            Event::Scalar(text, style, ..) => {
                let style = match style {
                    ScalarStyle::Plain if !is_tagged => Style::Plain,
                    ScalarStyle::Literal => Style::Literal,
                    _ => Style::Quoted,
                };
                let extent = Extent { size: 1 + text.len(), depth: 0 };
                self.add(Node { line, value: Value::Scalar(text, style).into() }, extent, anchor)
            }
            Event::Alias(id) => {
                // An anchor that is not complete yet would contain itself.
                let (node, extent) = self.anchors.get(&id).cloned().ok_or(Cause::TooManyAliases)?;
                self.alias_allowance =
                    self.alias_allowance.checked_sub(extent.size).ok_or(Cause::TooManyAliases)?;
                self.add(node, extent, None)
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                let extent = Extent { size: 1, depth: 1 };
                self.open.push(Collection { line, anchor, children: Vec::new(), extent });
                if self.open.len() > MAX_DEPTH { Err(Cause::TooDeep) } else { Ok(()) }
            }
            Event::SequenceEnd => self.close(|items| Ok(Value::List(items))),
            Event::MappingEnd => self.close(mapping),
            _ => Ok(()),
        }
    }

    fn close(&mut self, build: fn(Vec<Node<'a>>) -> Result<Value<'a>, Cause>) -> Result<(), Cause> {
        let Some(Collection { line, anchor, children, extent }) = self.open.pop() else {
            return Ok(());
        };
        self.add(Node { line, value: build(children)?.into() }, extent, anchor)
    }

    fn add(&mut self, node: Node<'a>, extent: Extent, anchor: Option<usize>) -> Result<(), Cause> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(Cause::TooManyNodes);
        }
        if self.open.len() + extent.depth > MAX_DEPTH {
            return Err(Cause::TooDeep);
        }
        if let Some(id) = anchor {
            self.anchors.insert(id, (node.clone(), extent));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.extent.size += extent.size;
                parent.extent.depth = parent.extent.depth.max(1 + extent.depth);
                parent.children.push(node);
            }
            None => self.roots.push(node),
        }
        Ok(())
    }
}

fn mapping(children: Vec<Node<'_>>) -> Result<Value<'_>, Cause> {
    let mut own = Vec::with_capacity(children.len() / 2);
    let mut merged = Vec::new();
    for [key, node] in children.as_chunks().0 {
        match &*key.value {
            Value::Scalar(text, Style::Plain) if text == "<<" => match &*node.value {
                Value::Map(entries) => merged.extend(entries),
                Value::List(maps) => merged.extend(maps.iter().flat_map(Node::entries)),
                Value::Scalar(..) => return Err(Cause::BadMerge),
            },
            Value::Scalar(text, Style::Plain) if is_comment(text) && text.ends_with('"') => {
                return Err(Cause::Comment);
            }
            Value::Scalar(text, _) => {
                own.push(Entry { key: text.clone(), line: key.line, node: node.clone() });
            }
            Value::Map(_) if children.len() == 2 && node.is_null() => return Err(Cause::Braces),
            // No Kubernetes object has such a key.
            Value::Map(_) | Value::List(_) => {}
        }
    }
    if merged.is_empty() {
        return Ok(Value::Map(own));
    }
    let mut taken: HashSet<&str> = own.iter().map(|entry| &*entry.key).collect();
    merged.retain(|&entry| taken.insert(&entry.key));
    Ok(Value::Map(merged.into_iter().cloned().chain(own).collect()))
}

pub fn is_comment(text: &str) -> bool {
    text.starts_with("//") || text.starts_with("/*")
}
