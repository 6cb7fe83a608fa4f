//! What format version 1 stored keeps working, is left as it is, and can still be revoked.
//!
//! The objects are written out here, and not made by the product, so that they cannot follow it.

use lab::{ControlPlane, eventually, kind, secret_text};
use serde_json::{Value, json};

use crate::support::desk::Desk;
use crate::support::stage::{
    ACCOUNT, MANAGED_BY, Stage, TYPE_LABEL, accepts, await_refusal, base64, fingerprint, token_of,
    token_secrets,
};

const SYSTEM: &str = "kube-system";
const GRANT: &str = "clusterwarden.io/grant";

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Shared,
    Dedicated,
    Expiring,
}

fn grant_id(holder: &str, access: Access) -> String {
    let kind = [u8::from(access == Access::Dedicated), u8::from(access == Access::Expiring)];
    fingerprint(&[holder.as_bytes(), &kind], 6)
}

/// Makes a grant's objects in a workload cluster, and returns its token.
fn install_grant(cluster: &ControlPlane, id: &str, access: Access) -> String {
    let admin = cluster.admin();
    let object = |kind: lab::Kind, namespace: &str, name: &str, is_own: bool, mut rest: Value| {
        let mut labels = json!({"app.kubernetes.io/managed-by": "clusterwarden"});
        if is_own {
            labels[GRANT] = json!(id);
        }
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
        let head = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata});
        json_patch::merge(&mut rest, &head);
        admin.apply(&rest).ok()
    };
    let is_own = access == Access::Dedicated;
    let name = if is_own { format!("argocd-manager-{id}") } else { "argocd-manager".into() };
    let account = object(kind::SERVICE_ACCOUNT, SYSTEM, &name, is_own, json!({}));
    let everything = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
    let bound_to = |role: &str| {
        json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": SYSTEM}],
        })
    };
    if is_own {
        object(kind::CLUSTER_ROLE, "", &name, true, json!({"rules": [everything]}));
        object(kind::ROLE_BINDING, "default", &name, true, bound_to(&name));
    } else {
        let (role, binding) = ("argocd-manager-role", "argocd-manager-role-binding");
        let rules = json!([everything, {"nonResourceURLs": ["*"], "verbs": ["*"]}]);
        object(kind::CLUSTER_ROLE, "", role, false, json!({"rules": rules}));
        object(kind::CLUSTER_ROLE_BINDING, "", binding, false, bound_to(role));
    }

    let secret = format!("argocd-manager-token-{id}");
    if access == Access::Expiring {
        object(kind::SECRET, SYSTEM, &secret, true, json!({}));
        let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": secret});
        let request = json!({"spec": {"expirationSeconds": 7200, "boundObjectRef": bound}});
        let path = format!("{}/token", kind::SERVICE_ACCOUNT.path(SYSTEM, &name));
        let issued = admin.request("POST", &path, Some(&request)).ok();
        return issued["status"]["token"].as_str().unwrap().to_owned();
    }
    let annotations = json!({
        "kubernetes.io/service-account.name": name,
        "kubernetes.io/service-account.uid": account["metadata"]["uid"],
    });
    let lasting = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": annotations}});
    object(kind::SECRET, SYSTEM, &secret, true, lasting);
    eventually("the token is filled in", || {
        let filled = admin.get(kind::SECRET, SYSTEM, &secret)?;
        filled["data"].get("token").map(|_| secret_text(&filled, "token"))
    })
}

/// Stores a cluster Secret while no webhook runs.
fn store(stage: &Stage, name: &str, server: &str, config: Value, more: Value) -> Value {
    let mut secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": format!("cluster-{name}"), "namespace": stage.argocd, "labels": {TYPE_LABEL: "cluster"}},
        "stringData": {"name": name, "server": server, "config": config.to_string()},
    });
    json_patch::merge(&mut secret, &more);
    stage.hub.as_user("old", &["system:masters", "clusterwarden:break-glass"]).apply(&secret).ok()
}

fn bearer(cluster: &ControlPlane, token: &str) -> Value {
    json!({"bearerToken": token, "tlsClientConfig": {"caData": base64(cluster.ca_pem()), "insecure": false}})
}

