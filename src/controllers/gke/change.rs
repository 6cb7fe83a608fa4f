//! The next change that brings a running cluster closer to its spec. Pure.

use std::cmp::Ordering;
use std::fmt;

use super::observed::Cluster;
use crate::api::gke::{Autoscaling, NodePool, Spec, Status};
use crate::cluster::{Metadata, text};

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
pub fn next(spec: &Spec, status: &Status, cluster: &Cluster) -> Option<Change> {
    let resize = || spec.pools().iter().find_map(|pool| resize(pool, status, cluster));
    relabel(spec, status, cluster).or_else(resize).or_else(|| upgrade(spec, cluster))
}

fn relabel(spec: &Spec, status: &Status, cluster: &Cluster) -> Option<Change> {
    let mut labels = cluster.labels.clone();
    labels.retain(|key, _| !status.managed_labels.contains(key));
    labels.extend(spec.labels.clone().into_iter().flatten());
    (labels != cluster.labels)
        .then(|| Change::Labels { labels, fingerprint: cluster.label_fingerprint.clone() })
}

fn resize(wanted: &NodePool, status: &Status, cluster: &Cluster) -> Option<Change> {
    let pool = wanted.name.clone();
    if cluster.pool(&pool)?.autoscaling != wanted.autoscaling {
        return Some(Change::Autoscaling { pool, range: wanted.autoscaling });
    }
    let size = wanted.fixed_size().filter(|size| status.pool_sizes.get(&pool) != Some(size))?;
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

/// A difference that no change can mend, as when a retained cluster is found by another spec.
pub fn mismatch(spec: &Spec, cluster: &Cluster) -> Option<String> {
    if cluster.is_autopilot && !spec.pools().is_empty() {
        return Some("the cluster is an Autopilot one, and the spec has node pools".into());
    }
    if spec.autopilot == Some(true) && !cluster.is_autopilot && !cluster.pools.is_empty() {
        return Some("the cluster is not an Autopilot one".into());
    }
    spec.pools().iter().find_map(|wanted| {
        let name = &wanted.name;
        let Some(pool) = cluster.pool(name) else {
            return Some(format!("the cluster has no pool {name}"));
        };
        let is_other_machine =
            wanted.machine_type.as_ref().is_some_and(|it| *it != pool.machine_type);
        let spot = if pool.is_spot { "Spot" } else { "standard" };
        (is_other_machine || pool.is_spot != (wanted.spot == Some(true))).then(|| {
            format!("pool {name} has {spot} machines of type {}", text::quoted(&pool.machine_type))
        })
    })
}
