//! Teams register their own clusters, and nothing of anyone else's.

use lab::{kind, secret_text, unique, until};
use serde_json::json;

use crate::support::registrations::{assert_says, edit, neighbour, offer, register};
use crate::support::removals::{add, assert_intact, await_hold, delete};
use crate::support::stage::{
    Stage, TYPE_LABEL, config_of, copying, kubeconfig, made_up_kubeconfig, token_of,
};

const REFUSED: &str = "TenantRefused";

#[test]
fn no_mode_or_exemption_loosens_a_tenants_limits() {
    let team = Stage::new();
    let [open, unlisted, vault, central] =
        ["open", "unlisted", "vault", "argocd"].map(|name| neighbour(&team, unique(name)));
    let rules = ["duplicate-server", "duplicate-name", "name-reserved", "server-not-allowed"];
    let _warden = team.serve(json!({
        "mode": "warn",
        "exemptions": [{"rules": rules, "secrets": ["*/*"], "until": "2999-01-01", "reason": "test"}],
        "instances": [{"namespace": team.argocd}, {"namespace": central.team}],
        "registration": {"credentials": "Copy"},
        "overrides": [{"name": "prod", "selector": {"matchLabels": {"env": "prod"}}, "registration": {"instances": [central.team]}}],
        "sources": {"clusterProfile": {"secretNamespaces": [vault.team]}},
        "tenants": [
            {
                "namespaces": [team.team],
                "project": "{namespace}",
                "namePrefix": "{namespace}-",
                "labels": {"allowed": {"env": ["dev"], "app": []}, "forced": {"team": "a"}},
                "annotations": {"allowed": {"contact": []}},
                "servers": ["https://a-*.example:6443"],
            },
            {"namespaces": [open.team]},
        ],
    }));
    team.add_capi(
        "good",
        json!({"env": "prod", "app": "shop", "team": "b", "addons": "all"}),
        &made_up_kubeconfig("a-good", "t"),
    );
    let name = format!("{}-good", team.team);
    assert_says(&team, "capi-good", "Registered", "left out: addons, env, team");
    let good = team.secret(&format!("cluster-{name}")).unwrap();
    assert_eq!([secret_text(&good, "name"), secret_text(&good, "project")], [&*name, &team.team]);
    assert_eq!(
        good["metadata"]["labels"],
        json!({TYPE_LABEL: "cluster", "app": "shop", "team": "a"})
    );

    let own = "https://a-new.example:6443";
    let cases = [
        (&team, own, json!({"project": "platform"}), REFUSED, "belong to project"),
        (&team, own, json!({"labels": {"env": "prod"}}), REFUSED, "label env"),
        (&team, own, json!({"labels": {"team": "b"}}), REFUSED, "label team"),
        (&team, own, json!({"labels": {"addons": "all"}}), REFUSED, "label addons"),
        (&team, own, json!({"instances": [central.team]}), REFUSED, "with instance"),
        (
            &team,
            own,
            json!({"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}}),
            REFUSED,
            "annotation",
        ),
        (&team, own, json!({"annotations": {"repo": "x"}}), REFUSED, "annotation repo"),
        (&open, own, json!({"annotations": {"meta.helm.sh/release-name": "x"}}), REFUSED, "helm"),
        (&open, "https://kubernetes.default.svc.corp.example", json!({}), REFUSED, "hub's own"),
        (&team, own, json!({"name": "good"}), "Conflict", "belongs to registration"),
        (&team, "https://b-1.example:6443", json!({}), REFUSED, "may register only"),
        (&open, "https://kubernetes.default.svc", json!({}), REFUSED, "hub's own address"),
        (
            &open,
            "https://Kubernetes.default.svc.cluster.local.:443/",
            json!({}),
            REFUSED,
            "hub's own address",
        ),
        (&open, own, json!({"name": "in-cluster"}), REFUSED, "in-cluster"),
        (&open, own, json!({"name": format!("{}-next", team.team)}), REFUSED, "another tenant"),
        (&open, "https://a-good.example:6443", json!({}), "Duplicate", "duplicate-server"),
        (
            &open,
            "https://a.gke.goog",
            json!({"credentials": "Cloud"}),
            REFUSED,
            "lists that tenant's servers",
        ),
        (&unlisted, own, json!({}), REFUSED, "may not register clusters"),
    ];
    for (n, (stage, server, spec, ..)) in cases.iter().enumerate() {
        let file = kubeconfig(json!({"server": server}), json!({"token": "t"}));
        register(stage, &format!("case-{n}"), &file, spec.clone());
    }
    vault.put_secret("shared", json!({"token": "t"}));
    let mut borrowing =
        offer("secretreader", "a-loan.example:6443", json!({"clusterName": "shared"}));
    open.apply(&open.profile("loan", borrowing.clone())).ok();
    borrowing[0]["cluster"]["insecure-skip-tls-verify"] = json!(true);
    team.apply(&team.profile("loan", borrowing)).ok();

    for (n, (stage, _, _, reason, words)) in cases.into_iter().enumerate() {
        assert_says(stage, &format!("case-{n}"), reason, words);
    }
    assert_says(&open, "clusterprofile-loan", REFUSED, "lists that tenant's servers");
    assert_says(&team, "clusterprofile-loan", REFUSED, "never with a proxy");
    assert_eq!(team.list(kind::SECRET, &team.argocd), [good]);
    assert_eq!(team.list(kind::SECRET, &central.team).len(), 0);

    // Names noted in the status are held to the prefix too.
    let noted =
        json!({"status": {"name": "prod", "secrets": [format!("{}/cluster-prod", team.argocd)]}});
    team.patch_status(kind::REGISTRATION, &team.team, "case-0", &noted).ok();
    edit(&team, "case-0", json!({"project": null}));
    team.await_reason("case-0", "Registered");
    assert!(team.secret(&format!("cluster-{}-case-0", team.team)).is_some());
}

#[test]
fn namespaces_under_one_template_do_not_inherit_each_others_secret() {
    let a = Stage::new();
    let b = neighbour(&a, unique("team"));
    let _warden = a.serve(json!({
        "registration": {"removal": {"grace": "1h"}},
        "tenants": [{"namespaces": ["team-*"], "project": "{namespace}", "servers": ["https://*.gke.goog"]}],
    }));
    let add = |stage: &Stage, host| {
        let mut profile = stage.profile("prod", offer("google", host, json!({})));
        profile["metadata"]["labels"] = json!({"multicluster.x-k8s.io/inventory-member-id": "m"});
        stage.apply(&profile).ok();
    };
    add(&a, "a.gke.goog");
    a.await_reason("clusterprofile-prod", "Registered");
    a.delete(kind::CLUSTER_PROFILE, &a.team, "prod").ok();
    let secret = |stage: &Stage| stage.secret(&format!("{}.prod", stage.team)).unwrap();
    until("its removal has begun", || secret(&a).to_string().contains("goneSince"));

    add(&b, "b.gke.goog");
    b.await_reason("clusterprofile-prod", "Registered");
    for stage in [&a, &b] {
        assert_eq!(secret_text(&secret(stage), "project"), stage.team);
    }
}

#[test]
fn one_namespaces_removals_do_not_hold_anothers() {
    let a = Stage::new();
    let [b, strict] = ["team", "strict"].map(|name| neighbour(&a, unique(name)));
    let mut policy = copying();
    policy["tenants"] = json!([
        {"namespaces": [strict.team], "budget": {"count": 0, "percent": 0}},
        {"namespaces": ["team-*"]},
    ]);
    let _warden = a.serve(policy);
    add(&a, &["a1", "a2", "a3", "a4"], &json!({}));
    add(&b, &["b1"], &json!({}));
    let secrets = add(&strict, &["s1"], &json!({}));

    for name in ["a1", "a2", "a3"] {
        delete(&a, &[name]);
        a.await_removal(&format!("cluster-{name}"));
    }
    delete(&a, &["a4"]);
    delete(&strict, &["s1"]);
    await_hold(&a, "a4", "Budget");
    await_hold(&strict, "s1", "Budget");
    delete(&b, &["b1"]);
    b.await_removal("cluster-b1");
    assert_intact(&strict, &secrets);
}

#[test]
fn a_tenant_has_at_most_its_number_of_clusters() {
    let stage = Stage::new();
    let names = ["a", "b", "c", "d", "e"];
    for name in names {
        stage.add_capi(name, json!({}), &made_up_kubeconfig(name, "token"));
    }
    let mut policy = copying();
    policy["tenants"] = json!([{"namespaces": [stage.team], "maxClusters": 2}]);
    let _warden = stage.serve(policy);
    let secrets = || stage.list(kind::SECRET, &stage.argocd);
    let await_refusals = |count: usize| {
        until("the others are refused", || {
            let all = json!(stage.list(kind::REGISTRATION, &stage.team)).to_string();
            all.matches("at most 2 clusters").count() == count && secrets().len() == 2
        });
    };
    await_refusals(3);
    delete(&stage, &[&secret_text(&secrets()[0], "name")]);
    await_refusals(2);
}

#[test]
fn a_tenant_does_not_pick_a_cloud_role_by_a_label_of_its_own_choosing() {
    let open = Stage::new();
    let trusted = neighbour(&open, unique("trusted"));
    let role = |name: &str| json!({"aws": {"roleARN": format!("arn:aws:iam::1:role/{name}")}});
    let servers = ["https://*.gr7.eu-west-1.eks.amazonaws.com"];
    let _warden = open.serve(json!({
        "registration": {"cloud": role("teams")},
        "overrides": [{"name": "prod", "selector": {"matchLabels": {"env": "prod"}}, "registration": {"cloud": role("admin")}}],
        "tenants": [
            {"namespaces": [open.team], "servers": servers},
            {"namespaces": [trusted.team], "servers": servers, "labels": {"allowed": {"env": []}}},
        ],
    }));
    for (stage, name, role) in [(&open, "open", "teams"), (&trusted, "trusted", "admin")] {
        let server = format!("https://{name}.gr7.eu-west-1.eks.amazonaws.com");
        let file = kubeconfig(json!({"server": server}), json!({}));
        register(stage, name, &file, json!({"labels": {"env": "prod"}}));
        let config = config_of(&stage.await_secret(&format!("cluster-{name}"), |_| true));
        assert_eq!(config["awsAuthConfig"]["roleARN"], format!("arn:aws:iam::1:role/{role}"));
    }
}

#[test]
fn a_copied_credential_goes_on_rotating_under_a_limit_that_came_later() {
    let stage = Stage::new();
    let warden = stage.serve(copying());
    add(&stage, &["edge"], &json!({"env": "dev"}));
    let mut policy = copying();
    policy["tenants"] =
        json!([{"namespaces": [stage.team], "servers": ["https://*.other.example"]}]);
    stage.reload(&warden, policy);
    stage.await_reason("capi-edge", REFUSED);

    stage.add_capi("edge", json!({"env": "prod"}), &made_up_kubeconfig("edge", "rotated"));
    let secret = stage.await_secret("cluster-edge", |secret| token_of(secret) == "rotated");
    assert_eq!(secret["metadata"]["labels"]["env"], "dev");
}
