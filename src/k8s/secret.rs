//! A Secret as it was read from the API server.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{ObjectMeta, Preconditions};

use super::Key;
use crate::cluster::record::Record;
use crate::cluster::{ClusterSecret, RawSecret, keys};

/// A write that is based on this fails if another has come first.
#[derive(Clone)]
pub struct StoredSecret {
    pub secret: ClusterSecret,
    /// The object without its data, which an update must send back.
    pub rest: Secret,
}

impl From<Secret> for StoredSecret {
    fn from(mut object: Secret) -> Self {
        let metadata = ObjectMeta { managed_fields: None, ..object.metadata.clone() };
        let raw = RawSecret::from(Secret {
            metadata: metadata.clone(),
            data: object.data.take(),
            ..Secret::default()
        });
        Self { secret: raw.into(), rest: Secret { metadata, ..object } }
    }
}

impl StoredSecret {
    pub fn uid(&self) -> String {
        self.rest.uid().unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        Key::of(&self.rest)
    }

    pub fn unchanged(&self) -> Preconditions {
        Preconditions { uid: self.rest.uid(), resource_version: self.rest.resource_version() }
    }

    /// Empty unless the Secret is generated.
    pub fn record(&self) -> Record {
        self.secret.record().unwrap_or_default()
    }

    /// Whether the record was written for another Secret than this one.
    pub fn is_restored(&self) -> bool {
        self.record().is_restored(&self.uid())
    }

    /// The registration that generated it.
    pub fn registration(&self) -> Option<Key> {
        let annotation = self.secret.annotation(keys::REGISTRATION);
        annotation.filter(|_| self.secret.is_generated()).and_then(Key::parse)
    }
}
