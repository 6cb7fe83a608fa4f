//! One set of fixtures through `check`, the API server and the reconciler: all must name the
//! same rules.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use lab::{Scratch, eventually, kind, secret_text, unique};
use serde_json::{Value, json};

use crate::fixtures::{self, Fixture};
use crate::support::stage::{Stage, TYPE_LABEL, binary, condition, kubeconfig, rule_ids};

type Rules = BTreeSet<String>;

/// A fixture, moved to namespaces of its own.
struct Case {
    fixture: Fixture,
    argocd: String,
    neighbours: Vec<Value>,
    secret: Value,
}

#[test]
fn every_entrance_names_the_same_rules() {
    let stage = Stage::new();
    let mut by_policy: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for fixture in fixtures::all() {
        let case = Case::new(fixture, &stage);
        // Only `check` sees a Secret without the label, or a placeholder in a file.
        if case.secret["metadata"]["labels"][TYPE_LABEL] == "cluster"
            && case.fixture.rule != "not-checked"
        {
            by_policy.entry(case.fixture.policy.clone()).or_default().push(case);
        }
    }
    let mut generated = Rules::new();
    for (policy, cases) in by_policy {
        let mut spec = policy.map_or(json!({}), |file| {
            lab::yaml(&std::fs::read_to_string(file).unwrap())["spec"].clone()
        });
        let instance = spec["instances"].get(0).cloned().unwrap_or(json!({}));
        let instances = cases.iter().map(|case| {
            let mut instance = instance.clone();
            instance["namespace"] = json!(case.argocd);
            instance
        });
        spec["instances"] = instances.collect();
        let _warden = stage.serve(spec.clone());
        for case in &cases {
            let name = &case.fixture.name;
            let offline = case.check(&stage.policy(spec.clone()));
            let expected: Rules =
                case.fixture.expected.iter().map(|found| found.rule.clone()).collect();
            assert_eq!(
                offline.0.union(&offline.1).cloned().collect::<Rules>(),
                expected,
                "check on {name}"
            );
            assert_eq!(case.admit(&stage), offline, "the API server on {name}");
            if let Some(rules) = case.reconcile(&stage) {
                let reported = if offline.0.is_empty() { offline.1 } else { offline.0 };
                assert_eq!(rules, reported, "the reconciler on {name}");
                generated.extend(rules);
            }
        }
        stage.delete_all(kind::REGISTRATION, &stage.team).ok();
        stage.hub.forget_leader();
    }
    for rule in [
        "server-plaintext",
        "duplicate-server",
        "name-reserved",
        "ca-invalid",
        "keypair-invalid",
        "tls-insecure",
        "label-required",
    ] {
        assert!(
            generated.contains(rule),
            "no fixture took {rule} through the reconciler: {generated:?}"
        );
    }
}

impl Case {
    fn new(fixture: Fixture, stage: &Stage) -> Self {
        let argocd = unique("argocd");
        stage.create_namespace(&argocd).ok();
        // Only a hub knows which projects exist, so the one that fixtures name has to.
        stage
            .create(&json!({
                "apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject",
                "metadata": {"name": "default", "namespace": argocd}, "spec": {},
            }))
            .ok();
        let moved = |secret| {
            let mut secret = serde_json::to_value(secret).unwrap();
            if secret["metadata"]["namespace"] == "argocd" {
                secret["metadata"]["namespace"] = json!(argocd);
            }
            secret
        };
        let (neighbours, secret) =
            (fixture.neighbours.iter().map(moved).collect(), moved(&fixture.secret));
        Self { fixture, argocd, neighbours, secret }
    }

