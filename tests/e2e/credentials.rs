//! Argo CD gets the access that was asked for, no more, and keeps it.

use std::net::TcpListener;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use lab::{ControlPlane, eventually, kind, unique, until};
use serde_json::{Value, json};

use crate::support::registrations::{assert_says, edit, register};
use crate::support::stage::{
    ACCOUNT, Stage, accepts, base64, condition, config_of, copying, kubeconfig, made_up_kubeconfig,
    token_of, token_secret_of, token_secrets,
};

const SYSTEM: &str = "kube-system";
const RBAC: &str = "rbac.authorization.k8s.io";

fn checking_often() -> Value {
    json!({"probe": {"interval": "1s"}})
}

fn with_token(cluster: &ControlPlane, token: &str) -> String {
    let entry =
        json!({"server": cluster.url(), "certificate-authority-data": base64(cluster.ca_pem())});
    kubeconfig(entry, json!({"token": token}))
}

fn grant_of(secret: &Value) -> String {
    let record = secret["metadata"]["annotations"]["clusterwarden.io/record"].as_str().unwrap();
    serde_json::from_str::<Value>(record).unwrap()["grant"]["id"].as_str().unwrap().to_owned()
}

fn may_list(cluster: &ControlPlane, token: &str, kind: lab::Kind, namespace: &str) -> bool {
    cluster.with_token(token).request("GET", &kind.collection(namespace), None).is_ok()
}

fn binding(kind: lab::Kind, namespace: &str, name: &str, role: &str, account: &str) -> Value {
    json!({
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"name": name, "namespace": namespace},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": SYSTEM}],
    })
}

#[test]
fn the_shared_account_is_repaired_and_never_narrowed() {
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    let admin = cluster.admin();
    let their_rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "argocd-manager", "namespace": SYSTEM}});
    let role = json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": "argocd-manager-role"}, "rules": [their_rule]});
    let bound =
        binding(kind::CLUSTER_ROLE_BINDING, "", "argocd-manager-role-binding", "view", "other");
    let [account, _, bound] = [account, role, bound].map(|object| admin.create(&object).ok());
    let _warden = stage.serve(checking_often());
    register(&stage, "edge", &cluster.kubeconfig_text(), json!({}));
    stage.await_reason("edge", "Registered");
    let first = stage.secret("cluster-edge").unwrap();
    let status = stage.get(kind::REGISTRATION, &stage.team, "edge").unwrap();
    assert_eq!(status["status"]["credentialExpiry"], json!(null));
    let role = || admin.get(kind::CLUSTER_ROLE, "", "argocd-manager-role");
    assert_eq!(role().unwrap()["rules"][0], their_rule);
    assert_eq!(admin.get(kind::SERVICE_ACCOUNT, SYSTEM, "argocd-manager"), Some(account));

    admin.delete(kind::SECRET, SYSTEM, &token_secret_of(&token_of(&first))).ok();
    let second = token_of(&stage.await_secret("cluster-edge", |s| s["data"] != first["data"]));
    until("only the new token works", || {
        may_list(&cluster, &second, kind::SECRET, "") && !accepts(&cluster, &token_of(&first))
    });

    admin.delete(kind::CLUSTER_ROLE, "", "argocd-manager-role").ok();
    admin.delete(kind::SERVICE_ACCOUNT, SYSTEM, "argocd-manager").ok();
    until("the account is back", || {
        let token = token_of(&stage.secret("cluster-edge").unwrap());
        token != second && may_list(&cluster, &token, kind::SECRET, "")
    });

    // Scoping this registration leaves the account to whoever else uses it.
    let wide = role();
    edit(&stage, "edge", json!({"namespaces": ["default"]}));
    stage.await_reason("edge", "Registered");
    let scoped = token_of(&stage.secret("cluster-edge").unwrap());
    until("it is bound", || may_list(&cluster, &scoped, kind::SECRET, "default"));
    assert!(!may_list(&cluster, &scoped, kind::SECRET, SYSTEM));
    assert_eq!(role(), wide);
    assert!(admin.get(kind::SERVICE_ACCOUNT, SYSTEM, "argocd-manager").is_some());
    assert_eq!(
        admin.get(kind::CLUSTER_ROLE_BINDING, "", "argocd-manager-role-binding"),
        Some(bound)
    );
    until("only the scoped token is left", || {
        token_secrets(&cluster) == [token_secret_of(&scoped)]
    });
}

