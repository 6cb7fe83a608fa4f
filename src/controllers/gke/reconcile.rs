//! One reconcile of a GKECluster: record, ask Google, plan, act, report.

use jiff::Timestamp;
use kube::{Api, ResourceExt};

use super::cloud::Cloud;
use super::plan::{self, Action, Ending, Plan};
use super::record::{Record, Stage};
use super::registered::{self, Registered};
use super::writer::{ObjectWriter, Report};
use super::{Controller, connection, credentials};
use crate::api::gke::{GCPProvider, GKECluster, OperationKind, Outcome, ProviderSpec, Reason};
use crate::cluster::{RawSecret, text};
use crate::k8s::{Key, api_error, decode};

/// Why a reconcile ended before it had a plan.
enum Stop {
    Problem(Outcome),
    /// Someone edited the object meanwhile. The status is left to the retry.
    Race(kube::Error),
}

impl From<Outcome> for Stop {
    fn from(outcome: Outcome) -> Self {
        Self::Problem(outcome)
    }
}

impl From<kube::Error> for Stop {
    fn from(error: kube::Error) -> Self {
        if api_error::is_conflict(&error) { Self::Race(error) } else { Self::Problem(error.into()) }
    }
}

impl Controller {
    /// The reason that it ended with, or `None` if the object needs nothing more from us.
    pub(super) async fn reconcile(&self, key: &Key) -> kube::Result<Option<Reason>> {
        let api = Api::<GKECluster>::namespaced(self.handles.client.clone(), &key.namespace);
        // The watch reports an object that cannot be decoded.
        let Some(Ok(object)) = decode::get(api.clone(), &key.name).await? else { return Ok(None) };
        let mut writer = ObjectWriter { object, api, events: &self.handles.events };
        let record = Record::stored(&writer.object, self.hub().await?, Timestamp::now());
        let known = record.as_ref().ok().and_then(Option::as_ref);
        let (stage, is_deleting) = (known.map(|it| it.stage), writer.object.is_deleting());
        if is_deleting && !writer.has_finalizer() {
            return Ok(None);
        }
        if is_deleting && let Some((ending, note)) = ending_without_google(&writer.object, known) {
            return writer.remove_finalizer(ending, &note).await.map(|()| None);
        }
        match self.plan_and_act(&mut writer, record).await {
            Ok(Plan { action: Some(Action::RemoveFinalizer(ending)), ready, .. }) => {
                writer.remove_finalizer(ending, &ready.message).await.map(|()| None)
            }
            Ok(Plan { record, status, ready, synced, .. }) => {
                let report = Report { ready, synced, is_unknown: false };
                writer.report(status, &report).await?;
                writer.save_record(&record).await?;
                Ok(Some(report.reason()))
            }
            Err(Stop::Race(error)) => Err(error),
            // An object with a mistyped project or key must be easy to delete.
            Err(Stop::Problem(Outcome { reason, message }))
                if is_deleting
                    && stage == Some(Stage::Planned)
                    && !matches!(reason, Reason::CloudUnavailable | Reason::HubError) =>
            {
                let note = format!(
                    "this object created no cluster. If an earlier object of its name left one, \
                     that is still running, since Google could not be asked: {message}"
                );
                writer.remove_finalizer(Ending::NotDeleted, &note).await.map(|()| None)
            }
            Err(Stop::Problem(ready)) => {
                let is_unknown = stage == Some(Stage::Ran) && !is_deleting;
                let report = Report { ready, synced: None, is_unknown };
                writer.report(writer.object.status.clone().unwrap_or_default(), &report).await?;
                Ok(Some(report.reason()))
            }
        }
    }

