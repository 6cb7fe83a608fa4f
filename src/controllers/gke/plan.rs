//! Decides the next step from the object and Google's answer. Pure.

use google_cloud_container_v1::model::cluster::Status as State;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::change::{self, Change};
use super::failure::{Failure, reason_of_operation};
use super::observed::Cluster;
use super::record::{ANNOTATION, Owner, Record, Stage};
use crate::api::gke::{GKECluster, Operation, OperationKind, Outcome, Reason, Status};
use crate::cluster::text;

/// A request whose reply was lost may take effect for this long. It is more than a call's deadline.
pub const REQUEST_LIFETIME: SignedDuration = SignedDuration::from_secs(30);
/// A creation that fails costs money too.
pub const PAUSE_AFTER_FAILED_CREATE: SignedDuration = SignedDuration::from_mins(5);

/// What Google said. The operation was read first, so the cluster shows its result.
#[derive(Debug, Clone, Default)]
pub struct Answer {
    /// The progress of the operation in `status.operation`.
    pub operation: Option<Progress>,
    /// `None` is Google's own NOT_FOUND.
    pub cluster: Option<Cluster>,
    /// All clusters of the location, if [`needs_list`] said so.
    pub listed: Vec<Cluster>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    Running,
    Done,
    Failed(String),
    /// Google no longer knows it.
    Expired,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Create,
    Change(Change),
    /// Only once no cluster Secret has any of these addresses.
    Delete {
        addresses: Vec<String>,
    },
    RemoveFinalizer(Ending),
}

/// The reason of a deleted object's last Event.
#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr)]
pub enum Ending {
    Deleted,
    Retained,
    /// A cluster may still be running that the reclaim policy meant to delete.
    NotDeleted,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Connection {
    pub endpoint: String,
    pub ca: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// To be stored before the action.
    pub record: Record,
    /// Without its new conditions, which come from `ready` and `synced`.
    pub status: Status,
    pub ready: Outcome,
    pub synced: Option<Outcome>,
    pub connection: Option<Connection>,
    pub action: Option<Action>,
}

/// Whether a cluster under another name may be this object's: one that was retained, or whose
/// object was restored without its annotation.
pub fn needs_list(object: &GKECluster, record: &Record) -> bool {
    let is_named = object.spec.existing_cluster.is_some() || object.spec.cluster_name.is_some();
    record.stage == Stage::Planned && !is_named
}

pub fn plan(object: &GKECluster, record: Record, mut answer: Answer, now: Timestamp) -> Plan {
    let status = object.status.clone().unwrap_or_default();
    let mut planner = Planner { object, record, status, has_just_failed: false, now };
    if let Some(progress) = answer.operation {
        planner.follow_operation(progress);
    }
    answer.listed.retain(|it| planner.record.owner_of(&it.labels) != Owner::Stranger);
    answer.listed.retain(|it| it.state != State::Stopping && text::is_dns_label(&it.name));
    answer.listed.sort_by_key(|it| planner.record.owner_of(&it.labels) != Owner::Us);
    match answer.cluster.or(answer.listed.into_iter().next()) {
        Some(cluster) => planner.found(&cluster),
        None => planner.not_found(),
    }
}

struct Planner<'a> {
    object: &'a GKECluster,
    record: Record,
    status: Status,
    /// The operation failed since the last look, so it is reported before it is tried again.
    has_just_failed: bool,
    now: Timestamp,
}

