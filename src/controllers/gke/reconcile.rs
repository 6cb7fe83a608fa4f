//! One reconcile of a GKECluster: record, ask Google, plan, act, report.

use jiff::Timestamp;
use kube::{Api, ResourceExt};

use super::cloud::Cloud;
use super::plan::{self, Action, Plan};
use super::record::{Record, Stage};
use super::registered::{self, Registered};
use super::stored::{Report, Stored};
use super::{Controller, connection, credentials};
use crate::api::gke::{GCPProvider, GKECluster, Outcome, ProviderSpec, Reason};
use crate::cluster::{RawSecret, text};
use crate::k8s::{Key, api_error, decode};

/// Why a reconcile ended before it had a plan.
enum Stop {
    Problem(Outcome),
    /// Someone edited the object. That is no news, and the retry will tell the real outcome.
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
        let mut stored = Stored { object, api, events: &self.handles.events };
        let record = Record::stored(&stored.object, self.hub().await?, Timestamp::now());
        if stored.object.is_deleting() {
            if !stored.has_finalizer() {
                return Ok(None);
            }
            if let Some((reason, note)) = why_google_is_not_asked(&stored.object, &record) {
                return stored.remove_finalizer(reason, &note).await.map(|()| None);
            }
        }
        let has_run = matches!(record, Ok(Some(Record { stage: Stage::Ran, .. })));
        match self.plan_and_act(&mut stored, record).await {
            Ok(Plan { action: Some(Action::RemoveFinalizer), ready, .. }) => {
                let reason = if ready.reason == Reason::NotOwned { "Retained" } else { "Deleted" };
                stored.remove_finalizer(reason, &ready.message).await.map(|()| None)
            }
            Ok(Plan { record, status, ready, synced, .. }) => {
                let report = Report { ready, synced, is_unknown: false };
                stored.report(status, &report).await?;
                stored.save_record(&record).await?;
                Ok(Some(report.reason()))
            }
            Err(Stop::Race(error)) => Err(error),
            Err(Stop::Problem(ready)) => {
                let is_unknown = has_run && !stored.object.is_deleting();
                let report = Report { ready, synced: None, is_unknown };
                stored.report(stored.object.status.clone().unwrap_or_default(), &report).await?;
                Ok(Some(report.reason()))
            }
        }
    }

    async fn plan_and_act(
        &self,
        stored: &mut Stored<'_>,
        record: Result<Option<Record>, Outcome>,
    ) -> Result<Plan, Stop> {
        let (record, provider) = (record?, self.provider(&stored.object).await?);
        let record = match record {
            Some(record) => record.in_project(&provider.project_id)?,
            None => Record::new(&stored.object, &provider.project_id, self.hub().await?),
        };
        stored.save_record(&record).await?;
        let mut status = stored.object.status.clone().unwrap_or_default();
        status.cluster_name = Some(record.cluster.clone());
        status.provider = Some(provider.clone());
        stored.save_status(status).await?;

        let cloud = self.connect(&stored.object, &provider, &record).await?;
        let answer = cloud.ask(&stored.object, &record).await.map_err(|it| it.outcome)?;
        let before = record.stage;
        let mut plan = plan::plan(&stored.object, record, answer, Timestamp::now());
        stored.save_record(&plan.record).await?;

        if let Some(details) = &plan.connection
            && let Err(why) =
                connection::publish(&self.handles.client, &stored.object, details).await
        {
            plan.ready = why;
        }
        let result = match &plan.action {
            Some(Action::Create) => cloud.create(&stored.object.spec, &plan.record).await,
            Some(Action::Change(change)) => cloud.change(&plan.record, change).await,
            Some(Action::Delete { addresses }) => {
                let secrets = self.cluster_secrets(&stored.object, addresses).await?;
                plan.status.waiting_for = secrets.iter().map(RawSecret::id).collect();
                if !secrets.is_empty() {
                    return Ok(Plan { ready: registered::explain(&secrets), ..plan });
                }
                // Someone may have turned to Retain while the Secrets were listed.
                if !stored.is_current().await? {
                    return Ok(plan);
                }
                cloud.delete(&plan.record).await
            }
            Some(Action::RemoveFinalizer) | None => return Ok(plan),
        };
        plan.conclude(result, before);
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
        let lends_identity = settings.workload_identity_namespaces.contains(&namespace);
        let credentials = credentials::load(client, &namespace, provider, lends_identity).await;
        let credentials = credentials.map_err(|mut why| {
            if object.is_deleting() {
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

/// The reason and the note of the last Event, if a deleted object can go without any credentials.
fn why_google_is_not_asked(
    object: &GKECluster,
    record: &Result<Option<Record>, Outcome>,
) -> Option<(&'static str, String)> {
    let location = &object.spec.location;
    match record {
        Ok(None | Some(Record { stage: Stage::Planned, .. })) => {
            Some(("Deleted", "no cluster had been created for this object".into()))
        }
        Ok(Some(_)) if object.spec.deletes_cluster() => None,
        Ok(Some(Record { cluster, project, .. })) => {
            Some(("Retained", format!("{cluster} stays in {location} of project {project}")))
        }
        Err(_) => Some(("Retained", "no cluster was touched".into())),
    }
}
