//! The ways of installing, each with the real binary under the rights that it is given.

use std::path::{Path, PathBuf};
use std::process::Command;

use lab::{
    ArgoCd, Authority, Hub, Scratch, Warden, eventually, kind, repository, run, secret_text, tool,
    unique, until,
};
use serde_json::{Value, json};

use crate::support::stage::{
    ACCOUNT, Stage, binary, config_of, copying, made_up_kubeconfig, rule_ids,
};
use crate::support::wire::{HOST, ca_bundle, readiness};

const US: &str = "clusterwarden";

/// A hub on which nothing of ours is installed, but for the empty namespace.
fn bare_stage() -> Stage {
    let stage = Stage::on(Hub::fresh());
    let manifests = std::fs::read_to_string(repository().join("manifests/install.yaml")).unwrap();
    let (_namespace, rest) = manifests.split_once("\n---\n").unwrap();
    stage.kubectl(&["delete", "-f", "-"], rest).ok();
    stage
}

#[track_caller]
fn helm(stage: &Stage, args: &[&str], stdin: &str) {
    let mut helm = tool("helm");
    helm.current_dir(repository()).env("KUBECONFIG", stage.kubeconfig());
    helm.env("KUBECACHEDIR", stage.kubeconfig().with_file_name("cache"));
    helm.args(args).args(["--namespace", US]);
    run(helm, stdin).ok();
}

fn values(stage: &Stage, policy: Value, mut values: Value) -> Value {
    values["policy"] = lab::yaml(&stage.policy(policy))["spec"].take();
    values
}

#[track_caller]
fn upgrade(stage: &Stage, policy: Value, more: Value) {
    let args = ["upgrade", "--install", US, "manifests/chart", "--reset-values", "--values=-"];
    // Helm 4 must be told to take caBundle over from us, and every other upgrade must not need it.
    let force = (more["certificates"]["mode"] == "files").then_some("--force-conflicts");
    let args: Vec<_> = args.into_iter().chain(force).collect();
    helm(stage, &args, &values(stage, policy, more).to_string());
}

/// The authorizer follows each RBAC kind in order, so once it knows of newer objects of all four
/// it knows of the chart's.
fn await_rights(stage: &Stage) {
    let name = unique("marker");
    for (role, resource) in [("Role", "pods"), ("ClusterRole", "services")] {
        let group = "rbac.authorization.k8s.io";
        let mut metadata = json!({"name": name});
        if role == "Role" {
            metadata["namespace"] = json!(US);
        }
        let object = |kind: &str| json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata});
        let (mut rules, mut binding) = (object(role), object(&format!("{role}Binding")));
        rules["rules"] = json!([{"apiGroups": [""], "resources": [resource], "verbs": ["list"]}]);
        binding["roleRef"] = json!({"apiGroup": group, "kind": role, "name": name});
        binding["subjects"] = json!([{"apiGroup": group, "kind": "User", "name": name}]);
        stage.create(&rules).ok();
        stage.create(&binding).ok();
        let (user, path) =
            (stage.hub.as_user(&name, &[]), format!("/api/v1/namespaces/{US}/{resource}"));
        until("the authorizer has caught up", || user.request("GET", &path, None).is_ok());
    }
}

/// The installed Deployment's Pod: its arguments and volumes, on the lab's ports.
struct Pod {
    warden: Warden,
    _volumes: Scratch,
}

