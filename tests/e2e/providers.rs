//! What each kind of source may say, and what it may not.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use lab::{Scratch, kind, secret_text, unique, until};
use serde_json::{Value, json};

use crate::support::registrations::{assert_says, neighbour, offer, register};
use crate::support::stage::{
    ACCOUNT, CANARY, Stage, TYPE_LABEL, base64, config_of, copying, kubeconfig, made_up_kubeconfig,
    token_of,
};

const MEMBER: &str = "multicluster.x-k8s.io/inventory-member-id";

#[test]
fn a_rotated_kubeconfig_is_followed_and_only_its_secret_is_read() {
    let stage = Stage::new();
    let earlier = stage.hub.requests_by(ACCOUNT).len();
    let _warden = stage.serve(copying());
    stage.add_capi("alpha", json!({}), &made_up_kubeconfig("alpha", "first"));
    stage.await_reason("capi-alpha", "Registered");
    stage.put_secret("unrelated", json!({"password": CANARY}));

    stage.put_secret("alpha-kubeconfig", json!({"value": made_up_kubeconfig("alpha", "second")}));
    let start = Instant::now();
    stage.await_secret("cluster-alpha", |secret| token_of(secret) == "second");
    println!("followed in {:?}", start.elapsed());

    // Rancher deletes it and makes it anew.
    stage.delete(kind::SECRET, &stage.team, "alpha-kubeconfig").ok();
    stage.await_reason("capi-alpha", "SourceNotReady");
    stage.put_secret("alpha-kubeconfig", json!({"value": format!("users: [{{token: \"{CANARY}")}));
    assert!(!stage.await_reason("capi-alpha", "SourceInvalid").contains(CANARY));
    assert_eq!(token_of(&stage.secret("cluster-alpha").unwrap()), "second");
    stage.put_secret("alpha-kubeconfig", json!({"value": made_up_kubeconfig("alpha", "third")}));
    stage.await_secret("cluster-alpha", |secret| token_of(secret) == "third");

    let requests = stage.hub.requests_by(ACCOUNT).into_iter().skip(earlier);
    let reads: Vec<_> =
        requests.filter(|r| r.resource == "secrets" && r.namespace == stage.team).collect();
    assert!(reads.len() >= 5, "each version is read live");
    assert!(reads.iter().all(|r| r.verb == "get" && r.name == "alpha-kubeconfig"), "{reads:?}");
}

