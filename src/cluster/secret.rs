//! A Secret's stored form, and Argo CD's reading of it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::OnceLock;

use bstr::ByteSlice;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use super::address::{self, AddressError, Server, Url};
use super::config::{self, Auth, Config, Reading};
use super::keypair::{KeyPairError, Leaf};
use super::record::Record;
use super::validity::{self, Validity};
use super::{Redacted, field, keys, token};

/// Labels or annotations.
pub type Metadata = BTreeMap<String, String>;

/// The parts of a Secret that we judge.
#[derive(Clone, Default, PartialEq)]
pub struct RawSecret {
    pub namespace: String,
    pub name: String,
    pub labels: Metadata,
    pub annotations: Metadata,
    pub data: BTreeMap<String, Redacted<Vec<u8>>>,
}

/// Annotations can hold a copy of the credentials, so only the name is shown.
impl fmt::Debug for RawSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({})", self.id())
    }
}

impl From<Secret> for RawSecret {
    fn from(secret: Secret) -> Self {
        let data = secret.data.into_iter().flatten();
        Self {
            namespace: secret.metadata.namespace.unwrap_or_default(),
            name: secret.metadata.name.unwrap_or_default(),
            labels: secret.metadata.labels.unwrap_or_default(),
            annotations: secret.metadata.annotations.unwrap_or_default(),
            data: data.map(|(key, value)| (key, value.0.into())).collect(),
        }
    }
}

impl RawSecret {
    /// Puts it in `object`, which keeps all else that it has, such as finalizers and owners.
    pub fn put_in(&self, mut object: Secret) -> Secret {
        object.metadata.name = Some(self.name.clone());
        object.metadata.labels = Some(self.labels.clone());
        object.metadata.annotations = Some(self.annotations.clone());
        let data =
            self.data.iter().map(|(key, value)| (key.clone(), ByteString(value.expose().clone())));
        Secret { data: Some(data.collect()), ..object }
    }

