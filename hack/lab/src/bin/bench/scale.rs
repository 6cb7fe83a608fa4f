//! The reconciler, as the fleet grows, restarts and churns.

use std::time::{Duration, Instant};

use lab::{Api, kind};
use serde_json::json;

use crate::fleet::{self, ARGOCD, Fleet, PLAIN, SOURCES, in_parallel, wait};
use crate::table::{Table, quantile};
use crate::{Size, guardrails, latency, usage};

const LATENCY_SAMPLES: usize = 200;
/// Each step adds one cluster, relabels one and removes one.
const CHURN_STEP: Duration = Duration::from_millis(100);

pub fn grow(fleet: &mut Fleet, size: Size, table: &mut Table) {
    let (small, large, written) = (size.small, size.large, fleet.writes());
    let first = fleet.grow(small).as_secs_f64();
    fleet.settle();
    table.at_most(
        "API writes for a new cluster",
        (fleet.writes() - written) as f64 / small as f64,
        7.0,
        "",
    );
    table.at_most(
        &format!("Peak memory, {small} clusters"),
        usage::peak_mib(fleet.warden().process()),
        32.0,
        " MiB",
    );

    let apply_all = |user: &Api, namespace: &str| {
        let started = Instant::now();
        in_parallel(0..small, |n| {
            drop(user.apply(&fleet::like_generated(namespace, &format!("p{n:05}"))).ok())
        });
        started.elapsed().as_secs_f64()
    };
    let beside = ("plain client", apply_all(fleet.hub.admin(), PLAIN));
    table.ratio(&format!("{small} new clusters at once"), first, beside, 2.5, " s");
    let beside = ("plain client", apply_all(&fleet.break_glass(), "default"));
    table.beside("The same, where that client skips the webhooks", first, beside, " s");
    fleet.settle();
    in_parallel(0..small, |n| {
        drop(fleet.hub.admin().delete(kind::SECRET, PLAIN, &format!("cluster-p{n:05}")).ok())
    });
    fleet.settle();
    latency::from_source_to_secret(fleet, LATENCY_SAMPLES.min(small), table);

    let rest = fleet.grow(large).as_secs_f64();
    let per_cluster = |seconds: f64, clusters: usize| seconds * 1e3 / clusters as f64;
    let beside = (&*format!("the first {small}"), per_cluster(first, small));
    table.ratio(
        &format!("Time per cluster, up to {large}"),
        per_cluster(rest, large - small),
        beside,
        1.5,
        " ms",
    );
    fleet.settle();
    table.at_most(
        &format!("Peak memory, {large} clusters"),
        usage::peak_mib(fleet.warden().process()),
        96.0,
        " MiB",
    );
}

pub fn restart(fleet: &mut Fleet, size: Size, table: &mut Table) {
    guardrails::turn_reports_on(fleet);
    fleet.settle();
    let (registered, written) = (fleet.registered(), fleet.writes());
    let restart = |fleet: &mut Fleet| {
        let ready_after = fleet.restart();
        wait("every registration is looked at", || fleet.registered() == registered);
        fleet.settle();
        (ready_after, usage::peak_mib(fleet.warden().process()))
    };
    let (ready_after, alone) = restart(fleet);
    table.at_most(
        &format!("Restart with {registered} clusters: admitting after"),
        ready_after.as_secs_f64(),
        10.0,
        " s",
    );
    let after_restart = fleet.writes();
    table.at_most("Restart: writes", (after_restart - written) as f64, 0.0, "");
    std::thread::sleep(size.idle);
    table.at_most(
        &format!("Writes in {} idle seconds, with reports and Guardrails", size.idle.as_secs()),
        (fleet.writes() - after_restart) as f64,
        0.0,
        "",
    );

    in_parallel(0..size.unrelated, |n| {
        let namespace = ["default", ARGOCD, SOURCES][n % 3];
        let metadata = json!({"namespace": namespace, "name": format!("unrelated-{n}")});
        fleet.hub.admin().create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "x".repeat(1024)}})).ok();
    });
    let while_arriving = usage::peak_mib(fleet.warden().process());
    let work = format!("Peak memory among {} unrelated Secrets", size.unrelated);
    table.ratio(&work, restart(fleet).1.max(while_arriving), ("without them", alone), 1.05, " MiB");
}

