//! Elects the one replica that writes.
//!
//! The leader stops at its renewal deadline, which comes well before another replica may take
//! over. Both count on their own monotonic clocks, so skew between nodes does not matter.

use std::pin::pin;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::Api;
use kube::api::PostParams;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::api_error;
use super::term::{Ended, Term};
use crate::cluster::keys;

const DURATION: Duration = Duration::from_secs(15);
pub const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
const CALL_DEADLINE: Duration = Duration::from_secs(3);

pub struct Election {
    api: Api<Lease>,
    name: &'static str,
    candidate: Candidate,
    /// The lease as our last attempt stored it, if that succeeded.
    written: Option<Lease>,
}

/// One replica's view of the lease.
struct Candidate {
    identity: String,
    /// The lease, or its absence, as we last saw it change, and when.
    observed: Option<(Option<LeaseSpec>, Instant)>,
}

impl Candidate {
    fn holder(&self) -> Option<&str> {
        self.observed.as_ref()?.0.as_ref()?.holder_identity.as_deref()
    }

    fn is_holder(&self) -> bool {
        self.holder() == Some(&self.identity)
    }

    /// Deleting the lease does not stop its holder, so others must not take it for vacant. Only
    /// at the first look is a missing lease taken for a new install.
    fn may_create_at_once(&self, now: Instant) -> bool {
        let is_leading = |renewed| self.is_holder() && now - renewed < RENEWAL_DEADLINE;
        self.observed.as_ref().is_none_or(|(_, renewed)| is_leading(*renewed))
    }

    /// What to write in place of `stored`, unless another replica holds the lease.
    fn next_spec(
        &mut self,
        stored: Option<LeaseSpec>,
        now: Instant,
        time: Timestamp,
    ) -> Option<LeaseSpec> {
        let is_vacant = match &stored {
            Some(spec) => spec.holder_identity.as_deref().unwrap_or_default().is_empty(),
            None => self.may_create_at_once(now),
        };
        let since = match &self.observed {
            Some((spec, since)) if *spec == stored => *since,
            _ => now,
        };
        self.observed = Some((stored.clone(), since));
        let is_renewal = self.is_holder();
        if !is_vacant && !is_renewal && now - since < DURATION {
            return None;
        }
        let current = stored.unwrap_or_default();
        let transitions = current.lease_transitions.unwrap_or(0);
        Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            acquire_time: if is_renewal { current.acquire_time } else { Some(MicroTime(time)) },
            renew_time: Some(MicroTime(time)),
            lease_transitions: Some(transitions.saturating_add((!is_renewal).into())),
            ..LeaseSpec::default()
        })
    }
}

impl Election {
    pub fn new(api: Api<Lease>, name: &'static str, identity: String) -> Self {
        Self { api, name, candidate: Candidate { identity, observed: None }, written: None }
    }

    /// Runs `work` on a thread of its own whenever we lead, and drops it when we stop. On `stop`,
    /// or if the work ends, hands the lease over and returns.
    pub async fn run<F: Future<Output = ()>>(
        mut self,
        stop: CancellationToken,
        work: impl FnOnce() -> F + Clone + Send + 'static,
    ) {
        while let Some(since) = stop.run_until_cancelled(self.acquire()).await {
            info!(lease = self.name, "this replica is now leading");
            let deadline = since + RENEWAL_DEADLINE;
            let (term, renewals) = Term::until(deadline);
            let mut working = pin!(term.run(work.clone()));
            let ended = tokio::select! {
                ended = &mut working => ended,
                // `renewals` is dropped, which ends the term. The next term or the handover waits.
                _ = stop.run_until_cancelled(self.renew(deadline, renewals)) => working.await,
            };
            match ended {
                Ok(Ended::Term) if !stop.is_cancelled() => {
                    let holder = self.candidate.holder();
                    warn!(
                        holder,
                        "this replica stopped leading: it lost the Lease, or its work was stuck"
                    );
                }
                Ok(_) => break,
                Err(error) => {
                    error!(%error, "the leader's thread failed");
                    break;
                }
            }
        }
        if !matches!(timeout(CALL_DEADLINE, self.release()).await, Ok(Ok(()))) {
            warn!("cannot hand the Lease over; another replica takes it when it expires");
        }
    }

    async fn acquire(&mut self) -> Instant {
        loop {
            match self.try_to_hold().await {
                Some(since) => return since,
                None => sleep(RETRY).await,
            }
        }
    }

    /// Moves the term's deadline on for as long as it can, and the work is not stuck.
    async fn renew(&mut self, mut deadline: Instant, renewals: mpsc::Sender<Instant>) {
        let mut pause = RENEW_EVERY;
        loop {
            let attempt = async {
                sleep(pause).await;
                self.try_to_hold().await
            };
            match timeout_at(deadline, attempt).await {
                Ok(Some(at)) if renewals.try_send(at + RENEWAL_DEADLINE).is_ok() => {
                    (deadline, pause) = (at + RENEWAL_DEADLINE, RENEW_EVERY);
                }
                Ok(None) if self.candidate.is_holder() => pause = RETRY,
                _ => return,
            }
        }
    }

