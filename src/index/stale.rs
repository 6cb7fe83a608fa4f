//! Says in a metric when the watch of a kind that is served has fallen behind.

use std::sync::Arc;

use crate::k8s::kinds::Served;
use crate::k8s::mirror::Change;
use crate::telemetry::metrics::{Labels, Metrics};

/// Its series ends when it is dropped.
pub struct StaleGauge {
    metrics: Arc<Metrics>,
    labels: Labels<2>,
}

impl StaleGauge {
    /// `namespace` is that of an Argo CD instance, or empty.
    pub fn new(metrics: &Arc<Metrics>, kind: &str, namespace: &str) -> Self {
        Self {
            metrics: metrics.clone(),
            labels: [("kind", kind.into()), ("argocd", namespace.into())],
        }
    }

    /// Passes the change on.
    pub fn note<K>(&self, served: Option<&Served>, change: Change<K>) -> Change<K> {
        let is_stale = match change {
            Change::Current => false,
            Change::Behind => true,
            Change::Unavailable => served.is_some(),
            _ => return change,
        };
        self.metrics.watch_stale.get_or_create(&self.labels).set(is_stale.into());
        change
    }
}

impl Drop for StaleGauge {
    fn drop(&mut self) {
        self.metrics.watch_stale.remove(&self.labels);
    }
}
