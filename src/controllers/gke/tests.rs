//! The plan, by table and against a simulated cloud.

use google_cloud_container_v1::model::cluster::Status as State;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::change::{self, Change};
use super::failure::Failure;
use super::observed::{Cluster, Pool};
use super::plan::{self, Action, Answer, Ending, Plan, Progress, plan};
use super::record::{ANNOTATION, Record, Stage};
use crate::api::gke::{Autoscaling, EndpointKind, GKECluster, Reason};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const HUB: &str = "hub";

fn object(patch: Value) -> GKECluster {
    let mut object = json!({
        "metadata": {"namespace": "fleet", "name": "shop", "uid": "1"},
        "spec": {"providerRef": {"name": "p"}, "location": "l", "reclaimPolicy": "Delete"},
    });
    json_patch::merge(&mut object, &patch);
    serde_json::from_value(object).unwrap()
}

fn deleted(mut object: GKECluster) -> GKECluster {
    object.metadata.deletion_timestamp = serde_json::from_value(json!(NOW)).unwrap();
    object
}

fn record(stage: Stage) -> Record {
    Record { stage, ..Record::new(&object(json!({})), "project", HUB) }
}

fn ours(state: State) -> Cluster {
    Cluster {
        name: "gke-1".into(),
        state,
        labels: record(Stage::Ran).owner_labels(),
        version: "1.33.5-gke.100".into(),
        endpoints: vec![(EndpointKind::Dns, "dns".into()), (EndpointKind::PublicIp, "ip".into())],
        ..Cluster::default()
    }
}

fn plan_for(object: &GKECluster, stage: Stage, cluster: Option<Cluster>) -> Plan {
    plan(object, record(stage), Answer { cluster, ..Answer::default() }, NOW)
}

fn ago(seconds: i64) -> Timestamp {
    NOW - SignedDuration::from_secs(seconds)
}

#[test]
fn the_stored_record_and_labels_never_change() {
    let stored = r#"{"object":"fleet/shop","hub":"hub","project":"project","cluster":"gke-1","stage":{"requested":"2027-01-15T08:00:00Z"}}"#;
    assert_eq!(record(Stage::Requested(NOW)).to_annotation(), stored);
    let labels = json!(record(Stage::Ran).owner_labels());
    assert_eq!(
        labels,
        json!({"clusterwarden-hub": "hub", "clusterwarden-object": "2b77bea40ae8f652e980ee060216cfed"})
    );
}

#[test]
fn a_record_that_is_copied_or_garbled_names_no_cluster_and_a_dropped_one_is_rebuilt() {
    let stored = |annotation: Option<Record>, status: Value| {
        let annotations = json!({ANNOTATION: annotation.map(|it| it.to_annotation())});
        let object = object(json!({"metadata": {"annotations": annotations}, "status": status}));
        Record::stored(&object, HUB, NOW).map_err(|why| why.message)
    };
    let ran = Record { endpoint: Some("ip".into()), ..record(Stage::Ran) };
    let copied = Record { object: "fleet/other".into(), ..ran.clone() };
    let garbled = Record { cluster: "../../x".into(), ..ran.clone() };
    let provider = json!({"projectID": "project", "credentials": {}});
    let status = json!({"clusterName": "gke-1", "endpoint": "ip", "provider": provider});
    assert_eq!(stored(None, Value::Null), Ok(None));
    assert!(stored(Some(copied), Value::Null).unwrap_err().contains("was copied from"));
    assert!(stored(Some(garbled.clone()), Value::Null).unwrap_err().contains("cannot be read"));
    assert_eq!(stored(None, status.clone()), Ok(Some(ran.clone())));
    assert_eq!(stored(Some(garbled), status), Ok(Some(ran.clone())));
    assert_eq!(ran.in_project("other").unwrap_err().reason, Reason::ProviderInvalid);
    assert_eq!(record(Stage::Planned).in_project("other").unwrap().project, "other");
}

