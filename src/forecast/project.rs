//! What is kept of an AppProject: where its Applications may deploy.

use serde_json::Value;
use wildmatch::WildMatch;

use super::{items, string};
use crate::cluster::Redacted;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Project {
    /// Patterns for the cluster's name, its server and the namespace. A server can hold a password.
    destinations: Redacted<Vec<[Box<str>; 3]>>,
    only_scoped_clusters: bool,
}

impl Project {
    pub fn from_json(object: &Value) -> Self {
        let spec = &object["spec"];
        let patterns =
            |it: &Value| ["name", "server", "namespace"].map(|key| string(&it[key]).into());
        Self {
            destinations: Vec::from_iter(items(&spec["destinations"]).map(patterns)).into(),
            only_scoped_clusters: spec["permitOnlyProjectScopedClusters"] == true,
        }
    }

    /// Whether it permits a cluster that is not scoped to it. A pattern with `{` or `[` matches
    /// nothing here, which errs towards a warning.
    pub(super) fn permits(&self, name: &str, server: &str, namespace: &str) -> bool {
        let is_deny = |pattern: &str| pattern.starts_with('!');
        let matches = |pattern: &str, value: &str| {
            WildMatch::new(pattern.trim_start_matches('!')).matches(value) != is_deny(pattern)
        };
        let mut is_matched = false;
        for [names, servers, namespaces] in self.destinations.expose() {
            let by_name = !name.is_empty() && matches(names, name);
            let (by_server, by_namespace) =
                (matches(servers, server), matches(namespaces, namespace));
            if (by_name || by_server) && by_namespace {
                is_matched = true;
            } else if (is_deny(names) && !by_name)
                || (is_deny(servers) && !by_server && by_namespace)
                || (is_deny(namespaces) && !by_namespace && by_server)
            {
                return false;
            }
        }
        is_matched && !self.only_scoped_clusters
    }
}
