//! The cost of a verdict: called directly beside OPA, and through the API server.

use std::process::Command;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Authority, Hub, KeyPair, Process, Scratch, free_port, kind};
use serde_json::{Value, json};

use crate::constant::Constant;
use crate::fleet::{self, ARGOCD, Fleet};
use crate::load::{SERVICE, Target};
use crate::table::{Table, millis, quantile};
use crate::{inputs, usage};

const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(3);
const DRY_RUNS: usize = 1000;

pub fn beside_opa(fleet: &Fleet, indexed: usize, table: &mut Table) {
    let (authority, scratch) = (Authority::new(), Scratch::new());
    let pair = authority.server(&[SERVICE]);
    let (constant, (opa, opa_port)) = (Constant::start(&pair), start_opa(&pair, indexed, &scratch));
    let stored = fleet
        .hub
        .admin()
        .get(kind::SECRET, "clusterwarden", "clusterwarden-tls")
        .expect("it is issued");
    let sides = [
        (
            fleet.warden().process(),
            Target {
                port: fleet.warden().webhook_port(),
                ca: lab::secret_text(&stored, "ca.crt"),
                path: "/validate",
            },
        ),
        (&opa, Target { port: opa_port, ca: authority.pem(), path: "/" }),
        (&constant.process, Target { port: constant.port, ca: authority.pem(), path: "/" }),
    ];
    for (name, secret) in inputs::secrets() {
        // Both must really be looking at their index.
        let mut duplicate = secret.clone();
        duplicate["data"]["server"] = json!(BASE64_STANDARD.encode(fleet::server("c00007")));
        assert!(sides[..2].iter().all(|(_, target)| !target.allows(&inputs::review(&duplicate))));

        let review = inputs::review(&secret);
        let rounds = [(); ROUNDS]
            .map(|()| sides.each_ref().map(|(process, target)| measure(process, target, &review)));
        let [ours, opa, floor] = [0, 1, 2].map(|side| {
            [0, 1].map(|figure| quantile(rounds.map(|round| round[side][figure]), 0.5))
        });
        let work = format!("CPU per `/validate`, {name} (a constant answer: {:.0} µs)", floor[0]);
        table.ratio(&work, ours[0], ("OPA", opa[0]), 0.1, " µs");
        table.ratio(&format!("p99 of `/validate`, {name}"), ours[1], ("OPA", opa[1]), 0.1, " ms");
    }
}

/// CPU per request in µs, and the 99th percentile in ms.
fn measure(server: &Process, target: &Target, review: &str) -> [f64; 2] {
    let before = usage::cpu(server);
    let latencies = target.hammer(review, ROUND);
    let cpu = millis(usage::cpu(server) - before) * 1e3 / latencies.len() as f64;
    [cpu, quantile(latencies.into_iter().map(millis), 0.99)]
}

fn start_opa(pair: &KeyPair, indexed: usize, scratch: &Scratch) -> (Process, u16) {
    let clusters: Value = (0..indexed)
        .map(|n| (fleet::server(&format!("c{n:05}")), format!("cluster-{n:05}")))
        .collect();
    scratch.write("data.json", json!({"clusters": clusters}).to_string());
    scratch.write("peer.rego", include_str!("peer.rego"));
    let (mut opa, port) =
        (Command::new(std::env::var_os("OPA").expect("hack/bench sets OPA")), free_port());
    opa.current_dir(scratch.path())
        .env("GOGC", "400")
        .args([
            "run",
            "--server",
            "--skip-version-check",
            "--log-level=error",
            "--optimize-store-for-read-speed",
        ])
        .arg(format!("--addr=127.0.0.1:{port}"))
        .arg("--tls-cert-file")
        .arg(scratch.write("cert", &pair.cert))
        .arg("--tls-private-key-file")
        .arg(scratch.write("key", &pair.key))
        .args(["peer.rego", "data.json"]);
    let process = Process::spawn("opa", &mut opa);
    process.wait_ready(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    (process, port)
}

/// An API server keeps its connections to a webhook, so the constant server gets a hub of its
/// own, and the requests alternate between the two.
pub fn through_the_api_server(fleet: &Fleet, table: &mut Table) {
    let (floor, authority) = (Hub::fresh(), Authority::new());
    let constant = Constant::start(&authority.server(&[SERVICE]));
    let _routed = floor.router().register(constant.port, constant.health_port);
    floor.admin().create_namespace(ARGOCD).ok();
    for kind in [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK] {
        let mut configuration =
            floor.admin().get(kind, "", "clusterwarden").expect("it is installed");
        for webhook in configuration["webhooks"].as_array_mut().expect("it has webhooks") {
            webhook["clientConfig"]["caBundle"] = json!(BASE64_STANDARD.encode(authority.pem()));
        }
        floor.admin().replace(&configuration).ok();
    }
    for (name, secret) in inputs::secrets() {
        lab::until("the constant server is called", || floor.admin().dry_run(&secret).is_ok());
        let time = |hub: &Hub| {
            let sent = Instant::now();
            hub.admin().dry_run(&secret).ok();
            millis(sent.elapsed())
        };
        let (ours, theirs): (Vec<_>, Vec<_>) =
            (0..DRY_RUNS).map(|_| (time(&fleet.hub), time(&floor))).unzip();
        let beside = ("constant server", quantile(theirs, 0.5));
        table.ratio(
            &format!("Median dry-run create, {name}"),
            quantile(ours, 0.5),
            beside,
            1.15,
            " ms",
        );
    }
}