#[test]
fn kubeconfig_secrets_by_registration_or_by_label() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let unlisted = neighbour(&stage, unique("unlisted"));
    let mut policy = copying();
    policy["sources"] = json!({"secret": {"namespaces": [stage.team]}});
    let _warden = stage.serve(policy);

    let label = |stage: &Stage, annotations: Value| {
        stage.put_secret("vc", json!({"config": workload.kubeconfig_text()}));
        let metadata =
            json!({"labels": {"clusterwarden.io/register": "true"}, "annotations": annotations});
        stage.patch(kind::SECRET, &stage.team, "vc", &json!({"metadata": metadata})).ok();
    };
    let by_name = workload.url().replace("127.0.0.1", "localhost");
    label(&unlisted, json!({}));
    label(
        &stage,
        json!({
            "clusterwarden.io/server": by_name,
            "clusterwarden.io/name": "virtual",
            "clusterwarden.io/project": "team",
        }),
    );

    let contexts = |names: &[&str], current: &str| {
        let each = |entry: fn(&str) -> Value| Vec::from_iter(names.iter().map(|name| entry(name)));
        json!({
            "clusters": each(|n| json!({"name": n, "cluster": {"server": format!("https://{n}.example")}})),
            "users": each(|n| json!({"name": n, "user": {"token": n}})),
            "contexts": each(|n| json!({"name": n, "context": {"cluster": n, "user": n}})),
            "current-context": current,
        })
        .to_string()
    };
    register(&stage, "current", &contexts(&["a", "b"], "b"), json!({}));
    register(&stage, "lone", &contexts(&["c"], ""), json!({}));
    register(
        &stage,
        "named",
        &contexts(&["d", "e"], "e"),
        json!({"source": {"secret": {"context": "d"}}}),
    );
    register(&stage, "ambiguous", &contexts(&["f", "g"], ""), json!({}));
    register(
        &stage,
        "keyed",
        &contexts(&["h"], ""),
        json!({"source": {"secret": {"key": "admin.svc"}}}),
    );
    let tunnel = json!({"server": "https://t.example/k8s/c-1", "proxy-url": "socks5://p.example:1080", "tls-server-name": "inner"});
    register(&stage, "tunnel", &kubeconfig(tunnel, json!({"token": "t"})), json!({}));

    let with_ca = |ca: String| {
        let cluster =
            json!({"server": "https://127.0.0.1:1", "certificate-authority-data": base64(ca)});
        kubeconfig(cluster, json!({"token": "t"}))
    };
    let moved = json!({"server": workload.url()});
    register(&stage, "other-ca", &with_ca(lab::Authority::new().pem()), moved.clone());
    register(&stage, "no-ca", &made_up_kubeconfig("public", "t"), moved);
    register(&stage, "plain", &with_ca(workload.ca_pem()), json!({"server": "http://127.0.0.1:1"}));

    stage.await_reason("secret-vc", "Registered");
    let secret = stage.secret("cluster-virtual").unwrap();
    assert_eq!(
        ["server", "name", "project"].map(|key| secret_text(&secret, key)),
        [&*by_name, "virtual", "team"]
    );
    assert_eq!(secret["metadata"]["labels"], json!({TYPE_LABEL: "cluster"}));
    assert_eq!(stage.list(kind::REGISTRATION, &unlisted.team), [] as [Value; 0]);

    for (name, context) in [("current", "b"), ("lone", "c"), ("named", "d")] {
        let secret = stage.await_secret(&format!("cluster-{name}"), |_| true);
        assert_eq!(secret_text(&secret, "server"), format!("https://{context}.example"));
        assert_eq!(token_of(&secret), context);
    }
    let secret = stage.await_secret("cluster-tunnel", |_| true);
    assert_eq!(secret_text(&secret, "server"), "https://t.example/k8s/c-1");
    assert_eq!(config_of(&secret)["proxyUrl"], "socks5://p.example:1080");
    assert_eq!(config_of(&secret)["tlsClientConfig"]["serverName"], "inner");
    assert_says(&stage, "ambiguous", "SourceInvalid", "2 contexts and none is current");
    assert_says(&stage, "keyed", "SourceNotReady", "admin.svc");
    assert_says(&stage, "other-ca", "ServerUnverified", "did not issue");
    assert_says(&stage, "no-ca", "ServerUnverified", "no CA");
    assert_says(&stage, "plain", "ServerUnverified", "not https");
    assert_eq!(stage.list(kind::SECRET, &stage.argocd).len(), 5);
}

#[test]
fn nothing_in_a_kubeconfig_is_run_or_read() {
    let (stage, scratch) = (Stage::new(), Scratch::new());
    let warden = stage.serve(json!({}));
    let trace = scratch.path().join("ran");
    let [program, cloud_named] = ["helper", "aws-iam-authenticator"].map(|name| {
        let path = scratch.write(name, format!("#!/bin/sh\n: > {}\n", trace.display()));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    });
    let exec = |command| json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": command, "args": [CANARY]});
    // Opening a pipe that nobody writes to would hang, and no reason would ever come.
    let pipe = scratch.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let provider = json!({"name": "gcp", "config": {"cmd-path": program}});
    let cases = [
        ("exec", json!({"exec": exec(&program)}), "SourceRefused", "exec plugin"),
        (
            "exec-too",
            json!({"token": CANARY, "exec": exec(&program)}),
            "SourceRefused",
            "exec plugin",
        ),
        ("cloud-exec", json!({"exec": exec(&cloud_named)}), "CloudRefused", "not approved"),
        ("provider", json!({"auth-provider": provider}), "SourceRefused", "auth-provider"),
        ("token-file", json!({"tokenFile": pipe}), "SourceRefused", "tokenFile"),
        ("key-file", json!({"client-key": pipe}), "SourceRefused", "client-key"),
        ("cert-file", json!({"client-certificate": pipe}), "SourceRefused", "client-certificate"),
        ("as", json!({"token": CANARY, "as": "viewer"}), "SourceRefused", "impersonates"),
        ("as-group", json!({"token": CANARY, "as-groups": ["g"]}), "SourceRefused", "impersonates"),
        ("nobody", json!({}), "NoCredential", "no token"),
    ];
    let server = lab::workload().url();
    for (name, user, ..) in &cases {
        register(&stage, name, &kubeconfig(json!({"server": server}), user.clone()), json!({}));
    }
    let ca_file = json!({"server": server, "certificate-authority": pipe});
    register(&stage, "ca-file", &kubeconfig(ca_file.clone(), json!({"token": CANARY})), json!({}));
    stage.apply(&stage.profile("ca-file", json!([{"name": "google", "cluster": ca_file}]))).ok();

    for (name, _, reason, words) in cases {
        assert_says(&stage, name, reason, words);
    }
    for name in ["ca-file", "clusterprofile-ca-file"] {
        assert_says(&stage, name, "SourceRefused", "certificate-authority names a file");
    }
    assert!(!trace.exists());
    assert_eq!(stage.list(kind::SECRET, &stage.argocd).len(), 0);
    let told = [kind::REGISTRATION, kind::EVENT].map(|kind| stage.list(kind, &stage.team));
    assert!(!format!("{}{}", json!(told), warden.log()).contains(CANARY));
}