#[test]
fn a_connected_cluster_is_only_probed_until_a_probe_finds_its_access_gone() {
    const PROBES: usize = 4;
    let (stage, cluster) = (Stage::new(), ControlPlane::start());
    // Sixty intervals outlast each wait, so no repair here comes from the periodic check.
    let warden = stage.serve(json!({"probe": {"enabled": true, "interval": "3s"}}));
    register(&stage, "edge", &cluster.kubeconfig_text(), json!({}));
    eventually("the cluster is connected", || {
        let found = stage.get(kind::REGISTRATION, &stage.team, "edge")?;
        (condition(&found, "Connected")?["status"] == "True").then_some(())
    });
    let first = token_of(&stage.secret("cluster-edge").unwrap());

    let reads_in = |namespace: &str| {
        let all = stage.hub.requests_by(ACCOUNT).into_iter();
        all.filter(|it| it.verb == "get" && it.resource == "secrets" && it.namespace == namespace)
            .count()
    };
    let await_only_probes = || {
        until("several probes pass without a read of the source", || {
            let (of_source, of_secret) = (reads_in(&stage.team), reads_in(&stage.argocd));
            until("it is probed", || reads_in(&stage.argocd) >= of_secret + PROBES);
            reads_in(&stage.team) == of_source
        });
    };
    await_only_probes();

    let admin = cluster.admin();
    admin.delete(kind::CLUSTER_ROLE_BINDING, "", "argocd-manager-role-binding").ok();
    until("the binding is back", || {
        admin.get(kind::CLUSTER_ROLE_BINDING, "", "argocd-manager-role-binding").is_some()
    });
    // The reconciles that follow a repair would find the lost token before a probe does.
    await_only_probes();
    admin.delete(kind::SECRET, SYSTEM, &token_secret_of(&first)).ok();
    until("a probe is refused", || warden.log().contains(r#""state":"Unauthorized""#));
    let second = token_of(&stage.await_secret("cluster-edge", |it| token_of(it) != first));
    until("the new token works", || may_list(&cluster, &second, kind::SECRET, ""));
}

#[test]
fn a_scoped_account_has_those_rights_and_no_more() {
    let (stage, cluster) = (Stage::new(), lab::workload());
    let (admin, [one, two]) = (cluster.admin(), ["one", "two"].map(unique));
    for namespace in [&one, &two] {
        admin.create_namespace(namespace).ok();
    }
    let _warden = stage.serve(checking_often());
    // Revoking must find its way back to this context, which is not the current one.
    let mut file = lab::yaml(&cluster.kubeconfig_text());
    file["current-context"] = json!("elsewhere");
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]);
    register(
        &stage,
        "edge",
        &file.to_string(),
        json!({"source": {"secret": {"context": "lab"}}, "rules": rules}),
    );
    register(&stage, "empty", &cluster.kubeconfig_text(), json!({"rules": []}));
    assert_says(&stage, "empty", "SpecInvalid", "spec.rules is empty");

    let forgetful = json!({"rules": [{"resources": ["pods"], "verbs": ["get"]}]});
    register(&stage, "forgetful", &cluster.kubeconfig_text(), forgetful);
    assert_says(&stage, "forgetful", "SpecInvalid", "spec.rules[0] needs");

    let secret = stage.await_secret("cluster-edge", |_| true);
    let (token, name) = (token_of(&secret), format!("argocd-manager-{}", grant_of(&secret)));
    let await_rights = |expected: [bool; 4]| {
        let asks = [
            (kind::CONFIG_MAP, &*one),
            (kind::SECRET, &one),
            (kind::CONFIG_MAP, &two),
            (kind::NAMESPACE, ""),
        ];
        until(&format!("the rights are {expected:?}"), || {
            asks.map(|(kind, namespace)| may_list(cluster, &token, kind, namespace)) == expected
        });
    };
    await_rights([true, false, true, false]);
    edit(&stage, "edge", json!({"namespaces": [one], "rules": null, "clusterResources": true}));
    await_rights([true, true, false, false]);
    assert_says(&stage, "edge", "Registered", "in its namespaces only");
    edit(&stage, "edge", json!({"namespaces": [two], "rules": rules, "clusterResources": null}));
    await_rights([false, false, true, false]);

    edit(&stage, "edge", json!({"namespaces": ["absent", one]}));
    assert_says(&stage, "edge", "AccessFailed", "has no namespace absent");
    await_rights([true, false, false, false]);
    edit(&stage, "edge", json!({"namespaces": [two]}));
    await_rights([false, false, true, false]);

    let everything = json!({
        "metadata": {"labels": {"clusterwarden.io/grant": null, "example.com/aggregate-to-all": "true"}},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}],
    });
    let labels = admin.get(kind::CLUSTER_ROLE, "", &name).unwrap()["metadata"]["labels"].take();
    admin.patch(kind::CLUSTER_ROLE, "", &name, &everything).ok();
    until("the binding is swapped", || {
        let _ = admin.delete(kind::ROLE_BINDING, &two, &name);
        admin.create(&binding(kind::ROLE_BINDING, &two, &name, "cluster-admin", &name)).is_ok()
    });
    until("the drift is repaired", || {
        let role = admin.get(kind::CLUSTER_ROLE, "", &name).unwrap();
        role["rules"] == rules
            && role["metadata"]["labels"] == labels
            && admin
                .get(kind::ROLE_BINDING, &two, &name)
                .is_some_and(|b| b["roleRef"]["name"] == name)
    });
    assert_eq!(token_of(&stage.secret("cluster-edge").unwrap()), token);

    edit(&stage, "edge", json!({"credentials": "Copy", "rules": null}));
    stage.await_reason("edge", "Registered");
    assert_eq!(admin.get(kind::SERVICE_ACCOUNT, SYSTEM, &name), None);
    assert_eq!(admin.get(kind::CLUSTER_ROLE, "", &name), None);
}

