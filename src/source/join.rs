//! The inbox of an invitation, and what a joining cluster submits to it. Pure.
//!
//! `clusterwarden join` writes an inbox and the reconciler reads it, so both go through here.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;

use super::Connection;
use crate::api::{self, ClusterRegistration, Problem, Reason};
use crate::cluster::address::Url;
use crate::cluster::config::{Config, Tls};
use crate::cluster::grant::{DEFAULT_NAMESPACE, Grant};
use crate::cluster::{Endpoint, Fingerprint, Redacted};

/// The only namespace of the hub in which we make accounts and Roles.
pub const NAMESPACE: &str = "clusterwarden-join";
/// Marks, with its registration's UID, every object that belongs to one invitation.
pub const INVITATION_LABEL: &str = "clusterwarden.io/invitation";
/// A Secret's type cannot change, so an inbox never becomes one that a controller fills in.
const INBOX_TYPE: &str = "clusterwarden.io/inbox";

const SERVER: &str = "server";
const CA: &str = "ca.crt";
const TOKEN: &str = "token";

/// One invitation. A later one of the same name is another, and inherits nothing.
#[derive(Debug, Clone, Copy)]
pub struct Invitation<'a> {
    pub name: &'a str,
    pub uid: &'a str,
}

impl<'a> Invitation<'a> {
    pub fn of(registration: &'a ClusterRegistration) -> Self {
        let meta = &registration.metadata;
        Self {
            name: meta.name.as_deref().unwrap_or_default(),
            uid: meta.uid.as_deref().unwrap_or_default(),
        }
    }

    /// The name of its inbox, ServiceAccount, Role and RoleBinding alike.
    pub fn object_name(self) -> String {
        api::inbox_name(self.name)
    }

    pub fn metadata(self) -> ObjectMeta {
        ObjectMeta {
            name: Some(self.object_name()),
            namespace: Some(NAMESPACE.into()),
            labels: Some([(INVITATION_LABEL.into(), self.uid.into())].into()),
            owner_references: Some(vec![OwnerReference {
                api_version: ClusterRegistration::api_version(&()).into(),
                kind: ClusterRegistration::kind(&()).into(),
                name: self.name.into(),
                uid: self.uid.into(),
                ..OwnerReference::default()
            }]),
            ..ObjectMeta::default()
        }
    }

    pub fn empty_inbox(self) -> Secret {
        Secret { metadata: self.metadata(), type_: Some(INBOX_TYPE.into()), ..Secret::default() }
    }

    pub fn filled_inbox(self, submission: &Submission) -> Secret {
        let data = submission.entries().map(|(key, value)| (key.into(), ByteString(value.into())));
        Secret { data: Some(data.into()), immutable: Some(true), ..self.empty_inbox() }
    }

    /// Where `hub` takes the submission.
    pub fn url(self, hub: &Url) -> String {
        hub.exact() + &self.inbox_path()
    }

    pub fn inbox_path(self) -> String {
        format!("/api/v1/namespaces/{NAMESPACE}/secrets/{}", self.object_name())
    }

    /// What `join` has set up for a token. The grant's ID derives from the invitation, so a joiner
    /// has no say in what is deleted in its cluster on removal.
    pub fn grant(self, token: &Redacted<String>, is_scoped: bool) -> Grant {
        let usual = || Grant::new(self.uid, DEFAULT_NAMESPACE, is_scoped, false);
        Grant::of_token(self.uid, token.expose()).unwrap_or_else(usual)
    }
}

/// The address of a hub's API server, or what is wrong with it.
pub fn hub_url(address: &str) -> Result<Url, &'static str> {
    Url::parse(address)
        .ok()
        .filter(|url| url.scheme == "https" && !url.has_userinfo)
        .ok_or("write it as https://HOST[:PORT], with no user or password")
}

/// What the status shows of a submission. An approver must get the digest itself from the joiner.
pub fn hash_of_digest(digest: &str) -> String {
    format!("hash-{}", Fingerprint::of(["submission", digest]).hex(16))
}

/// All that is taken from a joiner.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Submission {
    pub server: Redacted<String>,
    pub ca: Redacted<Vec<u8>>,
    pub token: Redacted<String>,
}

impl Submission {
    /// `None` while nothing has been written, usable or not.
    pub fn in_inbox(inbox: &Secret) -> Option<Self> {
        let data = inbox.data.clone().unwrap_or_default();
        if data.is_empty() && inbox.immutable != Some(true) {
            return None;
        }
        let bytes = |key| data.get(key).map(|value| value.0.clone()).unwrap_or_default();
        let text = |key| String::from_utf8_lossy(&bytes(key)).into_owned().into();
        Some(Self { server: text(SERVER), ca: bytes(CA).into(), token: text(TOKEN) })
    }

    fn entries(&self) -> [(&'static str, &[u8]); 3] {
        [
            (SERVER, self.server.expose().as_bytes()),
            (CA, self.ca.expose()),
            (TOKEN, self.token.expose().as_bytes()),
        ]
    }

    /// What an approval names. The joiner is shown it too, so two people can compare.
    pub fn digest(&self) -> String {
        Fingerprint::of(self.entries().map(|(_, value)| value)).hex(16)
    }

    pub fn endpoint(&self) -> Endpoint {
        let tls = Tls { ca: self.ca.clone(), ..Tls::default() };
        let config = Config { token: self.token.clone(), tls, ..Config::default() };
        Endpoint { server: self.server.clone(), config }
    }

    pub fn connection(self) -> Result<Connection, Problem> {
        let refuse = |reason: Reason, cause| {
            Err(reason.because(format!("{cause}; delete the registration and invite again")))
        };
        if self.server.is_empty() || self.token.is_empty() {
            return refuse(Reason::SourceInvalid, "the submission lacks a server or a token");
        }
        // That Secret would decide how Argo CD treats the hub itself.
        if Url::parse(self.server.expose().trim()).is_ok_and(|url| url.may_be_hub()) {
            return refuse(Reason::SourceRefused, "the submitted server is the hub's own address");
        }
        let Endpoint { server, config } = self.endpoint();
        Ok(Connection { server, config, is_issued_for_argo: true, ..Connection::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDGE: Invitation = Invitation { name: "edge", uid: "1" };

    fn submission(server: &str, ca: &str, token: &str) -> Submission {
        let ca = ca.as_bytes().to_vec().into();
        Submission { server: server.to_owned().into(), ca, token: token.to_owned().into() }
    }

    #[test]
    fn only_server_ca_and_token_are_read() {
        let sent = submission("https://edge.example", "ca", "token");
        let mut inbox = EDGE.filled_inbox(&sent);
        inbox.data.get_or_insert_default().insert("project".into(), ByteString(b"admin".into()));
        assert_eq!(Submission::in_inbox(&inbox), Some(sent));
        assert_eq!(Submission::in_inbox(&EDGE.empty_inbox()), None);
    }

    #[test]
    fn the_digest_covers_every_part() {
        let digest = submission("a", "b", "c").digest();
        for other in [("x", "b", "c"), ("a", "x", "c"), ("a", "b", "x"), ("ab", "", "c")] {
            assert_ne!(submission(other.0, other.1, other.2).digest(), digest);
        }
    }

    #[test]
    fn the_hub_itself_and_half_a_submission_are_refused() {
        let reason = |server, token| submission(server, "", token).connection().unwrap_err().reason;
        assert_eq!(reason("https://kubernetes.default.svc:443/", "token"), Reason::SourceRefused);
        assert_eq!(reason("https://edge.example", ""), Reason::SourceInvalid);
    }
}
