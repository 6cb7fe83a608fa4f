//! Someone looks at the fleet's health: with `list` and `get`, in the status and in metrics.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use jiff::{SignedDuration, Timestamp};
use lab::{ControlPlane, Hub, Scratch, Silent, eventually, kind, unique, until};
use serde_json::{Value, json};

use crate::support::guardrails::await_metric;
use crate::support::peers::{always_answering, closed_port};
use crate::support::stage::{
    ACCOUNT, CANARY, Stage, base64, binary, condition, kubeconfig, token_of,
};

fn secret(stage: &Stage, name: &str, server: &str, config: Value) -> Value {
    let mut secret = stage.cluster_secret(name);
    secret["stringData"]["server"] = server.into();
    secret["stringData"]["config"] = config.to_string().into();
    secret
}

fn bearer(cluster: &ControlPlane, token: &str) -> Value {
    json!({"bearerToken": token, "tlsClientConfig": {"caData": base64(cluster.ca_pem())}})
}

/// The token of a new account that may list these resources, and do nothing else.
fn token_that_lists(cluster: &ControlPlane, resources: &[&str]) -> String {
    let (admin, name) = (cluster.admin(), unique("reader"));
    let account = json!({"name": name, "namespace": "kube-system"});
    admin.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})).ok();
    if !resources.is_empty() {
        let (version, metadata) = (kind::ROLE.api_version, json!({"name": name}));
        let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": ["list"]}]);
        let role = json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules});
        admin.create(&role).ok();
        let binding = json!({
            "apiVersion": version,
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}],
        });
        admin.create(&binding).ok();
    }
    let path = format!("{}/token", kind::SERVICE_ACCOUNT.path("kube-system", &name));
    let issued = admin.request("POST", &path, Some(&json!({"spec": {}}))).ok();
    issued["status"]["token"].as_str().unwrap().to_owned()
}

fn clusters(stage: &Stage, args: &[&str]) -> Vec<Value> {
    let listed = stage.cli(&[&["list", "-o", "json"], args].concat()).ok();
    serde_json::from_str::<Value>(&listed).unwrap()["clusters"].as_array().unwrap().clone()
}

