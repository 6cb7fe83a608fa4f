//! The Secrets of Kustomize's `secretGenerator`, and those that its `replacements` change.

use crate::manifest::Coverage;
use crate::manifest::patch::{Target, patch_of};
use crate::manifest::secret::Draft;
use crate::manifest::tree::Node;

pub fn generated(kustomization: &Node, coverage: Coverage) -> Vec<Draft> {
    let generators = kustomization.at(&["secretGenerator"]).map_or(&[][..], Node::items);
    generators.iter().map(|generator| generate(generator, kustomization, coverage)).collect()
}

/// The keys of `files` and `envs` are not read, and so count as filled in later.
fn generate(generator: &Node, kustomization: &Node, coverage: Coverage) -> Draft {
    let is_patch = matches!(generator.string_at(&["behavior"]), "merge" | "replace");
    let mut draft = Draft::new(generator.line, if is_patch { Coverage::Patch } else { coverage });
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

/// Each Secret whose data a kustomization's `replacements` write to.
pub fn replaced(kustomization: &Node) -> Vec<Draft> {
    let replacements = kustomization.at(&["replacements"]).map_or(&[][..], Node::items);
    let targets = replacements.iter().filter_map(|it| it.at(&["targets"])).flat_map(Node::items);
    let draft = |target: &Node| {
        let mut draft = patch_of(&Target::of(target.at(&["select"])?)?, target.line);
        for path in target.at(&["fieldPaths"])?.items() {
            if let Some(("stringData" | "data", key)) = path.string_at(&[]).split_once('.') {
                draft.unseen(key, path.line);
            }
        }
        Some(draft)
    };
    targets.filter_map(draft).collect()
}
