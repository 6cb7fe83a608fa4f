//! Writes a GKECluster's connection Secret.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};

use super::plan::Connection;
use crate::api::gke::{CA_KEY, ENDPOINT_KEY, GKECluster, Outcome, Reason};
use crate::k8s::objects::{self, Repair};

/// On every connection Secret, so that one watch sees them all.
pub const LABEL: &str = "clusterwarden.io/gke-connection";
/// Names the GKECluster. A restore drops the owner reference, or leaves it with the old UID.
pub const OWNER_ANNOTATION: &str = "clusterwarden.io/gke-cluster";

pub async fn publish(
    client: &Client,
    object: &GKECluster,
    connection: &Connection,
) -> Result<(), Outcome> {
    let namespace = object.namespace().unwrap_or_default();
    let (name, owner) = (object.connection_secret_name(), object.name_any());
    let is_ours = |secret: &Secret| {
        let is_owner = |it: &OwnerReference| Some(&it.uid) == object.metadata.uid.as_ref();
        secret.annotations().get(OWNER_ANNOTATION) == Some(&owner)
            || secret.owner_references().iter().any(is_owner)
    };
    let fill = |secret: &mut Secret| {
        secret.labels_mut().insert(LABEL.into(), "true".into());
        secret.annotations_mut().insert(OWNER_ANNOTATION.into(), owner.clone());
        let owners = secret.owner_references_mut();
        owners.retain(|it| it.kind != GKECluster::kind(&()));
        owners.extend(
            object.owner_ref(&()).map(|it| OwnerReference { controller: Some(true), ..it }),
        );
        secret.data.get_or_insert_default().extend([
            (ENDPOINT_KEY.into(), ByteString(connection.endpoint.clone().into())),
            (CA_KEY.into(), ByteString(connection.ca.clone())),
        ]);
    };
    let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
    let mut wanted = Secret { metadata, ..Secret::default() };
    fill(&mut wanted);
    let api = Api::namespaced(client.clone(), &namespace);
    let stored = objects::ensure(&api, &wanted, |found| {
        let before = found.clone();
        if is_ours(found) {
            fill(found);
        }
        Repair::update_if(*found != before)
    });
    if is_ours(&stored.await?) {
        return Ok(());
    }
    Err(Reason::SecretConflict.because(format!(
        "Secret {namespace}/{name} exists and is not this object's connection Secret; delete it, \
         or create this object again with another spec.connectionSecret.name"
    )))
}