#[test]
fn list_tells_the_failures_apart_and_shows_no_credential() {
    let (stage, workload, silent) = (Stage::new(), lab::workload(), Silent::start());
    // These are Secrets that the webhook would refuse, as a hub can hold from before.
    let writer = stage.hub.as_user("on-call", &["system:masters", "clusterwarden:break-glass"]);
    let (url, ca, scratch) = (workload.url(), base64(workload.ca_pem()), Scratch::new());
    let good = token_that_lists(workload, &["namespaces"]);
    let hour = SignedDuration::from_hours(1);
    let (start, end) = (Timestamp::now() - hour * 2, Timestamp::now() - hour);
    let lapsed = workload.authority().client_valid("old", &["system:masters"], start, end);
    let lapsed =
        json!({"caData": ca, "certData": base64(lapsed.cert), "keyData": base64(lapsed.key)});
    let marker = scratch.path().join("ran");
    let plugin = json!({
        "command": "touch",
        "args": [marker, scratch.path().join(CANARY)],
        "env": {"KEY": CANARY},
        "apiVersion": "client.authentication.k8s.io/v1",
    });
    let plugin = json!({"execProviderConfig": plugin, "tlsClientConfig": {"caData": ca}});
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let redirect = format!("302 Found\r\nlocation: https://{}/", elsewhere.local_addr().unwrap());
    let redirecting = always_answering(workload.authority(), redirect);
    let canary = || bearer(workload, CANARY);
    let cases = [
        ("good", &url, bearer(workload, &good), "Connected"),
        ("narrow", &url, bearer(workload, &token_that_lists(workload, &["pods"])), "Connected"),
        ("rightless", &url, bearer(workload, &token_that_lists(workload, &[])), "Forbidden"),
        ("anonymous", &url, bearer(workload, ""), "Forbidden"),
        ("unknown", &url, canary(), "Unauthorized"),
        ("lapsed", &url, json!({"tlsClientConfig": lapsed}), "Expired"),
        ("other-ca", &url, bearer(&stage.hub, CANARY), "TLSFailed"),
        ("closed", &closed_port(), canary(), "Refused"),
        ("silent", &silent.url(), canary(), "Timeout"),
        ("redirecting", &redirecting, canary(), "BadResponse"),
        ("plugin", &url, plugin.clone(), "Unverified"),
        ("plugin-down", &closed_port(), plugin, "Refused"),
        ("userinfo", &url.replace("//", &format!("//u:{CANARY}@")), json!({}), "NotProbed"),
    ];
    for (name, server, config, _) in &cases {
        let mut secret = secret(&stage, name, server, config.clone());
        secret["metadata"]["labels"]["case"] = json!(name);
        secret["metadata"]["annotations"] = json!({"example.com/copy": config.to_string(), "example.com/token": config["bearerToken"].as_str().unwrap_or_default(), "example.com/note": "a\u{1b}[2J\u{9b}b"});
        writer.create(&secret).ok();
    }

    let listed = clusters(&stage, &[]);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let states = listed.iter().map(|c| (text(&c["name"]), text(&c["connection"]["state"])));
    let expected = cases.iter().map(|(name, _, _, state)| (name.to_string(), state.to_string()));
    assert_eq!(BTreeMap::from_iter(states), BTreeMap::from_iter(expected));
    assert!(!marker.exists());
    elsewhere.set_nonblocking(true).unwrap();
    assert_eq!(elsewhere.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let table = stage.cli(&["list", "-l", "case=good"]).ok();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    let header = "NAME SERVER SOURCE MANAGED-BY PROJECT CONNECTION VERSION EXPIRES FINDINGS";
    assert_eq!((rows[0].join(" "), rows.len()), (header.to_owned(), 2));
    assert_eq!(rows[1][..6], ["good", &url, "-", "unknown", "-", "Connected"]);
    assert!(rows[1][6].starts_with("v1.") && rows[1][7].ends_with('m'), "{table}");
    assert_eq!(rows[1][8], "duplicate-server,server-loopback");

    drop(silent);
    for args in [
        &["list", "-o", "wide"][..],
        &["list", "-o", "yaml"],
        &["list", "-o", "json"],
        &["get", "good"],
        &["get", "unknown", "-o", "yaml"],
        &["get", "userinfo", "-o", "json"],
        &["get", "plugin", "-o", "yaml"],
    ] {
        let output = stage.cli(args);
        let all = output.stderr.clone() + &output.ok();
        assert!(all.contains("127.0.0.1"), "{all}");
        for hidden in [CANARY, &good, "\u{1b}", "\u{9b}"] {
            assert!(!all.contains(hidden), "{args:?} shows {hidden:?}");
        }
    }

    assert!(clusters(&stage, &["--no-probe"]).iter().all(|c| c["connection"].is_null()));
    let by_server = stage.cli(&["get", &redirecting, "-o", "yaml"]).ok();
    assert_eq!(lab::yaml(&by_server)["name"], "redirecting");
    for (args, cause) in [
        (&["get", "nowhere"][..], "there is no cluster nowhere"),
        (&["get", &url], "name the Secret"),
        (&["list", "-l", "a b"], "--selector is not valid"),
    ] {
        let output = stage.cli(args);
        assert!(output.code == 2 && output.stderr.contains(cause), "{output:?}");
    }

    std::os::unix::fs::symlink(binary(), scratch.path().join("kubectl-clusterwarden")).unwrap();
    let plugin = |args: &[&str]| {
        let mut kubectl = lab::tool("kubectl");
        kubectl.arg("clusterwarden").args(args);
        kubectl.env("PATH", scratch.path()).env("KUBECONFIG", stage.kubeconfig());
        kubectl
    };
    let everywhere = lab::run(plugin(&["list", "-A", "--no-probe", "-l", "case=narrow"]), "").ok();
    let row: Vec<_> = everywhere.lines().nth(1).unwrap().split_whitespace().take(2).collect();
    assert_eq!(row, [&stage.argocd, "narrow"]);
    assert!(
        lab::run(plugin(&["rm", "--help"]), "").ok().contains("Usage: kubectl clusterwarden rm")
    );

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut list = Command::new(binary());
    list.args(["list", "--no-probe", "--default-policy", "-n", &stage.argocd])
        .env("KUBECONFIG", stage.kubeconfig());
    let unread = list.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((unread.status.code(), &*unread.stderr), (Some(0), &b""[..]));
}

#[test]
fn the_server_publishes_each_connection_and_writes_only_on_change() {
    let (stage, workload) = (Stage::new(), lab::workload());
    let policy = json!({
        "probe": {"enabled": true, "interval": "1s", "required": true},
        "overrides": [{"name": "quiet", "selector": {"matchLabels": {"quiet": "yes"}}, "probe": {"enabled": false}}],
    });
    let warden = stage.serve(policy.clone());
    let await_connected = |name: &str, reason: &str| {
        eventually(&format!("{name} is {reason}"), || {
            let found = stage.get(kind::REGISTRATION, &stage.team, name)?;
            (condition(&found, "Connected")?["reason"] == reason).then_some(found)
        })
    };

    let cluster = json!({"server": stage.hub.url(), "certificate-authority-data": base64(stage.hub.ca_pem())});
    let offer = |token: &str| {
        stage.put_secret(
            "copied",
            json!({"value": kubeconfig(cluster.clone(), json!({"token": token}))}),
        );
    };
    offer(CANARY);
    let spec = json!({"source": {"secret": {"name": "copied"}}, "credentials": "Copy"});
    stage.create(&stage.registration("copied", spec)).ok();
    assert!(
        stage.await_reason("copied", "NotConnected").contains("does not accept the credential")
    );
    assert_eq!(stage.secret("cluster-copied"), None);

    let good = token_that_lists(&stage.hub, &["namespaces"]);
    offer(&good);
    let connected = await_connected("copied", "Connected");
    assert_eq!(condition(&connected, "Connected").unwrap()["status"], "True");
    assert!(connected["status"]["kubernetesVersion"].as_str().unwrap().starts_with("v1."));

    // The requirement is for the first Secret only.
    offer(CANARY);
    let rejected = await_connected("copied", "Unauthorized");
    assert_eq!(condition(&rejected, "Connected").unwrap()["status"], "False");
    assert_eq!(token_of(&stage.secret("cluster-copied").unwrap()), CANARY);

    stage.add_capi("minted", json!({}), &workload.kubeconfig_text());
    await_connected("capi-minted", "Connected");
    let mut quiet = secret(&stage, "quiet", &closed_port(), bearer(workload, CANARY));
    quiet["metadata"]["labels"]["quiet"] = json!("yes");
    stage.create(&quiet).ok();
    stage.create(&secret(&stage, "by-hand", &closed_port(), bearer(workload, CANARY))).ok();
    let argocd = &stage.argocd;
    let count = |state| {
        format!(r#"clusterwarden_cluster_connections{{argocd="{argocd}",state="{state}"}}"#)
    };
    let failing = format!(
        r#"clusterwarden_cluster_connection_failing{{argocd="{argocd}",secret="cluster-by-hand",state="Refused"}}"#
    );
    until("the failure is a metric", || warden.metric(&failing) == Some(1.0));
    assert!(!(warden.log() + &warden.metrics()).contains(CANARY));

    let requests = |wanted: &dyn Fn(&lab::Request) -> bool| {
        stage.hub.requests_by(ACCOUNT).iter().filter(|request| wanted(request)).count()
    };
    let status_writes = || requests(&|r| r.namespace == stage.team && r.subresource == "status");
    let visits = || requests(&|r| r.namespace == *argocd && r.name == "cluster-by-hand");
    let writes_before = status_writes();
    warden.kill();
    stage.hub.forget_leader();
    let visits_before = visits();
    let warden = stage.serve(policy);
    until("all are probed again", || {
        ["Connected", "Unauthorized", "Refused"]
            .iter()
            .all(|s| warden.metric(&count(s)) == Some(1.0))
    });
    until("several rounds have passed", || visits() >= visits_before + 4);
    assert_eq!(status_writes(), writes_before);
    assert_eq!(warden.metric(&count(&"Refused")), Some(1.0), "the quiet one is not probed");

    stage.delete(kind::SECRET, argocd, "cluster-by-hand").ok();
    until("its series goes", || warden.metric(&failing).is_none());
    stage.reload(&warden, json!({}));
    until("the condition goes with the probe", || {
        let found = stage.get(kind::REGISTRATION, &stage.team, "copied").unwrap();
        condition(&found, "Connected").is_none()
    });
}

#[test]
fn a_result_stands_and_is_counted_as_stale_while_its_secret_cannot_be_read() {
    let stage = Stage::on(Hub::fresh());
    let probing = |enabled| json!({"probe": {"enabled": enabled, "interval": "3s"}});
    let warden = stage.serve(probing(true));
    let access = bearer(&stage.hub, &token_that_lists(&stage.hub, &["namespaces"]));
    stage.create(&secret(&stage, "edge", &stage.hub.url(), access)).ok();
    let argocd = format!(r#"argocd="{}""#, stage.argocd);
    let connected = format!(r#"clusterwarden_cluster_connections{{{argocd},state="Connected"}}"#);
    let stale = format!("clusterwarden_cluster_connections_stale{{{argocd}}}");
    await_metric(&warden, &connected, 1.0);
    await_metric(&warden, &stale, 0.0);

    let mut binding = stage.get(kind::CLUSTER_ROLE_BINDING, "", "clusterwarden").unwrap();
    stage.delete(kind::CLUSTER_ROLE_BINDING, "", "clusterwarden").ok();
    let is_refused_read = |line: &str| line.contains("to probe it") && line.contains("HTTP 403");
    until("the log gives the cause", || warden.log().lines().any(is_refused_read));
    await_metric(&warden, &stale, 1.0);
    assert_eq!(warden.metric(&connected), Some(1.0));

    // This drops the result, as a restart would. The Secret is counted all the same.
    stage.reload(&warden, probing(false));
    until("nothing is counted", || warden.metric(&stale).is_none());
    stage.reload(&warden, probing(true));
    await_metric(&warden, &stale, 1.0);

    binding["metadata"] = json!({"name": "clusterwarden"});
    stage.create(&binding).ok();
    await_metric(&warden, &stale, 0.0);
}

#[test]
fn a_probe_interval_of_zero_is_refused() {
    let scratch = Scratch::new();
    for (spec, path) in [
        (json!({"probe": {"interval": "0s"}}), "spec.probe.interval"),
        (json!({"overrides": [{"name": "a", "probe": {"interval": "0s"}}]}), "overrides[0].probe"),
    ] {
        let policy =
            json!({"apiVersion": "clusterwarden.io/v1alpha1", "kind": "Policy", "spec": spec});
        let mut check = Command::new(binary());
        check
            .args(["check", "-", "--policy"])
            .arg(scratch.write("policy.yaml", policy.to_string()));
        let output = lab::run(check, "");
        assert_eq!(output.code, 2);
        assert!(
            output.stderr.contains(path) && output.stderr.contains("at least 1s"),
            "{output:?}"
        );
    }
}
