//! The Secrets of Kustomize's `secretGenerator`, and the JSON patches that change a Secret.

use crate::manifest::Role;
use crate::manifest::secret::{Draft, Encoding};
use crate::manifest::tree::Node;

pub fn generated(kustomization: &Node, role: Role) -> Vec<Draft> {
    let generators = kustomization.at(&["secretGenerator"]).map_or(&[][..], Node::items);
    generators.iter().map(|generator| generate(generator, kustomization, role)).collect()
}

/// The keys of `files` and `envs` are not read, and so count as filled in later.
fn generate(generator: &Node, kustomization: &Node, role: Role) -> Draft {
    let is_patch = matches!(generator.string_at(&["behavior"]), "merge" | "replace");
    let mut draft = Draft::new(generator.line, if is_patch { Role::Patch } else { role });
    draft.set_name(generator.string_at(&["name"]));
    draft.set_namespace(generator.string_at(&["namespace"]));
    draft.set_namespace(kustomization.string_at(&["namespace"]));

    for options in [kustomization.at(&["generatorOptions"]), generator.at(&["options"])] {
        options.into_iter().for_each(|options| draft.labels_and_annotations(options));
    }
    let groups = kustomization.at(&["labels"]).map_or(&[][..], Node::items);
    let pairs = groups.iter().filter_map(|group| group.entry("pairs"));
    pairs.chain(kustomization.entry("commonLabels")).for_each(|labels| draft.labels(labels));
    if let Some(annotations) = kustomization.entry("commonAnnotations") {
        draft.annotations(annotations);
    }

    for literal in generator.at(&["literals"]).map_or(&[][..], Node::items) {
        if let Some((key, value)) = literal.string_at(&[]).split_once('=') {
            draft.text(key, unquote(value), literal.line);
        }
    }
    draft
}

/// Kustomize drops one pair of quotes around a literal's value.
fn unquote(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}

/// The data that a list of operations sets in the Secret of this name.
pub fn json_patch(operations: &Node, name: &str) -> Option<Draft> {
    let mut draft = None;
    for operation in operations.items() {
        let path = operation.string_at(&["path"]);
        let plain = path.strip_prefix("/stringData/").map(|key| (key, Encoding::Text));
        let encoded = path.strip_prefix("/data/").map(|key| (key, Encoding::Base64));
        if let Some(((key, encoding), value)) = plain.or(encoded).zip(operation.entry("value")) {
            let draft = draft.get_or_insert_with(|| Draft::new(operations.line, Role::Patch));
            draft.set_name(name);
            draft.value(key, value, encoding);
        }
    }
    draft
}