#[test]
fn access_that_cannot_be_set_up_whole_is_taken_back() {
    let (stage, cluster) = (Stage::new(), lab::workload());
    cluster.admin().create_namespace(&stage.team).ok();
    let _warden = stage.serve(json!({}));
    let spec = json!({"namespaces": [stage.team, "zz-absent"]});
    register(&stage, "edge", &cluster.kubeconfig_text(), spec);
    assert_says(&stage, "edge", "AccessFailed", "has no namespace zz-absent");
    // Each retry binds the first namespace anew, so it has to stop before we look.
    edit(&stage, "edge", json!({"suspend": true}));
    stage.await_reason("edge", "Suspended");
    assert_eq!(cluster.admin().list(kind::ROLE_BINDING, &stage.team).len(), 0);

    // Access that a retained Secret still uses is not this registration's to take back.
    let scoped = json!({"namespaces": [stage.team], "suspend": null, "reclaimPolicy": "Retain"});
    edit(&stage, "edge", scoped);
    stage.await_reason("edge", "Registered");
    stage.delete(kind::REGISTRATION, &stage.team, "edge").ok();
    stage.await_event(&stage.argocd, "cluster-edge", "Retained");
    register(
        &stage,
        "edge",
        &cluster.kubeconfig_text(),
        json!({"namespaces": [stage.team, "zz-absent"]}),
    );
    let offer = json!({"metadata": {"annotations": {"clusterwarden.io/adopt": format!("{}/edge", stage.team)}}});
    stage.patch(kind::SECRET, &stage.argocd, "cluster-edge", &offer).ok();
    assert_says(&stage, "edge", "AccessFailed", "has no namespace zz-absent");
    assert_eq!(cluster.admin().list(kind::ROLE_BINDING, &stage.team).len(), 1);
}

