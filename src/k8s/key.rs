//! Names an object, and the namespaces that we look in.

use std::fmt;

use compact_str::CompactString;
use kube::{Api, Client, Resource};
use serde::{Deserialize, Serialize};

use crate::cluster::text;

/// An object's namespace, which is empty if it has none, and its name. Each cluster has
/// about ten of these, so short ones are kept off the heap.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub namespace: CompactString,
    pub name: CompactString,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &impl Resource) -> Self {
        let meta = object.meta();
        Self::new(meta.namespace.as_deref().unwrap_or(""), meta.name.as_deref().unwrap_or(""))
    }

    /// Reads `namespace/name`. Annotations and statuses hold these, and they end up in URLs.
    pub fn parse(id: &str) -> Option<Self> {
        let (namespace, name) = id.split_once('/')?;
        (text::is_dns_label(namespace) && text::is_dns_subdomain(name))
            .then(|| Self::new(namespace, name))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The namespaces in which we look for sources. Empty means all.
#[derive(Debug, Clone, Default)]
pub struct Scope(Vec<String>);

impl Scope {
    pub fn new(namespaces: Vec<String>) -> Self {
        Self(namespaces)
    }

    pub fn contains(&self, namespace: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|listed| listed == namespace)
    }

    /// Each watch that it takes to cover the scope; `None` is the whole hub.
    pub fn parts(&self) -> Vec<Option<String>> {
        match &self.0[..] {
            [] => vec![None],
            listed => listed.iter().cloned().map(Some).collect(),
        }
    }

    pub fn apis<K>(&self, client: &Client) -> Vec<Api<K>>
    where
        K: Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
    {
        let api = |part: Option<String>| match part {
            Some(namespace) => Api::namespaced(client.clone(), &namespace),
            None => Api::all(client.clone()),
        };
        self.parts().into_iter().map(api).collect()
    }
}
