//! Real control planes and Argo CD on loopback, for the end-to-end tests and the demo.
//!
//! The servers are real. Only [`Google`] stands in for a cloud, and [`Gateway`], [`Proxy`],
//! [`Relay`] and [`Silent`] for what lies between servers. The API is synchronous, objects are
//! [`serde_json::Value`]s, and what cannot be done panics at the caller's line. Whatever the lab
//! starts ends with the process that started it, however that ends.
//!
//! ```no_run
//! # let binary = std::path::Path::new("clusterwarden");
//! # let (policy, secret) = ("", serde_json::json!({}));
//! let hub = lab::Hub::shared();
//! let _warden = hub.serve(binary, policy, &[]);
//! let reply = hub.admin().create(&secret);
//! assert!(reply.message().contains("server-plaintext"));
//! ```

mod api;
mod argocd;
mod audit;
mod authority;
mod control_plane;
mod crd;
mod endpoint;
mod gateway;
mod google;
mod http1;
mod hub;
mod identity;
pub mod kind;
mod listener;
mod object;
mod port;
mod process;
mod proxy;
mod relay;
mod router;
mod scratch;
mod silent;
mod tools;
mod wait;
mod warden;
mod watchdog;

pub use api::Api;
pub use argocd::{ArgoCd, ArgoCdServer};
pub use audit::Request;
pub use authority::{Authority, KeyPair};
pub use control_plane::{ControlPlane, workload};
pub use crd::{Crd, await_served, install_schemaless, upstream_crd};
pub use endpoint::Reply;
pub use gateway::{Call, Gateway};
pub use google::{Fault, GkeController, Google, GoogleMethod};
pub use hub::Hub;
pub use kind::Kind;
pub use object::{secret_text, unique, yaml};
pub use port::free_port;
pub use process::Process;
pub use proxy::Proxy;
pub use relay::Relay;
pub use router::{Replica, Router};
pub use scratch::Scratch;
pub use silent::Silent;
pub use tools::{Output, repository, run, tool};
pub use wait::{eventually, until};
pub use warden::Warden;

/// What `manifests/install.yaml` calls its namespace and nearly everything in it.
const NAME: &str = "clusterwarden";

/// The name by which the API server calls the webhook.
const SERVICE_HOST: &str = "clusterwarden.clusterwarden.svc";
