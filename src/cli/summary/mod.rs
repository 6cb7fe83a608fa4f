//! A cluster as `list` and `get` show it.
//!
//! It is built from a list of fields that hold no credential, each with its control characters
//! escaped, so that no format can show more. Scripts depend on the keys, so none may change.

pub mod collect;
pub mod missing;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::record::Hold;
use crate::cluster::{ClusterSecret, Metadata, RawSecret, address, field, keys, text};
use crate::policy::{self, Finding, Policy};
use crate::workload::connectivity::Connectivity;

pub const REDACTED: &str = "<redacted>";
/// A shorter one would be found in values that have nothing to do with it.
const SHORTEST_CREDENTIAL: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub server: String,
    pub namespace: String,
    pub secret: String,
    pub source: Option<String>,
    pub registration: Option<String>,
    pub managed_by: Option<String>,
    pub paused: bool,
    pub protected: bool,
    /// Its source is gone.
    pub leaving: bool,
    /// Why its removal, or a change, waits for a person.
    pub held: Option<Hold>,
    pub project: Option<String>,
    pub namespaces: Vec<String>,
    pub cluster_resources: bool,
    pub shard: Option<i64>,
    pub labels: Metadata,
    pub annotations: Metadata,
    /// The kind of credential, such as `token`.
    pub credential: Option<&'static str>,
    pub credential_expiry: Option<Timestamp>,
    pub connection: Option<Connectivity>,
    pub kubernetes_version: Option<String>,
    pub findings: Vec<Finding>,
}

impl Summary {
    pub fn new(secret: &ClusterSecret, findings: Vec<Finding>, policy: &Policy) -> Self {
        let present = |value: &str| (!value.is_empty()).then(|| shown(value));
        let mut labels = shown_metadata(&secret.labels, secret);
        labels.remove(keys::TYPE);
        let mut annotations = shown_metadata(&secret.annotations, secret);
        annotations.retain(|key, _| !key.starts_with("clusterwarden.io/"));
        Self {
            name: shown(&secret.text(field::NAME)),
            server: text::printable(&address::redact(&secret.server())).into_owned(),
            namespace: secret.namespace.clone(),
            secret: secret.name.clone(),
            source: secret.record().map(|record| shown(&record.source.to_string())),
            registration: secret.annotation(keys::REGISTRATION).map(shown),
            managed_by: secret.annotation(keys::MANAGED_BY).map(shown),
            paused: secret.is_generated() && secret.is_marked(keys::PAUSED),
            protected: policy::is_protected(secret, policy),
            leaving: secret.record().is_some_and(|record| record.gone_since.is_some()),
            held: secret.record().and_then(|record| record.held),
            project: present(&secret.text(field::PROJECT)),
            namespaces: secret.namespaces().iter().map(|name| shown(name)).collect(),
            cluster_resources: secret.cluster_resources(),
            shard: secret.shard(),
            labels,
            annotations,
            credential: secret.config().map(|config| config.auth().into()),
            credential_expiry: secret.expiry(),
            connection: None,
            kubernetes_version: None,
            findings,
        }
    }
}

/// The cluster's name, or its Secret's if it has none that is safe to pass to a command.
pub fn name(secret: &RawSecret) -> String {
    let name = secret.text(field::NAME);
    let is_safe = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
    if is_safe { name.into_owned() } else { secret.name.clone() }
}

/// How a message names a cluster.
pub fn title(secret: &RawSecret) -> String {
    format!("cluster {} (Secret {})", shown(&secret.text(field::NAME)), secret.id())
}

/// Any value can be a URL with a password: Argo CD names a nameless cluster after its server.
pub fn shown(value: &str) -> String {
    let safe = if value.contains("://") { address::redact(value) } else { value.to_owned() };
    text::printable(&safe).into_owned()
}

/// Deployment tools keep copies of the whole Secret in annotations, and not only those we know.
pub fn shown_metadata(metadata: &Metadata, secret: &ClusterSecret) -> Metadata {
    let config = &secret.reading.config;
    let credentials = [config.token.expose().trim(), config.password.expose().trim()];
    let entries = metadata.iter().map(|(key, value)| {
        let is_in_value = |own: &&str| own.len() >= SHORTEST_CREDENTIAL && value.contains(own);
        let could_be_copy = keys::OBJECT_COPIES.contains(&key.as_str())
            || value.len() > 200
            || value.contains('\n')
            // An object has keys, and a template such as `{name}` has none.
            || value.split_once('{').is_some_and(|(_, inside)| inside.contains([':', '=', '"']))
            || credentials.iter().any(is_in_value);
        (shown(key), if could_be_copy { REDACTED.to_owned() } else { shown(value) })
    });
    entries.collect()
}
