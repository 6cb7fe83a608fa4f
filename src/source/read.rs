//! Reads sources from the API server, past any watch.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{DynamicObject, PartialObjectMeta};

use super::index::WatchKey;
use super::{Source, SourceIndex};
use crate::api::{Problem, Reason};
use crate::cluster::record::SourceRef;
use crate::cluster::text;
use crate::config::SECRET;
use crate::k8s::Key;
use crate::k8s::decode::{self, Undecodable};
use crate::k8s::kinds::{self, Served};

/// What a live read says of a source. The kind comes as it is served, unless it is of the core
/// group, which is always there.
pub enum Lookup {
    Found(Box<DynamicObject>, Option<Served>),
    Missing(Option<Served>),
    Undecodable(Box<Undecodable>),
    NotServed,
}

impl SourceIndex {
    /// `None` means that the source, or its whole kind, is not there. `on_secret` is told before a
    /// Secret is read, since one that does not exist yet is in no watch of sources.
    pub async fn read(
        &self,
        kind: &dyn Source,
        source: &SourceRef,
        on_secret: impl FnOnce(Key),
    ) -> Result<Option<DynamicObject>, Problem> {
        if !text::is_dns_subdomain(&source.name) {
            let name = text::quoted(&source.name);
            return Err(
                Reason::SpecInvalid.because(format!("spec.source: {name} cannot name an object"))
            );
        }
        let mut served = None;
        if source.is(SECRET) {
            on_secret(Key::new(&source.namespace, &source.name));
        } else {
            let key = WatchKey::of(kind, source);
            self.require_watch(key.clone());
            served = self.kinds.lock().get(&key).and_then(|watched| watched.served.clone());
        }
        let object = match self.look_up_as(kind, source, served).await? {
            Lookup::Found(object, _) => object,
            Lookup::Undecodable(why) => {
                return Err(Reason::SourceInvalid.because(format!("{source}: {why}")));
            }
            Lookup::Missing(_) | Lookup::NotServed => return Ok(None),
        };
        match kind.namespace(&object) {
            Ok(home) if home != source.namespace => Err(Reason::SourceRefused.because(format!(
                "the object keeps its credential in another namespace; register it from {}",
                text::quoted(&home)
            ))),
            _ => Ok(Some(*object)),
        }
    }

    /// Asks afresh whether the kind is served, too.
    pub async fn look_up(&self, kind: &dyn Source, source: &SourceRef) -> kube::Result<Lookup> {
        self.look_up_as(kind, source, None).await
    }

    async fn look_up_as(
        &self,
        kind: &dyn Source,
        source: &SourceRef,
        mut served: Option<Served>,
    ) -> kube::Result<Lookup> {
        let SourceRef { group, namespace, name, .. } = source;
        if source.is(SECRET) {
            let found = Api::<Secret>::namespaced(self.client.clone(), namespace)
                .get_metadata_opt(name)
                .await?;
            return Ok(found.map_or(Lookup::Missing(None), |it| {
                Lookup::Found(from_metadata(it).into(), None)
            }));
        }
        if served.is_none() {
            served = kinds::discover(&self.client, group, &source.kind, &kind.preferred_versions())
                .await?;
        }
        let Some(served) = served else { return Ok(Lookup::NotServed) };
        let found = decode::get(served.api(&self.client, Some(namespace)), name).await?;
        let served = Some(served).filter(|_| !group.is_empty());
        Ok(match found {
            Some(Ok(object)) => Lookup::Found(Box::new(object), served),
            Some(Err(object)) => Lookup::Undecodable(object),
            None => Lookup::Missing(served),
        })
    }
}

/// Only the metadata of a Secret is ever a source object, so no expression sees its contents.
pub(super) fn from_metadata(secret: PartialObjectMeta<Secret>) -> DynamicObject {
    DynamicObject { types: None, metadata: secret.metadata, data: serde_json::Value::Null }
}