#[test]
fn what_a_missing_cluster_means_depends_on_how_far_it_had_come() {
    use Reason::*;
    let (create, release) = (Some(Action::Create), Some(Action::RemoveFinalizer(Ending::Deleted)));
    for (stage, reason, action, when_deleted) in [
        (Stage::Planned, Creating, &create, &release),
        (Stage::Requested(ago(5)), Creating, &create, &None),
        (Stage::Requested(ago(31)), Creating, &create, &release),
        (Stage::Accepted, ClusterMissing, &None, &release),
        (Stage::Ran, ClusterMissing, &None, &release),
        (Stage::Failed(ago(60)), OperationFailed, &None, &release),
        (Stage::Failed(ago(301)), Creating, &create, &release),
    ] {
        let plan = plan_for(&object(json!({})), stage, None);
        assert_eq!((plan.ready.reason, &plan.action), (reason, action), "{stage:?}");
        assert_eq!(&plan_for(&deleted(object(json!({}))), stage, None).action, when_deleted);
        let imported = plan_for(&object(json!({"spec": {"existingCluster": "a"}})), stage, None);
        assert_eq!((imported.ready.reason, imported.action), (ClusterMissing, None));
    }
}

#[test]
fn each_state_has_its_reason_and_only_a_running_cluster_is_published() {
    for (state, reason, stage) in [
        (State::Provisioning, Reason::Creating, Stage::Accepted),
        (State::Running, Reason::Running, Stage::Ran),
        (State::Reconciling, Reason::Running, Stage::Ran),
        (State::Stopping, Reason::Deleting, Stage::Accepted),
        (State::Error, Reason::ClusterError, Stage::Failed(NOW)),
        (State::Degraded, Reason::Degraded, Stage::Ran),
        (State::Unspecified, Reason::UnknownState, Stage::Accepted),
        (State::from(99), Reason::UnknownState, Stage::Accepted),
    ] {
        let plan = plan_for(&object(json!({})), Stage::Requested(NOW), Some(ours(state)));
        assert_eq!((plan.ready.reason, plan.record.stage, plan.action), (reason, stage, None));
        assert_eq!(plan.connection.is_some(), reason == Reason::Running);
    }
    let earlier = plan_for(&object(json!({})), Stage::Planned, Some(ours(State::Stopping)));
    assert_eq!(earlier.record.stage, Stage::Planned, "it is made once the earlier one has gone");
    let broken = plan_for(&object(json!({})), Stage::Ran, Some(ours(State::Error)));
    assert_eq!(broken.record.stage, Stage::Ran, "a cluster that ran is not made again");
}

#[test]
fn the_published_address_is_the_one_asked_for_or_else_the_one_in_use() {
    for (asked, in_use, expected) in [
        (None, None, Some("dns")),
        (None, Some("ip"), Some("ip")),
        (None, Some("closed"), Some("dns")),
        (Some("PublicIP"), None, Some("ip")),
        (Some("PrivateIP"), None, None),
    ] {
        let record = Record { endpoint: in_use.map(String::from), ..record(Stage::Ran) };
        let answer = Answer { cluster: Some(ours(State::Running)), ..Answer::default() };
        let plan = plan(&object(json!({"spec": {"endpoint": asked}})), record, answer, NOW);
        assert_eq!(plan.connection.map(|it| it.endpoint).as_deref(), expected);
        assert_eq!(plan.ready.reason == Reason::EndpointClosed, expected.is_none());
    }
}

#[test]
fn a_cluster_with_other_owner_labels_is_never_changed_or_deleted() {
    let wants_change = object(json!({"spec": {"version": "1.34"}}));
    for labels in [
        Default::default(),
        Record { object: "team/shop".into(), ..record(Stage::Ran) }.owner_labels(),
        Record { hub: "other".into(), ..record(Stage::Ran) }.owner_labels(),
    ] {
        let cluster = Some(Cluster { labels, ..ours(State::Running) });
        for stage in [Stage::Planned, Stage::Requested(NOW), Stage::Ran] {
            let plan = plan_for(&wants_change, stage, cluster.clone());
            assert_eq!(
                (plan.ready.reason, plan.action, plan.connection),
                (Reason::NotOwned, None, None)
            );
            let plan = plan_for(&deleted(wants_change.clone()), stage, cluster.clone());
            let ending = if stage == Stage::Ran { Ending::NotDeleted } else { Ending::Retained };
            assert_eq!(plan.action, Some(Action::RemoveFinalizer(ending)));
        }
    }
}

