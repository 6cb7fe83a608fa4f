//! What an operator sees: metrics, alerts, the dashboard, logs and health. Never a credential.

use std::collections::BTreeSet;
use std::process::Command;

use lab::{Authority, Scratch, kind, repository, run, tool, until};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::guardrails::put_in_force;
use crate::support::stage::{
    CANARY, Stage, base64, copying, kubeconfig, made_up_kubeconfig, rule_ids,
};
use crate::support::wire::{self, Wire, ca_bundle};

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

fn alerts(file: &str) -> Vec<Value> {
    let file = lab::yaml(&read(&format!("manifests/chart/files/{file}")));
    let groups = file["groups"].as_array().unwrap().iter();
    groups.flat_map(|group| group["rules"].as_array().unwrap().clone()).collect()
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value =
        serde_json::from_str(&read("manifests/chart/files/dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|target| target["expr"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_query_names_a_metric_that_is_exported() {
    let stage = Stage::new();
    let mut policy = copying();
    policy["probe"] = json!({"enabled": true});
    let warden = stage.serve(policy);
    // The probe dials these, and is refused.
    let closed_port = || format!("https://127.0.0.1:{}", lab::free_port());
    // A metric with labels has no series until the thing that it counts has happened.
    let (mut secret, pair) =
        (stage.cluster_secret("alpha"), Authority::new().client("argocd", &[]));
    let tls = json!({"insecure": true, "certData": base64(pair.cert), "keyData": base64(pair.key)});
    secret["stringData"]["config"] = json!(json!({"tlsClientConfig": tls}).to_string());
    secret["stringData"]["server"] = json!(closed_port());
    stage.create(&secret).ok();
    put_in_force(&stage, "empty", json!({}));
    assert_eq!(warden.post("/validate", b"{".to_vec()).code, 400);
    for name in ["held", "removed"] {
        let source = kubeconfig(json!({"server": closed_port()}), json!({"token": "token"}));
        stage.add_capi(name, json!({}), &source);
        stage.await_reason(&format!("capi-{name}"), "Registered");
    }
    let pause = json!({"metadata": {"annotations": {"clusterwarden.io/paused": "true"}}});
    stage.patch(kind::SECRET, &stage.argocd, "cluster-held", &pause).ok();
    stage.delete_all(kind::CAPI_CLUSTER, &stage.team).ok();

    let names = Regex::new(r"clusterwarden_\w+").unwrap();
    let expressions =
        alerts("alerts.yaml").into_iter().map(|alert| alert["expr"].as_str().unwrap().to_owned());
    let mut queried = BTreeSet::new();
    for query in expressions.chain(dashboard_queries()) {
        assert!(names.is_match(&query), "{query}");
        queried.extend(names.find_iter(&query).map(|name| name.as_str().to_owned()));
    }
    for name in queried {
        until(&format!("{name} is exported"), || {
            warden.metrics().lines().any(|line| line.split(['{', ' ']).next() == Some(&name))
        });
    }

    let (metrics, page) = (warden.metrics(), read("docs/monitoring.md"));
    for family in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE clusterwarden_")) {
        let name = family.split(' ').next().unwrap();
        assert!(page.contains(&format!("| `{name}")), "docs/monitoring.md lacks {name}");
    }
    // Only the capped lists may name a cluster.
    for line in metrics.lines().filter(|line| line.contains("alpha")) {
        let capped = ["_credential_expiry_timestamp_seconds{", "_cluster_connection_failing{"];
        assert!(capped.iter().any(|name| line.contains(name)), "{line}");
    }
}

#[test]
fn promtool_accepts_every_query_of_the_dashboard() {
    let rule = |(index, query): (usize, &String)| json!({"record": format!("panel_{index}"), "expr": query.replace("$__rate_interval", "5m")});
    let rules: Vec<_> = dashboard_queries().iter().enumerate().map(rule).collect();
    let scratch = Scratch::new();
    let file = json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string();
    let promtool = run(Command::new(repository().join("hack/promtool")), "").ok();
    let mut check = Command::new(promtool.trim_end());
    check.args(["check", "rules"]).arg(scratch.write("rules.yaml", file));
    assert!(run(check, "").ok().contains(&format!("{} rules found", rules.len())));
}

#[test]
fn every_alert_has_a_runbook_entry_and_a_test() {
    let files = ["alerts.yaml", "gke-alerts.yaml"];
    let names: BTreeSet<_> = files
        .map(alerts)
        .concat()
        .iter()
        .map(|it| it["alert"].as_str().unwrap().to_owned())
        .collect();
    let page = read("docs/monitoring.md");
    let entries = page.lines().filter_map(|line| line.strip_prefix("### "));
    assert_eq!(entries.map(String::from).collect::<BTreeSet<_>>(), names);
    let tests = files.map(|file| read(&format!("tests/{file}"))).concat();
    for name in names {
        assert!(tests.contains(&format!(r#"alertname="{name}""#)), "{name} is not tested");
    }
}

fn health_of(object: &Value) -> String {
    let (scratch, mut argocd) = (Scratch::new(), tool("argocd"));
    argocd.env("HOME", scratch.path());
    argocd.args(["admin", "settings", "resource-overrides", "health"]);
    argocd.arg(scratch.write("object.yaml", object.to_string()));
    argocd.arg("--argocd-cm-path").arg(repository().join("manifests/examples/argocd-cm.yaml"));
    run(argocd, "").ok()
}

#[test]
fn argo_cd_reads_the_health_of_a_gke_cluster() {
    for (observed, synced, health) in [
        (1, "Applied", "Progressing"),
        (2, "Applied", "Healthy"),
        (2, "Updating", "Progressing"),
        (2, "QuotaExceeded", "Degraded"),
    ] {
        let is_synced = if synced == "Applied" { "True" } else { "False" };
        let condition = |kind, status, reason| json!({"type": kind, "status": status, "reason": reason, "message": "", "observedGeneration": observed});
        let said = health_of(&json!({
            "apiVersion": kind::GKE_CLUSTER.api_version,
            "kind": "GKECluster",
            "metadata": {"name": "shop", "generation": 2},
            "status": {"conditions": [condition("Ready", "True", "Running"), condition("Synced", is_synced, synced)]},
        }));
        assert!(said.contains(&format!("STATUS: {health}\n")), "{synced}: {said}");
    }
}

#[test]
fn argo_cd_reads_the_health_of_a_registration() {
    for (observed, reason, health) in [
        (0, "", "Progressing"),
        (1, "Registered", "Progressing"),
        (2, "Registered", "Healthy"),
        (2, "Observed", "Healthy"),
        (2, "SourceNotReady", "Progressing"),
        (2, "Paused", "Suspended"),
        (2, "PolicyDenied", "Degraded"),
    ] {
        let mut registration = json!({
            "apiVersion": kind::REGISTRATION.api_version,
            "kind": "ClusterRegistration",
            "metadata": {"name": "edge", "generation": 2},
        });
        if observed > 0 {
            let status = if reason == "Registered" { "True" } else { "False" };
            registration["status"] = json!({"conditions": [{
                "type": "Ready", "status": status, "reason": reason, "message": "why",
                "observedGeneration": observed,
            }]});
        }
        let said = health_of(&registration);
        assert!(said.contains(&format!("STATUS: {health}\n")), "{reason}: {said}");
        assert_eq!(said.contains("MESSAGE: why"), observed == 2, "{reason}: {said}");
    }
}

#[test]
fn a_canary_credential_comes_out_nowhere() {
    let stage = Stage::new();
    let warden = stage.serve(copying());
    let (bundle, mut seen) = (ca_bundle(&stage), Vec::new());
    let rescuer = stage.hub.as_user("sam", &["system:masters", "clusterwarden:break-glass"]);
    let exec = json!({"command": "never-run", "args": [CANARY], "env": {"KEY": CANARY}});
    let config = |config: Value| ("config", config.to_string());
    let cases = [
        (("config", format!(r#"{{"bearerToken": "{CANARY}",}}"#)), "config-syntax"),
        (("config", format!("bearerToken: {CANARY}")), "config-syntax"),
        (config(json!({"tlsClientConfig": CANARY})), "config-syntax"),
        (config(json!({"token": CANARY})), "field-misplaced"),
        (config(json!({"bearerToken": format!("Bearer {CANARY}")})), "auth-invalid"),
        (config(json!({"bearerToken": "t", "username": "u", "password": CANARY})), "auth-invalid"),
        (config(json!({"tlsClientConfig": {"keyData": base64(CANARY)}})), "keypair-invalid"),
        (config(json!({"proxyUrl": format!("ftp://u:{CANARY}@proxy.example")})), "proxy-invalid"),
        (config(json!({"execProviderConfig": exec})), "auth-invalid"),
        (("server", format!("https://u:{CANARY}@alpha.example")), "server-invalid"),
    ];
    for (number, ((key, text), rule)) in cases.into_iter().enumerate() {
        let mut secret = stage.cluster_secret(&format!("case{number}"));
        secret["stringData"][key] = json!(text);
        let denial = stage.create(&secret);
        assert!(rule_ids(denial.message()).contains(rule), "{rule}: {}", denial.message());
        let verdict = Wire::open(&warden, &bundle).unwrap().validate(&secret);
        assert!(verdict["auditAnnotations"]["deny"].as_str().unwrap().contains(rule), "{verdict}");
        seen.extend([format!("{denial:?}"), verdict.to_string()]);

        // Stored behind our back, it is audited, and then updated with warnings.
        rescuer.create(&secret).ok();
        let name = format!("cluster-case{number}");
        let note = json!({"metadata": {"annotations": {"note": "edited"}}});
        let warnings = stage.patch(kind::SECRET, &stage.argocd, &name, &note).warnings;
        assert!(rule_ids(&warnings.join("\n")).contains(rule), "{rule}: {warnings:?}");
        seen.extend(warnings);
    }
    (0..10).for_each(|n| {
        drop(stage.await_event(&stage.argocd, &format!("cluster-case{n}"), "Findings"))
    });

    // A client-side apply copies the credential into an annotation, which mutation patches.
    let mut applied = stage.cluster_secret("applied");
    let last = json!({"kubectl.kubernetes.io/last-applied-configuration": applied.to_string()});
    applied["metadata"]["annotations"] = last;
    let patch =
        warden.post("/mutate", wire::review(&applied).into()).ok()["response"]["patch"].take();
    assert!(patch.is_string());
    seen.extend([patch.to_string(), stage.create(&applied).ok()["metadata"].to_string()]);
    let cut_short =
        wire::review(&applied).replace(r#""uid":"1""#, &format!(r#""uid":["{CANARY}"]"#));
    seen.push(format!("{:?}", warden.post("/validate", cut_short.into())));

    let at = |server: &str| json!({"server": server});
    let plugin = json!({"exec": {"command": "never-run", "args": [CANARY]}});
    let sources = [
        (made_up_kubeconfig("good", CANARY), "Registered"),
        (format!("users:\n- user: {{token: {CANARY}\n  name: ["), "SourceInvalid"),
        (kubeconfig(at("https://exec.example"), plugin), "SourceRefused"),
        (kubeconfig(at("http://plain.example"), json!({"token": CANARY})), "PolicyDenied"),
    ];
    for (number, (kubeconfig, reason)) in sources.into_iter().enumerate() {
        stage.add_capi(&format!("source{number}"), json!({}), &kubeconfig);
        stage.await_reason(&format!("capi-source{number}"), reason);
    }
    seen.push(json!(stage.list(kind::REGISTRATION, &stage.team)).to_string());
    seen.push(stage.secret("cluster-source0").unwrap()["metadata"].to_string());
    stage.delete(kind::CAPI_CLUSTER, &stage.team, "source0").ok();
    stage.await_removal("cluster-source0");

    let log = warden.log();
    assert!(log.contains(r#""level":"DEBUG""#) && log.contains(r#""message":"denied""#));
    for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        assert!(
            serde_json::from_str::<Value>(line).is_ok_and(|it| it["level"].is_string()),
            "{line}"
        );
    }
    seen.extend([
        log,
        warden.metrics(),
        json!(stage.list(kind::LEASE, "clusterwarden")).to_string(),
    ]);
    seen.extend(
        [&stage.argocd, &stage.team].map(|it| json!(stage.list(kind::EVENT, it)).to_string()),
    );
    // In base64 it has one of three forms, by where it starts.
    let encoded = [0, 1, 2].map(|skip| base64(&CANARY[skip..skip + 12]));
    for text in seen {
        assert!(!text.contains(CANARY) && !encoded.iter().any(|it| text.contains(it)), "{text}");
    }
}
