//! A seeded model test: the real reconciler against simulated API servers, through random edits,
//! failed calls and crashes. A failure names its seed and steps; `MODEL_SEEDS=5000` runs more.

mod api_server;
mod invariants;
mod workload;
mod world;

use std::sync::Arc;

use fastrand::Rng;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::api_server::path;
use self::invariants::Invariants;
use self::world::{ARGOCD, Fault, Network, Process, REGISTRATIONS, TEAM, World};
use crate::policy::Policy;
use crate::tests::support::policy;

const NAMES: [&str; 2] = ["one", "two"];
/// A person's Secret has the server of `manual`, and no policy allows `denied`.
const CLUSTERS: [&str; 5] = ["a", "b", "c", "manual", "denied"];
const STEPS: usize = 20;
/// About as many calls as a pass makes when it mints and revokes.
const CALLS: usize = 45;

#[derive(Debug)]
enum Step {
    /// Creates the registration too, if need be.
    EditSpec(&'static str, Value),
    Retarget(&'static str, usize),
    BreakKubeconfig(&'static str),
    DeleteKubeconfig(&'static str),
    DeleteRegistration(&'static str),
    LabelSecret(&'static str),
    RevokeTokens(usize),
    Gateway(usize, bool),
    Deny(usize),
}

impl Step {
    fn random(rng: &mut Rng) -> Self {
        let name = NAMES[rng.usize(..NAMES.len())];
        let cluster = rng.usize(..3);
        let specs = [
            json!({"labels": {"env": rng.choice(["dev", "prod"])}}),
            json!({"namespaces": rng.bool().then_some(["shop"])}),
            json!({"tokenTTL": rng.bool().then_some("1h")}),
            json!({"credentials": rng.bool().then_some("Copy")}),
        ];
        match rng.u8(..16) {
            0..5 => Self::EditSpec(name, rng.choice(specs).unwrap()),
            5..8 => Self::Retarget(name, cluster),
            8 => Self::Retarget(name, rng.usize(3..CLUSTERS.len())),
            9 => Self::BreakKubeconfig(name),
            10 => Self::DeleteKubeconfig(name),
            11 => Self::DeleteRegistration(name),
            12 => Self::LabelSecret(name),
            13 => Self::RevokeTokens(cluster),
            14 => Self::Gateway(cluster, rng.bool()),
            _ => Self::Deny(rng.usize(..CLUSTERS.len())),
        }
    }

    fn apply(&self, world: &mut World, policy: &watch::Sender<Arc<Policy>>) {
        match *self {
            Self::EditSpec(name, ref spec) => {
                let registration = json!({
                    "apiVersion": "clusterwarden.io/v1alpha1",
                    "kind": "ClusterRegistration",
                    "spec": {"source": {"secret": {"name": name}}},
                });
                world.edit(path(REGISTRATIONS, TEAM, name), &registration);
                world.edit(path(REGISTRATIONS, TEAM, name), &json!({"spec": spec}));
            }
            Self::Retarget(name, cluster) => {
                let cluster = &world.clusters[cluster];
                let kubeconfig = json!({
                    "current-context": "it",
                    "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
                    "clusters": [{"name": "it", "cluster": {"server": cluster.server}}],
                    "users": [{"name": "it", "user": {"token": cluster.admin_token()}}],
                });
                world.edit(path("secrets", TEAM, name), &data("config", &kubeconfig.to_string()));
            }
            Self::BreakKubeconfig(name) => {
                world.edit(path("secrets", TEAM, name), &data("config", "{"));
            }
            Self::DeleteKubeconfig(name) => {
                world.hub.delete(&path("secrets", TEAM, name));
            }
            Self::DeleteRegistration(name) => {
                world.hub.delete(&path(REGISTRATIONS, TEAM, name));
            }
            Self::LabelSecret(name) => {
                let secret = path("secrets", ARGOCD, &format!("cluster-{name}"));
                if world.hub.objects.contains_key(&secret) {
                    world.edit(secret, &json!({"metadata": {"labels": {"theirs": "kept"}}}));
                }
            }
            Self::RevokeTokens(cluster) => {
                world.clusters[cluster].api.objects.retain(|path, _| path.0 != "secrets");
            }
            Self::Gateway(cluster, is_there) => world.clusters[cluster].has_gateway = is_there,
            Self::Deny(cluster) => {
                policy.send_replace(denying(CLUSTERS[cluster]));
            }
        }
    }
}

fn data(key: &str, value: &str) -> Value {
    json!({"data": {key: ByteString(value.into())}})
}

fn denying(cluster: &str) -> Arc<Policy> {
    let allowed = CLUSTERS.iter().filter(|name| ![cluster, "denied"].contains(name));
    let allowed: Vec<_> = allowed.map(|name| format!("https://{name}.example:6443")).collect();
    let fields =
        format!("servers: {{allowed: {allowed:?}}}, registration: {{removal: {{grace: 0s}}}}");
    policy(&fields).into()
}

/// Returns how many tokens were issued, and how many times the process crashed.
async fn run(seed: u64) -> (usize, usize) {
    // The product's own random names follow the seed too.
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(!seed);
    let mut world = World::new(&CLUSTERS);
    let manual = path("secrets", ARGOCD, "manual");
    world.edit(manual.clone(), &data("server", &world.clusters[3].server));
    let labels = json!({"argocd.argoproj.io/secret-type": "cluster"});
    world.edit(manual, &json!({"metadata": {"labels": labels}}));

    let mut invariants = Invariants::new(seed, &world);
    let network = Network(Arc::new(world.into()));
    let policy = watch::Sender::new(denying("denied"));
    let mut process = Process::start(&network, policy.clone());
    let mut crashes = 0;

    let start = NAMES.into_iter().enumerate().flat_map(|(cluster, name)| {
        [Step::Retarget(name, cluster), Step::EditSpec(name, json!({}))]
    });
    let steps: Vec<_> = start.chain((0..STEPS).map(|_| Step::random(&mut rng))).collect();
    for step in steps {
        let fault = rng.choice([Fault::Refused, Fault::ReplyLost, Fault::Crash]);
        let fault = fault.zip(Some(rng.usize(..CALLS))).filter(|_| rng.bool());
        {
            let mut world = network.0.lock();
            step.apply(&mut world, &policy);
            world.fault = fault;
            invariants.before_pass(&world, &step);
        }
        process.pass(&NAMES).await;
        invariants.after_pass(&network.0.lock());
        if network.0.lock().has_crashed {
            crashes += 1;
            process = Process::start(&network, policy.clone());
        }
    }

    network.0.lock().fault = None;
    for cluster in &mut network.0.lock().clusters {
        cluster.has_gateway = false;
    }
    // A registration may have to wait for another's Secret to move or go.
    for _ in 0..4 {
        process.pass(&NAMES).await;
        invariants.after_pass(&network.0.lock());
    }
    invariants.at_rest(&network.0.lock());
    Process::start(&network, policy).pass(&NAMES).await;
    let world = network.0.lock();
    invariants.is_unchanged(&world);
    (world.clusters.iter().map(|cluster| cluster.issued.len()).sum(), crashes)
}

#[test]
fn the_invariants_hold_through_edits_failed_calls_and_crashes() {
    let seeds = std::env::var("MODEL_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let (mut tokens, mut crashes) = (0, 0);
    for seed in 0..seeds {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let counts = runtime.enable_time().start_paused(true).build().unwrap().block_on(run(seed));
        tokens += counts.0 as u64;
        crashes += counts.1 as u64;
    }
    assert!(
        tokens > 3 * seeds && crashes > seeds / 2,
        "only {tokens} tokens and {crashes} crashes"
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_one_reconcile_and_no_other() {
    let network = Network(Arc::new(World::new(&CLUSTERS).into()));
    let policy = watch::Sender::new(denying("denied"));
    let mut process = Process::start(&network, policy.clone());
    for (cluster, name) in NAMES.into_iter().enumerate() {
        for step in [Step::Retarget(name, cluster), Step::EditSpec(name, json!({}))] {
            step.apply(&mut network.0.lock(), &policy);
        }
    }
    network.0.lock().fault = Some((Fault::Panic, usize::MAX));
    let registered = || {
        let secrets = network.0.lock().cluster_secrets();
        Vec::from_iter(secrets.into_iter().filter_map(|secret| secret.metadata.name))
    };
    process.pass(&NAMES).await;
    assert_eq!(registered(), ["cluster-two"]);
    process.pass(&NAMES).await;
    assert_eq!(registered(), ["cluster-one", "cluster-two"]);
}
