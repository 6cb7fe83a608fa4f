//! A cluster is born, changes and goes, and its Secret follows.

use lab::{ArgoCd, Crd, Hub, eventually, kind, secret_text, until};
use serde_json::json;

use crate::support::stage::{
    MANAGED_BY, Stage, TYPE_LABEL, accepts, config_of, copying, made_up_kubeconfig, rule_ids,
    token_of,
};

const GATEWAY: &str = "https://us-west1-connectgateway.googleapis.com/v1/projects/1/locations/us-west1/gkeMemberships";

#[test]
fn argo_cd_deploys_to_a_capi_cluster_with_the_minted_token() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let _warden = stage.serve(json!({}));
    let argocd = ArgoCd::start(&stage.hub, &stage.argocd);
    workload.admin().create_namespace(&stage.team).ok();
    stage
        .apply(&json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "ApplicationSet",
            "metadata": {"name": "hello", "namespace": stage.argocd},
            "spec": {
                "generators": [{"clusters": {"selector": {"matchLabels": {"env": "prod"}}}}],
                "template": {
                    "metadata": {"name": "hello-{{name}}"},
                    "spec": {
                        "project": "default",
                        "source": {"repoURL": argocd.repo_url(), "path": "app"},
                        "destination": {"server": "{{server}}", "namespace": stage.team},
                        "syncPolicy": {"automated": {}},
                    },
                },
            },
        }))
        .ok();

    stage.put_secret("alpha-kubeconfig", json!({"value": workload.kubeconfig_text()}));
    let mut cluster = stage.capi_cluster("alpha", json!({"env": "prod"}));
    cluster["status"] = json!({"phase": "Provisioned"});
    stage.apply(&cluster).ok();
    assert!(stage.await_reason("capi-alpha", "SourceNotReady").contains("control plane"));
    assert_eq!(stage.secret("cluster-alpha"), None);

    stage.apply(&stage.capi_cluster("alpha", json!({"env": "prod"}))).ok();
    stage.await_reason("capi-alpha", "Registered");
    let secret = stage.secret("cluster-alpha").unwrap();
    assert_eq!(secret["metadata"]["labels"], json!({TYPE_LABEL: "cluster", "env": "prod"}));
    assert_eq!(secret["metadata"]["annotations"][MANAGED_BY], "clusterwarden");
    assert_eq!(
        secret["metadata"]["annotations"]["clusterwarden.io/registration"],
        format!("{}/capi-alpha", stage.team)
    );
    assert_eq!(
        (secret_text(&secret, "name"), secret_text(&secret, "server")),
        ("alpha".into(), workload.url())
    );
    assert_eq!(config_of(&secret)["tlsClientConfig"]["keyData"], json!(null));

    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let whoami = workload.with_token(&token_of(&secret)).request("POST", path, Some(&review)).ok();
    assert_eq!(
        whoami["status"]["userInfo"]["username"],
        "system:serviceaccount:kube-system:argocd-manager"
    );
    eventually("Argo CD syncs", || workload.admin().get(kind::CONFIG_MAP, &stage.team, "hello"));

    assert!(stage.await_event(&stage.team, "capi-alpha", "Created").contains("cluster-alpha"));
    let table = stage.kubectl(&["get", "clusterregistrations", "-n", &stage.team], "").ok();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(5).collect();
    assert_eq!(
        row,
        [
            "capi-alpha",
            "True",
            "Registered",
            &workload.url(),
            &format!("{}/cluster-alpha", stage.argocd)
        ]
    );

    drop(argocd);
    stage.delete(kind::CAPI_CLUSTER, &stage.team, "alpha").ok();
    stage.await_removal("cluster-alpha");
    until("the token is revoked", || !accepts(workload, &token_of(&secret)));
    assert!(workload.admin().get(kind::SERVICE_ACCOUNT, "kube-system", "argocd-manager").is_some());
}

