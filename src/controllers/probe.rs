//! Tests the connection of every cluster Secret, generated or not, while we lead.
//!
//! Each visit reads its Secret afresh, so no credential is kept. Results go to [`Connections`]
//! and to metrics; the reconciler, which alone writes a registration's status, reads them there.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};

use super::queue::{Item, Queue};
use crate::cluster::{ClusterSecret, Fingerprint, RawSecret, field};
use crate::index::{Entry, Index};
use crate::k8s::backoff::jitter;
use crate::k8s::reload::{self, Current};
use crate::k8s::{Key, api_error};
use crate::policy::Policy;
use crate::telemetry::metrics::{Labels, Metrics, Snapshot, tally};
use crate::workload::connectivity::{Connectivity, State};
use crate::workload::probe::{Probe, ProbeFrom};
use crate::workload::{self, Network};

const PROBE: Probe =
    Probe { dial: &Network, from: ProbeFrom::Hub, deadline: Duration::from_secs(10) };
/// Bounds the sockets that silent clusters can hold, and the credentials in memory.
const WORKERS: usize = 256;
/// Each read of the hub takes a connection, whose buffers stay for as long as it is pooled.
/// Sixteen at once are enough for 10,000 probes a minute, if a read takes up to 90 ms.
const HUB_READS: usize = 16;
/// A new leader or policy spreads its visits over this much time for each Secret, up to an interval.
const STAGGER: Duration = Duration::from_millis(10);
/// A new failure is looked at again this soon, in case it was a blip.
const RECHECK: Duration = Duration::from_secs(5);
/// Probes start together this many times in an interval, so that the threads wake less often.
const TICKS: u32 = 100;
/// A probe is due this many ticks after the last, so that one which waits for a busy hub is still
/// within its interval.
const TICKS_APART: u32 = 96;
const DEBOUNCE: Duration = Duration::from_millis(250);
const COUNT_STALE_EVERY: Duration = Duration::from_secs(5);
/// Bounds the metric that has a series for each Secret.
const FAILURES_SHOWN: usize = 100;

/// The last result for each Secret.
#[derive(Default)]
pub struct Connections {
    results: Mutex<HashMap<Key, (Fingerprint, Connectivity)>>,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<Key>>>,
}

impl Connections {
    /// `None` until the connection has been tested as the Secret now has it.
    pub fn of(&self, secret: &RawSecret) -> Option<Connectivity> {
        let results = self.results.lock();
        let key = Key::new(&secret.namespace, &secret.name);
        let (tested, found) = results.get(&key)?;
        (*tested == connection(secret)).then(|| found.clone())
    }

    pub fn is_connected(&self, secret: &RawSecret) -> bool {
        self.of(secret).is_some_and(|found| found.state == State::Connected)
    }

    /// Whether the last probe of a Secret failed, whatever has become of the Secret since.
    pub fn has_failed(&self, secret: &Key) -> bool {
        self.results.lock().get(secret).is_some_and(|(_, found)| found.state.is_failure())
    }

    /// Names each Secret whose result changes.
    pub fn subscribe(&self) -> mpsc::UnboundedReceiver<Key> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.subscribers.lock().push(sender);
        receiver
    }

    /// Returns whether that was news.
    fn store(&self, key: &Key, result: Option<(Fingerprint, Connectivity)>) -> bool {
        let before = match result.clone() {
            Some(result) => self.results.lock().insert(key.clone(), result),
            None => self.results.lock().remove(key),
        };
        if before != result {
            self.subscribers.lock().retain(|subscriber| subscriber.send(key.clone()).is_ok());
        }
        before != result
    }
}

fn connection(secret: &RawSecret) -> Fingerprint {
    Fingerprint::of([field::SERVER, field::CONFIG, field::NAMESPACES].map(|key| secret.bytes(key)))
}

/// What the probe is given.
#[derive(Clone)]
pub struct Handles {
    pub client: Client,
    pub policy: Current<Policy>,
    pub index: Arc<Index>,
    pub connections: Arc<Connections>,
    pub metrics: Arc<Metrics>,
}

pub async fn run(handles: Handles) {
    let results = handles.connections.subscribe();
    let prober = Arc::new(Prober {
        handles,
        queue: Queue::new(WORKERS),
        schedules: Mutex::default(),
        hub_reads: Semaphore::new(HUB_READS),
        started: Instant::now(),
    });
    let visits = prober.queue.run(|target| prober.clone().visit(target));
    tokio::join!(visits, prober.watch_index(), prober.show(results), prober.count_stale());
}

/// A Secret, which takes its turn with the others of the namespace that registered it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Target {
    secret: Key,
    owner: CompactString,
}

impl Target {
    fn of(entry: &Entry) -> Self {
        let owner =
            entry.generated.as_ref().map_or(&entry.key, |generated| &generated.registration);
        Self { secret: entry.key.clone(), owner: owner.namespace.clone() }
    }
}

impl Item for Target {
    fn namespace(&self) -> &str {
        &self.owner
    }
}

