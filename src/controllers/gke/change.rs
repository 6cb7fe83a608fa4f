//! The next change that brings a running cluster closer to its spec. Pure.

use std::cmp::Ordering;
use std::fmt;

use super::observed::{Cluster, Pool};
use super::record::Record;
use super::request;
use crate::api::gke::{Autoscaling, NodePool, Spec};
use crate::cluster::Metadata;

/// Each is one operation, and safe to repeat.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// All of the cluster's labels. The fingerprint keeps another writer's from being lost.
    Labels {
        labels: Metadata,
        fingerprint: String,
    },
    Autoscaling {
        pool: String,
        range: Option<Autoscaling>,
    },
    Size {
        pool: String,
        size: i32,
    },
    ControlPlaneVersion(String),
    PoolVersion {
        pool: String,
        version: String,
    },
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Labels { .. } => write!(f, "set the labels"),
            Self::Autoscaling { pool, .. } => write!(f, "set the autoscaling of pool {pool}"),
            Self::Size { pool, size } => write!(f, "resize pool {pool} to {size}"),
            Self::ControlPlaneVersion(version) => {
                write!(f, "upgrade the control plane to {version}")
            }
            Self::PoolVersion { pool, version } => write!(f, "upgrade pool {pool} to {version}"),
        }
    }
}

/// The quick changes come first, since an upgrade can take hours.
pub fn next(spec: &Spec, record: &Record, cluster: &Cluster) -> Option<Change> {
    let resize = || spec.pools().iter().find_map(|pool| resize(pool, record, cluster));
    relabel(spec, record, cluster).or_else(resize).or_else(|| upgrade(spec, cluster))
}

fn relabel(spec: &Spec, record: &Record, cluster: &Cluster) -> Option<Change> {
    let mut labels = cluster.labels.clone();
    labels.retain(|key, _| !record.managed_labels.contains(key));
    labels.extend(spec.labels.clone().into_iter().flatten());
    (labels != cluster.labels)
        .then(|| Change::Labels { labels, fingerprint: cluster.label_fingerprint.clone() })
}

fn resize(wanted: &NodePool, record: &Record, cluster: &Cluster) -> Option<Change> {
    let pool = wanted.name.clone();
    if cluster.pool(&pool)?.autoscaling != wanted.autoscaling {
        return Some(Change::Autoscaling { pool, range: wanted.autoscaling });
    }
    let size = wanted.fixed_size().filter(|size| record.pool_sizes.get(&pool) != Some(size))?;
    Some(Change::Size { pool, size })
}

/// Nodes may not be newer than the control plane, so that goes first.
fn upgrade(spec: &Spec, cluster: &Cluster) -> Option<Change> {
    let wanted = spec.version.as_ref()?;
    if compare(&cluster.version, wanted).is_lt() {
        return Some(Change::ControlPlaneVersion(wanted.clone()));
    }
    let mut pools = spec.pools().iter().filter_map(|pool| cluster.pool(&pool.name));
    let behind = pools.find(|pool| compare(&pool.version, wanted).is_lt())?;
    Some(Change::PoolVersion { pool: behind.name.clone(), version: cluster.version.clone() })
}

/// Compares as many numbers as both have, so `1.33.5-gke.100` equals `1.33`.
pub fn compare(version: &str, wanted: &str) -> Ordering {
    fn numbers(version: &str) -> impl Iterator<Item = u64> {
        version.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok())
    }
    let mut pairs = numbers(version).zip(numbers(wanted));
    pairs.find(|(a, b)| a != b).map_or(Ordering::Equal, |(a, b)| a.cmp(&b))
}

/// The fields that differ and cannot be changed, as when another spec finds a retained cluster.
/// A field that the spec leaves to Google differs from nothing.
pub fn mismatches(spec: &Spec, cluster: &Cluster) -> Vec<String> {
    fn differs<T: PartialEq>(wanted: Option<T>, actual: T) -> bool {
        wanted.is_some_and(|wanted| wanted != actual)
    }
    // Google accepts a network's whole path, and reports its name.
    let name = |path: &String| path.rsplit('/').next().unwrap_or_default().to_owned();
    let ranges = spec.authorized_networks.as_ref().map(|all| all.iter().cloned().collect());
    let is_autopilot = spec.autopilot == Some(true);
    let is_listed = |pool: &Pool| spec.pools().iter().any(|it| it.name == pool.name);
    let has_other_pools = !cluster.is_autopilot && !cluster.pools.iter().all(is_listed);
    let fields = [
        ("autopilot", if is_autopilot { has_other_pools } else { cluster.is_autopilot }),
        (
            "nodePools",
            has_other_pools || spec.pools().iter().any(|it| cluster.pool(&it.name).is_none()),
        ),
        (
            "releaseChannel",
            differs(spec.release_channel.map(request::channel).as_ref(), &cluster.channel),
        ),
        ("network", differs(spec.network.as_ref().map(name), name(&cluster.network))),
        ("subnetwork", differs(spec.subnetwork.as_ref().map(name), name(&cluster.subnetwork))),
        ("privateNodes", differs(spec.private_nodes, cluster.has_private_nodes)),
        ("authorizedNetworks", differs(ranges.as_ref(), &cluster.authorized_networks)),
        (
            "workloadIdentity",
            !is_autopilot && differs(spec.workload_identity, cluster.has_workload_identity),
        ),
    ];
    let mut found: Vec<_> = fields
        .iter()
        .filter(|(_, differs)| *differs)
        .map(|(field, _)| (*field).to_owned())
        .collect();
    for (wanted, pool) in spec.pools().iter().filter_map(|it| Some((it, cluster.pool(&it.name)?))) {
        let fields = [
            ("machineType", differs(wanted.machine_type.as_ref(), &pool.machine_type)),
            ("spot", (wanted.spot == Some(true)) != pool.is_spot),
            ("serviceAccount", differs(spec.account_of(wanted), &pool.service_account)),
        ];
        let differing = fields.into_iter().filter(|(_, differs)| *differs);
        found.extend(differing.map(|(field, _)| format!("nodePools[{}].{field}", wanted.name)));
    }
    found
}