#[test]
fn profiles_get_plugins_from_the_provider_file_or_built_in() {
    let (stage, scratch) = (Stage::new(), Scratch::new());
    let provider = |name: &str, command: &str, args: Value, policies: [&str; 2]| {
        json!({
            "name": name,
            "execConfig": {
                "apiVersion": "client.authentication.k8s.io/v1",
                "command": command,
                "args": args,
                "env": [{"name": "MODE", "value": "file"}],
                "provideClusterInfo": true,
            },
            "profileSourcedCLIArgsPolicy": policies[0],
            "profileSourcedEnvVarsPolicy": policies[1],
        })
    };
    let file = json!({"providers": [
        provider("closed", "plugin", json!(["{{ .ClusterProfileName }}"]), ["", "Ignore"]),
        provider("append", "plugin", json!(["a"]), ["Append", "AppendIfNotExists"]),
        provider("replace", "plugin", json!(null), ["Ignore", "Replace"]),
        provider("builtin", "/usr/local/bin/argocd-k8s-auth", json!(["aws"]), ["Append", "Replace"]),
        provider("gcloud", "gke-gcloud-auth-plugin", json!(null), ["", ""]),
    ]});
    let file = scratch.write("providers.json", file.to_string());
    let policy = json!({
        "instances": [{"namespace": stage.argocd, "version": "3.4"}],
        "sources": {"clusterProfile": {"properties": ["location", "acme.io/*"], "versionLabel": true}},
    });
    let _warden =
        stage.serve_with(policy, &["--clusterprofile-provider-file", file.to_str().unwrap()]);

    // The upstream CRD takes only objects as extensions, and so no list of arguments. A unit test of
    // `Provider::plugin` has that case under either CRD.
    let takes_lists = std::env::var_os("CLUSTERWARDEN_UPSTREAM_CRDS").is_none();
    let add = |name: &str, provider: &str, host: &str| {
        let mut offers = offer(provider, host, json!({"clusterName": "spoke"}));
        let more = "clusterprofiles.multicluster.x-k8s.io/exec/additional";
        let extensions = offers[0]["cluster"]["extensions"].as_array_mut().unwrap();
        extensions.extend(
            takes_lists.then(|| json!({"name": format!("{more}-args"), "extension": ["b"]})),
        );
        extensions.push(
            json!({"name": format!("{more}-envs"), "extension": {"MODE": "profile", "EXTRA": "x"}}),
        );
        stage.apply(&stage.profile(name, offers)).ok();
    };
    for name in ["closed", "append", "replace", "gcloud", "unknown"] {
        add(name, name, &format!("{name}.example"));
    }
    add("builtin", "builtin", "b.gr7.eu-west-1.eks.amazonaws.com");
    add("aws", "argo-cd-builtin-aws", "a.gr7.eu-west-1.eks.amazonaws.com");
    add("azure", "argo-cd-builtin-azure", "a.hcp.westeurope.azmk8s.io");
    add("gcp", "argo-cd-builtin-gcp", "a.europe-west1.gke.goog");
    let entry = |provider, host| offer(provider, host, json!({}))[0].take();
    let mut both = stage.profile(
        "both",
        json!([entry("replace", "later.example"), entry("closed", "new.example")]),
    );
    json_patch::merge(
        &mut both,
        &json!({"status": {
            "credentialProviders": [entry("closed", "old.example")],
            "version": {"kubernetes": "v1.34.1+k3s1"},
            "properties": [
                {"name": "location", "value": "lab"},
                {"name": "acme.io/tier", "value": "gold"},
                {"name": "acme.io/note", "value": "not a label value"},
                {"name": "unlisted", "value": "x"},
            ],
            "conditions": [condition_of("ControlPlaneHealthy", "False")],
        }}),
    );
    stage.apply(&both).ok();

    let secret = |name: &str| {
        stage.await_reason(&format!("clusterprofile-{name}"), "Registered");
        stage.secret(&format!("{}.{name}", stage.team)).unwrap()
    };
    let plugin = |name| config_of(&secret(name))["execProviderConfig"].take();
    for (name, args, env) in [
        ("closed", json!(["closed"]), json!({"MODE": "file"})),
        (
            "append",
            if takes_lists { json!(["a", "b"]) } else { json!(["a"]) },
            json!({"MODE": "file", "EXTRA": "x"}),
        ),
        ("replace", json!(null), json!({"MODE": "profile", "EXTRA": "x"})),
        ("builtin", json!(["aws"]), json!({"MODE": "file"})),
        ("azure", json!(["azure"]), json!({"AAD_LOGIN_METHOD": "workloadidentity"})),
        ("gcp", json!(["gcp"]), json!(null)),
    ] {
        let plugin = plugin(name);
        assert_eq!((&plugin["args"], &plugin["env"]), (&args, &env), "{name}");
    }
    assert_eq!(plugin("closed")["config"], json!({"clusterName": "spoke"}));
    assert_says(&stage, "clusterprofile-closed", "Registered", "[field-unsupported]");
    assert_eq!(config_of(&secret("aws"))["awsAuthConfig"], json!({"clusterName": "spoke"}));
    assert_says(&stage, "clusterprofile-gcloud", "CloudRefused", "gcloud.example");
    assert_says(&stage, "clusterprofile-unknown", "NoCredential", "--clusterprofile-provider-file");
    let both = secret("both");
    assert_eq!(secret_text(&both, "server"), "https://new.example");
    assert_eq!(
        both["metadata"]["labels"],
        json!({
            TYPE_LABEL: "cluster",
            "property.clusterwarden.io/location": "lab",
            "property.clusterwarden.io/acme.io_tier": "gold",
            "property.clusterwarden.io/kubernetes-version": "v1.34.1_k3s1",
        })
    );
}

