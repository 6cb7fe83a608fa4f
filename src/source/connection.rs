//! How a source says to reach its cluster.

use std::fmt::Debug;
use std::sync::Arc;

use futures::future::BoxFuture;
use kube::Client;

use super::cloud::Cloud;
use crate::api::Problem;
use crate::cluster::config::{Config, Exec};
use crate::cluster::grant::Grant;
use crate::cluster::{Endpoint, Redacted};

#[derive(Debug, Clone, Default)]
pub struct Connection {
    pub server: Redacted<String>,
    /// TLS, proxy and any static credential. Never an exec plugin.
    pub config: Config,
    /// An address to use in place of `server`, if the source's CA verifies it.
    pub server_override: Option<String>,
    /// The cloud whose identity the cluster accepts.
    pub cloud: Option<Cloud>,
    /// A plugin that the operator's provider file, not the source, chose.
    pub provider: Option<Exec>,
    /// Gives a credential to mint with, for a source that stores none.
    pub issuer: Option<Arc<dyn CredentialIssuer>>,
    /// The credential was issued for Argo CD to use, so by default it is copied.
    pub is_issued_for_argo: bool,
    /// The credential is from a namespace other than the source's.
    pub uses_shared_credential: bool,
    /// The Secret that it was read from: its name, and `key` or `key/context`.
    pub origin: Option<(String, String)>,
    /// What `join` set up for the token.
    pub grant: Option<Grant>,
}

impl Connection {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint { server: self.server.clone(), config: self.config.clone() }
    }
}

/// An API on the hub that issues an administrator's short-lived credential on request.
pub trait CredentialIssuer: Debug + Send + Sync {
    /// Only the token and the client certificate of the result are used.
    fn issue<'a>(&'a self, hub: &'a Client) -> BoxFuture<'a, Result<Config, Problem>>;
}