#[derive(Clone, Copy)]
struct Schedule {
    /// When the cluster is next dialled, unless its connection changes before.
    due: Instant,
    /// An interval after the last result or, without one, after the first attempt.
    stale_at: Instant,
}

struct Prober {
    handles: Handles,
    queue: Queue<Target>,
    schedules: Mutex<HashMap<Key, Schedule>>,
    hub_reads: Semaphore,
    /// When the first tick was.
    started: Instant,
}

impl Prober {
    /// Queues a Secret when it or the policy changes.
    async fn watch_index(&self) {
        let mut policy = self.handles.policy.clone();
        let mut changes = self.handles.index.subscribe();
        self.queue_all();
        loop {
            tokio::select! {
                Some(change) = changes.recv() => match (&change.before, &change.after) {
                    (_, Some(entry)) => self.queue.add(&Target::of(entry)),
                    (Some(entry), None) => self.forget(&entry.key),
                    (None, None) => {}
                },
                () = reload::changed(&mut policy) => self.queue_all(),
            }
        }
    }

    fn queue_all(&self) {
        let entries = self.handles.index.entries();
        // The Secrets of an instance that the policy has dropped leave the index unannounced.
        let probed: Vec<_> = self.schedules.lock().keys().cloned().collect();
        probed
            .iter()
            .filter(|key| self.handles.index.entry(key).is_none())
            .for_each(|key| self.forget(key));
        let interval = self.handles.policy.borrow().shortest_probe_interval().unwrap_or_default();
        let spread = STAGGER.mul_f64(entries.len() as f64).min(interval);
        for entry in &entries {
            self.queue.add_within(&Target::of(entry), spread.mul_f64(fastrand::f64()));
        }
    }

    fn forget(&self, secret: &Key) {
        self.schedules.lock().remove(secret);
        self.handles.connections.store(secret, None);
    }

    /// Says when to visit again.
    async fn visit(self: Arc<Self>, target: Target) -> Option<Duration> {
        let key = &target.secret;
        let Some(entry) = self.handles.index.entry(key) else {
            // The last visit may have stored its result just after `forget` ran on another thread.
            self.forget(key);
            return None;
        };
        // Under another owner, the Secret is in the queue already.
        if Target::of(&entry) != target {
            return None;
        }
        let is_wanted = self.handles.policy.borrow().shortest_probe_interval().is_some();
        let last = self.schedules.lock().get(key).copied();
        let probe = || workload::on_behalf_of(&target.owner, self.probe_if_due(key, last));
        let next = if is_wanted { probe().await } else { None };
        let Some(next) = next.filter(|_| self.handles.index.entry(key).is_some()) else {
            self.forget(key);
            return None;
        };
        self.schedules.lock().insert(key.clone(), next);
        Some(next.due.saturating_duration_since(Instant::now()))
    }

    /// Dials if that is due or the connection has changed. `None` if the Secret is gone, or the
    /// policy does not want it probed.
    async fn probe_if_due(&self, key: &Key, last: Option<Schedule>) -> Option<Schedule> {
        let connections = &self.handles.connections;
        let read = self.read_secret(key).await;
        let policy = self.handles.policy.borrow().clone();
        let found = match read {
            Ok(found) => found,
            // The hub's trouble says nothing about the cluster, so the last result stands.
            Err(error) => {
                tracing::debug!(secret = %key, error, "cannot read the Secret to probe it");
                let (now, interval) = (Instant::now(), policy.shortest_probe_interval()?);
                let stale_at = last.map_or(now + interval, |last| last.stale_at);
                return Some(Schedule { due: now + jitter(RECHECK), stale_at });
            }
        };
        let raw = RawSecret::from(found?);
        let interval = policy.probe_interval(&raw)?;
        let now = Instant::now();
        let before = connections.of(&raw);
        if before.is_some() && last.is_some_and(|last| can_wait(last.due, now, interval)) {
            return last;
        }
        let tested = connection(&raw);
        let found = PROBE.secret(&ClusterSecret::from(raw)).await;
        let failed_before = before.is_some_and(|before| before.state.is_failure());
        let is_new_failure = found.state.is_failure() && !failed_before;
        if connections.store(key, Some((tested, found.clone()))) {
            let state = found.state.as_str();
            let message = found.message;
            if found.state.is_failure() || failed_before {
                tracing::info!(secret = %key, state, "the connection of Secret {key} changed: {message}");
            }
        }
        let ended = Instant::now();
        let due = if is_new_failure {
            ended + jitter(interval.min(RECHECK))
        } else {
            // A server that has used up the whole interval still gets a pause.
            tick_before(self.started, now + until_next(interval, last.is_none()), interval)
                .max(ended + interval / 2)
        };
        Some(Schedule { due, stale_at: ended + interval })
    }

    async fn read_secret(&self, key: &Key) -> Result<Option<Secret>, String> {
        let api = Api::<Secret>::namespaced(self.handles.client.clone(), &key.namespace);
        let read = async {
            let _permit = self.hub_reads.acquire().await;
            api.get_opt(&key.name).await.map_err(|error| api_error::describe(&error))
        };
        timeout(PROBE.deadline, read).await.map_err(|_| "the hub did not answer in time")?
    }

