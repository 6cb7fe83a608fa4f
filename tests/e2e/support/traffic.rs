//! Continuous writes through the API server, each with a known right verdict.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use lab::{Reply, Warden, kind, unique, until};
use serde_json::json;

use crate::support::stage::{MANAGED_BY, Stage, rule_ids};

const WRITERS: usize = 4;
const PACE: Duration = Duration::from_millis(100);
const MAX_ROUNDS: usize = 5000;
const MAX_TIME: Duration = Duration::from_mins(10);

#[derive(Debug, Default)]
pub struct Counts {
    pub right: usize,
    /// The API server could not get a verdict from us.
    pub failed: Vec<String>,
    pub wrong: Vec<String>,
    /// The API server itself was down or starting.
    pub unserved: Vec<String>,
}

impl Counts {
    #[track_caller]
    pub fn assert_flawless(&self) {
        let flaws = self.failed.len() + self.wrong.len() + self.unserved.len();
        assert!(self.right > 0 && flaws == 0, "{self:#?}");
    }
}

pub struct Traffic<'a> {
    stage: &'a Stage,
    counts: Mutex<Counts>,
    rounds: [AtomicUsize; WRITERS],
    stopped: AtomicBool,
}

impl Traffic<'_> {
    /// Writes for as long as `story` runs.
    pub fn during(stage: &Stage, story: impl FnOnce(&Traffic)) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }
        stage.create(&stage.cluster_secret("anchor")).ok();
        let (counts, rounds, stopped) = Default::default();
        let traffic = &Traffic { stage, counts, rounds, stopped };
        thread::scope(|scope| {
            let _stop = Stop(&traffic.stopped);
            for rounds in &traffic.rounds {
                scope.spawn(|| traffic.write(rounds));
            }
            story(traffic);
        });
    }

    /// Waits until the API server sends writes to each of these.
    #[track_caller]
    pub fn reaches(&self, replicas: &[&Warden]) {
        for replica in replicas {
            until("the replica gets reviews", || {
                replica.metrics().contains("clusterwarden_admissions_total{")
            });
        }
    }

    /// Counts the writes since the last phase, up to a whole round of every writer after `act`.
    /// The line that it prints is a row of the table in docs/reliability.md.
    #[track_caller]
    pub fn phase(&self, name: &str, act: impl FnOnce()) -> Counts {
        act();
        let after = self.rounds.each_ref().map(|rounds| rounds.load(SeqCst));
        until("every writer has been round again", || {
            self.rounds.iter().zip(after).all(|(rounds, after)| rounds.load(SeqCst) >= after + 2)
        });
        let counts = std::mem::take(&mut *self.counts.lock().unwrap());
        let (failed, wrong) = (counts.failed.len(), counts.wrong.len());
        println!("| {name} | {} | {failed} | {wrong} |", counts.right + failed + wrong);
        counts
    }

    fn write(&self, rounds: &AtomicUsize) {
        let (stage, started) = (self.stage, Instant::now());
        while !self.stopped.load(SeqCst)
            && rounds.load(SeqCst) < MAX_ROUNDS
            && started.elapsed() < MAX_TIME
        {
            let name = unique("load");
            let (good, stored) = (stage.cluster_secret(&name), format!("cluster-{name}"));
            let (mut broken, mut twin) = (good.clone(), good.clone());
            broken["stringData"]["config"] = json!("{");
            twin["stringData"]["server"] = json!("https://anchor.example:6443");
            self.count(&stage.create(&broken), Some("config-syntax"));
            self.count(&stage.create(&twin), Some("duplicate-server"));
            let created = stage.create(&good);
            self.count(&created, None);
            if created.is_ok() {
                let note = json!({"metadata": {"annotations": {"note": "edited"}}});
                self.count(&stage.patch(kind::SECRET, &stage.argocd, &stored, &note), None);
                // Deletions fail open, so their success would prove nothing.
                let _ = stage.delete(kind::SECRET, &stage.argocd, &stored);
            }
            rounds.fetch_add(1, SeqCst);
            // An API server that is starting needs the processor more than we do.
            thread::sleep(if created.is_ok() { PACE } else { PACE * 10 });
        }
    }

    fn count(&self, reply: &Reply, denial: Option<&str>) {
        let (message, mut counts) = (reply.message(), self.counts.lock().unwrap());
        let is_right = match denial {
            Some(rule) => rule_ids(message) == [rule.to_owned()].into(),
            None => reply.is_ok() && reply.body["metadata"]["annotations"][MANAGED_BY].is_string(),
        };
        let said = format!("expected {denial:?}, got {} {message}", reply.code);
        if is_right {
            counts.right += 1;
        } else if message.contains("failed calling webhook") {
            counts.failed.push(said);
        } else if reply.is_ok() || message.contains("denied the request") {
            counts.wrong.push(said);
        } else {
            counts.unserved.push(said);
        }
    }
}
