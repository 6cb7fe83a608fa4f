//! The Secrets that Argo CD's Helm chart makes from `configs.clusterCredentials`.

use crate::cluster::field;
use crate::manifest::Coverage;
use crate::manifest::scalar::NotString;
use crate::manifest::secret::{Draft, Encoding};
use crate::manifest::tree::Node;

pub const PARENT: &str = "configs";
pub const CLUSTERS: &str = "clusterCredentials";

/// Older charts take a list, and newer ones a mapping by name.
pub fn clusters(section: &Node) -> Vec<Draft> {
    let listed = section.items().iter().map(|it| (it.string_at(&["name"]), it.line, it));
    let keyed = section.entries().iter().map(|it| (&*it.key, it.line, &it.node));
    // Null removes a cluster that an earlier values file has.
    let present = listed.chain(keyed).filter(|(.., values)| !values.is_null());
    present.map(|(name, line, values)| cluster(name, line, values)).collect()
}

fn cluster(name: &str, line: usize, values: &Node) -> Draft {
    let mut draft = Draft::new(line, Coverage::Embedded);
    if !name.is_empty() {
        draft.set_name(&format!("argocd-cluster-{name}"));
    }
    draft.text(field::leaf(field::NAME), name, line);
    for entry in values.entries() {
        match &*entry.key {
            "labels" => draft.labels(entry),
            "annotations" => draft.annotations(entry),
            "config" => draft.config_from_mapping(entry),
            // The chart writes this key only beside `namespaces`.
            "clusterResources" if values.entry("namespaces").is_none() => {}
            "clusterResources" if entry.node.string() == Err(NotString::Boolean) => {
                draft.text(&entry.key, &entry.node.is_true().to_string(), entry.line);
            }
            "server" | "namespaces" | "clusterResources" | "project" | "shard" => {
                draft.value(&entry.key, entry, Encoding::Text);
            }
            _ => {}
        }
    }
    draft.label_as_cluster(line);
    draft
}
