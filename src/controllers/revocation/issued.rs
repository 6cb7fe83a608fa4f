//! A token that may have to be revoked, and what may be used to do that. Pure.

use serde::{Deserialize, Serialize};

use crate::cluster::address::{self, Url};
use crate::cluster::config::Auth;
use crate::cluster::grant::{AddedGrant, Grant};
use crate::cluster::{ClusterSecret, Endpoint, Redacted, text};
use crate::k8s::{Key, StoredSecret};
use crate::source::join;

/// This is stored in the journal: add fields with defaults, and never rename one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IssuedToken {
    /// The registration that has to settle it, and that Events are about.
    pub registration: Key,
    pub origin: Origin,
    /// Without any password.
    pub server: String,
    pub grant: Grant,
    /// The cluster Secrets that held it, or were about to.
    pub secrets: Vec<Key>,
    /// The token itself and the way to its server. It is never stored, so a restart loses it.
    #[serde(skip)]
    pub own: Option<Endpoint>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// The reconciler is said to have minted it for this registration. The grant's ID proves that.
    Minted(Key),
    /// `join` made it.
    Joined,
    /// It is from a Secret that was adopted, and only the token itself may revoke it.
    Adopted,
    /// `join` made it, for a server that the policy does not let us contact.
    Denied,
    /// It is recorded on a restored or forged Secret.
    Copied,
}

impl IssuedToken {
    /// The token that a generated Secret records, if it does.
    pub fn of(stored: &StoredSecret) -> Option<Self> {
        let registration = stored.registration()?;
        let grant = stored.record().grant.filter(Grant::is_well_formed)?;
        let origin = if stored.is_restored() {
            Origin::Copied
        } else if registration.namespace == join::NAMESPACE && grant.made_with.is_none() {
            Origin::Joined
        } else {
            Origin::Minted(registration.clone())
        };
        Some(Self {
            server: address::redact(&stored.secret.server()),
            secrets: vec![stored.key()],
            own: Endpoint::of(&stored.secret).filter(|own| own.config.auth() == Auth::Token),
            registration,
            origin,
            grant,
        })
    }

    /// The token of a Secret that `add` made or that was retained, if the Secret still holds it.
    pub fn of_adopted(stored: &StoredSecret, registration: Key) -> Option<Self> {
        let grant = AddedGrant::of(&stored.secret)?.grant;
        let own = Endpoint::of(&stored.secret)
            .filter(|own| grant.has_token(own.config.token.expose()))?;
        Some(Self {
            server: address::redact(&stored.secret.server()),
            secrets: vec![stored.key()],
            own: Some(own),
            origin: Origin::Adopted,
            registration,
            grant,
        })
    }

    /// Empty if it is not known.
    pub fn value(&self) -> Redacted<String> {
        self.own.as_ref().map(|own| own.config.token.clone()).unwrap_or_default()
    }

    /// A retained Secret has no record, and a paused one may hold another token than it records.
    pub fn is_used_by(&self, secret: &ClusterSecret) -> bool {
        let name = self.grant.token_secret();
        let recorded = match secret.record() {
            // Removal has let go of the token, and is about to delete the Secret.
            Some(record) if record.gone_since.is_some() && record.grant.is_none() => return false,
            record => record.and_then(|record| record.grant),
        };
        recorded.is_some_and(|grant| grant.token_secret() == name)
            || secret.config().is_some_and(|config| self.grant.has_token(config.token.expose()))
    }

    /// How a source's credential reaches the token's server, if it may be sent there.
    ///
    /// The source may since have been pointed at another cluster, even one under the same CA, and
    /// that cluster's token must not go to this one. A certificate gives nothing away.
    pub fn reach_with(&self, source: &Endpoint) -> Option<Endpoint> {
        if source.is_at(&self.server) {
            return Some(source.clone());
        }
        let own = self.own.as_ref()?;
        let ca = &own.config.tls.ca;
        // A loopback address says that `spec.server` stood in for it.
        let is_server_overridden =
            is_loopback(source.server.expose()) && !is_loopback(&self.server);
        let is_safe = source.config.auth() == Auth::Certificate || is_server_overridden;
        let is_verified =
            !ca.is_empty() && *ca == source.config.tls.ca && !source.config.tls.insecure;
        (is_safe && is_verified)
            .then(|| Endpoint { server: own.server.clone(), config: source.config.clone() })
    }

    /// The server, short enough for an Event.
    pub fn shown_server(&self) -> String {
        text::shorten(&self.server, 150).into_owned()
    }
}

fn is_loopback(server: &str) -> bool {
    Url::parse(server).is_ok_and(|url| url.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::config::{Config, Tls};

    fn endpoint(server: &str, ca: &str, token: &str) -> Endpoint {
        let cert = if token.is_empty() { "certificate" } else { "" };
        let bytes = |text: &str| text.as_bytes().to_vec().into();
        let tls = Tls { ca: bytes(ca), cert: bytes(cert), ..Tls::default() };
        Endpoint {
            server: server.to_owned().into(),
            config: Config { token: token.to_owned().into(), tls, ..Config::default() },
        }
    }

    #[test]
    fn a_sources_credential_goes_only_to_its_own_cluster() {
        let issued = IssuedToken {
            registration: Key::new("team", "edge"),
            origin: Origin::Joined,
            server: "https://a.example".into(),
            grant: Grant::default(),
            secrets: Vec::new(),
            own: Some(endpoint("https://a.example", "ca", "minted")),
        };
        for (source, is_sent) in [
            (endpoint("https://A.example:443", "", "admin"), true),
            (endpoint("https://b.example", "ca", "admin"), false),
            (endpoint("https://b.example", "ca", ""), true),
            (endpoint("https://b.example", "other", ""), false),
            (endpoint("https://localhost:8443", "ca", "admin"), true),
            (endpoint("https://localhost:8443", "other", "admin"), false),
        ] {
            let reached = issued.reach_with(&source);
            assert_eq!(reached.is_some(), is_sent, "{}", source.server.expose());
            assert!(reached.is_none_or(|it| it.is_at("https://a.example")));
        }
    }
}