/// A registration of a kubeconfig Secret, with its grant and its cluster Secret.
fn store_registration(stage: &Stage, cluster: &ControlPlane, name: &str, access: Access) -> Value {
    // The query lets one cluster be registered several times.
    let server = format!("{}?{name}", cluster.url());
    let kubeconfig = cluster.kubeconfig_text().replace(&cluster.url(), &server);
    stage.put_secret(name, json!({"config": kubeconfig}));
    let mut spec = match access {
        Access::Shared => json!({}),
        Access::Dedicated => json!({"namespaces": ["default"]}),
        Access::Expiring => json!({"tokenTTL": "2h"}),
    };
    spec["source"] = json!({"secret": {"name": name}});
    let registration = stage.create(&stage.registration(name, spec)).ok();

    let team = &stage.team;
    let hub = stage.get(kind::NAMESPACE, "", SYSTEM).unwrap()["metadata"]["uid"].take();
    let id = grant_id(&format!("{}/{team}/{name}", hub.as_str().unwrap()), access);
    let config = bearer(cluster, &install_grant(cluster, &id, access));
    let (namespaces, owned, dedicated) = match access {
        Access::Dedicated => (json!("default"), r#""namespaces","#, r#""dedicated":true,"#),
        _ => (Value::Null, "", ""),
    };
    let uid = store(stage, name, &server, config.clone(), json!({}))["metadata"]["uid"].take();
    let source = stage.get(kind::SECRET, team, name).unwrap();
    let [source_created, created] =
        [&source, &registration].map(|object| &object["metadata"]["creationTimestamp"]);
    let record = [
        format!(
            r#"{{"source":{{"group":"","kind":"Secret","namespace":"{team}","name":"{name}"}}"#
        ),
        format!(r#""reclaim":"Delete","uid":{uid},"sourceCreated":{source_created}"#),
        format!(r#""registrationCreated":{created}"#),
        format!(r#""owns":{{"data":["config","name",{owned}"server"]}},"name":"{name}""#),
        format!(r#""grant":{{"id":"{id}",{dedicated}"madeWith":["{name}","config"]}}}}"#),
    ];
    let annotations = json!({
        MANAGED_BY: "clusterwarden",
        "clusterwarden.io/registration": format!("{team}/{name}"),
        "clusterwarden.io/record": record.join(","),
    });
    let more =
        json!({"metadata": {"annotations": annotations}, "stringData": {"namespaces": namespaces}});
    store(stage, name, &server, config, more)
}

#[test]
fn generated_secrets_and_their_grants_are_left_as_they_are_and_can_be_revoked() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let kinds =
        [("shared", Access::Shared), ("scoped", Access::Dedicated), ("brief", Access::Expiring)];
    let secrets = kinds.map(|(name, access)| store_registration(&stage, &cluster, name, access));
    let grants = token_secrets(&cluster);
    let earlier = stage.hub.requests_by(ACCOUNT).len();

    let _warden = stage.serve(json!({}));
    for ((name, _), before) in kinds.iter().zip(&secrets) {
        let message = stage.await_reason(name, "Registered");
        assert!(!message.contains("could not"), "{message}");
        assert_eq!(stage.secret(&format!("cluster-{name}")).as_ref(), Some(before));
        assert!(accepts(&cluster, &token_of(before)));
    }
    assert_eq!(token_secrets(&cluster), grants);
    let mut requests = stage.hub.requests_by(ACCOUNT).into_iter().skip(earlier);
    let write =
        requests.find(|request| request.verb == "update" && request.namespace == stage.argocd);
    assert_eq!(write, None);

    for (name, _) in kinds {
        stage.delete(kind::REGISTRATION, &stage.team, name).ok();
    }
    for ((name, _), before) in kinds.iter().zip(&secrets) {
        stage.await_removal(&format!("cluster-{name}"));
        await_refusal(&cluster, &token_of(before));
    }
    assert_eq!(token_secrets(&cluster), [""; 0]);
    let accounts = json!(cluster.admin().list(kind::SERVICE_ACCOUNT, SYSTEM)).to_string();
    assert!(!accounts.contains("argocd-manager-"), "the scoped account stays");
}

#[test]
fn a_cluster_that_was_added_is_unchanged_by_add_and_revoked_by_rm() {
    let (stage, edge) = (Stage::new(), ControlPlane::start());
    let token = install_grant(&edge, "0123456789ab", Access::Shared);
    let annotations =
        json!({GRANT: r#"{"id":"0123456789ab","context":"edge"}"#, MANAGED_BY: "old"});
    let more = json!({"metadata": {"annotations": annotations}});
    let before = store(&stage, "edge", &edge.url(), bearer(&edge, &token), more);
    let _warden = stage.serve(json!({}));
    let desk = Desk::new(&stage, &edge);

    assert!(desk.run("add edge").ok().contains("unchanged"));
    assert_eq!(stage.secret("cluster-edge"), Some(before));
    desk.run("rm edge --yes").ok();
    assert_eq!(token_secrets(&edge), [""; 0]);
    await_refusal(&edge, &token);
}
