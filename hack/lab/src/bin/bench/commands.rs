//! The command line, on large inputs.

use std::process::Command;
use std::time::Instant;

use lab::{Scratch, Silent};
use serde_json::{Value, json};

use crate::fleet::{self, Fleet, in_parallel};
use crate::table::Table;
use crate::{Size, inputs};

const LISTED: usize = 200;

pub fn check(size: Size, table: &mut Table) {
    let (scratch, samples) = (Scratch::new(), inputs::configs());
    let secrets = (0..size.large).map(|n| {
        let name = format!("c{n:05}");
        let server = format!("https://{name}.clusters.invalid:6443");
        fleet::cluster_secret(fleet::ARGOCD, &name, &server, &samples[n % samples.len()].1)
    });
    let secrets: Vec<_> = secrets.collect();
    let yaml = |value: &Value| serde_saphyr::to_string(value).expect("JSON is YAML");
    let stream = secrets.iter().map(yaml).collect::<Vec<_>>().join("---\n");
    let list = yaml(&json!({"apiVersion": "v1", "kind": "List", "items": secrets}));
    for (form, text) in [("documents", stream), ("one List", list)] {
        let mut command = Command::new(fleet::binary());
        command.arg("check").arg(scratch.write("input.yaml", text));
        let started = Instant::now();
        let output = lab::run(command, "").ok();
        let work = format!("`check` of {} Secrets in YAML, as {form}", size.large);
        table.at_most(&work, started.elapsed().as_secs_f64(), 2.0, " s");
        assert!(output.contains(&size.large.to_string()), "not all were checked: {output}");
    }
}

pub fn list(fleet: &Fleet, table: &mut Table) {
    const NAMESPACE: &str = "listed";
    let (hub, silent) = (&fleet.hub, Silent::start());
    hub.admin().create_namespace(NAMESPACE).ok();
    let token = hub.admin().kubectl(&["-n=clusterwarden", "create", "token", "clusterwarden"], "");
    let config = json!({
        "bearerToken": token.ok().trim(),
        "tlsClientConfig": {"caData": inputs::base64(hub.ca_pem())},
    });
    let break_glass = fleet.break_glass();
    in_parallel(0..LISTED, |n| {
        let server = if n % 2 == 0 { hub.url() } else { silent.url() };
        break_glass
            .create(&fleet::cluster_secret(NAMESPACE, &format!("l{n}"), &server, &config))
            .ok();
    });
    let mut command = Command::new(fleet::binary());
    command.args(["list", "-n", NAMESPACE, "--kubeconfig"]).arg(hub.admin().kubeconfig());
    let started = Instant::now();
    let output = lab::run(command, "").ok();
    let work = format!("`list` of {LISTED} clusters, half of them silent");
    table.at_most(&work, started.elapsed().as_secs_f64(), 10.0, " s");
    assert_eq!(output.matches(" Connected ").count(), LISTED / 2, "{output}");
}
