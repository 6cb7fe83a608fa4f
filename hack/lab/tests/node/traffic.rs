//! Continuous writes through the API server and the Service, each with a known right verdict.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use lab::{Reply, kind, unique, until};
use serde_json::json;

use crate::node::{ARGOCD, Node, broken_secret, cluster_secret, text};

const WRITERS: usize = 2;
const PACE: Duration = Duration::from_millis(200);
const MANAGED_BY: &str = "/metadata/annotations/clusterwarden.io~1managed-by";

#[derive(Debug, Default)]
pub struct Counts {
    pub right: usize,
    /// When the API server could not get a verdict, and what it said.
    pub failed: Vec<(Instant, String)>,
    pub wrong: Vec<String>,
}

pub struct Traffic<'a> {
    node: &'a Node,
    counts: Mutex<Counts>,
    rounds: [AtomicUsize; WRITERS],
    stopped: AtomicBool,
}

impl Traffic<'_> {
    /// Writes for as long as `story` runs.
    pub fn during(node: &Node, story: impl FnOnce(&Traffic)) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, SeqCst);
            }
        }
        node.apply(&cluster_secret("anchor")).ok();
        let (counts, rounds, stopped) = Default::default();
        let traffic = &Traffic { node, counts, rounds, stopped };
        thread::scope(|scope| {
            let _stop = Stop(&traffic.stopped);
            for rounds in &traffic.rounds {
                scope.spawn(|| traffic.write(rounds));
            }
            story(traffic);
        });
    }

    /// Counts the writes since the last phase, up to a whole round of every writer after `act`.
    #[track_caller]
    pub fn phase(&self, name: &str, act: impl FnOnce()) -> Counts {
        let start = Instant::now();
        act();
        let seconds = start.elapsed().as_secs();
        let after = self.rounds.each_ref().map(|rounds| rounds.load(SeqCst));
        until("every writer has been round again", || {
            self.rounds.iter().zip(after).all(|(rounds, after)| rounds.load(SeqCst) >= after + 2)
        });
        let counts = std::mem::take(&mut *self.counts.lock().unwrap());
        let (failed, wrong) = (counts.failed.len(), counts.wrong.len());
        println!("| {name} | {seconds} | {} | {failed} | {wrong} |", counts.right + failed + wrong);
        counts
    }

    #[track_caller]
    pub fn flawless(&self, name: &str, act: impl FnOnce()) {
        let counts = self.phase(name, act);
        assert!(counts.failed.is_empty() && counts.wrong.is_empty(), "{name}: {counts:#?}");
    }

    fn write(&self, rounds: &AtomicUsize) {
        while !self.stopped.load(SeqCst) {
            let name = unique("load");
            let mut twin = cluster_secret(&unique("twin"));
            twin["stringData"]["server"] = json!("https://anchor.example:6443");
            self.count(&self.node.create(&broken_secret()), Some("[config-syntax]"));
            self.count(&self.node.create(&twin), Some("[duplicate-server]"));
            let created = self.node.create(&cluster_secret(&name));
            self.count(&created, None);
            if created.is_ok() {
                let note = json!({"metadata": {"annotations": {"note": "edited"}}});
                self.count(&self.node.patch(kind::SECRET, ARGOCD, &name, &note), None);
                // Deletions fail open, so their success would prove nothing.
                let _ = self.node.delete(kind::SECRET, ARGOCD, &name);
            }
            rounds.fetch_add(1, SeqCst);
            thread::sleep(PACE);
        }
    }

    fn count(&self, reply: &Reply, denial: Option<&str>) {
        let (message, mut counts) = (reply.message(), self.counts.lock().unwrap());
        let said = format!("expected {denial:?}, got {} {message}", reply.code);
        match denial {
            Some(rule) if message.contains(rule) => counts.right += 1,
            None if !text(&reply.body, MANAGED_BY).is_empty() => counts.right += 1,
            _ if message.contains("failed calling webhook") => {
                counts.failed.push((Instant::now(), said));
            }
            _ => counts.wrong.push(said),
        }
    }
}
