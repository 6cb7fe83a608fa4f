//! A Secret in any operator's template or chart's values: labels with the type, and near them a
//! mapping with a `server`.

use super::Around;
use crate::cluster::{field, keys, text};
use crate::manifest::secret::{Draft, Encoding};
use crate::manifest::tree::{Entry, Node, Value};

/// The keys that lead to a Secret's data have one of these in their name. Under any other, a
/// `server` is more likely that of a vault or an Application.
const DATA_WORDS: [&str; 5] = ["data", "template", "transformation", "secret", "spec"];
const MAX_DISTANCE: usize = 3;

pub fn read(mapping: &Node, around: Around) -> Option<Draft> {
    let metadata = mapping.at(&["metadata"]).unwrap_or(mapping);
    let named = |word: &'static str| {
        metadata.entries().iter().filter(move |entry| entry.key.to_lowercase().ends_with(word))
    };
    let labels = named("labels")
        .find(|it| !super::only_reads(&it.key) && it.node.entry(keys::TYPE).is_some())?;
    let data = find_data(mapping, MAX_DISTANCE)?;

    let mut draft = Draft::new(mapping.line, around.role);
    // The name is a guess, so a fault in it would not be the Secret's.
    if text::is_dns_subdomain(around.name) {
        draft.set_name(around.name);
    }
    draft.set_namespace(around.namespace);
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

fn find_data<'n, 'a>(mapping: &'n Node<'a>, distance: usize) -> Option<&'n Node<'a>> {
    let is_text = |node: &Node| matches!(*node.value, Value::Scalar(..));
    let server = mapping.at(&[field::leaf(field::SERVER)]);
    if server.is_some_and(|it| is_text(it) || it.entry("text").is_some()) {
        return Some(mapping);
    }
    let leads_to_data = |entry: &&Entry| {
        let key = entry.key.to_lowercase();
        key != "metadata" && !key.contains("store") && DATA_WORDS.iter().any(|it| key.contains(it))
    };
    let distance = distance.checked_sub(1)?;
    mapping.entries().iter().filter(leads_to_data).find_map(|it| find_data(&it.node, distance))
}

/// Other keys may be the operator's own.
fn is_data_key(entry: &Entry) -> bool {
    field::DATA.iter().any(|path| field::leaf(path) == entry.key)
}
