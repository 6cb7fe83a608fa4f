//! Trying a definition on an object in a file, and reading the presets.

use serde_json::json;

use crate::support::*;

const POLICY: &str = r#"
spec:
  sources:
    presets: [vcluster]
    custom:
      - name: acme
        group: acme.example.com
        kind: Cluster
        ready: object.status.?phase.orValue("") == "Running"
        kubeconfig: {secret: object.status.secretName, key: '"admin.conf"'}
  registration:
    computed:
      labels: {region: 'object.?spec.?region', zone: object.spec.zone}
      annotations: {seen: 'string(has(object.data) || has(object.stringData))'}
"#;

const SHOP: &str = "apiVersion: acme.example.com/v1
kind: Cluster
metadata: {name: shop, namespace: fleet, labels: {env: prod}}
spec: {region: eu}
status: {phase: Starting, secretName: shop-admin}
";

#[test]
fn check_shows_what_a_definition_makes_of_an_object() {
    let folder = Folder::with(&[("policy.yaml", POLICY), ("shop.yaml", SHOP)]);
    let mut shown =
        folder.check(&["--policy", "policy.yaml", "shop.yaml"]).exits(0).json()["sources"][0]
            .take();
    let notes = shown["notes"].take().to_string();
    assert!(
        notes.contains("it is not ready")
            && notes.contains("computed label zone keeps its last value"),
        "{notes}"
    );
    let expected = json!({
        "file": "shop.yaml", "line": 1, "object": "Cluster shop", "source": "acme",
        "registration": "fleet/acme-shop", "reads": ["fleet/shop-admin:admin.conf"],
        "secrets": ["argocd/cluster-shop"], "name": "shop", "server": null, "project": null, "shard": null, "namespaces": null,
        "labels": {"env": "prod", "region": "eu"}, "annotations": {"seen": "false"}, "notes": null,
    });
    assert_eq!(shown, expected);
    let text = run(folder.command(&["check", "--policy", "policy.yaml", "shop.yaml"]), "").stdout;
    assert!(
        text.contains("reads Secret   fleet/shop-admin:admin.conf") && text.contains("region=eu"),
        "{text}"
    );
    folder.0.write("typo.yaml", POLICY.replace("kind: Cluster", "kind: Clusters"));
    folder
        .check(&["--policy", "typo.yaml", "shop.yaml"])
        .exits(0)
        .says("the definition acme is of kind Clusters");
    assert_eq!(folder.check(&["shop.yaml"]).exits(0).json(), json!({"findings": []}));
}

#[test]
fn an_expression_sees_nothing_of_a_secret_but_its_metadata() {
    let secret = |name: &str, labels| {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": CANARY});
        let metadata = json!({"name": name, "namespace": "teams", "labels": labels, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"config": CANARY}}).to_string()
    };
    let secrets = secret("vc-dev", json!({"app": "vcluster", "vcluster-name": "dev"}))
        + &secret("other", json!({}));
    let greedy = POLICY.replace("{seen:", "{all: '\"%s\".format([object])', seen:");
    let folder = Folder::with(&[("policy.yaml", &greedy), ("secrets.json", &secrets)]);
    let sources =
        folder.check(&["--policy", "policy.yaml", "secrets.json"]).exits(0).json()["sources"]
            .take();
    let [only] = &sources.as_array().unwrap()[..] else { panic!("{sources}") };
    assert_eq!(
        [&only["name"], &only["server"], &only["annotations"]["seen"]],
        ["dev", "https://dev.teams", "false"]
    );
    assert!(only["annotations"]["all"].as_str().unwrap().contains("vc-dev"), "{only}");
}

#[test]
fn a_printed_preset_loads_as_a_custom_definition() {
    let listed = run(program(&["presets"]), "").exits(0).stdout;
    let names = Vec::from_iter(listed.lines().skip(1).filter_map(|line| line.split(' ').next()));
    assert_eq!(names.len(), 12);
    let print = |name: &&str| lab::yaml(&run(program(&["presets", name]), "").exits(0).stdout);
    let sources = json!({"presets": names, "custom": Vec::from_iter(names.iter().map(print))});
    let folder = Folder::with(&[
        ("policy.yaml", &policy(json!({"sources": sources}))),
        ("a.yaml", &cluster("a")),
    ]);
    folder.check(&["--policy", "policy.yaml", "a.yaml"]).passes();
    run(program(&["presets", "kamji"]), "").exits(2).says("kamaji");
}
