//! What is kept of an Application.

use compact_str::CompactString;
use serde_json::Value;

use super::{items, string};
use crate::cluster::Redacted;

/// Also written with `/foreground` or `/background`.
const RESOURCES_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

#[derive(Debug, Clone, PartialEq)]
pub struct Application {
    /// The ApplicationSet that generated it.
    pub(super) owner: Option<Box<str>>,
    destination: Redacted<Destination<Box<str>>>,
    /// Of its destination.
    pub(super) namespace: CompactString,
    pub(super) project: CompactString,
    /// Deleting it deletes its workloads.
    pub(super) cascades: bool,
    pub(super) terminating: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Destination<T> {
    Name(T),
    Server(T),
}

impl Application {
    pub fn from_json(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let destination = &object["spec"]["destination"];
        let owner = items(&metadata["ownerReferences"])
            .find(|owner| owner["kind"] == "ApplicationSet" && owner["controller"] == true);
        let namespace = string(&destination["namespace"]).into();
        let destination = match string(&destination["server"]).trim_end_matches('/') {
            "" => Destination::Name(string(&destination["name"]).into()),
            server => Destination::Server(server.into()),
        };
        Self {
            owner: owner.map(|owner| string(&owner["name"]).into()),
            destination: destination.into(),
            namespace,
            project: string(&object["spec"]["project"]).into(),
            cascades: items(&metadata["finalizers"])
                .any(|finalizer| string(finalizer).split('/').next() == Some(RESOURCES_FINALIZER)),
            terminating: !metadata["deletionTimestamp"].is_null(),
        }
    }

    pub(super) fn destination(&self) -> Destination<&str> {
        match self.destination.expose() {
            Destination::Name(name) => Destination::Name(name),
            Destination::Server(server) => Destination::Server(server),
        }
    }
}
