//! What a kind of source has to say for itself. Nothing outside this folder asks which kind it has.

use futures::future::BoxFuture;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::{Connection, ProviderFile, Secrets};
use crate::api::{ObjectSource, Problem, SourceSpec};
use crate::cel::source_view::SourceView;
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, RawSecret, keys};
use crate::policy::{MetadataExpressions, Policy, RegistrationSettings, SourceDefinition};

/// capi2argo's way to opt out, which we honour on every kind.
const CAPI2ARGO_IGNORE: &str = "ignore-cluster.capi-to-argocd";

pub type Connecting<'a> = BoxFuture<'a, Result<Connection, Problem>>;

/// A kind of source. The methods with a default are for what sets a kind apart.
pub trait Source: Sync {
    /// Starts the names of discovered registrations, and is stored in records.
    fn name(&self) -> &str;

    /// Whether it reads objects of this group and kind.
    fn serves(&self, source: &SourceRef, policy: &Policy) -> bool;

    /// The groups and kinds that the policy has discovery watch.
    fn discovered_kinds<'a>(&'a self, policy: &'a Policy) -> Vec<(&'a str, &'a str)>;

    /// Whether the policy has discovery pick this object up.
    fn is_selected(&self, source: &SourceRef, labels: &Metadata, policy: &Policy) -> bool;

    fn connection<'a>(
        &'a self,
        object: &'a DynamicObject,
        context: &'a SourceContext,
    ) -> Connecting<'a>;

    /// The part of the status that a Secret depends on. The rest changes with every heartbeat.
    fn relevant_status(&self, _object: &DynamicObject) -> Value {
        Value::Null
    }

    /// Tried before the server's own order of versions.
    fn preferred_versions(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Narrows the watch, for a kind that has other uses.
    fn label_selector(&self) -> Option<String> {
        None
    }

    /// How a registration names this source.
    fn spec(&self, source: ObjectSource) -> SourceSpec {
        SourceSpec { object: Some(source), ..SourceSpec::default() }
    }

    /// Where a cluster-scoped object's registration belongs, or why it has no place.
    fn namespace_for(&self, _object: &DynamicObject) -> Result<String, String> {
        Err("the kind is cluster-scoped".into())
    }

    /// Whether the object's own fields let it be discovered.
    fn is_wanted(&self, _object: &DynamicObject) -> bool {
        true
    }

    /// Whether its deletion would not mean the end of the cluster.
    fn is_paused(&self, _object: &DynamicObject) -> bool {
        false
    }

    /// An ID that every object of one cluster shares.
    fn member<'a>(&self, _object: &'a DynamicObject) -> Option<&'a str> {
        None
    }

    /// Labels and annotations that come from the kind itself, and not from the object's own.
    fn own_metadata(
        &self,
        _object: &DynamicObject,
        _policy: &Policy,
    ) -> Option<(Metadata, Metadata)> {
        None
    }

    fn naming(&self) -> Naming {
        Naming::AfterSource
    }

    fn twins(&self) -> Twins {
        Twins::None
    }

    /// Whether the object is only a credential, and does not stand for the cluster. Its annotations
    /// then stand in for a spec, and a registration that a person wrote outlives it.
    fn is_credential_only(&self) -> bool {
        false
    }

    /// The other tool that made `secret` from this source, if any did. Five tools name their Secrets
    /// `cluster-<name>`, so only a marker that names the source counts.
    fn tool_that_made(&self, _secret: &RawSecret, _source: &SourceRef) -> Option<&'static str> {
        None
    }

    /// The Secret that it usually reads, where the object alone says which. `check` shows this.
    fn usual_secret(&self, _object: &DynamicObject) -> Option<String> {
        None
    }

    /// What the policy says of it, unless it is built in.
    fn definition(&self) -> Option<&SourceDefinition> {
        None
    }
}

/// What a new cluster is called, unless someone chooses.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    AfterSource,
    /// The name of a registration that a person wrote says more than the source's.
    AfterRegistration,
    /// `<namespace>.<name>`, for the cluster and its Secret alike.
    WithNamespace,
}

/// Which other objects can stand for the same cluster, and so inherit its Secret.
#[derive(Clone, Copy, PartialEq)]
pub enum Twins {
    None,
    SameKind,
    AnyKind,
}

/// What every source says of itself, usable or not.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct SourceFlags {
    /// Its deletion would not mean the end of the cluster.
    pub paused: bool,
    pub ignored: bool,
    pub deleting: bool,
    /// The inventory member ID of a ClusterProfile.
    pub member: String,
}

/// What a source may consult besides its own object.
pub struct SourceContext<'a> {
    pub spec: &'a SourceSpec,
    /// The registration's.
    pub namespace: &'a str,
    /// The cluster has had a Secret, which it keeps even if it turns unhealthy.
    pub is_registered: bool,
    pub secrets: &'a Secrets<'a>,
    pub policy: &'a Policy,
    pub providers: &'a ProviderFile,
}

/// An object that has been read, with its kind.
#[derive(Clone)]
pub struct SourceObject<'a> {
    pub kind: &'a dyn Source,
    pub reference: SourceRef,
    pub object: Box<DynamicObject>,
}

impl<'a> SourceObject<'a> {
    /// For a source that is not read, or whose metadata must not count.
    pub fn blank(kind: &'a dyn Source, reference: SourceRef) -> Self {
        let object = DynamicObject { types: None, metadata: Default::default(), data: Value::Null };
        Self { kind, reference, object: object.into() }
    }

    pub fn is_cluster_scoped(&self) -> bool {
        self.object.metadata.name.is_some() && self.object.metadata.namespace.is_none()
    }

    pub fn flags(&self) -> SourceFlags {
        self.kind.flags(&self.object)
    }

    /// The expressions that apply to it, those that win first.
    pub fn expressions(&self, settings: &RegistrationSettings<'a>) -> Vec<&'a MetadataExpressions> {
        let own = self.kind.definition().map(|definition| &definition.computed);
        settings.computed.iter().copied().chain(own).collect()
    }

    pub fn view(&self, kubernetes_version: Option<&str>) -> SourceView {
        SourceView::new(serde_json::to_value(&self.object).unwrap_or_default(), kubernetes_version)
    }
}

impl dyn Source + '_ {
    pub fn flags(&self, object: &DynamicObject) -> SourceFlags {
        let label = |key| object.labels().get(key).map(String::as_str);
        SourceFlags {
            paused: self.is_paused(object),
            ignored: label(keys::IGNORE) == Some("true") || label(CAPI2ARGO_IGNORE).is_some(),
            deleting: object.metadata.deletion_timestamp.is_some(),
            member: self.member(object).unwrap_or_default().into(),
        }
    }

    /// Where the object's registration belongs.
    pub fn namespace(&self, object: &DynamicObject) -> Result<String, String> {
        object.namespace().map_or_else(|| self.namespace_for(object), Ok)
    }

    pub fn can_share_a_cluster_with(&self, other: &dyn Source) -> bool {
        [self.twins(), other.twins()].contains(&Twins::AnyKind)
            || (self.twins() == Twins::SameKind && self.name() == other.name())
    }
}

pub(super) fn view(object: &DynamicObject) -> SourceView {
    SourceView::new(serde_json::to_value(object).unwrap_or_default(), None)
}

pub(super) fn has_condition(object: &DynamicObject, name: &str) -> bool {
    let conditions = object.data["status"]["conditions"].as_array();
    conditions.into_iter().flatten().any(|c| c["type"] == name && c["status"] == "True")
}
