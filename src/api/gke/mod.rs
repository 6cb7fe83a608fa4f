//! The GKECluster and GCPProvider resources. Users store these: add optional fields, and never
//! rename one.

mod provider;
mod reason;
mod spec;
mod status;

pub use provider::{GCPProvider, ProviderSpec, SecretKeyRef};
pub use reason::{Outcome, Reason};
pub use spec::{Autoscaling, EndpointKind, GKECluster, NodePool, ReleaseChannel, Spec};
pub use status::{Operation, OperationKind, Status};

/// The keys of a connection Secret.
pub const ENDPOINT_KEY: &str = "endpoint";
pub const CA_KEY: &str = "clusterCA";

/// `named` is `spec.connectionSecret.name`.
pub fn connection_secret_name(object: &str, named: Option<&str>) -> String {
    let default = || crate::cluster::text::object_name(&format!("{object}-connection"));
    named.map_or_else(default, String::from)
}
