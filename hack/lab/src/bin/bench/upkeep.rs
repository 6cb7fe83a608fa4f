//! The default settings: each cluster has a minted token, and is probed every minute.
//!
//! One real API server stands for every workload cluster, each under a query of its own.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use lab::{ControlPlane, Request, kind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::fleet::{ACCOUNT, ARGOCD, Fleet, in_parallel, wait};
use crate::table::{Table, millis};
use crate::{Size, guardrails, load, usage};

const INTERVAL: Duration = Duration::from_mins(1);
/// With its jitter, the sweep comes this many intervals apart on average.
const INTERVALS_IN_A_SWEEP: f64 = 54.0;
const BARE_REQUESTS: u32 = 3000;
const BURST: Duration = Duration::from_secs(5);
/// The user of the source's kubeconfig, and the account of the minted tokens.
const SOURCE_USER: &str = "source";
const MINTED_USER: &str = "system:serviceaccount:kube-system:argocd-manager";

pub fn run(fleet: &mut Fleet, size: Size, table: &mut Table) {
    let (small, large) = (size.small, size.large);
    let bare = bare_request();
    register(fleet, 0..small, table, 40.0);
    let idle = Idle::measure(fleet, small, table);
    let cpu = millis(idle.cpu) / small as f64;
    let beside = ("a bare TLS request", millis(bare));
    table.ratio("CPU for an idle cluster in an interval", cpu, beside, 2.0, " ms");
    idle.report_cpu(table, small, 25.0);
    let per_check = fail_over(fleet, small, table);
    idle.report_requests(table, small, per_check);

    // The failover has added one.
    register(fleet, small + 1..large, table, 96.0);
    let idle = Idle::measure(fleet, large, table);
    idle.report_cpu(table, large, 500.0);
    let per_check = fail_over(fleet, large, table);
    idle.report_requests(table, large, per_check);
    idle_writes(fleet, large, table);
}

fn idle_writes(fleet: &Fleet, clusters: usize, table: &mut Table) {
    guardrails::apply(fleet);
    guardrails::turn_reports_on(fleet);
    await_caught_up(fleet, clusters);
    let before = fleet.writes();
    std::thread::sleep(INTERVAL);
    let work =
        format!("Writes in an idle interval, {clusters} minted, with reports and Guardrails");
    table.at_most(&work, (fleet.writes() - before) as f64, 0.0, "");
}

fn await_caught_up(fleet: &Fleet, clusters: usize) {
    fleet.await_claims_swept();
    // About one cluster in 650 has its hourly check in 5 s. This allows for three times that.
    let hourly_checks = clusters / 200 + 5;
    wait("the reconciler has caught up", || {
        let before = fleet.total("reconciles_total");
        std::thread::sleep(BURST);
        fleet.total("reconciles_total") - before <= hourly_checks
    });
}

/// The CPU for a new TLS connection and one request on it.
fn bare_request() -> Duration {
    let workload = lab::workload();
    let port = workload.url().rsplit(':').next().and_then(|it| it.parse().ok()).expect("a port");
    let connector = load::connector(&workload.ca_pem());
    let before = usage::cpu_of_this_thread();
    load::runtime().block_on(async {
        for _ in 0..BARE_REQUESTS {
            let mut stream = load::connect(&connector, port, "127.0.0.1").await;
            let request = b"GET /version HTTP/1.1\r\nhost: lab\r\nconnection: close\r\n\r\n";
            stream.write_all(request).await.expect("the server reads");
            let mut answer = Vec::new();
            stream.read_to_end(&mut answer).await.expect("the server answers");
            assert!(answer.starts_with(b"HTTP/1.1 200"));
        }
    });
    (usage::cpu_of_this_thread() - before) / BARE_REQUESTS
}

fn kubeconfig() -> impl Fn(usize) -> String + Sync {
    let workload = lab::workload();
    // Only the requests of that group are audited.
    let user = workload.as_user(SOURCE_USER, &["system:masters", "system:serviceaccounts"]);
    let (text, url) = (user.kubeconfig_text(), workload.url());
    move |number| text.replace(&url, &format!("{url}?cluster={number}"))
}

