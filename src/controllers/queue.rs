//! A work queue in which namespaces take turns, so that one with much slow work delays no other.
//!
//! As in client-go's, a key is never worked on twice at once, and requests for it are merged.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::time::Duration;

use compact_str::CompactString;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::cluster::record::SourceRef;
use crate::k8s::Key;

pub trait Item: Clone + Ord + Hash + Send + 'static {
    fn namespace(&self) -> &str;
}

impl Item for Key {
    fn namespace(&self) -> &str {
        &self.namespace
    }
}

impl Item for SourceRef {
    fn namespace(&self) -> &str {
        &self.namespace
    }
}

pub struct Queue<K> {
    schedule: Mutex<Schedule<K>>,
    added: Notify,
}

impl<K: Item> Queue<K> {
    /// One namespace alone gets half of `workers`, the next half of what is left, and so on.
    pub fn new(workers: usize) -> Self {
        Self { schedule: Mutex::new(Schedule::new(workers)), added: Notify::new() }
    }

    pub fn add(&self, key: &K) {
        self.schedule.lock().add(key);
        self.added.notify_one();
    }

    /// Has a key done after `delay`, unless it is due sooner.
    pub fn add_within(&self, key: &K, delay: Duration) {
        self.schedule.lock().add_by(key, Instant::now() + delay);
        self.added.notify_one();
    }

