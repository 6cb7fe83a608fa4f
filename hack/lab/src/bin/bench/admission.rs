//! The cost of a verdict: called directly beside OPA, and through the API server.

use std::process::Command;
use std::time::{Duration, Instant};

use lab::{Api, Authority, KeyPair, Kind, Process, Scratch, free_port, kind};
use serde_json::{Value, json};

use crate::constant::{self, Constant};
use crate::fleet::{self, Fleet};
use crate::load::{SERVICE, Target};
use crate::table::{Table, millis, quantile};
use crate::{guardrails, inputs, usage};

const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(3);
const DRY_RUNS: usize = 1000;

/// The rules that both servers have.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    BuiltIn,
    WithGuardrails,
}

pub fn beside_opa(fleet: &Fleet, indexed: usize, rules: Rules, table: &mut Table) {
    let (authority, scratch) = (Authority::new(), Scratch::new());
    let pair = authority.server(&[SERVICE]);
    let constant = Constant::start(&pair);
    let (opa, opa_port) = start_opa(&pair, indexed, rules, &scratch);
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
    let (suffix, times_cheaper) = match rules {
        Rules::BuiltIn => (String::new(), [18.0, 13.0]),
        Rules::WithGuardrails => (format!(", {} Guardrails", guardrails::COUNT), [10.0, 10.0]),
    };
    for ((name, secret), times_cheaper) in inputs::secrets().into_iter().zip(times_cheaper) {
        // Both must really be looking at their index, and running their rules.
        let mut bad = vec![secret.clone()];
        bad[0]["data"]["server"] = json!(inputs::base64(fleet::server("c00007")));
        if rules == Rules::WithGuardrails {
            bad.extend(guardrails::violations(&secret));
        }
        for review in bad.iter().map(inputs::review) {
            assert!(sides[..2].iter().all(|(_, target)| !target.allows(&review)));
        }

        let review = inputs::review(&secret);
        let rounds = [(); ROUNDS]
            .map(|()| sides.each_ref().map(|(process, target)| measure(process, target, &review)));
        let [ours, opa, floor] = [0, 1, 2].map(|side| {
            [0, 1].map(|figure| quantile(rounds.map(|round| round[side][figure]), 0.5))
        });
        let name = format!("{name}{suffix}");
        let work = format!("CPU per `/validate`, {name} (a constant answer: {:.0} µs)", floor[0]);
        table.ratio(&work, ours[0], ("OPA", opa[0]), 1.0 / times_cheaper, " µs");
        table.ratio(&format!("p99 of `/validate`, {name}"), ours[1], ("OPA", opa[1]), 0.1, " ms");
    }
    let [ours, opa] = [sides[0].0, sides[1].0].map(usage::peak_mib);
    table.beside("Peak memory after that load", ours, ("OPA", opa), " MiB");
}

/// CPU per request in µs, and the 99th percentile in ms.
fn measure(server: &Process, target: &Target, review: &str) -> [f64; 2] {
    let mut before = Duration::ZERO;
    let latencies = target.hammer(review, ROUND, || before = usage::cpu(server));
    let cpu = millis(usage::cpu(server) - before) * 1e3 / latencies.len() as f64;
    [cpu, quantile(latencies.into_iter().map(millis), 0.99)]
}

fn start_opa(pair: &KeyPair, indexed: usize, rules: Rules, scratch: &Scratch) -> (Process, u16) {
    let clusters: Value = (0..indexed)
        .map(|n| (fleet::server(&format!("c{n:05}")), format!("cluster-{n:05}")))
        .collect();
    scratch.write("data.json", json!({"clusters": clusters}).to_string());
    let more = if rules == Rules::WithGuardrails { guardrails::rego() } else { String::new() };
    scratch.write("peer.rego", [include_str!("peer.rego"), &more].concat());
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

/// Each configuration gets a twin that calls the constant server for exactly the requests that
/// ours skips, those of the break-glass group. So one API server takes both kinds, in turn.
pub fn through_the_api_server(fleet: &Fleet, table: &mut Table) {
    const TWIN: &str = "constant";
    let (admin, authority) = (fleet.hub.admin(), Authority::new());
    let constant = Constant::start(&authority.server(&["127.0.0.1"]));
    let kinds = [kind::MUTATING_WEBHOOK, kind::VALIDATING_WEBHOOK];
    let shipped = kinds.map(|kind| admin.get(kind, "", "clusterwarden").expect("it is installed"));
    for (kind, configuration) in kinds.into_iter().zip(&shipped) {
        // Both are called by address, since the lab's Service leads to one server only.
        let calling = |port: u16| {
            let mut copy = configuration.clone();
            for webhook in webhooks(&mut copy) {
                let path = webhook["clientConfig"]["service"].take()["path"].take();
                let url = format!("https://127.0.0.1:{port}{}", path.as_str().expect("a path"));
                webhook["clientConfig"]["url"] = json!(url);
            }
            copy
        };
        let mut twin = calling(constant.port);
        twin["metadata"] = json!({"name": TWIN});
        // The others are not about Secrets.
        let all = twin["webhooks"].as_array_mut().expect("it has webhooks");
        all.retain(|webhook| webhook["rules"][0]["resources"][0] == "secrets");
        for webhook in all {
            webhook["clientConfig"]["caBundle"] = json!(inputs::base64(authority.pem()));
            let condition = &mut webhook["matchConditions"][0]["expression"];
            *condition = json!(format!("!({})", condition.as_str().expect("an expression")));
        }
        admin.create(&twin).ok();
        overwrite(admin, kind, &calling(fleet.warden().webhook_port()));
    }

    let (plain, break_glass) =
        (fleet.hub.as_user("admin", &["system:masters"]), fleet.break_glass());

    let patched =
        fleet.hub.as_user(constant::PATCHED, &["system:masters", "clusterwarden:break-glass"]);
    for (name, secret) in inputs::secrets() {
        let mut stamped = secret.clone();
        stamped["metadata"]["annotations"] = json!({"clusterwarden.io/managed-by": "admin"});
        fleet.settle();
        let sides = [
            (&plain, &secret),
            (&break_glass, &secret),
            (&patched, &secret),
            (&plain, &stamped),
            (&break_glass, &stamped),
        ];
        let time = |(user, secret): (&Api, &Value)| {
            let sent = Instant::now();
            user.dry_run(secret).ok();
            millis(sent.elapsed())
        };
        let times: Vec<_> = (0..DRY_RUNS).map(|_| sides.map(time)).collect();
        let median = |side: usize| quantile(times.iter().map(|all| all[side]), 0.5);
        let work = format!("Median dry-run create, {name}");
        table.ratio(&work, median(0), ("constant", median(1)), 1.15, " ms");
        table.beside(
            "The same, where the constant answer has the same patch",
            median(0),
            ("constant", median(2)),
            " ms",
        );
        table.beside(
            "The same, for a Secret that needs no patch",
            median(3),
            ("constant", median(4)),
            " ms",
        );
    }

    drop(constant);
    assert!(
        break_glass.dry_run(&inputs::secrets()[1].1).message().contains("failed calling webhook")
    );
    for (kind, configuration) in kinds.into_iter().zip(&shipped) {
        admin.delete(kind, "", TWIN).ok();
        overwrite(admin, kind, configuration);
    }
}

fn webhooks(configuration: &mut Value) -> &mut [Value] {
    configuration["webhooks"].as_array_mut().expect("it has webhooks")
}

fn overwrite(admin: &Api, kind: Kind, configuration: &Value) {
    admin.patch(kind, "", "clusterwarden", &json!({"webhooks": configuration["webhooks"]})).ok();
}
