//! Reads what a hub holds, for commands that run without the server's index.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::{Stream, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::cli::terminal::output;
use crate::cluster::{RawSecret, keys};
use crate::forecast::controller::{DEPLOYMENT_SELECTOR, PARAMETERS_CONFIG_MAP};
use crate::forecast::{Application, ApplicationSet, ArgoApps, ControllerSettings, Project};
use crate::index::argo::{ArgoObject, argo_api, to_json};
use crate::k8s::decode::Decoded;
use crate::k8s::{Key, api_error, list};
use crate::policy::{Facts, Identity, InstanceView, Policy, UniquenessIndex, Write};

/// For each request, so that a large hub may take as long as it needs.
const DEADLINE: Duration = Duration::from_secs(15);

/// The cluster Secrets of one namespace or of all, narrowed by a label selector.
pub async fn read_cluster_secrets<T: From<Secret>>(
    client: &Client,
    namespace: Option<&str>,
    selector: Option<&str>,
) -> anyhow::Result<Vec<T>> {
    let api = match namespace {
        Some(namespace) => Api::<Secret>::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let labels = Vec::from_iter([keys::CLUSTER_SELECTOR].into_iter().chain(selector)).join(",");
    let mut secrets = Vec::new();
    let listed = list::with_managed_fields(api, ListParams::default().labels(&labels));
    match for_each(listed, |secret| secrets.push(secret)).await {
        Ok(()) => Ok(secrets),
        Err(error) if error.status() == Some(400) && selector.is_some() => {
            bail!("--selector is not valid: {error}; write it as in env=prod,tier!=edge")
        }
        Err(error) => bail!(error.about_secrets(&scope(namespace))),
    }
}

pub fn scope(namespace: Option<&str>) -> String {
    namespace.map_or("all namespaces".into(), |namespace| format!("namespace {namespace}"))
}

/// `None`, with a note, when Argo CD's CRDs or the rights to list them are missing.
pub async fn argo_apps(
    client: &Client,
    namespace: &str,
    policy: &Policy,
) -> anyhow::Result<Option<ArgoApps>> {
    let mut all = ArgoApps::default();
    policy.settings(namespace).describe(&mut all.controller);
    let read = async {
        let application =
            |name: &str, json: &Value| all.put_application(name, Application::from_json(json));
        list_argo(client, namespace, "Application", application).await?;
        let set = |name: &str, json: &Value| all.put_set(name, ApplicationSet::from_json(json));
        list_argo(client, namespace, "ApplicationSet", set).await
    };
    let cause = match read.await {
        Ok(()) => return Ok(Some(with_surroundings(all, client, namespace).await)),
        Err(error) if error.status() == Some(403) => {
            "ask for `list` on applications.argoproj.io and applicationsets.argoproj.io"
        }
        Err(error) if error.status() == Some(404) => "the hub lacks Argo CD's CRDs",
        Err(error) => return Err(error).context("cannot list Argo CD's Applications"),
    };
    output::note(format_args!("the effect on Applications in {namespace} is not known: {cause}"));
    Ok(None)
}

/// Adds the AppProjects and the controller's settings. A failure needs no note, because a forecast
/// that depends on what is missing says so.
async fn with_surroundings(mut all: ArgoApps, client: &Client, namespace: &str) -> ArgoApps {
    let project = |name: &str, json: &Value| all.set_project(name, Some(Project::from_json(json)));
    let _ = list_argo(client, namespace, "AppProject", project).await;
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let parameters = in_time(config_maps.get(PARAMETERS_CONFIG_MAP)).await.ok();
    all.controller.from_config_map =
        parameters.map(|it| ControllerSettings::from_config_map(&json!(it.data)));
    let deployments = Api::<Deployment>::namespaced(client.clone(), namespace);
    let found = in_time(deployments.list(&ListParams::default().labels(DEPLOYMENT_SELECTOR))).await;
    let deployment = found.into_iter().flatten().next();
    all.controller.from_deployment =
        deployment.map(|it| ControllerSettings::from_deployment(&json!(it.spec)));
    all
}

/// The names of the AppProjects. Only one rule needs them, so a failure is a note.
pub async fn projects(client: &Client, namespace: &str) -> Option<HashSet<String>> {
    let mut names = HashSet::new();
    let read = list_argo(client, namespace, "AppProject", |name, _| {
        names.insert(name.to_owned());
    });
    let Err(error) = read.await else { return Some(names) };
    let cause = match error.status() {
        Some(403) => "you may not list AppProjects; ask for `list` on appprojects.argoproj.io",
        Some(404) => "the hub has no AppProject CRD",
        _ => &error.to_string(),
    };
    output::note(format_args!("project-unknown is not checked in {namespace}: {cause}"));
    None
}

/// The facts about one Secret, from what was read of its namespace.
pub fn facts(
    secret: &RawSecret,
    uniqueness: &UniquenessIndex,
    projects: Option<&HashSet<String>>,
) -> Facts {
    let view = InstanceView { secrets: uniqueness, projects, argo_apps: None };
    view.add_facts(&Write::creating(secret, &Identity::of(secret)), Facts::at(Timestamp::now()))
}

async fn list_argo(
    client: &Client,
    namespace: &str,
    kind: &str,
    mut visit: impl FnMut(&str, &Value),
) -> Result<(), ReadError> {
    let api = argo_api(client, namespace, kind);
    for_each(list::paged(api, ListParams::default()), |object: ArgoObject| {
        visit(&Key::of(&object).name, &to_json(object));
    })
    .await
}

/// Visits each object of a paged list, and gives up on a hub that falls silent.
pub async fn for_each<K: Into<T>, T>(
    objects: impl Stream<Item = kube::Result<Decoded<K>>>,
    mut visit: impl FnMut(T),
) -> Result<(), ReadError> {
    let mut objects = pin!(objects);
    while let Some(object) = in_time(objects.try_next()).await? {
        match object {
            Ok(object) => visit(object.into()),
            Err(object) => output::note(format_args!("{} is left out: {object}", object.key)),
        }
    }
    Ok(())
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ReadError> {
    let answer = tokio::time::timeout(DEADLINE, request).await.map_err(|_| ReadError::Silent)?;
    answer.map_err(|error| ReadError::Api(error.into()))
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("no answer within {} seconds", DEADLINE.as_secs())]
    Silent,
    #[error("{}", api_error::describe(.0))]
    Api(Box<kube::Error>),
}

impl ReadError {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Silent => None,
            Self::Api(error) => api_error::status(error),
        }
    }

    /// The cause and the fix, for a failed list of the Secrets in `scope`.
    pub fn about_secrets(&self, scope: &str) -> String {
        match self.status() {
            Some(401) => "the hub does not accept your credentials; log in again".to_owned(),
            Some(403) => format!(
                "you may not list Secrets in {scope}: {self}; ask for `list` on secrets there, \
                 or name another namespace with -n"
            ),
            Some(_) => format!("the hub did not list the Secrets in {scope}: {self}; try again"),
            None => format!(
                "cannot reach the hub: {self}; check the network, and that --context and \
                 --kubeconfig name the hub"
            ),
        }
    }
}
