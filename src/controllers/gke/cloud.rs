//! The calls to Google's API, in one location. None is retried here: the next reconcile looks first.

use std::sync::Arc;
use std::time::Duration;

use google_cloud_auth::credentials::Credentials;
use google_cloud_container_v1::client::ClusterManager;
use google_cloud_container_v1::model::{self, ClusterUpdate, operation};
use google_cloud_gax::error::Error;
use google_cloud_gax::retry_policy::NeverRetry;
use tokio::time::timeout;

use super::change::Change;
use super::failure::{self, Failure, safe_text};
use super::observed::Cluster;
use super::plan::{self, Answer, Progress};
use super::record::Record;
use super::request;
use crate::api::gke::{GKECluster, Outcome, Reason, Spec};
use crate::telemetry::metrics::Metrics;

/// It covers getting a token too.
const DEADLINE: Duration = Duration::from_secs(15);

pub struct Cloud {
    client: ClusterManager,
    /// `projects/<project>/locations/<location>`.
    parent: String,
    metrics: Arc<Metrics>,
}

impl Cloud {
    /// Without credentials the crate would fall back to the controller's own.
    pub async fn connect(
        endpoint: &str,
        credentials: Credentials,
        parent: String,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Outcome> {
        let builder = ClusterManager::builder()
            .with_endpoint(endpoint)
            .with_credentials(credentials)
            .with_retry_policy(NeverRetry);
        let client = match timeout(DEADLINE, builder.build()).await {
            Ok(Ok(client)) => client,
            Ok(Err(error)) => {
                let cause = safe_text(&error.to_string());
                return Err(
                    Reason::CloudUnavailable.because(format!("cannot set up a client: {cause}"))
                );
            }
            Err(_) => {
                let message = "the metadata server does not answer; is Workload Identity set up?";
                return Err(Reason::CredentialsInvalid.because(message));
            }
        };
        Ok(Self { client, parent, metrics })
    }

    fn path(&self, record: &Record) -> String {
        format!("{}/clusters/{}", self.parent, record.cluster)
    }

    /// Asks what a plan needs to know.
    pub async fn ask(&self, object: &GKECluster, record: &Record) -> Result<Answer, Failure> {
        let mut answer = Answer::default();
        if let Some(operation) = object.status.as_ref().and_then(|it| it.running_operation()) {
            answer.operation = Some(self.progress(&operation.name).await?);
        }
        let get = self.client.get_cluster().set_name(self.path(record)).send();
        let found = self.read("get_cluster", "read the cluster", get).await?;
        if found.as_ref().is_some_and(|cluster| cluster.name != record.cluster) {
            let message = "cannot read the cluster: the answer was not from Google's API";
            return Err(Reason::CloudUnavailable.because(message).into());
        }
        answer.cluster = found.map(Cluster::from);
        if answer.cluster.is_none() && plan::needs_list(object, record) {
            answer.listed = self.list().await?;
        }
        Ok(answer)
    }

    async fn progress(&self, name: &str) -> Result<Progress, Failure> {
        if !is_operation_name(name) {
            return Ok(Progress::Expired);
        }
        let get =
            self.client.get_operation().set_name(format!("{}/operations/{name}", self.parent));
        Ok(match self.read("get_operation", "read the operation", get.send()).await? {
            None => Progress::Expired,
            Some(operation) if operation.status != operation::Status::Done => Progress::Running,
            Some(model::Operation { error: Some(error), .. }) => {
                Progress::Failed(safe_text(&error.message))
            }
            Some(_) => Progress::Done,
        })
    }

    async fn list(&self) -> Result<Vec<Cluster>, Failure> {
        let list = self.client.list_clusters().set_parent(&self.parent).send();
        let listed = self.call("list_clusters", list).await;
        let listed = listed.map_err(|error| failure::classify("list the clusters", &error))?;
        if !listed.missing_zones.is_empty() {
            let message = "cannot list the clusters: Google's list is incomplete";
            return Err(Reason::CloudUnavailable.because(message).into());
        }
        Ok(listed.clusters.into_iter().map(Cluster::from).collect())
    }

    /// This and the next two return the name of the operation.
    pub async fn create(&self, spec: &Spec, record: &Record) -> Result<String, Failure> {
        let create = self.client.create_cluster().set_parent(&self.parent);
        let create = create.set_cluster(request::cluster(spec, record)).send();
        self.start("create_cluster", "create the cluster", create).await
    }

    pub async fn delete(&self, record: &Record) -> Result<String, Failure> {
        let delete = self.client.delete_cluster().set_name(self.path(record)).send();
        self.start("delete_cluster", "delete the cluster", delete).await
    }

    pub async fn change(&self, record: &Record, change: &Change) -> Result<String, Failure> {
        let (client, path, doing) = (&self.client, &self.path(record), &change.to_string());
        let pool_path = |pool| format!("{path}/nodePools/{pool}");
        let update = |update| client.update_cluster().set_name(path).set_update(update).send();
        match change.clone() {
            Change::Labels { labels, fingerprint } => {
                let call = client.set_labels().set_name(path).set_resource_labels(labels);
                self.start("set_labels", doing, call.set_label_fingerprint(fingerprint).send())
                    .await
            }
            Change::Autoscaling { pool, range } => {
                let call = client.set_node_pool_autoscaling().set_name(pool_path(pool));
                let call = call.set_autoscaling(request::autoscaling(range)).send();
                self.start("set_node_pool_autoscaling", doing, call).await
            }
            Change::Size { pool, size } => {
                let call = client.set_node_pool_size().set_name(pool_path(pool));
                self.start("set_node_pool_size", doing, call.set_node_count(size).send()).await
            }
            Change::ControlPlaneVersion(version) => {
                let desired = ClusterUpdate::new().set_desired_master_version(version);
                self.start("update_cluster", doing, update(desired)).await
            }
            Change::PoolVersion { pool, version } => {
                let desired = ClusterUpdate::new().set_desired_node_pool_id(pool);
                self.start(
                    "update_cluster",
                    doing,
                    update(desired.set_desired_node_version(version)),
                )
                .await
            }
        }
    }

    async fn read<T>(
        &self,
        method: &'static str,
        doing: &str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, Failure> {
        match self.call(method, call).await {
            Err(error) if failure::is_not_found(&error) => Ok(None),
            result => result.map(Some).map_err(|error| failure::classify(doing, &error)),
        }
    }

    async fn start(
        &self,
        method: &'static str,
        doing: &str,
        call: impl Future<Output = Result<model::Operation, Error>>,
    ) -> Result<String, Failure> {
        let started = self.call(method, call).await.and_then(|operation| {
            let name = Some(operation.name).filter(|name| is_operation_name(name));
            name.ok_or_else(|| Error::deser("the operation has no name"))
        });
        started.map_err(|error| failure::classify(doing, &error))
    }

    async fn call<T>(
        &self,
        method: &'static str,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let result = timeout(DEADLINE, call).await.unwrap_or_else(|it| Err(Error::timeout(it)));
        let outcome = match &result {
            Ok(_) => "OK",
            Err(error) if failure::is_not_found(error) => "NotFound",
            Err(error) => failure::classify(method, error).outcome.reason.as_str(),
        };
        self.metrics.gke_requests.get_or_create(&[("method", method), ("result", outcome)]).inc();
        result
    }
}

/// It ends up in a URL.
fn is_operation_name(name: &str) -> bool {
    crate::cluster::text::is_dns_subdomain(name)
}