#[test]
fn changes_come_one_at_a_time_and_nothing_is_downgraded() {
    let range = Some(Autoscaling { min: 0, max: 3 });
    let pool = |name: &str, autoscaling| Pool {
        name: name.into(),
        version: "1.32.9-gke.9".into(),
        autoscaling,
        ..Pool::default()
    };
    let mut cluster =
        Cluster { pools: vec![pool("fixed", None), pool("auto", range)], ..ours(State::Running) };
    cluster.labels = [("theirs".into(), "1".into()), ("old".into(), "1".into())].into();
    let labels = |labels: Value| {
        let labels = serde_json::from_value(labels).unwrap();
        Some(Change::Labels { labels, fingerprint: String::new() })
    };
    let version = |version: &str| Some(Change::ControlPlaneVersion(version.into()));
    for (spec, expected) in [
        (json!({}), None),
        (
            json!({"labels": {"old": null, "new": "2"}, "version": "1.34"}),
            labels(json!({"theirs": "1", "new": "2"})),
        ),
        (
            json!({"nodePools": [{"name": "fixed", "size": 0}]}),
            Some(Change::Size { pool: "fixed".into(), size: 0 }),
        ),
        (
            json!({"nodePools": [{"name": "fixed", "autoscaling": range}]}),
            Some(Change::Autoscaling { pool: "fixed".into(), range }),
        ),
        (
            json!({"nodePools": [{"name": "auto", "size": 2}]}),
            Some(Change::Autoscaling { pool: "auto".into(), range: None }),
        ),
        (json!({"nodePools": [{"name": "absent"}]}), None),
        (json!({"version": "1.34"}), version("1.34")),
        (json!({"version": "1.33.10"}), version("1.33.10")),
        (json!({"version": "1.33.5-gke.1000"}), version("1.33.5-gke.1000")),
        (
            json!({"version": "1.33"}),
            Some(Change::PoolVersion { pool: "fixed".into(), version: cluster.version.clone() }),
        ),
        (json!({"version": "1.32"}), None),
        (json!({"version": "1.9"}), None),
    ] {
        let pools = json!([{"name": "fixed", "size": 2}, {"name": "auto", "autoscaling": range}]);
        let mut wanted = json!({"nodePools": pools, "labels": {"old": "1"}});
        json_patch::merge(&mut wanted, &spec);
        let (pool_sizes, managed_labels) = ([("fixed".into(), 2)].into(), ["old".into()].into());
        let record = Record { pool_sizes, managed_labels, ..record(Stage::Ran) };
        let next = change::next(&object(json!({"spec": wanted})).spec, &record, &cluster);
        assert_eq!(next, expected, "{spec}");
    }
}

#[test]
fn a_cluster_matches_the_spec_that_made_it_and_each_fixed_field_is_compared() {
    let pool = json!({"name": "a", "machineType": "m", "serviceAccount": "s"});
    let made_with = json!({
        "nodePools": [pool], "releaseChannel": "Rapid", "network": "global/networks/n", "subnetwork": "s",
        "privateNodes": true, "authorizedNetworks": ["10.0.0.0/8"], "workloadIdentity": true,
    });
    let spec = |patch: &Value| {
        let mut spec = made_with.clone();
        json_patch::merge(&mut spec, patch);
        object(json!({"spec": spec})).spec
    };
    let cluster = super::request::cluster(&spec(&json!({})), &record(Stage::Ran)).into();
    for (patch, expected) in [
        (json!({"network": "n"}), ""),
        (json!({"autopilot": true, "nodePools": null}), "autopilot nodePools"),
        (json!({"nodePools": [pool, {"name": "b"}]}), "nodePools"),
        (
            json!({"releaseChannel": "Stable", "network": "x", "subnetwork": "x"}),
            "releaseChannel network subnetwork",
        ),
        (
            json!({"privateNodes": false, "workloadIdentity": false}),
            "privateNodes workloadIdentity",
        ),
        (json!({"authorizedNetworks": ["10.0.0.0/9"]}), "authorizedNetworks"),
        (
            json!({"serviceAccount": "x", "nodePools": [{"name": "a", "machineType": "x", "spot": true}]}),
            "nodePools[a].machineType nodePools[a].spot nodePools[a].serviceAccount",
        ),
    ] {
        assert_eq!(change::mismatches(&spec(&patch), &cluster).join(" "), expected);
    }
}

/// An object and a cloud, with the steps of `reconcile` in their order.
struct World {
    object: GKECluster,
    record: Option<Record>,
    clusters: Vec<Cluster>,
    /// Requests to create that have been sent, and have yet to reach Google.
    in_flight: Vec<Record>,
    created: usize,
    now: Timestamp,
    random: fastrand::Rng,
    is_calm: bool,
}

