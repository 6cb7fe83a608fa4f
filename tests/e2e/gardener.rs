//! Gardener, whose Shoots come from an aggregated API and have no stored kubeconfig.

use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lab::{Authority, Call, ControlPlane, Gateway, Hub, Kind, Reply, kind, until};
use serde_json::{Value, json};

use crate::support::guardrails::await_metric;
use crate::support::kinds::{object, state_series};
use crate::support::registrations::{assert_says, edit};
use crate::support::removals::{assert_intact, await_hold, await_settled, remove_a_control};
use crate::support::stage::{Stage, accepts, await_refusal, base64, token_of, token_secret_of};

const SHOOT: Kind = Kind {
    api_version: "core.gardener.cloud/v1beta1",
    kind: "Shoot",
    plural: "shoots",
    namespaced: true,
};

/// A stand-in for Gardener's API server, behind the hub's real aggregator.
struct Garden {
    gateway: Gateway,
    shoot: Arc<Mutex<Option<Value>>>,
    /// Unless it is 0, every request for Shoots gets this status.
    outage: Arc<AtomicU16>,
}

impl Garden {
    fn start(stage: &Stage, shoot: Value, kubeconfig: String) -> Self {
        let (shoot, outage) = (Arc::new(Mutex::new(Some(shoot))), Arc::new(AtomicU16::new(0)));
        let (stored, failure) = (shoot.clone(), outage.clone());
        let gateway = Gateway::start(&Authority::new().server(&["localhost"]), move |call| {
            let shoot = stored.lock().unwrap().clone();
            answer(call, shoot, failure.load(SeqCst), &kubeconfig)
        });
        let service = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
        stage.create(&object(stage, kind::SERVICE, "garden", service)).ok();
        let spec = json!({
            "group": "core.gardener.cloud",
            "version": "v1beta1",
            "service": {"namespace": stage.team, "name": "garden", "port": gateway.port()},
            "insecureSkipTLSVerify": true,
            "groupPriorityMinimum": 1000,
            "versionPriority": 10,
        });
        let metadata = json!({"name": "v1beta1.core.gardener.cloud"});
        stage.create(&json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec})).ok();
        lab::await_served(stage, SHOOT);
        Self { gateway, shoot, outage }
    }

    fn credentials_issued(&self) -> usize {
        self.gateway.calls().iter().filter(|call| call.method == "POST").count()
    }
}

fn answer(call: &Call, shoot: Option<Value>, outage: u16, kubeconfig: &str) -> Reply {
    let ok = |body: Value| Reply { code: 200, body, warnings: Vec::new() };
    let (path, query) = call.path.split_once('?').unwrap_or((&call.path, ""));
    match (path.rsplit('/').next().unwrap(), shoot) {
        ("v1beta1", _) => {
            let shoots = json!({"name": "shoots", "singularName": "shoot", "kind": "Shoot", "namespaced": true, "verbs": ["get", "list", "watch"]});
            ok(
                json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": SHOOT.api_version, "resources": [shoots]}),
            )
        }
        _ if outage != 0 => call.refuse(outage),
        // Each watch ends as expired, which has the client list again.
        ("shoots", _) if query.contains("watch=true") => {
            std::thread::sleep(Duration::from_millis(200));
            ok(json!({"type": "ERROR", "object": call.refuse(410).body}))
        }
        ("shoots", shoot) => ok(
            json!({"apiVersion": SHOOT.api_version, "kind": "ShootList", "metadata": {"resourceVersion": "1"}, "items": Vec::from_iter(shoot)}),
        ),
        ("shop", Some(shoot)) => ok(shoot),
        ("adminkubeconfig", Some(_)) => {
            assert_eq!(call.body.as_ref().unwrap()["kind"], "AdminKubeconfigRequest");
            ok(json!({"status": {"kubeconfig": base64(kubeconfig)}}))
        }
        _ => call.refuse(404),
    }
}

#[test]
fn a_credential_is_requested_only_to_mint_and_an_outage_removes_nothing() {
    let (stage, cluster) = (Stage::on(Hub::fresh()), ControlPlane::start());
    let policy =
        json!({"sources": {"gardener": {"namespaces": [stage.team]}}, "probe": {"interval": "1s"}});
    stage.hub.grant(&json!({"policy": policy}));
    let ca = json!({"data": {"ca.crt": cluster.ca_pem()}});
    stage.create(&object(&stage, kind::CONFIG_MAP, "shop.ca-cluster", ca)).ok();
    let shoot = json!({
        "metadata": {"uid": "0a1b", "creationTimestamp": "2099-01-01T00:00:00Z"},
        "status": {
            "conditions": [{"type": "APIServerAvailable", "status": "True"}],
            "advertisedAddresses": [{"name": "internal", "url": "https://127.0.0.1:1"}, {"name": "external", "url": cluster.url()}],
        },
    });
    let garden =
        Garden::start(&stage, object(&stage, SHOOT, "shop", shoot), cluster.kubeconfig_text());
    let warden = stage.serve(policy);
    let first = token_of(&await_settled(&stage, "shop"));
    assert!(accepts(&cluster, &first));
    // A write that came before the webhook was up has cost a token too.
    let issued = garden.credentials_issued();
    let reconciles = || {
        warden.metric(r#"clusterwarden_reconciles_total{reason="Registered"}"#).unwrap_or_default()
    };
    until("it has been checked several times", || reconciles() >= 5.0);
    assert_eq!(garden.credentials_issued(), issued);

    cluster.admin().delete(kind::SECRET, "kube-system", &token_secret_of(&first)).ok();
    let second = token_of(&stage.await_secret("cluster-shop", |it| token_of(it) != first));
    assert_eq!(garden.credentials_issued(), issued + 1);
    edit(&stage, "gardener-shop", json!({"credentials": "Copy"}));
    assert_says(&stage, "gardener-shop", "NoCredential", "stores no credential to copy");
    edit(&stage, "gardener-shop", json!({"credentials": null}));
    stage.await_reason("gardener-shop", "Registered");

    let secret = await_settled(&stage, "shop");
    assert!(warden.terminate().success());
    garden.outage.store(503, SeqCst);
    let warden = stage.serve(json!({
        "sources": {"gardener": {"namespaces": [stage.team]}},
        // The control's server is made up, so it must not be dialled. A Shoot is minted for all the same.
        "registration": {"credentials": "Copy"},
    }));
    await_metric(&warden, &state_series(SHOOT, "Unreadable"), 1.0);
    remove_a_control(&stage);
    garden.outage.store(404, SeqCst);
    await_hold(&stage, "shop", "CrdGone");
    assert_intact(&stage, &[secret]);

    garden.outage.store(0, SeqCst);
    await_settled(&stage, "shop");
    garden.shoot.lock().unwrap().take();
    stage.await_removal("cluster-shop");
    await_refusal(&cluster, &second);
}
