//! What has to hold of the model, whatever was done to it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Step;
use super::api_server::{Path, path};
use super::world::{ARGOCD, REGISTRATIONS, TEAM, World};
use crate::cluster::token::claims;
use crate::k8s::StoredSecret;

pub struct Invariants {
    /// The seed and the steps so far.
    history: String,
    manual: Value,
    before: Vec<StoredSecret>,
    /// The server that the latest edit of the policy took off the list.
    denied: Option<usize>,
    issued_before: Vec<usize>,
    dead: BTreeSet<String>,
    resting: Vec<BTreeMap<Path, Value>>,
}

fn secrets(world: &World) -> Vec<StoredSecret> {
    world.cluster_secrets().into_iter().map(StoredSecret::from).collect()
}

fn token_of(stored: &StoredSecret) -> String {
    stored.secret.config().map(|config| config.token.expose().clone()).unwrap_or_default()
}

fn everything(world: &World) -> Vec<BTreeMap<Path, Value>> {
    let apis = world.clusters.iter().map(|cluster| &cluster.api).chain([&world.hub]);
    apis.map(|api| api.objects.clone()).collect()
}

impl Invariants {
    pub fn new(seed: u64, world: &World) -> Self {
        Self {
            history: format!("seed {seed}"),
            manual: world.hub.objects[&path("secrets", ARGOCD, "manual")].clone(),
            before: Vec::new(),
            denied: None,
            issued_before: Vec::new(),
            dead: BTreeSet::new(),
            resting: Vec::new(),
        }
    }

    #[track_caller]
    fn check(&self, holds: bool, rule: &str) {
        assert!(holds, "{rule}, after {}", self.history);
    }

    pub fn before_pass(&mut self, world: &World, step: &Step) {
        self.history = format!("{}\n{step:?}, {:?}", self.history, world.fault);
        if let Step::Deny(cluster) = step {
            self.denied = Some(*cluster);
        }
        self.observe(world);
    }

    fn observe(&mut self, world: &World) {
        self.before = secrets(world);
        self.issued_before = world.clusters.iter().map(|cluster| cluster.issued.len()).collect();
        for cluster in &world.clusters {
            for token in &cluster.issued {
                if cluster.is_alive(token) {
                    self.check(!self.dead.contains(token), "a revoked token works again");
                } else {
                    self.dead.insert(token.clone());
                }
            }
        }
    }

    pub fn after_pass(&mut self, world: &World) {
        let now = secrets(world);
        self.only_ours_is_touched(world, &now);
        self.the_last_good_secret_stays(world, &now);
        self.denied_servers_are_left_alone(world);
        self.observe(world);
    }

    fn only_ours_is_touched(&self, world: &World, now: &[StoredSecret]) {
        let manual = world.hub.objects.get(&path("secrets", ARGOCD, "manual"));
        self.check(manual == Some(&self.manual), "a person's Secret was changed");
        let servers: BTreeSet<_> = now.iter().map(|it| it.secret.text("server")).collect();
        self.check(servers.len() == now.len(), "two Secrets have one server");
        for old in &self.before {
            let Some(new) = now.iter().find(|new| new.uid() == old.uid()) else { continue };
            let (old, new) = (&old.secret, &new.secret);
            self.check(old.text("name") == new.text("name"), "a cluster was renamed");
            self.check(old.labels.get("theirs") == new.labels.get("theirs"), "a label was lost");
        }
    }

    fn the_last_good_secret_stays(&self, world: &World, now: &[StoredSecret]) {
        for old in &self.before {
            let Some(owner) = old.registration() else { continue };
            if world.hub.objects.contains_key(&path(REGISTRATIONS, TEAM, &owner.name)) {
                self.check(now.iter().any(|new| new.uid() == old.uid()), "a Secret was deleted");
            }
        }
        for new in now.iter().filter(|new| new.registration().is_some()) {
            let token = token_of(new);
            let server = new.secret.text("server");
            let cluster = world.clusters.iter().find(|it| it.server == server).unwrap();
            if token == cluster.admin_token() {
                continue;
            }
            self.check(cluster.issued.contains(&token), "a Secret has another cluster's token");
            if self.before.iter().all(|old| token_of(old) != token) {
                self.check(!cluster.has_gateway, "a token that is refused was stored");
            }
            // Removal revokes first, so a failed deletion leaves a Secret with a dead token.
            if new.record().gone_since.is_none() && !self.dead.contains(&token) {
                self.check(cluster.is_alive(&token), "a token in use was revoked");
            }
        }
    }

    fn denied_servers_are_left_alone(&self, world: &World) {
        let [.., manual, denied] = &world.clusters[..] else { return };
        self.check(manual.calls + denied.calls == 0, "a server that is not ours was contacted");
        // A Secret that has the server already keeps a working token.
        let Some(index) = self.denied else { return };
        let cluster = &world.clusters[index];
        if self.before.iter().all(|old| old.secret.text("server") != cluster.server) {
            let is_same = cluster.issued.len() == self.issued_before[index];
            self.check(is_same, "a token was minted in a denied server");
        }
    }

    /// Each token is in use, or revoked, or named in an Event.
    pub fn at_rest(&mut self, world: &World) {
        let secret_of = |token: &str| claims(token).map(|claims| claims.secret);
        let in_use: Vec<_> =
            secrets(world).iter().filter_map(|it| secret_of(&token_of(it))).collect();
        let reports = world.hub.list("events", "").filter(|it| it["reason"] == "NotRevoked");
        let reported: String = reports.map(|event| event["note"].to_string()).collect();
        for cluster in &world.clusters {
            for token in cluster.issued.iter().filter(|token| cluster.is_alive(token)) {
                let name = secret_of(token).unwrap();
                let is_known = in_use.contains(&name) || reported.contains(&name);
                self.check(is_known, &format!("{name} in {} is lost", cluster.server));
            }
        }
        self.resting = everything(world);
    }

    pub fn is_unchanged(&self, world: &World) {
        for (before, after) in self.resting.iter().zip(everything(world)) {
            for path in before.keys().chain(after.keys()) {
                let (before, after) = (before.get(path), after.get(path));
                assert_eq!(before, after, "a second pass wrote {path:?}, after {}", self.history);
            }
        }
    }
}