#[test]
fn an_expiring_token_is_renewed_even_after_the_sources_credential_has_died() {
    let (stage, cluster) = (Stage::new(), lab::workload());
    let _warden = stage.serve(checking_often());
    register(&stage, "brief", &cluster.kubeconfig_text(), json!({"tokenTTL": "5m"}));
    register(
        &stage,
        "edge",
        &cluster.kubeconfig_text(),
        json!({"tokenTTL": "9h", "namespaces": ["default"]}),
    );
    assert_says(&stage, "brief", "SpecInvalid", "10m");
    // A token that outlives the setting is due at once.
    let token_for = |hours: i64| {
        edit(&stage, "edge", json!({"tokenTTL": format!("{hours}h")}));
        until(&format!("the token lasts {hours}h"), || {
            let found = stage.get(kind::REGISTRATION, &stage.team, "edge").unwrap();
            found["status"]["credentialExpiry"].as_str().is_some_and(|end| {
                let left = end.parse::<Timestamp>().unwrap().duration_since(Timestamp::now());
                (left - SignedDuration::from_hours(hours)).abs() < SignedDuration::from_mins(5)
            })
        });
        let token = token_of(&stage.secret("cluster-edge").unwrap());
        until("it works", || may_list(cluster, &token, kind::SECRET, "default"));
        token
    };
    let first = token_for(9);
    edit(&stage, "edge", json!({"labels": {"env": "prod"}}));
    let secret = stage.await_secret("cluster-edge", |s| s["metadata"]["labels"]["env"] == "prod");
    assert_eq!(token_of(&secret), first, "a token that is not due stays");

    cluster.admin().delete(kind::SECRET, SYSTEM, &token_secret_of(&first)).ok();
    stage.await_secret("cluster-edge", |secret| token_of(secret) != first);
    token_for(8);

    stage.put_secret("edge", json!({"config": with_token(cluster, "dead")}));
    until("it notices", || {
        stage.await_reason("edge", "Registered").contains("could not be checked")
    });
    token_for(7);
    stage.put_secret("edge", json!({"config": ""}));
    stage.await_reason("edge", "SourceNotReady");
    let last = token_for(6);
    assert!(!may_list(cluster, &last, kind::SECRET, SYSTEM));
}

