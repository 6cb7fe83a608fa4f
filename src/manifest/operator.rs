//! The Secrets that Sealed Secrets and External Secrets make from their templates.

use super::secret::{Draft, Encoding};
use super::tree::Node;
use super::{Coverage, Document, scan};
use crate::cluster::form::Operator;
use crate::cluster::{field, keys};

/// The controller copies only the labels of the template.
pub fn sealed_secret(object: &Node, coverage: Coverage) -> Draft {
    let mut draft = Draft::of_object(object, coverage);
    let template = object.at(&["spec", "template"]);
    let is_templated = template.is_some_and(has_data);
    for entry in object.at(&["spec", "encryptedData"]).map_or(&[][..], Node::entries) {
        // Other keys are there to fill the template, and are no mistake.
        if !is_templated || field::ALL.contains(&&*format!("data.{}", entry.key)) {
            draft.unseen(&entry.key, entry.line);
        }
    }
    if let Some(template) = template {
        draft.metadata(template);
        draft.data(template, "data", Encoding::Text);
    }
    draft.made_by(Operator::SealedSecrets, own_type_label(object));
    draft
}

pub fn external_secret(object: &Node, coverage: Coverage) -> Draft {
    let mut draft = Draft::of_object(object, coverage);
    if let Some(name) = object.at(&["spec", "target"]).and_then(|target| target.entry("name")) {
        draft.name(name);
    }
    let template = object.at(&["spec", "target", "template"]).filter(|it| !it.is_null());
    // Only without a template does the operator copy the ExternalSecret's own metadata.
    draft.metadata(template.unwrap_or(object));

    let list = |path| object.at(path).map_or(&[][..], Node::items);
    let mut template_from = None;
    for source in list(&["spec", "target", "template", "templateFrom"]) {
        match source.string_at(&["target"]) {
            "Labels" => labels_from(source, own_type_label(object), &mut draft),
            "Annotations" => draft.hide_metadata(),
            _ => template_from = template_from.or(Some(source)),
        }
    }
    let replaces_fetched = template.is_some_and(|template| {
        (has_data(template) || template_from.is_some())
            && template.string_at(&["mergePolicy"]) != "Merge"
    });
    let data_from = list(&["spec", "dataFrom"]).first().filter(|_| !replaces_fetched);
    // These supply keys that the manifest does not name, so only the label tells a cluster.
    if let Some(source) = template_from.or(data_from).filter(|_| draft.is_cluster()) {
        for path in [field::SERVER, field::NAME, field::CONFIG] {
            draft.unseen(field::leaf(path), source.line);
        }
    }
    if !replaces_fetched {
        for item in list(&["spec", "data"]) {
            draft.unseen(item.string_at(&["secretKey"]), item.line);
        }
    }
    if let Some(template) = template {
        draft.data(template, "data", Encoding::Text);
    }
    draft.made_by(Operator::ExternalSecrets, own_type_label(object));
    if object.string_at(&["spec", "target", "creationPolicy"]) == "Merge" {
        draft.merge_into_existing();
    }
    draft
}

/// Labels that come from another template may include the one that the object has itself.
fn labels_from(source: &Node, own_type_label: Option<usize>, draft: &mut Draft) {
    draft.hide_metadata();
    let literal = Document { text: source.string_at(&["literal"]), line: source.line };
    if let Some(line) = scan::declarations(&literal).first().copied().or(own_type_label) {
        draft.label_as_cluster(line);
    }
}

/// The line on which the operator's object is itself labelled as a cluster.
fn own_type_label(object: &Node) -> Option<usize> {
    let label = object.at(&["metadata", "labels"])?.entry(keys::TYPE)?;
    (label.node.string() == Ok(keys::TYPE_CLUSTER)).then_some(label.line)
}

fn has_data(template: &Node) -> bool {
    template.at(&["data"]).is_some_and(|data| !data.entries().is_empty())
}