    /// On success, the moment before asking, from which the lease is sure to run.
    async fn try_to_hold(&mut self) -> Option<Instant> {
        let asked = Instant::now();
        match timeout(CALL_DEADLINE, self.acquire_or_renew()).await {
            Ok(Ok(held)) => return held.then_some(asked),
            Ok(Err(error)) if api_error::is_conflict(&error) => {}
            Ok(Err(error)) => warn!(error = api_error::describe(&error), "cannot reach the lease"),
            Err(_) => warn!("cannot reach the lease in time"),
        }
        None
    }

    async fn acquire_or_renew(&mut self) -> kube::Result<bool> {
        // A renewal needs no read: it is refused if the lease has changed since we wrote it.
        if let Some(written) = self.written.take() {
            match self.write_if_allowed(Some(written)).await {
                Err(error) if matches!(api_error::status(&error), Some(404 | 409)) => {}
                result => return result,
            }
        }
        self.write_if_allowed(self.api.get_opt(self.name).await?).await
    }

    /// Says whether we now hold the lease.
    async fn write_if_allowed(&mut self, existing: Option<Lease>) -> kube::Result<bool> {
        let stored = existing.as_ref().map(|lease| lease.spec.clone().unwrap_or_default());
        let Some(spec) = self.candidate.next_spec(stored, Instant::now(), Timestamp::now()) else {
            return Ok(false);
        };
        let params = PostParams::default();
        let lease = |mut metadata: ObjectMeta| {
            let annotations = metadata.annotations.get_or_insert_default();
            annotations.insert(keys::VERSION.into(), env!("CARGO_PKG_VERSION").into());
            Lease { metadata, spec: Some(spec.clone()) }
        };
        self.written = Some(match existing {
            Some(existing) => {
                self.api.replace(self.name, &params, &lease(existing.metadata)).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(self.name.into()), ..ObjectMeta::default() };
                self.api.create(&params, &lease(metadata)).await?
            }
        });
        self.candidate.observed = Some((Some(spec), Instant::now()));
        Ok(true)
    }

    async fn release(&self) -> kube::Result<()> {
        if let Some(mut lease) = self.api.get_opt(self.name).await?
            && let Some(spec) = &mut lease.spec
            && spec.holder_identity.take_if(|holder| *holder == self.candidate.identity).is_some()
        {
            self.api.replace(self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_changes_hands_only_after_a_whole_duration_without_renewal() {
        let mut replicas =
            ["a", "b"].map(|name| Candidate { identity: name.into(), observed: None });
        let mut lease = LeaseSpec::default();
        let start = Instant::now();
        // The second, the replica that tries, and the count of transitions if it succeeds.
        let steps = [
            (0, 0, Some(1)),
            (1, 1, None),
            (10, 0, Some(1)),
            // The renewal starts the wait again, from when it is seen.
            (16, 1, None),
            (30, 1, None),
            (31, 1, Some(2)),
            (32, 0, None),
            (40, 1, Some(2)),
        ];
        for (second, replica, transitions) in steps {
            // The second replica's wall clock is a day ahead.
            let time =
                Timestamp::from_second((second + 86_400 * replica as u64).cast_signed()).unwrap();
            let next = replicas[replica].next_spec(
                Some(lease.clone()),
                start + Duration::from_secs(second),
                time,
            );
            assert_eq!(
                next.as_ref().and_then(|spec| spec.lease_transitions),
                transitions,
                "at {second}"
            );
            lease = next.unwrap_or(lease);
        }
        assert!(!replicas[0].is_holder());

        lease.holder_identity = None;
        let after_release = replicas[0].next_spec(
            Some(lease),
            start + Duration::from_secs(41),
            Timestamp::UNIX_EPOCH,
        );
        assert_eq!(after_release.unwrap().holder_identity.as_deref(), Some("a"));
    }

    #[test]
    fn a_missing_lease_is_created_at_once_only_by_its_leader_or_a_new_replica() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let held_by = |holder: Option<&str>| {
            let spec =
                LeaseSpec { holder_identity: holder.map(Into::into), ..LeaseSpec::default() };
            Some((Some(spec), start))
        };
        // What replica `a` saw at second 0, when it finds no lease, and when it creates one.
        let cases = [
            ("a new replica", None, 3, 3),
            ("the leader", held_by(Some("a")), 9, 9),
            ("a leader past its deadline", held_by(Some("a")), 10, 25),
            ("a standby", held_by(Some("b")), 20, 35),
            ("the loser of a race for a vacant lease", held_by(None), 1, 16),
            ("the loser of a race to create it", Some((None, start)), 1, 15),
        ];
        for (who, observed, missing, created) in cases {
            let mut replica = Candidate { identity: "a".into(), observed };
            let creates = |second: &u64| {
                replica.next_spec(None, at(*second), Timestamp::UNIX_EPOCH).is_some()
            };
            assert_eq!((missing..60).find(creates), Some(created), "{who}");
        }
    }
}