    /// A probe that is late changes no result, so only a timer can notice it.
    async fn count_stale(&self) {
        let mut counts = Snapshot::new(&self.handles.metrics.cluster_connections_stale);
        loop {
            sleep(COUNT_STALE_EVERY).await;
            counts.show(stale_by_instance(&self.schedules.lock(), Instant::now()));
        }
    }

    async fn show(&self, mut changes: mpsc::UnboundedReceiver<Key>) {
        let mut counts = Snapshot::new(&self.handles.metrics.cluster_connections);
        let mut failures = Snapshot::new(&self.handles.metrics.cluster_connection_failing);
        while changes.recv_many(&mut Vec::new(), usize::MAX).await > 0 {
            {
                let results = self.handles.connections.results.lock();
                let states = || results.iter().map(|(key, (_, found))| (key, found.state));
                counts.show(tally(states().map(|(key, state)| {
                    [("argocd", key.namespace.to_string()), ("state", state.as_str().to_owned())]
                })));
                let mut failing: Vec<_> =
                    states().filter(|(_, state)| state.is_failure()).collect();
                failing.sort_unstable_by_key(|&(key, _)| key);
                failing.truncate(FAILURES_SHOWN);
                failures.show(tally(failing.into_iter().map(|(key, state)| {
                    [
                        ("argocd", key.namespace.to_string()),
                        ("secret", key.name.to_string()),
                        ("state", state.as_str().to_owned()),
                    ]
                })));
            }
            sleep(DEBOUNCE).await;
        }
    }
}

/// Has a count for each instance that is probed, even if it is zero.
fn stale_by_instance(schedules: &HashMap<Key, Schedule>, now: Instant) -> HashMap<Labels<1>, i64> {
    let mut counts = HashMap::<&str, i64>::new();
    for (key, schedule) in schedules {
        *counts.entry(&key.namespace).or_default() += i64::from(schedule.stale_at < now);
    }
    counts.into_iter().map(|(argocd, count)| ([("argocd", argocd.to_owned())], count)).collect()
}

/// A time more than an interval away is from before the interval was shortened.
fn can_wait(due: Instant, now: Instant, interval: Duration) -> bool {
    now < due && due <= now + interval
}

/// The time from the start of one probe to the next. Only the first has jitter, since probes that
/// have drifted apart stay so.
fn until_next(interval: Duration, is_first: bool) -> Duration {
    let period = interval / TICKS * TICKS_APART;
    if is_first { jitter(period) } else { period }
}

fn tick_before(first_tick: Instant, due: Instant, interval: Duration) -> Instant {
    let past_tick = (due - first_tick).as_nanos().checked_rem((interval / TICKS).as_nanos());
    due - Duration::from_nanos_u128(past_tick.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_waits_for_its_time_unless_the_interval_has_been_shortened() {
        let now = Instant::now();
        for (due_in, interval, waits) in
            [(0, 60, false), (1, 60, true), (60, 60, true), (59, 10, false)]
        {
            let [due_in, interval] = [due_in, interval].map(Duration::from_secs);
            assert_eq!(can_wait(now + due_in, now, interval), waits, "{due_in:?} of {interval:?}");
        }
    }

    #[test]
    fn every_probe_is_due_early_enough_to_wait_for_a_busy_hub() {
        let (interval, period) = (Duration::from_mins(1), Duration::from_millis(57_600));
        assert_eq!(until_next(interval, false), period);
        let after_first: Vec<_> = (0..100).map(|_| until_next(interval, true)).collect();
        assert!(after_first.iter().all(|it| *it <= period), "{after_first:?}");
        assert!(after_first.iter().any(|it| *it != after_first[0]));
    }

    #[test]
    fn a_result_is_stale_only_once_its_interval_has_passed() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let schedules = [
            ("east", "overdue", 59),
            ("east", "long-overdue", 1),
            ("east", "on-time", 60),
            ("west", "fresh", 120),
        ];
        let schedules = HashMap::from(schedules.map(|(argocd, name, stale_at)| {
            (Key::new(argocd, name), Schedule { due: start, stale_at: at(stale_at) })
        }));
        let expected = [("east", 2), ("west", 0)].map(|(it, n)| ([("argocd", it.to_owned())], n));
        assert_eq!(stale_by_instance(&schedules, at(60)), HashMap::from(expected));
    }

    #[test]
    fn probes_that_are_due_within_one_tick_start_together_and_never_later() {
        let first = Instant::now();
        let at = |millis| first + Duration::from_millis(millis);
        for (due, start) in [(0, 0), (58_800, 58_800), (59_399, 58_800), (59_400, 59_400)] {
            assert_eq!(tick_before(first, at(due), Duration::from_mins(1)), at(start));
        }
        assert_eq!(tick_before(first, at(7), Duration::from_nanos(1)), at(7));
    }
}