#[test]
fn secret_readers_stay_in_the_profiles_namespace_unless_the_policy_says_otherwise() {
    let stage = Stage::new();
    let vault = neighbour(&stage, unique("vault"));
    let warden = stage.serve(json!({}));
    vault.put_secret("far", json!({"token": "far", "value": made_up_kubeconfig("ignored", "far")}));
    stage.put_secret("near", json!({"token": "near\n"}));
    let reference = json!({"name": "far", "key": "value", "namespace": vault.team});
    for (name, provider, config) in [
        ("near", "secretreader", json!({"clusterName": "near"})),
        ("token", "secretreader", json!({"clusterName": "far"})),
        ("kubeconfig", "kubeconfig-secretreader", reference),
    ] {
        stage.apply(&stage.profile(name, offer(provider, &format!("{name}.example"), config))).ok();
    }
    let holds = |name: &str, token: &str| {
        let secret =
            stage.await_secret(&format!("{}.{name}", stage.team), |s| token_of(s) == token);
        assert_eq!(secret_text(&secret, "server"), format!("https://{name}.example"));
    };
    holds("near", "near");
    stage.put_secret("near", json!({"token": "rotated"}));
    holds("near", "rotated");
    assert_says(&stage, "clusterprofile-token", "SourceNotReady", "secretNamespaces");
    assert_says(&stage, "clusterprofile-kubeconfig", "SourceRefused", "secretNamespaces");
    assert!(stage.hub.requests_by(ACCOUNT).iter().all(|request| request.namespace != vault.team));

    stage.reload(
        &warden,
        json!({"sources": {"clusterProfile": {"secretNamespaces": [vault.team]}}}),
    );
    holds("token", "far");
    holds("kubeconfig", "far");
}

