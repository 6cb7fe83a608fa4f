//! How soon a change to a source reaches its Secret.

use std::time::{Duration, Instant};

use lab::{Silent, kind};
use serde_json::{Value, json};

use crate::fleet::{self, ARGOCD, Fleet, SOURCES, in_parallel, wait};
use crate::inputs;
use crate::table::{Table, millis, quantile};

const SILENT: usize = 50;

pub fn from_source_to_secret(fleet: &Fleet, samples: usize, table: &mut Table) {
    let (admin, before) = (fleet.hub.admin(), fleet.registered());
    let profiles = (0..samples).map(|n| {
        let create = || drop(admin.create(&fleet::profile(&format!("late-{n}"))).ok());
        time(fleet, &format!("{SOURCES}.late-{n}"), "", create)
    });
    report(table, "a ready ClusterProfile", profiles, 50.0);

    let put_token = |name: &str, token: &str| {
        let cluster = json!({"server": fleet::server(name)});
        fleet.put_kubeconfig(name, &fleet::kubeconfig(&cluster, token));
    };
    let clusters = (0..samples).map(|n| {
        let name = format!("capi-{n}");
        put_token(&name, "first");
        let metadata = json!({"namespace": SOURCES, "name": name, "labels": fleet::labels()});
        let api_version = kind::CAPI_CLUSTER.api_version;
        let cluster = json!({"apiVersion": api_version, "kind": "Cluster", "metadata": metadata, "spec": {"paused": false}});
        admin.create(&cluster).ok();
        let ready = json!({"status": {"initialization": {"controlPlaneInitialized": true}}});
        let make_ready = || drop(admin.patch_status(kind::CAPI_CLUSTER, SOURCES, &name, &ready).ok());
        time(fleet, &format!("cluster-{name}"), "", make_ready)
    });
    report(table, "a ready CAPI Cluster", clusters, 50.0);

    let custom = (0..samples).map(|n| {
        let name = format!("custom-{n}");
        put_token(&name, "first");
        let metadata = json!({"namespace": SOURCES, "name": name, "labels": fleet::labels()});
        let api_version = kind::ACME.api_version;
        admin
            .create(&json!({"apiVersion": api_version, "kind": "Cluster", "metadata": metadata}))
            .ok();
        let ready =
            json!({"status": {"phase": "Running", "secretName": format!("{name}-kubeconfig")}});
        let make_ready = || drop(admin.patch(kind::ACME, SOURCES, &name, &ready).ok());
        time(fleet, &format!("cluster-{name}"), "", make_ready)
    });
    report(table, "a ready custom source", custom, 50.0);

    let rotations = (0..samples).map(|n| {
        let rotate = || put_token(&format!("capi-{n}"), "rotated");
        time(fleet, &format!("cluster-capi-{n}"), "rotated", rotate)
    });
    report(table, "a rotated kubeconfig", rotations, 1000.0);

    in_parallel(0..samples, |n| {
        admin.delete(kind::CLUSTER_PROFILE, SOURCES, &format!("late-{n}")).ok();
        admin.delete(kind::CAPI_CLUSTER, SOURCES, &format!("capi-{n}")).ok();
        admin.delete(kind::ACME, SOURCES, &format!("custom-{n}")).ok();
    });
    wait("the samples are gone", || fleet.registered() == before);
    fleet.settle();
}

fn report(table: &mut Table, from: &str, times: impl Iterator<Item = f64>, limit: f64) {
    let times: Vec<_> = times.collect();
    let median = quantile(times.clone(), 0.5);
    let work = format!("p99 from {from} to its Secret (the median: {median:.0} ms)");
    table.at_most(&work, quantile(times, 0.99), limit, " ms");
}

pub fn among_silent_clusters(fleet: &Fleet, table: &mut Table) {
    let (admin, silent, healthy) = (fleet.hub.admin(), Silent::start(), lab::workload());
    for n in 0..SILENT {
        let (server, ca) = (format!("{}/{n}", silent.url()), inputs::base64(healthy.ca_pem()));
        let cluster = json!({"server": server, "certificate-authority-data": ca});
        fleet.register(&format!("silent-{n}"), &fleet::kubeconfig(&cluster, "token"));
    }
    let elapsed = time(fleet, "cluster-healthy", "", || {
        fleet.register("healthy", &healthy.kubeconfig_text())
    });
    let work = format!("Minting for a healthy cluster, beside {SILENT} that never answer");
    table.at_most(&work, elapsed, 2000.0, " ms");
    admin.delete_all(kind::REGISTRATION, SOURCES).ok();
}

/// In ms, from just before a write until a read finds the Secret with `wanted` in its config.
fn time(fleet: &Fleet, secret: &str, wanted: &str, write: impl FnOnce()) -> f64 {
    let is_there = |found: Value| lab::secret_text(&found, "config").contains(wanted);
    let started = Instant::now();
    write();
    while !fleet.hub.admin().get(kind::SECRET, ARGOCD, secret).is_some_and(is_there) {
        assert!(started.elapsed() < Duration::from_mins(1), "Secret {secret} was not written");
        std::thread::sleep(Duration::from_millis(2));
    }
    let elapsed = millis(started.elapsed());
    // One at a time: the status and the Event come after the Secret.
    std::thread::sleep(Duration::from_millis(50));
    elapsed
}