impl Pod {
    #[track_caller]
    fn start(stage: &Stage) -> Self {
        await_rights(stage);
        stage.hub.forget_leader();
        let template = stage.get(kind::DEPLOYMENT, US, US).unwrap()["spec"]["template"].take();
        // The namespace enforces the restricted profile.
        let metadata = json!({"name": US, "namespace": US});
        let spec = &template["spec"];
        stage
            .dry_run(
                &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}),
            )
            .ok();

        let (volumes, container) = (Scratch::new(), &spec["containers"][0]);
        let settings = stage.get(kind::CONFIG_MAP, US, US).unwrap()["data"].take();
        for mount in container["volumeMounts"].as_array().unwrap() {
            let folder = &mount["mountPath"].as_str().unwrap()[1..];
            let mut declared = spec["volumes"].as_array().unwrap().iter();
            let volume = declared.find(|volume| volume["name"] == mount["name"]).unwrap();
            if let Some(name) = volume["secret"]["secretName"].as_str() {
                let secret = stage.get(kind::SECRET, US, name).unwrap();
                for key in secret["data"].as_object().unwrap().keys() {
                    volumes.write(&format!("{folder}/{key}"), secret_text(&secret, key));
                }
            } else {
                for (key, text) in settings.as_object().unwrap() {
                    volumes.write(&format!("{folder}/{key}"), text.as_str().unwrap());
                }
            }
        }
        let args = container["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
        let labs = ["serve", "--policy=", "--listen=", "--metrics-listen="];
        let args: Vec<_> = args
            .filter(|arg| !labs.iter().any(|own| arg.starts_with(own)))
            .map(|arg| arg.replace("=/etc/", &format!("={}/etc/", volumes.path().display())))
            .collect();
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        let warden = stage.hub.serve(binary(), settings["policy.yaml"].as_str().unwrap(), &args);
        Self { warden, _volumes: volumes }
    }
}

