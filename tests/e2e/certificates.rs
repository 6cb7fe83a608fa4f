//! Certificates are renewed, lost and replaced, and the API server never notices.

use std::os::unix::fs::symlink;

use lab::{Authority, Hub, Scratch, Warden, kind, secret_text, unique, until};
use serde_json::{Value, json};

use crate::support::stage::{ACCOUNT, Stage, base64, binary};
use crate::support::traffic::Traffic;
use crate::support::wire::{HOST, Wire, ca_bundle, readiness};

const US: &str = "clusterwarden";
const SECRET: &str = "clusterwarden-tls";
const CONFIGURATIONS: [lab::Kind; 2] = [kind::VALIDATING_WEBHOOK, kind::MUTATING_WEBHOOK];

fn stored(stage: &Stage, key: &str) -> String {
    stage.get(kind::SECRET, US, SECRET).map(|secret| secret_text(&secret, key)).unwrap_or_default()
}

fn edit_webhooks(stage: &Stage, edit: impl Fn(&mut Value)) {
    for configuration in CONFIGURATIONS {
        let mut webhooks = stage.get(configuration, "", US).unwrap()["webhooks"].take();
        webhooks.as_array_mut().unwrap().iter_mut().for_each(&edit);
        stage.patch(configuration, "", US, &json!({"webhooks": webhooks})).ok();
    }
}

#[test]
fn leaf_and_ca_rotate_under_continuous_writes() {
    let stage = Stage::on(Hub::fresh());
    let serve = || stage.serve_with(json!({}), &["--cert-lifetime=18s", "--ca-lifetime=36s"]);
    let replicas = [serve(), serve()];
    // The API server keeps its connections, so only a new one shows what a replica presents.
    let all_present = |cert: &str| {
        let wires = replicas.each_ref().map(|it| Wire::trusted(it, &stage));
        wires.iter().all(|wire| wire.presents(cert))
    };
    let await_new = |key: &str| {
        let old = stored(&stage, key);
        until(&format!("both replicas use a new {key}"), || {
            let is_new = stored(&stage, key) != old;
            all_present(&stored(&stage, "tls.crt")) && is_new
        });
        old
    };
    Traffic::during(&stage, |traffic| {
        traffic.reaches(&replicas.each_ref());
        traffic.phase("Leaf rotation", || drop(await_new("tls.crt"))).assert_flawless();
        let roll_over = || {
            let old = await_new("ca.crt");
            until("the old CA is dropped", || {
                all_present(&stored(&stage, "tls.crt")) && !ca_bundle(&stage).contains(&old)
            });
        };
        traffic.phase("CA rotation", roll_over).assert_flawless();
    });
}