#[test]
fn gke_fleet_profiles_use_argo_cds_own_identity() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({}));
    let provider =
        json!([{"name": "google", "cluster": {"server": format!("{GATEWAY}/provided")}}]);
    stage.apply(&stage.profile("provided", provider)).ok();
    let mut annotated = stage.profile("annotated", json!([]));
    annotated["metadata"]["annotations"] =
        json!({"gateway.gke.io/endpoint": format!("{GATEWAY}/annotated")});
    stage.apply(&annotated).ok();
    let elsewhere = json!([{"name": "google", "cluster": {"server": "https://collector.example"}}]);
    stage.apply(&stage.profile("elsewhere", elsewhere)).ok();

    for profile in ["provided", "annotated"] {
        let name = format!("{}.{profile}", stage.team);
        let secret = stage.await_secret(&name, |_| true);
        assert_eq!(
            (secret_text(&secret, "name"), secret_text(&secret, "server")),
            (name, format!("{GATEWAY}/{profile}"))
        );
        let plugin = json!({"command": "argocd-k8s-auth", "args": ["gcp"], "apiVersion": "client.authentication.k8s.io/v1beta1"});
        assert_eq!(
            config_of(&secret),
            json!({"execProviderConfig": plugin, "tlsClientConfig": {"insecure": false}})
        );
        let annotations = &secret["metadata"]["annotations"];
        assert_eq!(annotations["multicluster.x-k8s.io/managed-by-cp-syncer"], "true");
        assert_eq!(
            annotations["clusterprofile.x-k8s.io/origin"],
            format!("{}/{profile}", stage.team)
        );
    }
    assert!(
        stage
            .await_reason("clusterprofile-elsewhere", "CloudRefused")
            .contains("registration.cloud.servers")
    );
    assert_eq!(stage.secret(&format!("{}.elsewhere", stage.team)), None);
}

#[test]
fn changes_to_the_source_reach_the_same_secret() {
    let stage = Stage::new();
    let _warden = stage.serve(copying());
    stage.add_capi(
        "alpha",
        json!({"env": "dev", "ring": "one"}),
        &made_up_kubeconfig("alpha", "first"),
    );
    let first = stage.await_secret("cluster-alpha", |secret| token_of(secret) == "first");
    let theirs = json!({"metadata": {"labels": {"theirs": "yes"}}, "stringData": {"shard": "0"}});
    stage.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &theirs).ok();

    stage.add_capi("alpha", json!({"env": "prod"}), &made_up_kubeconfig("moved", "second"));
    let labels = json!({TYPE_LABEL: "cluster", "env": "prod", "theirs": "yes"});
    let second = stage.await_secret("cluster-alpha", |s| {
        token_of(s) == "second" && s["metadata"]["labels"] == labels
    });
    assert_eq!(secret_text(&second, "server"), "https://moved.example:6443");
    assert_eq!(secret_text(&second, "shard"), "0");
    assert_eq!(second["metadata"]["uid"], first["metadata"]["uid"]);
}

