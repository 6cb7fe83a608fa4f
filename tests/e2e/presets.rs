//! Each preset registers an object of its kind, with only the rights that the chart gives it.

use lab::{Hub, Kind, kind, secret_text};
use serde_json::{Value, json};

use crate::support::removals::await_settled;
use crate::support::stage::{Stage, base64, binary, kubeconfig};

fn cases(stage: &Stage) -> Vec<Value> {
    let cases: Vec<Value> =
        serde_saphyr::from_str(include_str!("../fixtures/presets.yaml")).unwrap();
    let ca = stage.hub.ca_pem();
    let fill = |case: Value| {
        let server = format!(
            "https://{}.example:6443",
            case["object"]["metadata"]["name"].as_str().unwrap()
        );
        let cluster = json!({"server": server, "certificate-authority-data": base64(&ca)});
        let values = [
            ("KUBECONFIG", kubeconfig(cluster, json!({"token": "t"}))),
            ("CA", ca.clone()),
            ("CA_BASE64", base64(&ca)),
        ];
        let text = values.iter().fold(case.to_string(), |text, (word, value)| {
            text.replace(&json!(word).to_string(), &json!(value).to_string())
        });
        serde_json::from_str(&text).unwrap()
    };
    cases.into_iter().map(fill).collect()
}

fn kind_of(case: &Value) -> Kind {
    let text = |value: &Value| &*value.as_str().unwrap().to_owned().leak();
    let object = &case["object"];
    let namespaced = object["metadata"]["namespace"].is_string();
    Kind {
        api_version: text(&object["apiVersion"]),
        kind: text(&object["kind"]),
        plural: text(&case["plural"]),
        namespaced,
    }
}

fn install(stage: &Stage, case: &Value) {
    let Some(file) = case["crd"].as_str().and_then(lab::upstream_crd) else {
        return lab::install_schemaless(stage, kind_of(case));
    };
    let mut crd = lab::yaml(&std::fs::read_to_string(file).unwrap());
    // Its project's conversion webhook is not running.
    crd["spec"]["conversion"] = json!({"strategy": "None"});
    stage.apply(&json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": {"name": crd["metadata"]["name"]}, "spec": crd["spec"]})).ok();
    lab::await_served(stage, kind_of(case));
}

#[test]
fn every_preset_registers_and_removes_its_kind() {
    let stage = Stage::on(Hub::fresh_with(&[]));
    let cases = cases(&stage);
    let presets = Vec::from_iter(cases.iter().map(|case| case["preset"].as_str().unwrap()));
    let mut command = std::process::Command::new(binary());
    command.arg("presets");
    let listed = lab::run(command, "").ok();
    assert!(
        listed.lines().skip(1).all(|line| presets.contains(&line.split(' ').next().unwrap())),
        "{listed}"
    );
    let policy = json!({
        "sources": {"presets": presets},
        "registration": {
            "credentials": "Copy",
            "cloud": {"servers": ["https://*.amazonaws.com", "https://*.gke.goog", "https://192.0.2.1"]},
            "removal": {"budget": {"percent": 100}},
        },
    });
    stage.hub.grant(&json!({"policy": policy}));
    for case in cases.iter().filter(|case| kind_of(case) != kind::SECRET) {
        install(&stage, case);
    }
    for case in &cases {
        let namespace = case["namespace"].as_str().unwrap_or("fleet");
        stage.create_namespace(namespace).ok();
        for (name, data) in case["secrets"].as_object().into_iter().flatten() {
            let metadata = json!({"name": name, "namespace": namespace});
            stage.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).ok();
        }
        stage.apply(&case["object"]).ok();
    }

    let _warden = stage.serve(policy);
    for case in &cases {
        let [name, server, config] =
            ["name", "server", "config"].map(|key| case["expect"][key].as_str().unwrap());
        let registration = format!(
            "{}-{}",
            case["preset"].as_str().unwrap(),
            case["object"]["metadata"]["name"].as_str().unwrap()
        );
        stage.await_reason_in(
            case["namespace"].as_str().unwrap_or("fleet"),
            &registration,
            "Registered",
        );
        let secret = await_settled(&stage, name);
        assert_eq!([secret_text(&secret, "name"), secret_text(&secret, "server")], [name, server]);
        assert!(secret_text(&secret, "config").contains(config), "{name}");
    }
    for case in &cases {
        stage
            .delete(kind_of(case), "fleet", case["object"]["metadata"]["name"].as_str().unwrap())
            .ok();
    }
    for case in &cases {
        stage.await_removal(&format!("cluster-{}", case["expect"]["name"].as_str().unwrap()));
    }
}