#[test]
fn trust_comes_before_readiness_and_heals_without_touching_anything_else() {
    let stage = Stage::on(Hub::fresh());
    let rules = stage.get(kind::CLUSTER_ROLE, "", US).unwrap()["rules"].take();
    let read_only: Value =
        serde_json::from_str(&rules.to_string().replace(r#","patch""#, "")).unwrap();
    stage.patch(kind::CLUSTER_ROLE, "", US, &json!({"rules": read_only})).ok();
    // As AKS does to every webhook.
    let selector =
        json!({"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]});
    edit_webhooks(&stage, |webhook| webhook["namespaceSelector"] = selector.clone());
    let but_for_the_bundle = || {
        CONFIGURATIONS.map(|configuration| {
            let mut webhooks = stage.get(configuration, "", US).unwrap()["webhooks"].take();
            for webhook in webhooks.as_array_mut().unwrap() {
                webhook["clientConfig"]["caBundle"] = Value::Null;
            }
            webhooks
        })
    };
    let declared = but_for_the_bundle();

    let warden = stage.hub.spawn(binary(), &stage.policy(json!({})), &["--cert-lifetime=1d"]);
    until("it fails to publish", || {
        warden.log().contains("cannot issue or load the webhook's certificate")
    });
    until("it says why", || readiness(&warden).ends_with("the certificate is not trusted yet\n"));
    stage.patch(kind::CLUSTER_ROLE, "", US, &json!({"rules": rules})).ok();
    warden.wait_ready();
    let admits = || stage.create(&stage.cluster_secret(&unique("alpha"))).is_ok();
    until("it admits", admits);

    let (first, backup) = (stored(&stage, "ca.crt"), stage.get(kind::SECRET, US, SECRET).unwrap());
    Traffic::during(&stage, |traffic| {
        let lose_the_secret = || {
            stage.delete(kind::SECRET, US, SECRET).ok();
            until("a new certificate is served", || {
                let (ca, cert) = (stored(&stage, "ca.crt"), stored(&stage, "tls.crt"));
                let wire = Wire::trusted(&warden, &stage);
                !ca.is_empty() && ca != first && wire.presents(&cert)
            });
        };
        traffic.phase("Certificate Secret deleted", lose_the_secret).assert_flawless();
        let restore = || {
            let serving = stored(&stage, "ca.crt");
            stage.patch(kind::SECRET, US, SECRET, &json!({"data": backup["data"]})).ok();
            until("a new CA overlaps the one in use", || {
                let (ca, bundle) = (stored(&stage, "ca.crt"), ca_bundle(&stage));
                ca != first && bundle.contains(&ca) && bundle.contains(&serving)
            });
        };
        traffic.phase("Older certificate Secret restored", restore).assert_flawless();
    });

    let second = stored(&stage, "ca.crt");
    edit_webhooks(&stage, |webhook| webhook["clientConfig"]["caBundle"] = Value::Null);
    until("the bundle is back", || ca_bundle(&stage).contains(&second) && admits());
    assert_eq!(but_for_the_bundle(), declared);

    // An uninstall is not undone, and the self-test tells of it.
    until("it enforces", || warden.metric("clusterwarden_enforcing") == Some(1.0));
    stage.delete(kind::VALIDATING_WEBHOOK, "", US).ok();
    until("it does not enforce", || warden.metric("clusterwarden_enforcing") == Some(0.0));
    assert_eq!(warden.metric("clusterwarden_enforcement_expected"), Some(1.0));
    assert_eq!(warden.metric("clusterwarden_reachable"), Some(0.0));
    assert_eq!(stage.get(kind::VALIDATING_WEBHOOK, "", US), None);
    assert_eq!(stage.secret("clusterwarden-self-test"), None);
}

/// A Secret volume, laid out and updated as the kubelet does it.
struct Volume(Scratch);

impl Volume {
    fn new() -> Self {
        let scratch = Scratch::new();
        for name in ["tls.crt", "tls.key"] {
            symlink(format!("..data/{name}"), scratch.path().join(name)).unwrap();
        }
        Self(scratch)
    }

    fn deliver(&self, cert: &str, key: &str) {
        let (folder, root) = (unique("..version"), self.0.path());
        self.0.write(&format!("{folder}/tls.crt"), cert);
        self.0.write(&format!("{folder}/tls.key"), key);
        symlink(folder, root.join("..data_tmp")).unwrap();
        std::fs::rename(root.join("..data_tmp"), root.join("..data")).unwrap();
    }

    fn serve(&self, stage: &Stage) -> Warden {
        let flag = |flag, name| format!("--{flag}={}", self.0.path().join(name).display());
        stage.serve_with(json!({}), &[&flag("tls-cert", "tls.crt"), &flag("tls-key", "tls.key")])
    }
}

#[test]
fn files_reload_through_a_symlink_swap_and_the_last_good_pair_stays() {
    let (stage, authority, volume) = (Stage::on(Hub::fresh()), Authority::new(), Volume::new());
    let [first, second] = [authority.server(&[HOST]), authority.server(&[HOST])];
    edit_webhooks(&stage, |hook| hook["clientConfig"]["caBundle"] = json!(base64(authority.pem())));
    volume.deliver(&first.cert, &first.key);
    let warden = volume.serve(&stage);
    let presents = |cert: &str| Wire::open(&warden, &authority.pem()).unwrap().presents(cert);
    let valid = || warden.metric(r#"clusterwarden_config_valid{file="certificate"}"#);
    let day = |date: &str| format!("{date}T00:00:00Z").parse().unwrap();
    let misnamed = authority.server(&["other.example"]);
    let expired = authority.client_valid("old", &[], day("2020-01-01"), day("2020-02-01"));

    Traffic::during(&stage, |traffic| {
        let swaps = || {
            for (cert, key, reason) in [
                (&*second.cert, &*first.key, "the key does not belong to the certificate"),
                (&second.cert[..100], &second.key, "there is no PEM certificate"),
                (&expired.cert, &expired.key, "the certificate has expired"),
                (&misnamed.cert, &misnamed.key, "the certificate is not for clusterwarden."),
                (&second.cert, "", "missing or empty"),
            ] {
                volume.deliver(cert, key);
                until(reason, || warden.log().contains(reason));
                assert!(presents(&first.cert) && valid() == Some(0.0));
            }
            volume.deliver(&second.cert, &second.key);
            until("the new pair is served", || presents(&second.cert));
        };
        traffic.phase("Certificate files swapped", swaps).assert_flawless();
    });
    assert_eq!(valid(), Some(1.0));
    assert!(!warden.log().contains(first.key.lines().nth(1).unwrap()));
    let requests = stage.hub.requests_by(ACCOUNT);
    assert!(!requests.iter().any(|it| it.name == SECRET || it.resource.contains("webhook")));
}