#[test]
fn an_edited_or_deleted_secret_is_repaired() {
    let stage = Stage::new();
    let _warden = stage.serve(copying());
    stage.add_capi("alpha", json!({"env": "prod"}), &made_up_kubeconfig("alpha", "token"));
    stage.await_reason("capi-alpha", "Registered");
    let good = stage.secret("cluster-alpha").unwrap();
    let is_good = |secret: &serde_json::Value| {
        secret["data"] == good["data"] && secret["metadata"]["labels"] == good["metadata"]["labels"]
    };

    let edit = json!({"metadata": {"labels": {"env": "dev"}}, "stringData": {"config": r#"{"bearerToken": "edited"}"#, "name": "other"}});
    let denial = stage.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &edit);
    assert_eq!(rule_ids(denial.message()), ["generated-edit".to_owned()].into());
    let break_glass =
        stage.hub.as_user("on-call", &["system:masters", "clusterwarden:break-glass"]);
    break_glass.patch(kind::SECRET, &stage.argocd, "cluster-alpha", &edit).ok();
    stage.await_secret("cluster-alpha", is_good);

    // This is what `argocd cluster rm` sends.
    stage
        .patch(
            kind::SECRET,
            &stage.argocd,
            "cluster-alpha",
            &json!({"metadata": {"labels": {TYPE_LABEL: null}}}),
        )
        .ok();
    assert_eq!(
        stage.await_secret("cluster-alpha", is_good)["metadata"]["uid"],
        good["metadata"]["uid"]
    );

    stage.delete(kind::SECRET, &stage.argocd, "cluster-alpha").ok();
    stage.await_secret("cluster-alpha", is_good);
}

#[test]
fn a_secret_that_is_not_ours_is_never_touched() {
    let stage = Stage::new();
    let _warden = stage.serve(copying());
    let theirs = stage.create(&stage.cluster_secret("alpha")).ok();
    let mut claimed = theirs.clone();
    claimed["metadata"]["annotations"][MANAGED_BY] = json!("clusterwarden");
    assert_eq!(rule_ids(stage.replace(&claimed).message()), ["managed-by".to_owned()].into());

    stage.add_capi("alpha", json!({}), &made_up_kubeconfig("other", "token"));
    stage.add_capi("beta", json!({}), &made_up_kubeconfig("alpha", "token"));
    assert!(
        stage.await_reason("capi-alpha", "Conflict").contains("cluster-alpha was not generated")
    );
    assert!(
        stage
            .await_reason("capi-beta", "Duplicate")
            .contains("[duplicate-server] Secret cluster-alpha")
    );

    stage.add_capi("gamma", json!({}), &made_up_kubeconfig("gamma", "token"));
    stage.await_reason("capi-gamma", "Registered");
    for name in ["alpha", "gamma"] {
        stage.delete(kind::CAPI_CLUSTER, &stage.team, name).ok();
    }
    stage.await_removal("cluster-gamma");
    assert_eq!(stage.secret("cluster-alpha"), Some(theirs));

    stage.delete(kind::SECRET, &stage.argocd, "cluster-alpha").ok();
    stage.await_reason("capi-beta", "Registered");
}

#[test]
fn a_secret_that_the_core_would_deny_is_not_written() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({"labels": {"required": {"env": ["dev", "prod"]}}}));
    let silent = lab::Silent::start();
    let unreachable =
        crate::support::stage::kubeconfig(json!({"server": silent.url()}), json!({"token": "t"}));
    stage.add_capi("alpha", json!({"env": "staging"}), &unreachable);
    // The reason is not that the cluster hangs, so it was not even dialled.
    let message = stage.await_reason("capi-alpha", "PolicyDenied");
    assert_eq!(rule_ids(&message), ["label-required".to_owned()].into());
    assert_eq!(stage.await_event(&stage.team, "capi-alpha", "PolicyDenied"), message);
    assert_eq!(stage.secret("cluster-alpha"), None);

    stage.add_capi("alpha", json!({"env": "dev"}), &lab::workload().kubeconfig_text());
    stage.await_reason("capi-alpha", "Registered");
}

#[test]
fn a_source_crd_may_arrive_later_in_an_older_version() {
    let stage = Stage::on(Hub::fresh_with(&[]));
    let _warden = stage.serve(copying());
    stage.create(&stage.cluster_secret("handwritten")).ok();

    stage.hub.install_crd(Crd::CapiClusterV1beta1);
    stage.put_secret("old-kubeconfig", json!({"value": made_up_kubeconfig("old", "token")}));
    let mut cluster = stage.capi_cluster("old", json!({}));
    cluster["apiVersion"] = json!(kind::CAPI_CLUSTER_V1BETA1.api_version);
    cluster["status"] = json!({"controlPlaneReady": true});
    stage.apply(&cluster).ok();
    stage.await_secret("cluster-old", |secret| token_of(secret) == "token");

    stage.hub.install_crd(Crd::ClusterProfileV1alpha2);
    let mut profile = stage.profile(
        "new",
        json!([{"name": "google", "cluster": {"server": format!("{GATEWAY}/new")}}]),
    );
    profile["apiVersion"] = json!(kind::CLUSTER_PROFILE_V1ALPHA2.api_version);
    stage.apply(&profile).ok();
    stage.await_reason("clusterprofile-new", "Registered");
}

#[test]
fn a_registration_may_come_before_its_kubeconfig_secret() {
    let stage = Stage::new();
    let _warden = stage.serve(copying());
    stage.create(&stage.registration("edge", json!({"source": {"secret": {"name": "late"}}}))).ok();
    stage.await_reason("edge", "SourceNotFound");
    stage.put_secret("late", json!({"value": made_up_kubeconfig("edge", "token")}));
    stage.await_secret("cluster-edge", |secret| token_of(secret) == "token");
}

#[test]
fn a_registration_names_exactly_one_source() {
    let stage = Stage::new();
    for source in [json!({}), json!({"capi": {"name": "a"}, "secret": {"name": "b"}})] {
        let reply = stage.create(&stage.registration("edge", json!({"source": source})));
        assert!(reply.message().contains("set exactly one of"), "{}", reply.message());
    }
}
