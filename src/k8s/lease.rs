//! Elects the one replica that writes.
//!
//! The leader stops at its renewal deadline, which comes well before another replica may take
//! over. Both count on their own monotonic clocks, so skew between nodes does not matter.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::Api;
use kube::api::PostParams;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::api_error;
use crate::cluster::keys;

const DURATION: Duration = Duration::from_secs(15);
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
const CALL_DEADLINE: Duration = Duration::from_secs(3);

pub struct Election {
    api: Api<Lease>,
    identity: String,
    /// The lease as we last saw it change, and when.
    observed: Option<(LeaseSpec, Instant)>,
}

impl Election {
    pub fn new(api: Api<Lease>, identity: String) -> Self {
        Self { api, identity, observed: None }
    }

    /// Runs `work` whenever we lead, and drops it when we stop. On `stop`, hands the lease over.
    pub async fn run<F: Future<Output = ()>>(
        mut self,
        stop: CancellationToken,
        work: impl Fn() -> F,
    ) {
        let campaign = async {
            loop {
                let Some(since) = self.try_to_hold().await else {
                    sleep(RETRY).await;
                    continue;
                };
                info!("leading");
                tokio::select! {
                    biased;
                    () = self.renew(since) => warn!("stopped leading: the lease was not renewed"),
                    () = work() => return,
                }
            }
        };
        stop.run_until_cancelled(campaign).await;
        if !matches!(timeout(CALL_DEADLINE, self.release()).await, Ok(Ok(()))) {
            warn!("cannot hand the lease over; it will lapse");
        }
    }

    async fn renew(&mut self, mut renewed: Instant) {
        let mut pause = RENEW_EVERY;
        loop {
            let attempt = async {
                sleep(pause).await;
                self.try_to_hold().await
            };
            match timeout_at(renewed + RENEWAL_DEADLINE, attempt).await {
                Ok(Some(at)) => (renewed, pause) = (at, RENEW_EVERY),
                Ok(None) if self.is_ours() => pause = RETRY,
                _ => return,
            }
        }
    }

    fn is_ours(&self) -> bool {
        self.observed
            .as_ref()
            .is_some_and(|(spec, _)| spec.holder_identity.as_ref() == Some(&self.identity))
    }

    /// On success, the moment before asking, from which the lease is sure to run.
    async fn try_to_hold(&mut self) -> Option<Instant> {
        let asked = Instant::now();
        match timeout(CALL_DEADLINE, self.take()).await {
            Ok(Ok(held)) => return held.then_some(asked),
            Ok(Err(error)) if api_error::status(&error) == Some(409) => {}
            Ok(Err(error)) => warn!(error = api_error::describe(&error), "cannot reach the lease"),
            Err(_) => warn!("cannot reach the lease in time"),
        }
        None
    }

    async fn take(&mut self) -> kube::Result<bool> {
        let existing = self.api.get_opt(keys::US).await?;
        let current = existing.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let since = match &self.observed {
            Some((spec, since)) if *spec == current => *since,
            _ => Instant::now(),
        };
        self.observed = Some((current.clone(), since));
        let vacant = current.holder_identity.as_deref().unwrap_or_default().is_empty();
        let renewing = self.is_ours();
        if !vacant && !renewing && since.elapsed() < DURATION {
            return Ok(false);
        }
        let now = Some(MicroTime(Timestamp::now()));
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: if renewing { current.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                current.lease_transitions.unwrap_or(0).saturating_add((!renewing).into()),
            ),
            ..LeaseSpec::default()
        };
        let params = PostParams::default();
        let lease = |metadata| Lease { metadata, spec: Some(spec.clone()) };
        match existing {
            Some(existing) => {
                self.api.replace(keys::US, &params, &lease(existing.metadata)).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(keys::US.into()), ..ObjectMeta::default() };
                self.api.create(&params, &lease(metadata)).await?
            }
        };
        self.observed = Some((spec, Instant::now()));
        Ok(true)
    }

    async fn release(&self) -> kube::Result<()> {
        if let Some(mut lease) = self.api.get_opt(keys::US).await?
            && let Some(spec) = &mut lease.spec
            && spec.holder_identity.take_if(|holder| *holder == self.identity).is_some()
        {
            self.api.replace(keys::US, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}
