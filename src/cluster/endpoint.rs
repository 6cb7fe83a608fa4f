//! A server, and how to connect to it.

use super::address::is_same_server;
use super::config::Config;
use super::{ClusterSecret, Redacted};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Endpoint {
    /// An address can hold a password.
    pub server: Redacted<String>,
    pub config: Config,
}

impl Endpoint {
    /// `None` if Argo CD cannot read the Secret's config.
    pub fn of(secret: &ClusterSecret) -> Option<Self> {
        Some(Self { server: secret.server().into(), config: secret.config()?.clone() })
    }

    pub fn is_at(&self, server: &str) -> bool {
        is_same_server(self.server.expose(), server)
    }

    pub fn without_credentials(&self) -> Self {
        Self { server: self.server.clone(), config: self.config.without_credentials() }
    }

    /// The same server, with this token as the only credential.
    pub fn with_token(&self, token: Redacted<String>) -> Self {
        let config = Config { token, ..self.config.without_credentials() };
        Self { server: self.server.clone(), config }
    }
}