/// Runs a story against the installed Pod, which must be refused nothing.
#[track_caller]
fn with_pod(stage: &Stage, story: impl FnOnce(&Warden)) {
    let earlier = stage.hub.requests_by(ACCOUNT).len();
    let pod = Pod::start(stage);
    story(&pod.warden);
    let requests = stage.hub.requests_by(ACCOUNT);
    let refused: Vec<_> = requests[earlier..].iter().filter(|it| it.code == 403).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

fn broken(stage: &Stage, namespace: &str) -> Value {
    let mut secret = stage.cluster_secret(&unique("broken"));
    secret["metadata"]["namespace"] = json!(namespace);
    secret["stringData"]["config"] = json!("{");
    secret
}

#[track_caller]
fn guards(stage: &Stage, warden: &Warden) {
    until("the self-test passes", || warden.metric("clusterwarden_enforcing") == Some(1.0));
    let mut secret = stage.cluster_secret(&unique("good"));
    secret["metadata"]["annotations"] = json!({"clusterwarden.io/protected": "true"});
    let name = stage.create(&secret).ok()["metadata"]["name"].as_str().unwrap().to_owned();
    secret["metadata"]["name"] = json!(unique("twin"));
    assert!(rule_ids(stage.create(&secret).message()).contains("duplicate-server"));
    assert!(
        rule_ids(stage.delete(kind::SECRET, &stage.argocd, &name).message()).contains("protected")
    );
}

#[track_caller]
fn registers_and_removes(stage: &Stage) {
    let name = unique("capi");
    stage.add_capi(&name, json!({}), &made_up_kubeconfig(&name, "token"));
    stage.await_reason(&format!("capi-{name}"), "Registered");
    stage.await_event(&stage.team, &format!("capi-{name}"), "Created");
    stage.delete(kind::CAPI_CLUSTER, &stage.team, &name).ok();
    stage.await_removal(&format!("cluster-{name}"));
}

#[test]
fn each_mode_of_the_chart_works_with_its_own_rights() {
    let stage = bare_stage();
    let named = json!([stage.argocd, stage.team]);

    let exec = json!({"command": "never-run", "apiVersion": "client.authentication.k8s.io/v1"});
    let mut policy = copying();
    policy["exec"] = json!({"allowed": [{"command": "never-run"}]});
    let more = json!({
        "watchNamespaces": named,
        "breakGlass": {"users": ["sam"]},
        "clusterProfileProviders": [{"name": "lab", "execConfig": exec}],
    });
    upgrade(&stage, policy, more);
    with_pod(&stage, |warden| {
        guards(&stage, warden);
        registers_and_removes(&stage);
        stage.dry_run(&broken(&stage, "default")).ok();
        stage.hub.as_user("sam", &["system:masters"]).dry_run(&broken(&stage, &stage.argocd)).ok();
        assert_eq!(warden.metric(r#"clusterwarden_config_valid{file="providers"}"#), Some(1.0));
    });

    // Out of reach of the Roles, the index never loads.
    let elsewhere = stage.policy(json!({"instances": [{"namespace": "default"}]}));
    let blind = stage.hub.spawn(binary(), &elsewhere, &["--only=webhook"]);
    until("it is refused", || blind.log().contains("cannot watch"));
    until("it says why", || readiness(&blind).ends_with("cluster Secrets is not loaded\n"));
    drop(blind);

    let authority = Authority::new();
    let pair = authority.server(&[HOST]);
    let data = json!({"tls.crt": pair.cert, "tls.key": pair.key});
    let metadata = json!({"name": "mine", "namespace": US});
    stage.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).ok();
    let files = json!({"mode": "files", "secretName": "mine", "caBundle": authority.pem()});
    upgrade(
        &stage,
        json!({}),
        json!({"only": "webhook", "watchNamespaces": named, "certificates": files}),
    );
    with_pod(&stage, |warden| guards(&stage, warden));

    upgrade(&stage, json!({"mode": "audit"}), json!({"only": "webhook"}));
    until("an outage blocks nothing", || stage.dry_run(&broken(&stage, &stage.argocd)).is_ok());
    with_pod(&stage, |warden| {
        let expected = || warden.metric("clusterwarden_enforcement_expected");
        assert_eq!(eventually("the self-test runs", expected), 0.0);
        until("it is reached", || warden.metric("clusterwarden_reachable") == Some(1.0));
        let reply = stage.create(&broken(&stage, &stage.argocd));
        assert!(reply.is_ok() && reply.warnings.is_empty(), "{reply:?}");
        let audited = format!(
            r#"clusterwarden_audit_findings{{argocd="{}",rule="config-syntax""#,
            stage.argocd
        );
        until("the finding is counted", || warden.metrics().contains(&audited));
    });

    upgrade(&stage, copying(), json!({"only": "reconciler"}));
    assert_eq!(stage.get(kind::VALIDATING_WEBHOOK, "", US), None);
    with_pod(&stage, |_| registers_and_removes(&stage));
}

#[test]
fn argo_cd_outlives_an_uninstall_and_keeps_the_chart_synced() {
    let stage = bare_stage();
    upgrade(&stage, json!({}), json!({}));
    // The hub is its own workload cluster, by its loopback address.
    with_pod(&stage, |_| {
        stage.add_capi("hub", json!({}), &stage.hub.kubeconfig_text());
        stage.await_reason("capi-hub", "Registered");
    });
    helm(&stage, &["uninstall", US], "");
    for configuration in [kind::VALIDATING_WEBHOOK, kind::MUTATING_WEBHOOK] {
        assert_eq!(stage.get(configuration, "", US), None);
    }
    assert!(config_of(&stage.secret("cluster-hub").unwrap())["bearerToken"].is_string());

    let argocd = ArgoCd::start(&stage.hub, &stage.argocd);
    for entry in walkdir::WalkDir::new(repository().join("manifests/chart")) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let name = path.strip_prefix(repository()).unwrap().to_str().unwrap();
            argocd.commit(name, &std::fs::read_to_string(&path).unwrap());
        }
    }
    let example = repository().join("manifests/examples/application.yaml");
    let mut manifest = lab::yaml(&std::fs::read_to_string(example).unwrap());
    manifest["metadata"]["namespace"] = json!(stage.argocd);
    manifest["spec"]["destination"] = json!({"name": "hub", "namespace": US});
    manifest["spec"]["source"]["repoURL"] = json!(argocd.repo_url());
    manifest["spec"]["source"]["helm"]["valuesObject"] = values(&stage, json!({}), json!({}));
    stage.create(&manifest).ok();
    let application = || stage.get(kind::APPLICATION, &stage.argocd, US).unwrap();
    // This sync uses the generated Secret, with no clusterwarden anywhere.
    until("the chart is deployed", || stage.get(kind::VALIDATING_WEBHOOK, "", US).is_some());
    // Argo CD syncs again if it compares before its cache has the objects that it just created.
    let settled = eventually("Argo CD has nothing more to sync", || {
        Some(application()).filter(|it| {
            it["operation"].is_null()
                && it["status"]["operationState"]["phase"] == "Succeeded"
                && it["status"]["sync"]["status"] == "Synced"
        })
    });

    with_pod(&stage, |warden| {
        until("it enforces", || warden.metric("clusterwarden_enforcing") == Some(1.0));
        let bundle = ca_bundle(&stage);
        let refresh = "argocd.argoproj.io/refresh";
        let ask = json!({"metadata": {"annotations": {refresh: "hard"}}});
        stage.patch(kind::APPLICATION, &stage.argocd, US, &ask).ok();
        let refreshed = eventually("Argo CD compares again", || {
            Some(application()).filter(|it| it["metadata"]["annotations"][refresh].is_null())
        });
        assert_eq!(refreshed["status"]["sync"]["status"], "Synced", "{:#}", refreshed["status"]);
        assert_eq!(refreshed["operation"], Value::Null, "a self-heal is pending");
        let last_sync = |it: &Value| it["status"]["operationState"].clone();
        assert_eq!(last_sync(&refreshed), last_sync(&settled), "a self-heal has run");
        assert_eq!(ca_bundle(&stage), bundle);
    });
}