    /// The rules that deny, and those that warn.
    fn check(&self, policy: &str) -> (Rules, Rules) {
        let scratch = Scratch::new();
        let mut command = Command::new(binary());
        command
            .args(["check", "-", "-o", "json", "--policy"])
            .arg(scratch.write("policy.yaml", policy));
        let items: Vec<_> = self.neighbours.iter().chain([&self.secret]).collect();
        let output = lab::run(
            command,
            &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        );
        let report: Value = serde_json::from_str(&output.stdout).unwrap();
        let id = format!("{}/{}", self.argocd, self.secret["metadata"]["name"].as_str().unwrap());
        let rules = |action| {
            let findings = report["findings"].as_array().unwrap().iter();
            let ours = findings.filter(|found| found["secret"] == id && found["action"] == action);
            ours.map(|found| found["rule"].as_str().unwrap().to_owned()).collect()
        };
        (rules("deny"), rules("warn"))
    }

    fn admit(&self, stage: &Stage) -> (Rules, Rules) {
        let requester = stage.hub.as_user("terraform", &["system:masters"]);
        for neighbour in
            self.neighbours.iter().filter(|secret| secret["metadata"]["namespace"] == self.argocd)
        {
            requester.create(neighbour).ok();
        }
        let reply = requester.create(&self.secret);
        if reply.is_ok() {
            stage
                .delete(
                    kind::SECRET,
                    &self.argocd,
                    self.secret["metadata"]["name"].as_str().unwrap(),
                )
                .ok();
        }
        let denials = if reply.is_ok() { Rules::new() } else { rule_ids(reply.message()) };
        (denials, rule_ids(&reply.warnings.join("\n")))
    }

    /// `None` where no source and registration could ask for this Secret.
    fn reconcile(&self, stage: &Stage) -> Option<Rules> {
        let data = self.secret["data"].as_object()?;
        let text = |key: &str| data.get(key).map(|_| secret_text(&self.secret, key));
        let config: Value = serde_json::from_str(&text("config")?).ok()?;
        let (server, name, tls) = (text("server")?, text("name")?, &config["tlsClientConfig"]);
        let known = |object: &Value, keys: &[&str]| {
            object.as_object().is_none_or(|o| o.keys().all(|key| keys.contains(&&**key)))
        };
        // The last is not reported for a generated Secret, which follows its source.
        let unreadable =
            ["config-syntax", "config-ambiguous", "name-invalid", "credential-short-lived"];
        let expressible = known(&self.secret["data"], &["name", "server", "config"])
            && known(&config, &["bearerToken", "proxyUrl", "tlsClientConfig"])
            && known(tls, &["insecure", "caData", "certData", "keyData"])
            && self.secret["metadata"]["annotations"].is_null()
            && !self.fixture.expected.iter().any(|found| unreadable.contains(&&*found.rule))
            && (config["bearerToken"]
                .as_str()
                .is_some_and(|token| !token.is_empty() && token.trim() == token)
                || tls["certData"].is_string())
            && !name.is_empty()
            && !server.is_empty()
            && server.trim() == server;
        if !expressible {
            return None;
        }
        let cluster = json!({
            "server": server,
            "proxy-url": config["proxyUrl"],
            "certificate-authority-data": tls["caData"],
            "insecure-skip-tls-verify": tls["insecure"],
        });
        let user = json!({"token": config["bearerToken"], "client-certificate-data": tls["certData"], "client-key-data": tls["keyData"]});
        let registration = unique("fixture");
        stage.put_secret(&registration, json!({"value": kubeconfig(cluster, user)}));
        let mut labels = self.secret["metadata"]["labels"].clone();
        labels.as_object_mut().unwrap().remove(TYPE_LABEL);
        let spec = json!({
            "source": {"secret": {"name": registration}},
            "credentials": "Copy",
            "instances": [self.argocd],
            "name": name,
            "labels": labels,
        });
        stage.create(&stage.registration(&registration, spec)).ok();
        let ready = eventually("the registration has a status", || {
            condition(&stage.get(kind::REGISTRATION, &stage.team, &registration)?, "Ready").cloned()
        });
        Some(rule_ids(ready["message"].as_str().unwrap()))
    }
}