impl World {
    fn happens(&mut self) -> bool {
        !self.is_calm && self.random.u8(..4) == 0
    }

    fn pass_time(&mut self) {
        let seconds = self.random.i64(0..=40);
        self.now += SignedDuration::from_secs(seconds);
        if self.random.bool() {
            self.clusters.retain(|it| it.state != State::Stopping);
            self.clusters.iter_mut().for_each(|it| it.state = State::Running);
        }
        for record in std::mem::take(&mut self.in_flight) {
            let Stage::Requested(at) = record.stage else { panic!("it was not recorded") };
            if self.now.duration_since(at) < plan::REQUEST_LIFETIME && self.random.bool() {
                self.in_flight.push(record);
            } else {
                self.create(&record);
            }
        }
    }

    /// False is a 409.
    fn create(&mut self, record: &Record) -> bool {
        let is_new = self.clusters.iter().all(|it| it.name != record.cluster);
        if is_new {
            self.created += 1;
            self.clusters
                .push(Cluster { name: record.cluster.clone(), ..ours(State::Provisioning) });
        }
        is_new
    }

    /// Says whether the finalizer was removed. Each early return is a crash.
    fn reconcile(&mut self) -> bool {
        let record = self.record.get_or_insert(Record::new(&self.object, "project", HUB)).clone();
        let cluster = self.clusters.iter().find(|it| it.name == record.cluster).cloned();
        let is_busy = cluster.as_ref().is_some_and(|it| it.state != State::Running);
        let operation = self.object.status.as_ref().and_then(|it| it.running_operation());
        let answer = Answer {
            operation: operation.map(|_| if is_busy { Progress::Running } else { Progress::Done }),
            listed: if plan::needs_list(&self.object, &record) {
                self.clusters.clone()
            } else {
                vec![]
            },
            cluster,
        };
        let mut plan = plan(&self.object, record.clone(), answer, self.now);
        self.record = Some(plan.record.clone());
        if self.happens() {
            return false;
        }
        let failure =
            |is_refusal| Err(Failure { outcome: Reason::CloudUnavailable.because(""), is_refusal });
        let result = match &plan.action {
            Some(Action::RemoveFinalizer(_)) => return true,
            Some(_) if self.happens() => failure(true),
            Some(Action::Create) if self.happens() => {
                self.in_flight.push(plan.record.clone());
                failure(false)
            }
            Some(Action::Create) if !self.create(&plan.record) => failure(false),
            Some(Action::Delete { .. }) if is_busy => failure(true),
            Some(Action::Delete { .. }) => {
                self.clusters[0].state = State::Stopping;
                Ok("operation".into())
            }
            _ => Ok("operation".into()),
        };
        plan.record_result(result, record.stage);
        if !self.happens() {
            self.object.status = Some(plan.status);
            if !self.happens() {
                self.record = Some(plan.record);
            }
        }
        false
    }
}

#[test]
fn crashes_lost_replies_and_restores_make_one_cluster_and_leak_none() {
    for seed in 0..3000 {
        let mut world = World {
            object: object(json!({})),
            record: None,
            clusters: Vec::new(),
            in_flight: Vec::new(),
            created: 0,
            now: NOW,
            random: fastrand::Rng::with_seed(seed),
            is_calm: false,
        };
        for step in 0..world.random.usize(..12) {
            assert!(!world.reconcile(), "seed {seed}");
            world.pass_time();
            if world.happens() {
                world.object = object(json!({"metadata": {"uid": format!("restored-{step}")}}));
                // Without its annotation, an object can find only a cluster that Google lists.
                if world.in_flight.is_empty() && world.random.bool() {
                    world.record = None;
                    while world.record.as_ref().is_none_or(|it| it.stage == Stage::Planned) {
                        world.reconcile();
                    }
                }
            }
        }
        let is_deleted = world.random.bool();
        if is_deleted {
            world.object = deleted(world.object);
        }
        let is_released = (0..100).any(|step| {
            world.is_calm = step > 10;
            world.pass_time();
            world.reconcile()
        });
        world.now += plan::REQUEST_LIFETIME;
        world.pass_time();
        assert_eq!(is_released, is_deleted, "seed {seed}");
        assert_eq!(world.clusters.len(), usize::from(!is_deleted), "seed {seed}");
        assert!(world.created <= 1, "seed {seed}");
    }
}