    /// `namespace/name`, or the name alone for a manifest that leaves its namespace open.
    pub fn id(&self) -> String {
        match &*self.namespace {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }

    pub fn is_cluster(&self) -> bool {
        self.labels.get(keys::TYPE).is_some_and(|value| value == keys::TYPE_CLUSTER)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Whether an annotation is `"true"`.
    pub fn is_marked(&self, key: &str) -> bool {
        self.annotation(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A slip such as `yes` errs on the safe side.
    pub fn asks_for_protection(&self) -> bool {
        self.annotation(keys::PROTECTED).is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }

    pub fn is_generated(&self) -> bool {
        self.annotation(keys::MANAGED_BY) == Some(keys::MANAGED_BY_US)
    }

    /// What the reconciler noted on a Secret that it generated.
    pub fn record(&self) -> Option<Record> {
        Record::parse(self.annotation(keys::RECORD).filter(|_| self.is_generated())?)
    }

    /// Whether the reconciler has taken its labels off, ahead of removing it.
    pub fn is_draining(&self) -> bool {
        self.record().is_some_and(|record| record.draining_since.is_some())
    }

    /// The value at a path such as [`field::SERVER`]; empty if absent.
    pub fn bytes(&self, path: &str) -> &[u8] {
        self.data.get(field::leaf(path)).map_or(&[], |value| value.expose())
    }

    pub fn text(&self, path: &str) -> Cow<'_, str> {
        self.bytes(path).to_str_lossy()
    }

    /// Stores a value; an empty one removes the key.
    pub fn set(&mut self, path: &str, value: impl Into<Vec<u8>>) {
        match value.into() {
            value if value.is_empty() => self.data.remove(field::leaf(path)),
            value => self.data.insert(field::leaf(path).to_owned(), value.into()),
        };
    }

    /// Any change to `config` makes Argo CD rebuild its cache of the cluster, so the bytes change
    /// only with their meaning.
    pub fn set_config(&mut self, wanted: &Config) {
        let bytes = self.bytes(field::CONFIG);
        let stored = config::read(bytes, false);
        if bytes.is_empty() || !stored.errors.is_empty() || stored.config != *wanted {
            self.set(field::CONFIG, wanted.to_json().expose().to_string());
        }
    }

    pub fn set_record(&mut self, record: &Record) {
        self.annotations.insert(keys::RECORD.into(), record.to_annotation());
    }

    /// The string by which Argo CD tells clusters apart. It can hold userinfo.
    pub fn server(&self) -> String {
        self.text(field::SERVER).trim_end_matches('/').to_owned()
    }

    /// Empty means every namespace.
    pub fn namespaces(&self) -> Vec<String> {
        let list = self.text(field::NAMESPACES);
        list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
    }

    pub fn cluster_resources(&self) -> bool {
        self.bytes(field::CLUSTER_RESOURCES) == b"true"
    }

    pub fn shard(&self) -> Option<i64> {
        self.text(field::SHARD).parse().ok()
    }
}

/// A Secret with `server` and `config` parsed.
#[derive(Debug, Clone)]
pub struct ClusterSecret {
    raw: RawSecret,
    pub address: Result<Server, AddressError>,
    pub reading: Reading,
    /// Fields that a manifest does not hold in the clear. Nothing is reported about their values.
    pub unseen: BTreeSet<String>,
    is_in_cluster: bool,
    // Several rules need these, and most readers need none of them.
    leaf: OnceLock<Option<Result<Leaf, KeyPairError>>>,
    authorities: OnceLock<Vec<Validity>>,
    token_validity: OnceLock<Option<Validity>>,
}

impl std::ops::Deref for ClusterSecret {
    type Target = RawSecret;

    fn deref(&self) -> &RawSecret {
        &self.raw
    }
}

impl From<RawSecret> for ClusterSecret {
    fn from(raw: RawSecret) -> Self {
        let reading = config::read(raw.bytes(field::CONFIG), false);
        Self::new(raw, reading, BTreeSet::new())
    }
}

impl ClusterSecret {
    fn new(raw: RawSecret, reading: Reading, unseen: BTreeSet<String>) -> Self {
        let server = raw.server();
        Self {
            address: Server::parse(&server),
            is_in_cluster: server == address::IN_CLUSTER,
            raw,
            reading,
            unseen,
            leaf: OnceLock::new(),
            authorities: OnceLock::new(),
            token_validity: OnceLock::new(),
        }
    }

    /// Reads a manifest in which [`config::UNSEEN`] stands for each hidden value.
    pub fn from_template(raw: RawSecret) -> Self {
        let hidden = |text: &str| text.contains(config::UNSEEN);
        let mut reading = config::read(raw.bytes(field::CONFIG), true);
        let mut unseen: BTreeSet<_> = reading.unseen.iter().map(|&path| path.to_owned()).collect();
        if raw.text(field::CONFIG).trim() == config::UNSEEN {
            reading = Reading::default();
            unseen = [field::CONFIG.to_owned()].into();
        }
        let data = field::DATA.into_iter().filter(|&path| path != field::CONFIG);
        unseen.extend(data.filter(|path| hidden(&raw.text(path))).map(String::from));
        let labels = raw.labels.iter().filter(|(_, value)| hidden(value));
        unseen.extend(labels.map(|(key, _)| field::label(key)));
        let annotations = raw.annotations.iter().filter(|(_, value)| hidden(value));
        unseen.extend(annotations.map(|(key, _)| field::annotation(key)));
        Self::new(raw, reading, unseen)
    }

    pub fn raw(&self) -> &RawSecret {
        &self.raw
    }

    pub fn is_unseen(&self, path: &str) -> bool {
        self.unseen.iter().any(|unseen| field::is_within(path, unseen))
    }

    /// `None` if Argo CD cannot read it, or we cannot see it.
    pub fn config(&self) -> Option<&Config> {
        let readable = self.reading.errors.is_empty() && !self.is_unseen(field::CONFIG);
        readable.then_some(&self.reading.config)
    }

    pub fn url(&self) -> Option<&Url> {
        self.address.as_ref().ok()?.url()
    }

    /// Here Argo CD drops the TLS, exec and AWS settings, and falls back on its own identity.
    pub fn is_in_cluster(&self) -> bool {
        self.is_in_cluster
    }

    /// The config, where its TLS, exec and AWS settings take effect.
    pub fn remote_config(&self) -> Option<&Config> {
        self.config().filter(|_| !self.is_in_cluster())
    }

    pub fn needs_credential(&self) -> bool {
        !self.is_in_cluster()
            && self.url().is_some_and(|url| {
                let tunnel = url.scheme == "http" && url.is_cluster_local();
                !tunnel && !url.authenticates_elsewhere()
            })
    }

    pub fn client_certificate(&self) -> Option<&Result<Leaf, KeyPairError>> {
        let cert = Some(&self.remote_config()?.tls.cert).filter(|cert| !cert.is_empty());
        self.leaf.get_or_init(|| cert.map(|cert| Leaf::parse(cert.expose()))).as_ref()
    }

    pub fn authorities(&self) -> &[Validity] {
        self.authorities.get_or_init(|| validity::of_bundle(self.reading.config.tls.ca.expose()))
    }

    /// Each credential that Argo CD presents, by field, with its validity if it has a known end.
    pub fn credentials(&self) -> Vec<(&'static str, Option<Validity>)> {
        let Some(config) = self.config() else { return Vec::new() };
        let token = || *self.token_validity.get_or_init(|| token::validity(config.token.expose()));
        let main = match config.auth() {
            Auth::Aws => Some((field::AWS, None)),
            Auth::Exec => Some((field::EXEC, None)),
            Auth::Token => Some((field::TOKEN, token())),
            Auth::Basic => Some((field::USERNAME, None)),
            Auth::Certificate | Auth::None => None,
        };
        let certificate = self.client_certificate().map(|leaf| leaf.as_ref().ok());
        let certificate = certificate.map(|leaf| (field::CERT, leaf.map(|leaf| leaf.validity)));
        main.into_iter().chain(certificate).collect()
    }

    /// When the last of the credentials runs out, if they all do.
    pub fn expiry(&self) -> Option<Timestamp> {
        let ends = self.credentials().into_iter().map(|(_, validity)| Some(validity?.end));
        ends.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// Whether a data key means the same to Argo CD here as in `other`.
    pub fn agrees_with(&self, other: &Self, path: &str) -> bool {
        match path {
            field::SERVER => self.server() == other.server(),
            field::NAMESPACES => {
                BTreeSet::from_iter(self.namespaces()) == BTreeSet::from_iter(other.namespaces())
            }
            field::CLUSTER_RESOURCES => self.cluster_resources() == other.cluster_resources(),
            field::SHARD => self.shard() == other.shard(),
            field::CONFIG if self.config().is_some() => self.config() == other.config(),
            _ => self.bytes(path) == other.bytes(path),
        }
    }

    /// The fields, labels and annotations that mean something else in `next`, by name only.
    pub fn differences(&self, next: &Self) -> Vec<String> {
        // To Argo CD a shard that is no number is none, but it is not what was meant.
        let is_retyped = |path| path == field::SHARD && self.bytes(path) != next.bytes(path);
        let data =
            field::DATA.iter().filter(|&&path| !self.agrees_with(next, path) || is_retyped(path));
        let metadata = |noun: &str, before: &Metadata, after: &Metadata| {
            let all: BTreeSet<_> = before.keys().chain(after.keys()).collect();
            let changed = all.into_iter().filter(|&key| before.get(key) != after.get(key));
            let changed = changed.filter(|key| !keys::BOOKKEEPING.contains(&key.as_str()));
            changed.map(|key| format!("{noun} {key}")).collect::<Vec<_>>()
        };
        data.map(|path| field::leaf(path).to_owned())
            .chain(metadata("label", &self.labels, &next.labels))
            .chain(metadata("annotation", &self.annotations, &next.annotations))
            .collect()
    }
}