pub fn applications(fleet: &mut Fleet, size: Size, table: &mut Table) {
    let peak_after_restart = |fleet: &mut Fleet| {
        fleet.restart();
        fleet.settle();
        usage::peak_mib(fleet.warden().process())
    };
    let without = peak_after_restart(fleet);
    let (admin, api_version) = (fleet.hub.admin(), kind::APPLICATION.api_version);
    let spec = |server: &str| {
        let source = json!({"repoURL": "https://git.invalid/addons", "path": "monitoring"});
        json!({"project": "default", "source": source, "destination": {"server": server}})
    };
    let template = json!({"metadata": {"name": "addons-{{name}}"}, "spec": spec("{{server}}")});
    let set = json!({
        "apiVersion": api_version,
        "kind": "ApplicationSet",
        "metadata": {"namespace": ARGOCD, "name": "addons"},
        "spec": {"generators": [{"clusters": {}}], "template": template},
    });
    let uid = admin.create(&set).ok()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": api_version, "kind": "ApplicationSet", "name": "addons", "uid": uid, "controller": true});
    let resource =
        json!({"version": "v1", "kind": "ConfigMap", "name": "r".repeat(40), "status": "Synced"});
    in_parallel(0..size.applications, |n| {
        let application = json!({
            "apiVersion": api_version,
            "kind": "Application",
            "metadata": {"namespace": ARGOCD, "name": format!("addons-c{n:05}"), "ownerReferences": [owner]},
            "spec": spec(&fleet::server(&format!("c{n:05}"))),
            "status": {"resources": vec![&resource; 20]},
        });
        admin.create(&application).ok();
    });
    let work = format!("Peak memory added by {} Applications", size.applications);
    table.at_most(&work, peak_after_restart(fleet) - without, 20.0, " MiB");
}

pub fn churn(fleet: &mut Fleet, size: Size, table: &mut Table) {
    const ALIVE: u32 = 50;
    fleet.grow(size.small);
    let (admin, started, mut samples) = (fleet.hub.admin(), Instant::now(), Vec::new());
    for step in (0..).take_while(|_| started.elapsed() < size.churn) {
        admin.create(&fleet::profile(&format!("churn-{step}"))).ok();
        if step >= ALIVE {
            let relabel = json!({"metadata": {"labels": {"ring": "two"}}});
            admin
                .patch(
                    kind::CLUSTER_PROFILE,
                    SOURCES,
                    &format!("churn-{}", step - ALIVE / 2),
                    &relabel,
                )
                .ok();
            admin.delete(kind::CLUSTER_PROFILE, SOURCES, &format!("churn-{}", step - ALIVE)).ok();
        }
        samples.push(fleet.warden().process().rss_kib() as f64 / 1024.0);
        std::thread::sleep(
            (started + CHURN_STEP * (step + 1)).saturating_duration_since(Instant::now()),
        );
    }
    wait("the reconciler has kept up", || {
        let expected = size.small + ALIVE as usize;
        let failing = fleet.warden().metric(r#"clusterwarden_registrations{reason="HubError"}"#);
        failing.unwrap_or(0.0) == 0.0
            && fleet.registered() == expected
            && admin.list(kind::SECRET, ARGOCD).len() == expected
    });
    // The first fifth is left to warm up.
    let fifth = |index: usize| {
        quantile(
            samples
                .chunks(samples.len().div_ceil(5))
                .nth(index)
                .expect("five parts")
                .iter()
                .copied(),
            0.5,
        )
    };
    let work = format!(
        "Memory at the end of {} s of churn ({} clusters came and went)",
        size.churn.as_secs(),
        samples.len()
    );
    table.ratio(&work, fifth(4), ("the second fifth", fifth(1)), 1.05, " MiB");
}