    /// Runs for ever. `work` says when to do the key again if nobody asks sooner.
    pub async fn run<F>(&self, work: impl Fn(K) -> F)
    where
        F: Future<Output = Option<Duration>> + Send + 'static,
    {
        let mut running = JoinSet::new();
        loop {
            let next_timer = {
                let mut schedule = self.schedule.lock();
                schedule.add_due(Instant::now());
                while let Some(key) = schedule.start_next() {
                    let work = Box::pin(work(key.clone()));
                    running.spawn(async { (key, work.await) });
                }
                schedule.timers.first().map(|(due, _)| *due)
            };
            tokio::select! {
                Some(ended) = running.join_next() => {
                    // A task is never cancelled, so an error is a panic. It is the supervisor's.
                    let (key, again) =
                        ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    let due = again.and_then(|delay| Instant::now().checked_add(delay));
                    self.schedule.lock().finish(&key, due);
                }
                () = self.added.notified() => {}
                Some(()) = OptionFuture::from(next_timer.map(sleep_until)) => {}
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Delayed(Instant),
    Waiting,
    Running,
    /// It was asked for again after it had started.
    RunningAndAdded,
}

struct Namespace<K> {
    waiting: VecDeque<K>,
    running: usize,
}

struct Schedule<K> {
    free_workers: usize,
    states: HashMap<K, State>,
    timers: BTreeSet<(Instant, K)>,
    /// Those with work waiting or running.
    namespaces: HashMap<CompactString, Namespace<K>>,
    /// Those with work waiting, the longest unserved first.
    turns: VecDeque<CompactString>,
}

impl<K: Item> Schedule<K> {
    fn new(workers: usize) -> Self {
        Self {
            free_workers: workers,
            states: HashMap::new(),
            timers: BTreeSet::new(),
            namespaces: HashMap::new(),
            turns: VecDeque::new(),
        }
    }

    fn add(&mut self, key: &K) {
        match self.states.get_mut(key) {
            Some(State::Waiting | State::RunningAndAdded) => return,
            Some(state @ State::Running) => return *state = State::RunningAndAdded,
            Some(State::Delayed(due)) => drop(self.timers.remove(&(*due, key.clone()))),
            None => {}
        }
        self.states.insert(key.clone(), State::Waiting);
        let namespace = self.namespaces.entry(key.namespace().into());
        let namespace = namespace.or_insert(Namespace { waiting: VecDeque::new(), running: 0 });
        if namespace.waiting.is_empty() {
            self.turns.push_back(key.namespace().into());
        }
        namespace.waiting.push_back(key.clone());
    }

    fn add_by(&mut self, key: &K, latest: Instant) {
        match self.states.get(key) {
            Some(&State::Delayed(due)) => {
                self.timers.remove(&(due, key.clone()));
                self.delay(key, due.min(latest));
            }
            Some(_) => self.add(key),
            None => self.delay(key, latest),
        }
    }

    fn add_due(&mut self, now: Instant) {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.add(&key);
        }
    }

    /// A namespace gets another worker only while more are free than it already has.
    fn start_next(&mut self) -> Option<K> {
        let has_room = |name: &CompactString| self.namespaces[name].running < self.free_workers;
        let name = self.turns.remove(self.turns.iter().position(has_room)?)?;
        let namespace = self.namespaces.get_mut(&name)?;
        let key = namespace.waiting.pop_front()?;
        namespace.running += 1;
        self.free_workers -= 1;
        if !namespace.waiting.is_empty() {
            self.turns.push_back(name);
        }
        self.states.insert(key.clone(), State::Running);
        Some(key)
    }

    fn finish(&mut self, key: &K, again: Option<Instant>) {
        self.free_workers += 1;
        if let Some(namespace) = self.namespaces.get_mut(key.namespace()) {
            namespace.running -= 1;
            if namespace.running == 0 && namespace.waiting.is_empty() {
                self.namespaces.remove(key.namespace());
            }
        }
        if self.states.remove(key) == Some(State::RunningAndAdded) {
            self.add(key);
        } else if let Some(due) = again {
            self.delay(key, due);
        }
    }

    fn delay(&mut self, key: &K, due: Instant) {
        self.states.insert(key.clone(), State::Delayed(due));
        self.timers.insert((due, key.clone()));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn start_all(schedule: &mut Schedule<Key>) -> Vec<Key> {
        std::iter::from_fn(|| schedule.start_next()).collect()
    }

    #[test]
    fn namespaces_whose_work_never_ends_leave_room_for_another() {
        let mut schedule = Schedule::new(512);
        for (slow, share) in [256, 128, 64, 32, 16, 8, 4, 2, 1].into_iter().enumerate() {
            (0..1000).for_each(|n| schedule.add(&Key::new(&slow.to_string(), &n.to_string())));
            assert_eq!(start_all(&mut schedule).len(), share);
        }
        let first = Key::new("team", "first");
        schedule.add(&first);
        assert_eq!(start_all(&mut schedule), [first]);
    }

    #[test]
    fn a_request_replaces_a_timer() {
        let mut schedule = Schedule::new(2);
        let key = Key::new("team", "a");
        let due = Instant::now() + Duration::from_secs(60);
        schedule.add(&key);
        start_all(&mut schedule);
        schedule.finish(&key, Some(due));
        schedule.add_due(due - Duration::from_secs(1));
        assert_eq!(start_all(&mut schedule), []);
        schedule.add(&key);
        assert_eq!(start_all(&mut schedule).len(), 1);
        schedule.finish(&key, None);
        schedule.add_due(due);
        assert_eq!(start_all(&mut schedule), []);
    }

    #[test]
    fn the_earlier_of_two_timers_counts_and_a_running_key_is_done_again() {
        let (key, now) = (Key::new("team", "a"), Instant::now());
        let at = |seconds| now + Duration::from_secs(seconds);
        for timers in [[10, 20], [20, 10]] {
            let mut schedule = Schedule::new(2);
            timers.into_iter().for_each(|seconds| schedule.add_by(&key, at(seconds)));
            schedule.add_due(at(9));
            assert_eq!(start_all(&mut schedule), []);
            schedule.add_due(at(10));
            assert_eq!(start_all(&mut schedule).len(), 1);
            assert!(schedule.timers.is_empty());
            schedule.add_by(&key, at(30));
            schedule.finish(&key, None);
            assert_eq!(start_all(&mut schedule).len(), 1);
        }
    }

    #[test]
    fn every_request_is_served_after_it_was_made_and_no_key_runs_twice_at_once() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut schedule = Schedule::new(random.usize(1..6));
            let mut owed = HashSet::new();
            let mut running: Vec<Key> = Vec::new();
            let now = Instant::now();
            for step in 0.. {
                let is_draining = step >= 200;
                if !is_draining && random.bool() {
                    let key = Key::new(&random.u8(..3).to_string(), &random.u8(..4).to_string());
                    schedule.add(&key);
                    owed.insert(key);
                } else if !running.is_empty() {
                    let key = running.swap_remove(random.usize(..running.len()));
                    let again = (!is_draining && random.bool()).then_some(now);
                    schedule.finish(&key, again);
                    owed.extend(again.map(|_| key));
                }
                schedule.add_due(now);
                for key in start_all(&mut schedule) {
                    assert!(owed.remove(&key) && !running.contains(&key), "seed {seed}");
                    running.push(key);
                }
                if is_draining && running.is_empty() {
                    break;
                }
            }
            assert!(owed.is_empty(), "seed {seed}");
            assert!(schedule.states.is_empty() && schedule.namespaces.is_empty(), "seed {seed}");
        }
    }
}
