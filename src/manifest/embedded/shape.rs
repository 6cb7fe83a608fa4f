//! A Secret in any operator's template or chart's values: labels with the type, and near them a
//! mapping with a `server`.

use super::Enclosing;
use crate::cluster::{field, keys, text};
use crate::manifest::secret::{Draft, Encoding};
use crate::manifest::tree::{Entry, Node, Value};

/// A key with one of these in its name holds a Secret's data.
const DATA_WORDS: [&str; 2] = ["data", "template"];
/// One with these may lead there. Under any other key, a `server` is more likely that of a vault or
/// an Application.
const PATH_WORDS: [&str; 3] = ["transformation", "secret", "spec"];
const MAX_DISTANCE: usize = 3;

pub fn read(mapping: &Node, enclosing: Enclosing) -> Option<Draft> {
    let metadata = mapping.at(&["metadata"]).unwrap_or(mapping);
    let named = |word: &'static str| {
        metadata.entries().iter().filter(move |entry| entry.key.to_lowercase().ends_with(word))
    };
    let labels = named("labels")
        .find(|it| !super::is_selector_or_text(&it.key) && it.node.entry(keys::TYPE).is_some())?;
    let data = find_data(mapping, true, MAX_DISTANCE)?;

    let mut draft = Draft::new(mapping.line, enclosing.coverage);
    // The name is a guess, so a fault in it would not be the Secret's.
    if text::is_dns_subdomain(enclosing.name) {
        draft.set_name(enclosing.name);
    }
    draft.set_namespace(enclosing.namespace);
    draft.labels(labels);
    named("annotations").for_each(|annotations| draft.annotations(annotations));
    for entry in data.entries().iter().filter(|entry| is_data_key(entry)) {
        match entry.node.entry("text") {
            Some(text) => draft.value(&entry.key, text, Encoding::Either),
            None if entry.key == field::leaf(field::CONFIG) && !entry.node.entries().is_empty() => {
                draft.config_from_mapping(entry);
            }
            None => draft.value(&entry.key, entry, Encoding::Either),
        }
    }
    // Beside the labels, `name` is the Secret's own.
    if std::ptr::eq(data, mapping) {
        draft.unseen(field::leaf(field::NAME), mapping.line);
    }
    Some(draft)
}

/// Unless the mapping `is_data` by its place, it also needs a `config`.
fn find_data<'n, 'a>(
    mapping: &'n Node<'a>,
    is_data: bool,
    distance: usize,
) -> Option<&'n Node<'a>> {
    let is_text = |node: &Node| matches!(*node.value, Value::Scalar(..));
    let server = mapping.at(&[field::leaf(field::SERVER)]);
    if server.is_some_and(|it| is_text(it) || it.entry("text").is_some())
        && (is_data || mapping.entry(field::leaf(field::CONFIG)).is_some())
    {
        return Some(mapping);
    }
    let distance = distance.checked_sub(1)?;
    mapping.entries().iter().filter(|entry| entry.key != "metadata").find_map(|entry| {
        let key = entry.key.to_lowercase();
        let has_any = |words: &[&str]| words.iter().any(|word| key.contains(word));
        let is_data = has_any(&DATA_WORDS);
        (is_data || has_any(&PATH_WORDS)).then(|| find_data(&entry.node, is_data, distance))?
    })
}

/// Other keys may be the operator's own.
fn is_data_key(entry: &Entry) -> bool {
    field::DATA.iter().any(|path| field::leaf(path) == entry.key)
}
