//! Owns the life of GKE clusters. It runs in a process of its own, which alone has cloud credentials.
//!
//! The object's record is written before each request that costs money, and a cluster carries
//! labels that name its object. So a crash at any step makes one cluster and leaks none, and a
//! cluster that lacks those labels is never changed or deleted.

mod backoff;
mod change;
mod cloud;
mod connection;
mod credentials;
mod failure;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod observed;
mod plan;
mod reconcile;
mod record;
mod registered;
mod request;
#[cfg(test)]
mod tests;
mod watches;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use self::backoff::History;
use super::queue::Queue;
use crate::api::gke::Reason;
use crate::cluster::Fingerprint;
use crate::k8s::events::Events;
use crate::k8s::{Key, Scope, api_error};
use crate::telemetry::metrics::Metrics;

const WORKERS: usize = 32;

#[derive(Clone)]
pub struct Settings {
    /// The URL of Google's API.
    pub endpoint: String,
    /// The namespaces whose providers may use the controller's own identity.
    pub workload_identity_namespaces: Vec<String>,
}

#[derive(Clone)]
pub struct Handles {
    pub client: Client,
    pub scope: Scope,
    pub settings: Settings,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

struct Controller {
    handles: Handles,
    queue: Queue<Key>,
    objects: Mutex<HashMap<Key, Tracked>>,
    hub: OnceCell<String>,
}

/// What is kept of each GKECluster between reconciles.
#[derive(Default)]
struct Tracked {
    /// A hash of what others can change. Our own writes leave it as it is, and so respect the backoff.
    input_hash: Fingerprint,
    provider: String,
    history: History,
    /// The reason in its metric.
    metric_reason: Option<Reason>,
}

/// Runs for as long as we lead. Dropping it stops every call and write.
pub async fn run(handles: Handles) {
    let controller = Arc::new(Controller {
        handles,
        queue: Queue::new(WORKERS),
        objects: Mutex::default(),
        hub: OnceCell::new(),
    });
    tokio::join!(controller.watch(), controller.queue.run(|key| controller.clone().work(key)));
}

impl Controller {
    /// Says when to look again.
    async fn work(self: Arc<Self>, key: Key) -> Option<Duration> {
        let result = self.reconcile(&key).await;
        let mut objects = self.objects.lock();
        let tracked = objects.get_mut(&key)?;
        match result {
            Ok(reason) => {
                self.set_metric(&key, tracked, reason);
                Some(tracked.history.delay_after(reason?))
            }
            Err(error) => {
                if !api_error::is_conflict(&error) {
                    let error = api_error::describe(&error);
                    tracing::warn!(object = %key, error, "cannot reconcile a GKECluster");
                    self.set_metric(&key, tracked, Some(Reason::HubError));
                }
                Some(tracked.history.delay_after(Reason::HubError))
            }
        }
    }

    fn set_metric(&self, key: &Key, tracked: &mut Tracked, reason: Option<Reason>) {
        let gauges = &self.handles.metrics.gke_cluster;
        let labels =
            |reason: Reason| [("object", key.to_string()), ("reason", reason.as_str().into())];
        if let Some(reason) = reason {
            gauges.get_or_create(&labels(reason)).set(1);
        }
        if let Some(before) =
            std::mem::replace(&mut tracked.metric_reason, reason).filter(|it| Some(*it) != reason)
        {
            gauges.remove(&labels(before));
        }
    }

    /// The UID of kube-system, which tells this hub from others that use the same project.
    async fn hub(&self) -> kube::Result<&str> {
        let api = Api::<Namespace>::all(self.handles.client.clone());
        let read = async || Ok(api.get_metadata("kube-system").await?.uid().unwrap_or_default());
        self.hub.get_or_try_init(read).await.map(String::as_str)
    }
}
