//! A change says what it will cost in Applications, and a protected cluster refuses it.

use std::process::Command;

use lab::{Api, Crd, Hub, Output, Reply, Scratch, kind, until};
use serde_json::{Value, json};

use crate::support::applications::{await_forecast, deploy};
use crate::support::removals::{add, delete};
use crate::support::rights::withdraw_rights;
use crate::support::stage::{
    ACCOUNT, CANARY, Stage, TYPE_LABEL, binary, copying, made_up_kubeconfig, rule_ids, token_of,
};

const PROTECTED: &str = "clusterwarden.io/protected";

fn labelled(stage: &Stage, name: &str, env: &str) -> Value {
    let mut secret = stage.cluster_secret(name);
    secret["metadata"]["labels"]["env"] = env.into();
    secret
}

fn relabel(stage: &Stage, secret: &str, labels: Value) -> Reply {
    stage.patch(kind::SECRET, &stage.argocd, secret, &json!({"metadata": {"labels": labels}}))
}

#[track_caller]
fn assert_protected(reply: &Reply) {
    assert!(!reply.is_ok());
    assert_eq!(rule_ids(reply.message()), ["protected".to_owned()].into(), "{}", reply.message());
    assert!(reply.message().contains("clusterwarden.io/protected=false"), "{}", reply.message());
}

/// Runs `check --live -o json` on these objects.
fn check(stage: &Stage, user: &Api, objects: &[&Value], args: &[&str]) -> Output {
    let mut command = Command::new(binary());
    command.args(["check", "--live", "-o", "json", "-n", &stage.argocd, "-"]).args(args);
    command.env("KUBECONFIG", user.kubeconfig());
    let output = lab::run(command, &json!({"kind": "List", "items": objects}).to_string());
    assert!(!output.stdout.contains(CANARY) && !output.stderr.contains(CANARY));
    output
}

/// Each as `action rule: message`.
fn findings(output: &Output) -> Vec<String> {
    let report: Value = serde_json::from_str(&output.stdout).expect(&output.stderr);
    let line = |finding: &Value| {
        let [action, rule, message] =
            ["action", "rule", "message"].map(|key| finding[key].as_str().unwrap());
        format!("{action} {rule}: {message}")
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

fn reader(stage: &Stage, resources: &[&str]) -> Api {
    let (name, rbac) = (lab::unique("reader"), "rbac.authorization.k8s.io");
    let metadata = json!({"name": name, "namespace": stage.argocd});
    let rules =
        json!([{"apiGroups": ["", "argoproj.io"], "resources": resources, "verbs": ["list"]}]);
    let version = kind::ROLE.api_version;
    stage
        .create(
            &json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}),
        )
        .ok();
    let binding = json!({
        "apiVersion": version,
        "kind": "RoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": name},
        "subjects": [{"apiGroup": rbac, "kind": "User", "name": name}],
    });
    stage.create(&binding).ok();
    let user = stage.hub.as_user(&name, &[]);
    let secrets = kind::SECRET.collection(&stage.argocd);
    until("the role is in force", || user.request("GET", &secrets, None).is_ok());
    user
}

#[test]
fn a_destructive_change_warns_and_leaves_an_event_naming_its_requester() {
    let stage = Stage::new();
    let _warden = stage.serve(copying());
    for name in ["trial", "real"] {
        stage.create(&labelled(&stage, name, "prod")).ok();
    }
    add(&stage, &["generated"], &json!({"env": "prod"}));
    for set in ["addons", "monitoring"] {
        deploy(&stage, set, &["generated", "real", "trial"]);
    }
    let forecast = "removing label env deletes 2 Applications and their workloads \
                    (ApplicationSets addons, monitoring)";
    let trial =
        ["-n", &stage.argocd, "label", "secret", "cluster-trial", "env-", "--dry-run=server"];
    until("a dry run warns", || stage.kubectl(&trial, "").stderr.contains(forecast));
    assert_eq!(relabel(&stage, "cluster-real", json!({"ring": "one"})).warnings, [""; 0]);

    let robot = stage.hub.as_user("robot", &["system:masters"]);
    let drop_label = json!({"metadata": {"labels": {"env": null}}});
    let reply = robot.patch(kind::SECRET, &stage.argocd, "cluster-real", &drop_label);
    assert_eq!(rule_ids(&reply.warnings.concat()), ["apps-affected".to_owned()].into());
    let event = stage.await_event(&stage.argocd, "cluster-real", "AppsAffected");
    assert_eq!(event, format!("Admitted for robot: {forecast}"));

    add(&stage, &["generated"], &json!({}));
    let event = stage.await_event(&stage.argocd, "cluster-generated", "AppsAffected");
    assert_eq!(event, format!("Admitted for {ACCOUNT}: {forecast}"));
    let events = stage.list(kind::EVENT, &stage.argocd);
    let mut about_trial = events.iter().filter(|e| e["involvedObject"]["name"] == "cluster-trial");
    assert!(about_trial.all(|event| event["reason"] != "AppsAffected"));

    robot.delete(kind::SECRET, &stage.argocd, "cluster-trial").ok();
    let event = stage.await_event(&stage.argocd, "cluster-trial", "AppsAffected");
    assert!(event.starts_with("Admitted for robot: deleting the Secret deletes 2"), "{event}");
}