impl Planner<'_> {
    fn follow_operation(&mut self, progress: Progress) {
        let Some(operation) = self.status.operation.take() else { return };
        match progress {
            Progress::Running => self.status.operation = Some(operation),
            Progress::Done => self.record.pool_sizes.extend(operation.pool.zip(operation.size)),
            Progress::Expired => {}
            Progress::Failed(error) => {
                if operation.kind == OperationKind::Create {
                    self.note_failed_creation();
                }
                self.has_just_failed = true;
                self.status.operation = Some(Operation { error: Some(error), ..operation });
            }
        }
    }

    fn note_failed_creation(&mut self) {
        if !matches!(self.record.stage, Stage::Ran | Stage::Failed(_)) {
            self.record.stage = Stage::Failed(self.now);
        }
    }

    fn failed_operation(&self) -> Option<Outcome> {
        let Operation { name, description, error, .. } = self.status.operation.as_ref()?;
        let error = error.as_ref()?;
        Some(reason_of_operation(error).because(format!("{name} failed to {description}: {error}")))
    }

    fn not_found(mut self) -> Plan {
        self.status.state = None;
        let name = self.record.cluster.clone();
        let operation = self.status.running_operation().map(|it| it.kind);
        let is_within = |since, limit| self.now.duration_since(since).abs() < limit;
        let may_appear = operation == Some(OperationKind::Create)
            || matches!(self.record.stage, Stage::Requested(at) if is_within(at, REQUEST_LIFETIME));
        if self.object.is_deleting() {
            return if may_appear {
                self.wait(Reason::Deleting.because(format!(
                    "waiting to see whether an earlier request still creates {name}"
                )))
            } else {
                self.act(
                    Reason::Deleting.because(format!("{name} is gone")),
                    Action::RemoveFinalizer(Ending::Deleted),
                )
            };
        }
        let creating = Reason::Creating.because(format!("creating {name}"));
        match self.record.stage {
            _ if self.object.spec.existing_cluster.is_some() => {
                let place =
                    format!("{} of project {}", self.object.spec.location, self.record.project);
                self.wait(
                    Reason::ClusterMissing
                        .because(format!("there is no cluster {name} in {place}")),
                )
            }
            _ if operation == Some(OperationKind::Create) => self.wait(creating),
            Stage::Accepted | Stage::Ran => self.wait(Reason::ClusterMissing.because(format!(
                "{name} was deleted outside clusterwarden, and is not made again. To get a new \
                 cluster, delete this object and create it again"
            ))),
            Stage::Failed(at) if is_within(at, PAUSE_AFTER_FAILED_CREATE) => {
                let unknown = Reason::OperationFailed.because(format!("{name} did not come up"));
                let mut failure = self.failed_operation().unwrap_or(unknown);
                failure.message += "; it will be tried again";
                self.wait(failure)
            }
            // The name is always the same, so a second request cannot make a second cluster.
            Stage::Planned | Stage::Requested(_) | Stage::Failed(_) => {
                self.record.stage = Stage::Requested(self.now);
                let pools = self.object.spec.pools().iter();
                let sizes = pools.filter_map(|it| Some((it.name.clone(), it.fixed_size()?)));
                self.record.pool_sizes = sizes.collect();
                self.manage_labels();
                self.act(creating, Action::Create)
            }
        }
    }

    fn found(mut self, cluster: &Cluster) -> Plan {
        let is_imported = self.object.spec.existing_cluster.is_some();
        let owner = self.record.owner_of(&cluster.labels);
        if owner != Owner::Us && !is_imported {
            return self.not_owned(cluster, owner);
        }
        self.record.cluster = cluster.name.clone();
        self.status.cluster_name = Some(cluster.name.clone());
        self.status.state = Some(cluster.state_name());
        self.status.version = Some(cluster.version.clone()).filter(|it| !it.is_empty());
        match (&cluster.state, self.record.stage) {
            (State::Running | State::Reconciling | State::Degraded, _) => {
                self.record.stage = Stage::Ran;
            }
            (State::Error, _) => self.note_failed_creation(),
            // An earlier object's cluster is on its way out, and this object's comes after it.
            (State::Stopping, Stage::Planned) => {}
            (_, Stage::Planned | Stage::Requested(_)) => self.record.stage = Stage::Accepted,
            _ => {}
        }
        if self.object.is_deleting() {
            return self.delete(cluster);
        }
        let name = &cluster.name;
        let mut causes = cluster.conditions.clone();
        causes.extend(self.failed_operation().map(|failure| failure.message));
        let state = match causes.join("; ") {
            causes if causes.is_empty() => format!("{name} is {}", cluster.state_name()),
            causes => format!("{name} is {}: {causes}", cluster.state_name()),
        };
        match cluster.state {
            State::Running | State::Reconciling => self.running(cluster),
            State::Provisioning => self.wait(Reason::Creating.because(format!("creating {name}"))),
            State::Stopping => self.wait(
                Reason::Deleting
                    .because(format!("{name} is being deleted, and not by clusterwarden")),
            ),
            State::Error => self.wait(Reason::ClusterError.because(state)),
            State::Degraded => self.wait(Reason::Degraded.because(state)),
            _ => self.wait(Reason::UnknownState.because(state)),
        }
    }

    fn not_owned(mut self, cluster: &Cluster, owner: Owner) -> Plan {
        let name = &cluster.name;
        // Google keeps one cluster under a name, so no request of ours can have made one.
        if matches!(self.record.stage, Stage::Requested(_)) {
            self.record.stage = Stage::Planned;
        }
        let was_ours = self.record.stage != Stage::Planned;
        if self.object.is_deleting() {
            let ending = if was_ours { Ending::NotDeleted } else { Ending::Retained };
            let left = format!("{name} lacks this object's owner labels, and is left as it is");
            return self.act(Reason::NotOwned.because(left), Action::RemoveFinalizer(ending));
        }
        let message = match owner {
            Owner::OtherHub(hub) => {
                let record = Record { hub, cluster: name.clone(), ..self.record.clone() };
                format!(
                    "{name} was made for a GKECluster of this namespace and name on another hub. \
                     For a second cluster, create this object with a spec.clusterName of its own. \
                     If this hub replaces that one, run `kubectl -n {} annotate --overwrite \
                     gkecluster {} {ANNOTATION}='{}'`",
                    self.object.namespace().unwrap_or_default(),
                    self.object.name_any(),
                    record.to_annotation(),
                )
            }
            _ if was_ours => {
                let labels = self.record.owner_labels().into_iter();
                let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}")));
                format!(
                    "{name} has lost its owner labels, or is another cluster now. If it is still \
                     this object's, give it the labels {} again",
                    labels.join(",")
                )
            }
            _ => format!(
                "{name} exists, and its labels do not say that it was made for this object. Create \
                 the object again with another spec.clusterName, or with spec.existingCluster to \
                 import the cluster"
            ),
        };
        self.wait(Reason::NotOwned.because(message))
    }

    fn delete(self, cluster: &Cluster) -> Plan {
        let name = &cluster.name;
        let deleting = Reason::Deleting.because(format!("deleting {name}"));
        let failure = self.failed_operation().filter(|_| self.has_just_failed);
        match (self.status.running_operation(), failure) {
            (Some(Operation { kind: OperationKind::Delete, .. }), _) => self.wait(deleting),
            (Some(Operation { name, description, .. }), _) => {
                let message = format!("waiting for {name} to {description}, before deleting");
                self.wait(Reason::OperationBlocked.because(message))
            }
            (None, Some(failure)) => self.wait(failure),
            (None, None) if cluster.state == State::Stopping => self.wait(deleting),
            (None, None) => {
                let open = cluster.endpoints.iter().map(|(_, address)| address.clone());
                let addresses = open.chain(self.record.endpoint.clone()).collect();
                self.act(deleting, Action::Delete { addresses })
            }
        }
    }

    fn running(mut self, cluster: &Cluster) -> Plan {
        let name = &cluster.name;
        // Applications name a cluster by its address, so the one in use stays while it is open.
        let wanted = self.object.spec.endpoint;
        let usable =
            cluster.endpoints.iter().filter(|(kind, _)| wanted.is_none_or(|it| it == *kind));
        let chosen =
            usable.min_by_key(|(_, address)| self.record.endpoint.as_ref() != Some(address));
        let connection =
            chosen.map(|(_, it)| Connection { endpoint: it.clone(), ca: cluster.ca.clone() });
        let ready = match &connection {
            Some(connection) => {
                self.record.endpoint = Some(connection.endpoint.clone());
                self.status.endpoint = self.record.endpoint.clone();
                Reason::Running.because(format!("{name} is running"))
            }
            None => Reason::EndpointClosed.because(format!(
                "{name} is running, and its endpoint is closed; open it under control plane \
                 networking in Google Cloud"
            )),
        };
        let (synced, change) = self.sync(cluster);
        Plan {
            connection,
            synced: Some(synced),
            action: change.map(Action::Change),
            ..self.wait(ready)
        }
    }

    fn sync(&mut self, cluster: &Cluster) -> (Outcome, Option<Change>) {
        let spec = &self.object.spec;
        if spec.existing_cluster.is_some() {
            return (Reason::Applied.because("the cluster is imported, and never changed"), None);
        }
        if let Some(Operation { name, description, .. }) = self.status.running_operation() {
            return (
                Reason::Updating.because(format!("waiting for {name} to {description}")),
                None,
            );
        }
        if let Some(failure) = self.failed_operation().filter(|_| self.has_just_failed) {
            return (failure, None);
        }
        let has_fixed_size =
            |pool: &String| cluster.pool(pool).is_some_and(|it| it.autoscaling.is_none());
        self.record.pool_sizes.retain(|pool, _| has_fixed_size(pool));
        self.record.managed_labels.retain(|key| cluster.labels.contains_key(key));
        self.manage_labels();
        if let Some(change) = change::next(spec, &self.record, cluster) {
            let updating = Reason::Updating.because(format!("about to {change}"));
            return (updating, Some(change));
        }
        self.status.operation = None;
        let mismatches = change::mismatches(spec, cluster);
        let outcome = match (mismatches.first(), &spec.version) {
            (Some(_), _) => Reason::SpecMismatch.because(format!(
                "{} differs from the spec in {}, which cannot be changed. Make the spec match the \
                 cluster, or create a GKECluster with another name",
                cluster.name,
                mismatches.join(", ")
            )),
            (None, Some(wanted)) if change::compare(&cluster.version, wanted).is_gt() => {
                Reason::Applied.because(format!(
                    "the cluster matches the spec; it is newer than {wanted}, and is never downgraded"
                ))
            }
            (None, _) => Reason::Applied.because("the cluster matches the spec"),
        };
        (outcome, None)
    }

    fn manage_labels(&mut self) {
        let keys = self.object.spec.labels.iter().flat_map(|labels| labels.keys().cloned());
        self.record.managed_labels.extend(keys);
    }

    fn wait(self, ready: Outcome) -> Plan {
        let Self { record, status, .. } = self;
        Plan { record, status, ready, synced: None, connection: None, action: None }
    }

    fn act(self, ready: Outcome, action: Action) -> Plan {
        Plan { action: Some(action), ..self.wait(ready) }
    }
}

