//! The reason that each registration's last reconcile ended with.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::api::Reason;
use crate::k8s::Key;
use crate::telemetry::metrics::Metrics;

pub struct LastReasons {
    /// With the number of failures in a row.
    reasons: Mutex<HashMap<Key, (Reason, u32)>>,
    metrics: Arc<Metrics>,
}

impl From<Arc<Metrics>> for LastReasons {
    fn from(metrics: Arc<Metrics>) -> Self {
        Self { reasons: Mutex::default(), metrics }
    }
}

impl LastReasons {
    /// Returns how many times in a row the registration had failed before.
    pub fn note(&self, key: &Key, reason: Reason, has_failed: bool) -> u32 {
        self.metrics.reconciles.get_or_create(&[("reason", reason.as_str())]).inc();
        let earlier = self.forget(key);
        let failures = if has_failed { earlier.saturating_add(1) } else { 0 };
        self.reasons.lock().insert(key.clone(), (reason, failures));
        self.metrics.registrations.get_or_create(&[("reason", reason.as_str().into())]).inc();
        earlier
    }

    /// Returns how many times in a row the registration had failed.
    pub fn forget(&self, key: &Key) -> u32 {
        let Some((reason, failures)) = self.reasons.lock().remove(key) else { return 0 };
        self.metrics.registrations.get_or_create(&[("reason", reason.as_str().into())]).dec();
        failures
    }

    /// The registrations that may be waiting for another Secret to go.
    pub fn blocked(&self) -> Vec<Key> {
        use Reason::{Conflict, Duplicate, Superseded, TenantRefused};
        let reasons = self.reasons.lock();
        let blocked = reasons.iter().filter(|(_, (reason, _))| {
            matches!(reason, Duplicate | Conflict | Superseded | TenantRefused)
        });
        blocked.map(|(key, _)| key.clone()).collect()
    }
}
