//! Argo CD's own kinds: how much of each is read, and where the index keeps it.

use kube::api::{ApiResource, GroupVersionKind, NotUsed, Object};
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{APPLICATION, APPLICATION_SET, Instance, PROJECT};
use crate::cluster::text;
use crate::forecast::{Application, ApplicationSet, Project};

pub const ARGO_GROUP: &str = "argoproj.io";

/// An Application's status is most of its size, and is skipped without being parsed.
pub type ArgoObject<Spec = Value> = Object<Option<Spec>, NotUsed>;

pub(super) trait ArgoKind: Sized {
    const KIND: &'static str;
    /// The part of the spec that is decoded.
    type Spec: Clone + Into<Value> + DeserializeOwned + Send + Sync + 'static;

    fn parse(object: &Value) -> Self;
    fn store(instance: &mut Instance, name: &str, kept: Option<Self>);
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ProjectSpec {
    destinations: Option<Value>,
    permit_only_project_scoped_clusters: Option<Value>,
}

impl From<ProjectSpec> for Value {
    fn from(spec: ProjectSpec) -> Self {
        json!(spec)
    }
}

impl ArgoKind for Project {
    const KIND: &'static str = PROJECT;
    type Spec = ProjectSpec;

    fn parse(object: &Value) -> Self {
        Self::from_json(object)
    }

    fn store(instance: &mut Instance, name: &str, kept: Option<Self>) {
        match kept {
            Some(_) => instance.projects.insert(name.to_owned()),
            None => instance.projects.remove(name),
        };
        instance.argo_apps.set_project(name, kept);
    }
}

/// The rest of an Application's spec can hold all the values of a chart.
#[derive(Clone, Deserialize)]
pub(super) struct ApplicationSpec {
    destination: Option<Value>,
    project: Option<Value>,
}

impl From<ApplicationSpec> for Value {
    fn from(spec: ApplicationSpec) -> Self {
        json!({ "destination": spec.destination, "project": spec.project })
    }
}

impl ArgoKind for Application {
    const KIND: &'static str = APPLICATION;
    type Spec = ApplicationSpec;

    fn parse(object: &Value) -> Self {
        Self::from_json(object)
    }

    fn store(instance: &mut Instance, name: &str, kept: Option<Self>) {
        match kept {
            Some(application) => instance.argo_apps.put_application(name, application),
            None => instance.argo_apps.remove_application(name),
        }
    }
}

impl ArgoKind for ApplicationSet {
    const KIND: &'static str = APPLICATION_SET;
    type Spec = Value;

    fn parse(object: &Value) -> Self {
        Self::from_json(object)
    }

    fn store(instance: &mut Instance, name: &str, kept: Option<Self>) {
        match kept {
            Some(set) => instance.argo_apps.put_set(name, set),
            None => instance.argo_apps.remove_set(name),
        }
    }
}

pub fn argo_api(client: &Client, namespace: &str, kind: &str) -> Api<ArgoObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(ARGO_GROUP, "v1alpha1", kind));
    Api::namespaced_with(client.clone(), namespace, &resource)
}

/// Reads live, for a project that was made a moment ago.
pub async fn has_project(client: &Client, namespace: &str, name: &str) -> bool {
    text::is_dns_subdomain(name)
        && argo_api(client, namespace, PROJECT).get_metadata(name).await.is_ok()
}

/// The spec is moved, since an ApplicationSet's can be large.
pub fn to_json<Spec: Clone + Into<Value>>(object: ArgoObject<Spec>) -> Value {
    let mut json = json!({ "metadata": object.metadata });
    json["spec"] = object.spec.into();
    json
}
