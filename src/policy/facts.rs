//! What the rules need to know of the world beyond the Secret.

use jiff::Timestamp;

use crate::cluster::Requester;
use crate::cluster::form::Form;
use crate::forecast::Impact;

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub now: Timestamp,
    /// Unknown for a file, and for a Secret that is already stored.
    pub requester: Option<Requester>,
    /// Other Secrets of the namespace with this one's server.
    pub same_server: Vec<Neighbour>,
    /// Other Secrets of the namespace with this one's cluster name.
    pub same_name: Vec<Neighbour>,
    /// `None` where AppProjects cannot be seen.
    pub project_exists: Option<bool>,
    /// What the update or deletion does to Applications. `None` where they cannot be seen.
    pub impact: Option<Impact>,
    /// The Secret's namespace is being deleted.
    pub namespace_terminating: bool,
    pub form: Form,
}

impl Facts {
    /// Enough for the rules that look at one Secret alone.
    pub fn at(now: Timestamp) -> Self {
        Self { now, ..Self::default() }
    }

    pub fn is_our_write(&self) -> bool {
        self.requester.as_ref().is_some_and(|requester| requester.is_us)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Neighbour {
    pub name: String,
    /// The Secret that it declares it replaces.
    pub replaces: Option<String>,
    pub shard: Option<i64>,
}