impl Plan {
    /// Takes in the result of the action: the name of the operation that Google started, or why it
    /// did not. `before` is the stage that was stored before this plan.
    pub fn record_result(&mut self, result: Result<String, Failure>, before: Stage) {
        let (kind, description, resize) = match &self.action {
            Some(Action::Create) => (OperationKind::Create, "create the cluster".into(), None),
            Some(Action::Delete { .. }) => {
                (OperationKind::Delete, "delete the cluster".into(), None)
            }
            Some(Action::Change(change @ Change::Size { pool, size })) => {
                (OperationKind::Update, change.to_string(), Some((pool.clone(), *size)))
            }
            Some(Action::Change(change)) => (OperationKind::Update, change.to_string(), None),
            Some(Action::RemoveFinalizer(_)) | None => return,
        };
        let (pool, size) = resize.unzip();
        // A resize that fails, or whose reply is lost, leaves the pool at a size that we do not know.
        if let Some(pool) = &pool
            && !result.as_ref().is_err_and(|failure| failure.is_refusal)
        {
            self.record.pool_sizes.remove(pool);
        }
        match (result, kind) {
            (Ok(name), _) => {
                match kind {
                    OperationKind::Create => self.record.stage = Stage::Accepted,
                    OperationKind::Update => {
                        let message = format!("waiting for {name} to {description}");
                        self.synced = Some(Reason::Updating.because(message));
                    }
                    OperationKind::Delete => {}
                }
                self.status.operation =
                    Some(Operation { name, kind, description, pool, size, error: None });
            }
            (Err(failure), OperationKind::Update) => self.synced = Some(failure.outcome),
            (Err(failure), _) => {
                if kind == OperationKind::Create && failure.is_refusal {
                    self.record.stage = before;
                }
                self.ready = failure.outcome;
            }
        }
    }
}