#[test]
fn a_protected_cluster_refuses_everyone_but_the_deletion_of_its_namespace() {
    let stage = Stage::new();
    let mut policy = copying();
    policy["protected"] = json!({"selectors": [{"matchLabels": {"tier": "gold"}}]});
    let _warden = stage.serve(policy);
    let (mut annotated, mut selected) =
        (labelled(&stage, "annotated", "prod"), labelled(&stage, "selected", "prod"));
    annotated["metadata"]["annotations"] = json!({PROTECTED: "true"});
    selected["metadata"]["labels"]["tier"] = json!("gold");
    stage.create(&annotated).ok();
    stage.create(&selected).ok();
    let gold = json!({"env": "prod", "tier": "gold"});
    add(&stage, &["generated"], &gold);
    deploy(&stage, "addons", &["generated", "annotated", "selected"]);
    until("the Applications are known", || {
        let path = format!("{}?dryRun=All", kind::SECRET.path(&stage.argocd, "cluster-selected"));
        let drop_label = json!({"metadata": {"labels": {"env": null}}});
        stage.request("PATCH", &path, Some(&drop_label)).message().contains("deletes 1 Application")
    });

    let patch = |name, patch: Value| stage.patch(kind::SECRET, &stage.argocd, name, &patch);
    for name in ["cluster-annotated", "cluster-selected"] {
        assert_protected(&relabel(&stage, name, json!({"env": null})));
        assert_protected(&relabel(&stage, name, json!({TYPE_LABEL: null})));
        assert_protected(&patch(name, json!({"stringData": {"server": "https://new.example"}})));
        assert_protected(&stage.delete(kind::SECRET, &stage.argocd, name));
        patch(name, json!({"stringData": {"config": r#"{"bearerToken": "rotated"}"#}})).ok();
        relabel(&stage, name, json!({"ring": "one"})).ok();
    }
    assert_protected(&relabel(&stage, "cluster-selected", json!({"tier": null})));
    let annotate = |value: Value| {
        patch("cluster-annotated", json!({"metadata": {"annotations": {PROTECTED: value}}})).ok()
    };
    assert_eq!(annotate(Value::Null)["metadata"]["annotations"][PROTECTED], "true");
    annotate("false".into());
    stage.delete(kind::SECRET, &stage.argocd, "cluster-annotated").ok();

    let rotated = made_up_kubeconfig("generated", "rotated");
    stage.apply(&stage.capi_cluster("generated", json!({"tier": "gold"}))).ok();
    let status = stage.await_reason("capi-generated", "ChangeHeld");
    assert!(status.contains("[protected]") && status.contains("removing label env"), "{status}");
    assert!(stage.cli(&["release"]).ok().contains("change held, as it is protected"));
    stage.put_secret("generated-kubeconfig", json!({"value": rotated}));
    let held = stage.await_secret("cluster-generated", |secret| token_of(secret) == "rotated");
    assert_eq!(held["metadata"]["labels"]["env"], "prod");

    stage.delete(kind::NAMESPACE, "", &stage.argocd).ok();
    stage.await_removal("cluster-selected");
    stage.await_removal("cluster-generated");
}

#[test]
fn all_else_works_without_argo_cds_crds_or_the_rights_to_read_them() {
    let stage = Stage::on(Hub::fresh_with(&[Crd::CapiCluster]));
    let all_else_works = |name: &str| {
        let _warden = stage.serve(copying());
        let mut secret = labelled(&stage, name, "prod");
        stage.create(&secret).ok();
        let secret_name = format!("cluster-{name}");
        assert_eq!(relabel(&stage, &secret_name, json!({"env": "dev"})).warnings, [""; 0]);
        let protect = json!({"metadata": {"annotations": {PROTECTED: "true"}}});
        stage.patch(kind::SECRET, &stage.argocd, &secret_name, &protect).ok();
        let blind = relabel(&stage, &secret_name, json!({"env": null}));
        assert_protected(&blind);
        assert!(blind.message().contains("cannot be seen"), "{}", blind.message());
        secret["metadata"]["name"] = json!("twin");
        assert!(rule_ids(stage.create(&secret).message()).contains("duplicate-server"));
        add(&stage, &["generated"], &json!({}));
        delete(&stage, &["generated"]);
        stage.await_removal("cluster-generated");
    };
    all_else_works("no-crds");
    let output = check(&stage, &stage, &[&labelled(&stage, "no-crds", "dev")], &[]);
    assert!(output.stderr.contains("lacks Argo CD's CRDs"), "{}", output.stderr);
    assert_eq!((output.code, findings(&output)), (0, Vec::new()));

    stage.hub.forget_leader();
    withdraw_rights(&stage, kind::APPLICATION);
    stage.hub.install_crd(Crd::Application);
    stage.hub.install_crd(Crd::ApplicationSet);
    deploy(&stage, "addons", &["no-rights"]);
    all_else_works("no-rights");
}

#[test]
fn check_live_forecasts_what_an_apply_then_does() {
    let stage = Stage::new();
    let _warden = stage.serve(json!({"labels": {"defaults": {"tier": "standard"}}}));
    let apply = |secret: &Value, flags: &[&str]| {
        stage.kubectl(&[&["apply", "-f", "-"], flags].concat(), &secret.to_string())
    };
    let ways: [(_, &[&str]); 2] = [("client", &[]), ("server", &["--server-side"])];
    for (name, flags) in ways {
        apply(&labelled(&stage, name, "prod"), flags).ok();
    }
    apply(&stage.cluster_secret("theirs"), &[]).ok();
    relabel(&stage, "cluster-theirs", json!({"env": "prod"})).ok();
    deploy(&stage, "addons", &["client", "server", "theirs"]);
    await_forecast(&stage, "cluster-theirs");
    let ci = reader(&stage, &["secrets", "applications", "applicationsets", "appprojects"]);
    let found = |objects: &[&Value]| findings(&check(&stage, &ci, objects, &[]));

    let forecast =
        "removing label env deletes 1 Application and its workloads (ApplicationSet addons)";
    for (name, flags) in ways {
        let bare = stage.cluster_secret(name);
        assert_eq!(found(&[&bare]), [format!("warn apps-affected: {forecast}")]);
        let trial = apply(&bare, &[flags, &["--dry-run=server"]].concat());
        assert!(trial.stderr.contains(forecast), "{}", trial.stderr);
    }
    let (client, theirs) = (labelled(&stage, "client", "prod"), stage.cluster_secret("theirs"));
    assert_eq!(found(&[&client, &theirs, &stage.cluster_secret("new")]), [""; 0]);

    let mut hidden = labelled(&stage, "client", "${ENV}");
    hidden["stringData"] = json!({"name": "${NAME}", "server": "${SERVER}", "config": "${CONFIG}"});
    let unseen = found(&[&hidden]);
    assert_eq!(unseen.len(), 1, "{unseen:?}");
    assert!(unseen.iter().all(|finding| finding.starts_with("warn not-checked")), "{unseen:?}");

    let mut renamed = client.clone();
    renamed["metadata"]["name"] = json!("renamed");
    renamed["stringData"]["project"] = json!("missing");
    let rules: Vec<_> = found(&[&renamed]);
    for rule in ["deny duplicate-server", "deny duplicate-name", "warn project-unknown"] {
        assert!(rules.iter().any(|finding| finding.starts_with(rule)), "{rules:?}");
    }

    let scratch = Scratch::new();
    let base = scratch.write("base.json", client.to_string());
    let base = ["--base", base.to_str().unwrap()];
    assert_eq!(findings(&check(&stage, &ci, &[&client], &base)), [""; 0]);
    // A tool may apply the new name before it prunes the old one, and the webhook then sees both.
    let moved = findings(&check(&stage, &ci, &[&renamed], &base));
    assert!(moved.iter().any(|it| it.starts_with("deny duplicate-server")), "{moved:?}");
    renamed["metadata"]["annotations"] = json!({"clusterwarden.io/replaces": "cluster-client"});
    let declared = findings(&check(&stage, &ci, &[&renamed], &base));
    assert!(!declared.concat().contains("deny "), "{declared:?}");
    let pruned = findings(&check(&stage, &ci, &[&theirs], &base));
    assert!(
        pruned.concat().starts_with("warn apps-affected: deleting the Secret deletes 1"),
        "{pruned:?}"
    );

    let protect = json!({"metadata": {"annotations": {PROTECTED: "true"}}});
    stage.patch(kind::SECRET, &stage.argocd, "cluster-client", &protect).ok();
    let mut untyped = client.clone();
    untyped["metadata"]["labels"] = json!({"env": "prod"});
    for secret in [&stage.cluster_secret("client"), &untyped] {
        let output = check(&stage, &ci, &[secret], &[]);
        assert_eq!(output.code, 1);
        assert!(findings(&output).concat().contains("deny protected"), "{}", output.stdout);
    }

    let blind =
        check(&stage, &reader(&stage, &["secrets"]), &[&stage.cluster_secret("server")], &[]);
    assert!(blind.stderr.contains("`list` on applications"), "{}", blind.stderr);
    assert_eq!((blind.code, findings(&blind)), (0, Vec::new()));
    let stranger = check(&stage, &stage.hub.as_user("stranger", &[]), &[&client], &[]);
    assert!(stranger.stderr.contains("you may not list Secrets"), "{}", stranger.stderr);
    assert_eq!(stranger.code, 2);
}