#[test]
fn a_cluster_with_several_profiles_has_one_secret() {
    let east = Stage::new();
    let west = neighbour(&east, unique("west"));
    let _warden = east.serve(json!({"registration": {"removal": {"grace": "1h"}}}));
    let add = |stage: &Stage, name: &str, host: &str, labels: Value| {
        let mut profile =
            stage.profile(name, offer("google", &format!("{host}.gke.goog"), json!({})));
        profile["metadata"]["labels"] = labels;
        stage.apply(&profile).ok();
    };
    add(&east, "by-server", "one", json!({}));
    add(&east, "by-member", "two", json!({MEMBER: "m-2"}));
    let names = ["by-server", "by-member"];
    let before = names.map(|name| east.await_secret(&format!("{}.{name}", east.team), |_| true));
    add(&west, "by-server", "one", json!({}));
    add(&west, "by-member", "two-again", json!({MEMBER: "m-2"}));
    assert_says(&west, "clusterprofile-by-server", "Duplicate", "[duplicate-server]");
    assert_says(&west, "clusterprofile-by-member", "Duplicate", "inventory member");

    east.delete_all(kind::CLUSTER_PROFILE, &east.team).ok();
    // A member's ID alone must not move a Secret to another server.
    west.await_reason("clusterprofile-by-member", "Conflict");
    add(&west, "by-member", "two", json!({MEMBER: "m-2"}));
    for (name, before) in names.into_iter().zip(before) {
        west.await_reason(&format!("clusterprofile-{name}"), "Registered");
        let after = east.secret(&format!("{}.{name}", east.team)).unwrap();
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!(after["data"]["name"], before["data"]["name"]);
        let record = after["metadata"]["annotations"]["clusterwarden.io/record"].as_str().unwrap();
        assert!(record.contains(&west.team) && !record.contains("goneSince"), "{record}");
    }
    assert_eq!(east.list(kind::SECRET, &east.argocd).len(), 2);
}

#[test]
fn crossplane_resources_register_once_listed_and_ready() {
    let stage = Stage::new();
    let other = neighbour(&stage, unique("other"));
    let mut policy = copying();
    policy["sources"] =
        json!({"crossplane": {"kinds": [{"group": "eks.aws.upbound.io", "kind": "ClusterAuth"}]}});
    let _warden = stage.serve(policy);
    let resource = |kind: lab::Kind, name: &str, ready: &str| {
        let (place, secret) = match kind.namespaced {
            true => (json!({"location": "here"}), json!({"name": "conn"})),
            false => (json!({"region": "here"}), json!({"name": "conn", "namespace": stage.team})),
        };
        json!({
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "metadata": {"name": name, "namespace": kind.namespaced.then_some(&stage.team)},
            "spec": {"forProvider": place, "writeConnectionSecretToRef": secret},
            "status": {"conditions": [condition_of("Ready", ready)]},
        })
    };
    let eks = kind::EKS_CLUSTER_AUTH_CLUSTER_SCOPED;
    stage.apply(&resource(kind::CROSSPLANE_GKE_CLUSTER, "unlisted", "True")).ok();
    stage.put_secret("conn", json!({}));
    stage.apply(&resource(eks, "eks", "False")).ok();
    assert_says(&stage, "crossplane-eks", "SourceNotReady", "to be Ready");
    stage.apply(&resource(eks, "eks", "True")).ok();
    until("it waits for the Secret", || {
        stage.await_reason("crossplane-eks", "SourceNotReady").contains("is empty")
    });

    stage.put_secret("conn", json!({"endpoint": "old.example", "username": "admin", "password": "first", "clientCert": ""}));
    let secret = stage.await_secret("cluster-eks", |_| true);
    assert_eq!(secret_text(&secret, "server"), "https://old.example");
    assert_eq!(
        config_of(&secret),
        json!({"username": "admin", "password": "first", "tlsClientConfig": {"insecure": false}})
    );
    stage.apply(&resource(eks, "eks", "False")).ok();
    stage.put_secret(
        "conn",
        json!({"endpoint": "old.example", "username": "admin", "password": "second"}),
    );
    stage.await_secret("cluster-eks", |secret| config_of(secret)["password"] == "second");
    assert_eq!(stage.list(kind::REGISTRATION, &stage.team).len(), 1);

    let source =
        json!({"crossplane": {"apiVersion": eks.api_version, "kind": eks.kind, "name": "eks"}});
    other.apply(&other.registration("theirs", json!({"source": source}))).ok();
    assert_says(&other, "theirs", "SourceRefused", "another namespace");
}

fn condition_of(name: &str, status: &str) -> Value {
    let since = "2026-01-01T00:00:00Z";
    json!({"type": name, "status": status, "reason": "Test", "message": "", "lastTransitionTime": since})
}