fn register(fleet: &Fleet, numbers: Range<usize>, table: &mut Table, most_mib: f64) {
    let (started, total, kubeconfig) = (Instant::now(), numbers.end, kubeconfig());
    let work = format!("{} clusters arrive at once: all connected after", numbers.len());
    in_parallel(numbers, |n| fleet.register(&format!("minted-{n}"), &kubeconfig(n)));
    await_connected(fleet, total);
    table.figure(&work, started.elapsed().as_secs_f64(), " s");
    let peak = usage::peak_mib(fleet.warden().process());
    table.at_most(&format!("Peak memory, {total} minted clusters"), peak, most_mib, " MiB");
}

fn await_connected(fleet: &Fleet, clusters: usize) {
    let connected =
        format!(r#"clusterwarden_cluster_connections{{argocd="{ARGOCD}",state="Connected"}}"#);
    wait("each cluster is registered and connected", || {
        fleet.registered() == clusters && fleet.warden().metric(&connected) == Some(clusters as f64)
    });
}

/// Where the audit logs stand.
#[derive(Clone, Copy)]
struct Moment {
    hub: u64,
    workload: u64,
}

impl Moment {
    fn now(fleet: &Fleet) -> Self {
        Self { hub: fleet.hub.audit_position(), workload: lab::workload().audit_position() }
    }

    fn hub_requests(self, until: Self, hub: &ControlPlane) -> Vec<Request> {
        hub.requests_between(self.hub..until.hub, ACCOUNT)
    }

    fn workload_requests(self, until: Self, user: &str) -> Vec<Request> {
        lab::workload().requests_between(self.workload..until.workload, user)
    }
}

/// How many requests each API server gets, for one cluster.
#[derive(Clone, Copy)]
struct Requests {
    hub: f64,
    workload: f64,
}

/// What one interval takes while nothing changes.
struct Idle {
    cpu: Duration,
    requests: Requests,
}

impl Idle {
    fn measure(fleet: &Fleet, clusters: usize, table: &mut Table) -> Self {
        await_caught_up(fleet, clusters);
        let caught_up = Moment::now(fleet);
        // The first probe after an arrival comes early.
        std::thread::sleep(INTERVAL);
        let process = fleet.warden().process();
        let (start, before) = (Moment::now(fleet), usage::cpu(process));
        std::thread::sleep(INTERVAL);
        let (end, cpu) = (Moment::now(fleet), usage::cpu(process) - before);

        let hub = start.hub_requests(end, &fleet.hub);
        let probed: HashSet<_> = secret_reads(&hub).map(|it| &it.name).collect();
        let work = format!("Of {clusters} clusters, those not probed within an interval");
        table.at_most(&work, clusters.saturating_sub(probed.len()) as f64, 0.0, "");
        let longest = longest_between_probes(&caught_up.hub_requests(end, &fleet.hub));
        let work = format!("Of {clusters} clusters, the longest time between two probes");
        table.at_most(&work, longest, INTERVAL.as_secs_f64(), " s");
        let workload = [SOURCE_USER, MINTED_USER].map(|it| start.workload_requests(end, it).len());
        let each = |requests: usize| requests as f64 / clusters as f64;
        let requests = Requests { hub: each(hub.len()), workload: each(workload.iter().sum()) };
        Self { cpu, requests }
    }

    fn report_cpu(&self, table: &mut Table, clusters: usize, limit: f64) {
        let millicores = self.cpu.div_duration_f64(INTERVAL) * 1e3;
        table.at_most(
            &format!("CPU for {clusters} idle clusters"),
            millicores,
            limit,
            " millicores",
        );
    }

    /// Adds an interval's share of the sweep, which checks each cluster once.
    fn report_requests(&self, table: &mut Table, clusters: usize, per_check: Requests) {
        for (whose, idle, sweep, limit) in [
            ("hub", self.requests.hub, per_check.hub, 1.2),
            ("workload cluster", self.requests.workload, per_check.workload, 2.2),
        ] {
            let work = format!("Requests to the {whose} in an interval, for one of {clusters}");
            table.at_most(&work, idle + sweep / INTERVALS_IN_A_SWEEP, limit, "");
        }
    }
}

/// Each probe starts by reading its Secret. The hourly check's few reads look the same.
fn secret_reads(hub: &[Request]) -> impl Iterator<Item = &Request> {
    hub.iter().filter(|it| it.verb == "get" && it.resource == "secrets" && it.namespace == ARGOCD)
}

/// In seconds, over all clusters. The time from the start and to the end counts too, so that a
/// cluster whose probes stop is noticed.
fn longest_between_probes(hub: &[Request]) -> f64 {
    let mut times = secret_reads(hub).map(|it| it.received);
    let start = times.next().expect("a probe");
    let end = times.last().unwrap_or(start);
    let mut latest = HashMap::new();
    let mut longest = SignedDuration::ZERO;
    for read in secret_reads(hub) {
        let previous = latest.insert(&read.name, read.received).unwrap_or(start);
        longest = longest.max(read.received.duration_since(previous));
    }
    let at_end = latest.values().map(|last| end.duration_since(*last));
    at_end.fold(longest, Ord::max).as_secs_f64()
}

/// A new leader checks every cluster once, as the sweep does. Returns the requests that one check
/// makes of the hub and of the workload cluster.
fn fail_over(fleet: &mut Fleet, clusters: usize, table: &mut Table) -> Requests {
    fleet.fail_over();
    let (fleet, killed) = (&*fleet, Instant::now());
    let newcomer = format!("minted-{clusters}");
    let secret = format!("cluster-{newcomer}");
    let mut moments = vec![Moment::now(fleet)];
    let registered_after = std::thread::scope(|scope| {
        let follow = scope.spawn(|| {
            fleet.register(&newcomer, &kubeconfig()(clusters));
            let is_stored = || fleet.hub.admin().get(kind::SECRET, ARGOCD, &secret).is_some();
            wait("the new cluster is registered", is_stored);
            let registered_after = killed.elapsed();
            await_connected(fleet, clusters + 1);
            registered_after
        });
        while !follow.is_finished() {
            std::thread::sleep(BURST);
            moments.push(Moment::now(fleet));
        }
        follow.join().expect("the new leader catches up")
    });

    let work = |what: &str| format!("Leader killed with {clusters} clusters: {what}");
    table.at_most(
        &work("a new one is registered after"),
        registered_after.as_secs_f64(),
        20.0,
        " s",
    );
    let slices = moments.windows(2).map(|pair| pair[0].hub_requests(pair[1], &fleet.hub));
    let slices: Vec<_> = slices.collect();
    let busiest = slices.iter().map(Vec::len).max().unwrap_or_default() as f64;
    table.figure(&work("most requests to the hub"), busiest / BURST.as_secs_f64(), " a second");
    let hub = slices.concat();
    let writes = hub.iter().filter(|it| {
        let is_write = !["get", "list", "watch"].contains(&&*it.verb) && !it.dry_run;
        is_write && it.resource == "secrets" && it.namespace == ARGOCD && it.name != secret
    });
    table.at_most(&work("writes to settled Secrets"), writes.count() as f64, 0.0, "");

    let (start, end) = (moments[0], moments[moments.len() - 1]);
    let probes = start.workload_requests(end, MINTED_USER);
    let probes = probes.iter().filter(|it| it.resource == "namespaces").count();
    // The first result of a probe can bring a second check, which a sweep does not.
    let checks =
        hub.iter().filter(|it| it.verb == "get" && it.resource == kind::REGISTRATION.plural);
    let checks = checks.count() as f64;
    let workload = start.workload_requests(end, SOURCE_USER).len();
    let hub = hub.len().saturating_sub(probes);
    Requests { hub: hub as f64 / checks, workload: workload as f64 / checks }
}
