//! Sources of clusters, a file per kind: an object becomes a [`Connection`], or a reason to wait.

mod capi;
pub mod cloud;
mod connection;
mod crossplane;
mod declared;
mod gardener;
mod gke;
mod index;
pub mod join;
mod kind;
mod kubeconfig;
mod observe;
mod profile;
mod providers;
mod read;
pub mod registry;
mod secret;
mod secrets;
mod tombstones;
mod watch;

pub use connection::{Connection, CredentialIssuer};
pub use index::{ObservedSource, SourceIndex};
pub use kind::{Naming, Source, SourceContext, SourceFlags, SourceObject, Twins};
pub use kubeconfig::connection_at as from_origin;
pub use providers::ProviderFile;
pub use read::Lookup;
pub use secret::why_not_discovered;
pub use secrets::Secrets;
pub use tombstones::{Tombstone, Tombstones};
pub use watch::SourceEvent;
