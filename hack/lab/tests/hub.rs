//! A hub has the shipped installation, real identities and a real audit log.

use lab::{Hub, kind, yaml};

const ACCOUNT: &str = "system:serviceaccount:clusterwarden:clusterwarden";

#[test]
fn a_hub_is_installed_restartable_and_reset() {
    let hub = Hub::shared();
    let secret = yaml(
        "{apiVersion: v1, kind: Secret, metadata: {namespace: default, name: a,
          labels: {argocd.argoproj.io/secret-type: cluster}}}",
    );

    // No replica is running, so only the break-glass group can write. Anyone can delete.
    let refused = hub.admin().create(&secret);
    assert!(refused.message().contains("No ready replica"), "{refused:?}");
    hub.as_user("sam", &["system:masters", "clusterwarden:break-glass"]).create(&secret).ok();
    hub.admin().delete(kind::SECRET, "default", "a").ok();

    let account = hub.as_service_account("clusterwarden", "clusterwarden");
    assert_eq!(account.delete(kind::NAMESPACE, "", "default").code, 403);
    lab::until("the refusal is audited", || {
        hub.requests_by(ACCOUNT).iter().any(|it| it.verb == "delete" && it.code == 403)
    });

    let cluster = yaml(
        "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster,
          metadata: {namespace: default, name: a, finalizers: [example.com/hold]},
          spec: {paused: false}, status: {phase: Provisioned}}",
    );
    assert_eq!(hub.admin().apply(&cluster).ok()["status"]["phase"], "Provisioned");

    hub.stop_apiserver();
    assert_eq!(hub.admin().request("GET", "/readyz", None).code, 0);
    hub.start_apiserver();
    assert_eq!(hub.admin().list(kind::CAPI_CLUSTER, "").len(), 1);

    let url = hub.url();
    drop(hub);
    let hub = Hub::shared();
    assert_eq!(hub.url(), url);
    assert!(hub.admin().list(kind::CAPI_CLUSTER, "").is_empty());
}