#[test]
fn copy_warns_of_short_lives_and_cloud_ignores_rotation() {
    let stage = Stage::new();
    let mut policy = copying();
    policy["registration"]["cloud"] = json!({"aws": {"roleARN": "arn:aws:iam::1:role/argocd"}});
    let _warden = stage.serve(policy);
    let eks = |id: &str| format!("https://{id}.gr7.eu-west-1.eks.amazonaws.com");
    let signed = |id: &str, token: &str| {
        kubeconfig(json!({"server": eks(id)}), json!({"token": format!("k8s-aws-v1.{token}")}))
    };
    let cloud = || json!({"credentials": "Cloud"});
    let certified = |name: &str, hours: i64| {
        let now = Timestamp::now();
        let (start, end) =
            (now - SignedDuration::from_mins(1), now + SignedDuration::from_hours(hours));
        let pair = stage.hub.authority().client_valid("admin", &[], start, end);
        let user = json!({"client-certificate-data": base64(pair.cert), "client-key-data": base64(pair.key)});
        register(
            &stage,
            name,
            &kubeconfig(json!({"server": format!("https://{name}.example")}), user),
            json!({}),
        );
    };
    certified("hours", 8);
    certified("year", 8760);
    register(&stage, "copied", &signed("a", "first"), json!({}));
    register(&stage, "static", &made_up_kubeconfig("static", "token"), json!({}));
    register(&stage, "eks", &signed("b", "first"), cloud());
    register(&stage, "not-cloud", &made_up_kubeconfig("metal", "token"), cloud());
    let args = json!(["eks", "get-token", "--cluster-name", "shop", "--role-arn", "theirs"]);
    let plugin = json!({"exec": {"command": "aws", "args": args, "env": [{"name": "AWS_PROFILE", "value": "theirs"}]}});
    register(&stage, "plugin", &kubeconfig(json!({"server": eks("c")}), plugin.clone()), json!({}));
    let refused = [
        ("ip", json!({"server": "https://192.0.2.1"})),
        ("lookalike", json!({"server": eks("d") + ".example"})),
        ("proxy", json!({"server": eks("e"), "proxy-url": "http://proxy.example"})),
        ("renamed", json!({"server": eks("f"), "tls-server-name": "other"})),
        ("insecure", json!({"server": eks("g"), "insecure-skip-tls-verify": true})),
    ];
    for (name, cluster) in &refused {
        register(&stage, name, &kubeconfig(cluster.clone(), plugin.clone()), json!({}));
    }

    for (name, warns) in
        [("copied", true), ("hours", true), ("static", false), ("year", false), ("eks", false)]
    {
        assert_eq!(stage.await_reason(name, "Registered").contains("short-lived"), warns, "{name}");
    }
    for (name, _) in refused {
        assert_says(&stage, name, "CloudRefused", "not approved");
    }
    assert_says(&stage, "not-cloud", "NoCredential", "EKS, GKE and AKS");
    let aws = json!({"clusterName": "shop", "roleARN": "arn:aws:iam::1:role/argocd"});
    assert_eq!(
        config_of(&stage.await_secret("cluster-plugin", |_| true)),
        json!({"awsAuthConfig": aws, "tlsClientConfig": {"insecure": false}})
    );

    let before = stage.secret("cluster-eks");
    stage.put_secret("eks", json!({"config": signed("b", "second")}));
    // The new generation in the status shows that a pass has run since the rotation.
    edit(&stage, "eks", json!({"suspend": false}));
    stage.await_reason("eks", "Registered");
    assert_eq!(stage.secret("cluster-eks"), before);
}

#[test]
fn silent_clusters_do_not_hold_up_a_healthy_one() {
    const SILENT: usize = 50;
    let (stage, cluster) = (Stage::new(), lab::workload());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    for n in 0..SILENT {
        let server = format!("https://{}/{n}", listener.local_addr().unwrap());
        let entry =
            json!({"server": server, "certificate-authority-data": base64(cluster.ca_pem())});
        register(
            &stage,
            &format!("silent-{n}"),
            &kubeconfig(entry, json!({"token": "t"})),
            json!({}),
        );
    }
    let _warden = stage.serve(json!({}));
    let mut held = Vec::new();
    let mut await_calls = |count| {
        until(&format!("{count} calls hang"), || {
            held.extend(listener.incoming().map_while(Result::ok));
            held.len() >= count
        });
    };
    await_calls(SILENT);

    let start = Instant::now();
    register(&stage, "healthy", &cluster.kubeconfig_text(), json!({}));
    eventually("the healthy cluster is registered", || stage.secret("cluster-healthy"));
    println!("registered in {:?}", start.elapsed());
    let all = stage.list(kind::REGISTRATION, &stage.team);
    let given_up =
        all.iter().filter_map(|r| condition(r, "Ready")).filter(|c| c["status"] == "False");
    assert!(given_up.count() < SILENT / 2, "it came only after the others had timed out");

    assert_says(&stage, "silent-0", "ClusterUnreachable", "did not answer in time");
    await_calls(SILENT + 1);
}
