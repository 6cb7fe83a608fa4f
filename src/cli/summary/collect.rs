//! Judges and probes stored clusters, for `list` and `get`.

use std::collections::HashMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use kube::Client;
use tokio::time::{Instant, sleep_until};

use crate::cli::choose_policy::PolicyArgs;
use crate::cli::hub::live;
use crate::cli::summary::Summary;
use crate::cluster::{ClusterSecret, RawSecret, field};
use crate::config::scalar::HumanDuration;
use crate::policy::{self, Policy, UniquenessIndex};
use crate::workload::probe::{self, Probe, ProbeFrom};
use crate::workload::{Network, within_deadline};

/// As many as fit under the lowest usual limit on open files, which is 256.
const CONCURRENCY: usize = 200;
/// Between one probe's start and the next. All at once, their handshakes could keep a busy machine
/// past the deadline, and healthy clusters would seem silent.
const PACE: Duration = Duration::from_millis(15);

#[derive(clap::Args)]
pub struct SummaryArgs {
    #[command(flatten)]
    pub policy: PolicyArgs,
    #[command(flatten)]
    pub probing: ProbeArgs,
}

#[derive(clap::Args)]
pub struct ProbeArgs {
    /// Do not test connections
    #[arg(long)]
    pub no_probe: bool,
    /// How long a cluster has to answer
    #[arg(long, value_name = "DURATION", default_value = "4s", value_parser = timeout)]
    timeout: Duration,
}

fn timeout(text: &str) -> Result<Duration, String> {
    let HumanDuration(duration) = text.parse()?;
    if duration.is_zero() {
        Err("to test no connection, pass --no-probe".into())
    } else {
        Ok(duration)
    }
}

impl ProbeArgs {
    pub fn probe(&self) -> Probe<'static> {
        Probe { dial: &Network, from: ProbeFrom::Workstation, deadline: self.timeout }
    }

    /// A new token is tried several times within a second, in case the server learns of it late.
    pub fn trial_deadline(&self) -> Duration {
        self.timeout.saturating_add(Duration::from_secs(1))
    }
}

/// `all` holds the `chosen` Secrets and all that they could duplicate.
pub async fn summarise(
    hub: &Client,
    chosen: Vec<RawSecret>,
    all: &[RawSecret],
    policy: &Policy,
    probing: &ProbeArgs,
) -> anyhow::Result<Vec<Summary>> {
    let uniqueness = UniquenessIndex::of(all);
    let mut projects = HashMap::new();
    for secret in chosen.iter().filter(|secret| !secret.bytes(field::PROJECT).is_empty()) {
        if !projects.contains_key(&secret.namespace) {
            projects.insert(secret.namespace.clone(), live::projects(hub, &secret.namespace).await);
        }
    }
    let judge = |raw: RawSecret| {
        let facts =
            live::facts(&raw, &uniqueness, projects.get(&raw.namespace).and_then(Option::as_ref));
        let (secret, policy::Judgement { findings, .. }) =
            policy::evaluate_stored(raw, policy, &facts);
        (Summary::new(&secret, findings, policy), secret)
    };
    let judged: Vec<_> = chosen.into_iter().map(judge).collect();
    let mut summaries = if probing.no_probe {
        judged.into_iter().map(|(summary, _)| summary).collect()
    } else {
        probe_all(hub, judged, probing.probe()).await?
    };
    summaries.sort_by_cached_key(|s| (s.namespace.clone(), s.name.clone(), s.secret.clone()));
    Ok(summaries)
}

async fn probe_all(
    hub: &Client,
    clusters: Vec<(Summary, ClusterSecret)>,
    probe: Probe<'static>,
) -> anyhow::Result<Vec<Summary>> {
    // It draws on standard error, and only if that is a terminal.
    let bar = ProgressBar::new(clusters.len() as u64);
    let mut start = Instant::now();
    let probes = stream::iter(clusters).map(|(summary, secret)| {
        let hub = hub.clone();
        start = Instant::now().max(start + PACE);
        tokio::spawn(async move {
            sleep_until(start).await;
            let found = probe.secret(&secret).await;
            let kubernetes_version = if secret.is_in_cluster() {
                within_deadline(probe.deadline, probe::version(&hub)).await.unwrap_or_default()
            } else {
                found.version.clone()
            };
            Summary { connection: Some(found), kubernetes_version, ..summary }
        })
    });
    let finished: Vec<_> =
        probes.buffer_unordered(CONCURRENCY).inspect(|_| bar.inc(1)).collect().await;
    bar.finish_and_clear();
    Ok(finished.into_iter().collect::<Result<_, _>>()?)
}