#[track_caller]
fn serves(program: &Path) {
    let stage = Stage::new();
    let warden = stage.hub.serve(program, &stage.policy(copying()), &[]);
    guards(&stage, &warden);
    registers_and_removes(&stage);
}

/// hack/test-install names the binary that `cargo install` made.
#[test]
fn an_installed_binary_serves_outside_the_checkout() {
    let installed =
        std::env::var_os("CLUSTERWARDEN_INSTALLED").map_or(binary().into(), PathBuf::from);
    let scratch = Scratch::new();
    let script = format!("#!/bin/sh\ncd / && exec '{}' \"$@\"\n", installed.display());
    // Written by a child: a file that this process held open could not be run while it forks.
    let mut write = Command::new("sh");
    write.args(["-c", "cat >launch && chmod +x launch"]).current_dir(scratch.path());
    run(write, &script).ok();
    serves(&scratch.path().join("launch"));
}

#[test]
fn the_image_holds_a_static_binary_that_serves() {
    let mut build = Command::new(repository().join("hack/image"));
    build.args(["--profile", "dev"]);
    // Build scripts watch the variables that Cargo sets for a test, and would all run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            build.env_remove(name);
        }
    }
    let archive = run(build, "").ok();
    let archive = archive.trim_end();
    let mut validate = tool("crane");
    validate.args(["validate", "--tarball", archive]);
    run(validate, "").ok();

    let root = Scratch::new();
    let mut unpack = Command::new("sh");
    unpack.current_dir(root.path()).args([
        "-c",
        r#""$0" export - - <"$1" | tar -x && tar -xOf "$1" --wildcards --exclude manifest.json '*.json'"#,
    ]);
    unpack.arg(tool("crane").get_program()).arg(archive);
    let config = lab::yaml(&run(unpack, "").ok())["config"].take();
    assert_eq!(config["User"], "65532:65532");
    let read = |path: &str| std::fs::read(root.path().join(path)).unwrap();
    let roots = String::from_utf8(read("etc/ssl/certs/ca-certificates.crt")).unwrap();
    assert!(roots.contains("-----BEGIN CERTIFICATE-----"));

    let entrypoint = &config["Entrypoint"][0].as_str().unwrap()[1..];
    assert!(!needs_a_loader(&read(entrypoint)));
    assert!(needs_a_loader(&std::fs::read(binary()).unwrap()));
    serves(&root.path().join(entrypoint));
}

/// Whether a 64-bit ELF file has a PT_INTERP segment.
fn needs_a_loader(elf: &[u8]) -> bool {
    let number = |at: usize, size: usize| {
        elf[at..at + size].iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte))
    };
    let (table, size, count) = (number(32, 8), number(54, 2), number(56, 2));
    (0..count).any(|index| number(table + index * size, 4) == 3)
}

#[test]
fn the_installed_roles_do_not_let_a_namespaces_editors_register_clusters() {
    let stage = Stage::new();
    for role in ["edit", "admin"] {
        let user = unique(role);
        let (role, who) = (format!("--clusterrole={role}"), format!("--user={user}"));
        stage.kubectl(&["create", "rolebinding", &user, &role, &who, "-n", &stage.team], "").ok();
        let user = stage.hub.as_user(&user, &[]);
        until("the role applies", || {
            user.request("GET", &kind::SECRET.collection(&stage.team), None).is_ok()
        });
        let reply =
            user.create(&stage.registration("edge", json!({"source": {"capi": {"name": "a"}}})));
        assert!(reply.message().contains(r#"cannot create resource "clusterregistrations""#));
    }
}