    async fn plan_and_act(
        &self,
        writer: &mut ObjectWriter<'_>,
        record: Result<Option<Record>, Outcome>,
    ) -> Result<Plan, Stop> {
        let (record, provider) = (record?, self.provider(&writer.object).await?);
        let record = match record {
            Some(record) => record.in_project(&provider.project_id)?,
            None => Record::new(&writer.object, &provider.project_id, self.hub().await?),
        };
        writer.save_record(&record).await?;
        let mut status = writer.object.status.clone().unwrap_or_default();
        status.cluster_name = Some(record.cluster.clone());
        status.provider = Some(provider.clone());
        writer.save_status(status).await?;

        let cloud = self.connect(&writer.object, &provider, &record).await?;
        let answer = cloud.ask(&writer.object, &record).await.map_err(|it| it.outcome)?;
        let before = record.stage;
        let mut plan = plan::plan(&writer.object, record, answer, Timestamp::now());
        writer.save_record(&plan.record).await?;

        if let Some(details) = &plan.connection
            && let Err(why) =
                connection::publish(&self.handles.client, &writer.object, details).await
        {
            plan.ready = why;
        }
        let result = match &plan.action {
            Some(Action::Create) => cloud.create(&writer.object.spec, &plan.record).await,
            Some(Action::Change(change)) => cloud.change(&plan.record, change).await,
            Some(Action::Delete { addresses }) => {
                let secrets = self.cluster_secrets(&writer.object, addresses).await?;
                plan.status.waiting_for = secrets.iter().map(RawSecret::id).collect();
                if !secrets.is_empty() {
                    return Ok(Plan {
                        ready: registered::explain(&writer.object, &secrets),
                        ..plan
                    });
                }
                // Someone may have turned to Retain while the Secrets were listed.
                if !writer.is_current().await? {
                    return Ok(plan);
                }
                cloud.delete(&plan.record).await
            }
            Some(Action::RemoveFinalizer(_)) | None => return Ok(plan),
        };
        plan.record_result(result, before);
        Ok(plan)
    }

    /// `kubectl delete -f` takes the provider away with the cluster, so a deletion can do without.
    async fn provider(&self, object: &GKECluster) -> Result<ProviderSpec, Outcome> {
        let namespace = object.namespace().unwrap_or_default();
        let name = &object.spec.provider_ref.name;
        let api = Api::<GCPProvider>::namespaced(self.handles.client.clone(), &namespace);
        let found = if text::is_dns_subdomain(name) { decode::get(api, name).await? } else { None };
        let last = object.status.as_ref().and_then(|status| status.provider.clone());
        let name = text::quoted(name);
        match found {
            Some(Ok(provider)) => Ok(provider.spec),
            Some(Err(why)) => {
                Err(Reason::ProviderInvalid.because(format!("GCPProvider {name}: {why}")))
            }
            None => last.filter(|_| object.is_deleting()).ok_or_else(|| {
                let message = format!("there is no GCPProvider {name} in namespace {namespace}");
                Reason::ProviderInvalid.because(message)
            }),
        }
    }

    async fn connect(
        &self,
        object: &GKECluster,
        provider: &ProviderSpec,
        record: &Record,
    ) -> Result<Cloud, Outcome> {
        let super::Handles { client, settings, metrics, .. } = &self.handles;
        let namespace = object.namespace().unwrap_or_default();
        let allows_workload_identity = settings.workload_identity_namespaces.contains(&namespace);
        let credentials =
            credentials::load(client, &namespace, provider, allows_workload_identity).await;
        let credentials = credentials.map_err(|mut why| {
            if object.is_deleting() && record.stage != Stage::Planned {
                why.message +=
                    ". To keep the cluster and let this object go, set reclaimPolicy: Retain";
            }
            why
        })?;
        let parent = format!("projects/{}/locations/{}", record.project, object.spec.location);
        Cloud::connect(&settings.endpoint, credentials, parent, metrics.clone()).await
    }

    async fn cluster_secrets(
        &self,
        object: &GKECluster,
        addresses: &[String],
    ) -> kube::Result<Vec<RawSecret>> {
        let super::Handles { client, scope, .. } = &self.handles;
        Registered { client, scope, object, addresses }.secrets().await
    }
}

/// The last Event of a deleted object that can go without any call to Google.
fn ending_without_google(object: &GKECluster, record: Option<&Record>) -> Option<(Ending, String)> {
    let Some(Record { cluster, project, stage, .. }) = record else {
        return Some((Ending::Retained, "no cluster was touched".into()));
    };
    if object.spec.deletes_cluster() {
        return None;
    }
    let operation = object.status.as_ref().and_then(|it| it.running_operation());
    let location = &object.spec.location;
    Some(match stage {
        _ if operation.is_some_and(|it| it.kind == OperationKind::Delete) => (
            Ending::Deleted,
            format!("Google is already deleting {cluster}, and cannot be stopped"),
        ),
        Stage::Planned => (Ending::Retained, "no cluster was touched".into()),
        _ => (Ending::Retained, format!("{cluster} stays in {location} of project {project}")),
    })
}
