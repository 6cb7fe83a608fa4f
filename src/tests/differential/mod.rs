//! Our reading of generated configs against that of the real `argocd`.
//!
//! `argocd admin cluster kubeconfig` writes out how Argo CD would connect, and neither connects
//! nor runs a plugin. `DIFFERENTIAL_CASES` and `DIFFERENTIAL_SEED` choose other cases.

mod generate;

use serde_json::{Value, json};

use super::support::*;
use crate::cluster::config::{Auth, BUILTIN_PLUGIN, Config, EXEC_V1BETA1, is_blank};
use crate::cluster::{ClusterSecret, Redacted, field, keys, pem};
use generate::Generator;

const SERVER: &str = "https://127.0.0.1:1";
/// The first Argo CD that reads `proxyUrl` and `disableCompression`.
const PROXY_SINCE: (u16, u16) = (2, 14);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// The cluster and user of Argo CD's kubeconfig, or `None` if it cannot parse the config.
fn ask_argo_cd(hub: &lab::Api, config: &[u8]) -> Option<Value> {
    let stored = hub.apply(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": "argocd", "name": "a", "labels": {keys::TYPE: "cluster"}},
        "data": {"server": pem::encode_base64(SERVER), "config": pem::encode_base64(config)},
    }));
    stored.ok();
    let scratch = lab::Scratch::new();
    let written = scratch.path().join("kubeconfig");
    let mut argocd = lab::tool("argocd");
    argocd.env_clear().env("HOME", scratch.path()).env("PATH", scratch.path());
    argocd.args(["admin", "cluster", "kubeconfig", SERVER]).arg(&written);
    argocd.args(["-n", "argocd", "--kubeconfig"]).arg(hub.kubeconfig());
    let output = lab::run(argocd, "");
    // From 3.3 Argo CD logs this and finds no cluster. Earlier versions exit with it.
    if output.stderr.contains("failed to unmarshal cluster config") {
        return None;
    }
    output.ok();
    let file = lab::yaml(&std::fs::read_to_string(written).unwrap());
    let (cluster, mut user) = (&file["clusters"][0]["cluster"], file["users"][0]["user"].clone());
    // Neither comes from the config, and Go gives the variables in any order.
    user["tokenFile"].take();
    user["exec"]["interactiveMode"].take();
    if let Some(env) = user["exec"]["env"].as_array_mut() {
        env.sort_by_key(|variable| variable["name"].to_string());
    }
    Some(prune(json!({"cluster": cluster, "user": user})))
}

/// The same, from our reading.
fn expected(config: &Config) -> Value {
    let encoded = |bytes: &Redacted<Vec<u8>>| pem::encode_base64(bytes.expose());
    let mut user = match (config.auth(), &config.aws, &config.exec) {
        (Auth::Aws, Some(aws), _) => {
            let mut args = vec!["aws", "--cluster-name", &aws.cluster_name];
            for flag in [["--role-arn", &aws.role_arn], ["--profile", &aws.profile]] {
                args.extend(flag.iter().filter(|_| !flag[1].is_empty()));
            }
            json!({"exec": {"command": BUILTIN_PLUGIN, "args": args, "apiVersion": EXEC_V1BETA1}})
        }
        (Auth::Exec, _, Some(exec)) => {
            let env = exec.env.iter().map(|(k, v)| json!({"name": k, "value": v.expose()}));
            json!({"exec": {
                "command": exec.command,
                "args": exec.args.expose(),
                "env": env.collect::<Value>(),
                "apiVersion": exec.api_version,
                "installHint": exec.install_hint,
            }})
        }
        _ => json!({
            "token": config.token.expose(),
            "username": config.username.expose(),
            "password": config.password.expose(),
        }),
    };
    user["client-certificate-data"] = encoded(&config.tls.cert).into();
    user["client-key-data"] = encoded(&config.tls.key).into();
    let cluster = json!({
        "server": SERVER,
        "proxy-url": config.proxy_url.expose(),
        "insecure-skip-tls-verify": config.tls.insecure,
        "tls-server-name": config.tls.server_name,
        "certificate-authority-data": encoded(&config.tls.ca),
    });
    prune(json!({"cluster": cluster, "user": user}))
}

/// What an Argo CD before [`PROXY_SINCE`] should make of a config, and whether we deny a value of
/// the wrong type that it skips. That value would break the cluster on an upgrade.
fn expected_without_proxy(secret: &ClusterSecret) -> (Option<Value>, bool) {
    let (errors, skipped) = (&secret.reading.errors, [field::PROXY, field::DISABLE_COMPRESSION]);
    if !errors.iter().all(|error| skipped.contains(&&*error.field)) {
        return (None, false);
    }
    let config = Config { proxy_url: Redacted::default(), ..secret.reading.config.clone() };
    (Some(expected(&config)), !errors.is_empty())
}

/// Drops the fields that say no more than their absence would.
fn prune(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let fields = fields.into_iter().map(|(name, value)| (name, prune(value)));
    fields.filter(|(_, v)| !is_blank(v) && *v != json!({}) && *v != json!([])).collect()
}

#[test]
fn argo_cd_reads_every_config_as_we_do() {
    let (cases, first) = (setting("DIFFERENTIAL_CASES", 60), setting("DIFFERENTIAL_SEED", 0));
    let hub = lab::ControlPlane::start();
    hub.admin().create_namespace("argocd").ok();
    let version @ (major, minor) = lab::ArgoCd::version();
    let policy = policy(&format!("instances: [{{version: '{major}.{minor}'}}]"));
    let (mut admitted, mut denied, mut unparsable, mut disagreements) = (0, 0, 0, Vec::new());
    for seed in first..first + cases {
        let config = Generator::config(seed);
        let secret = secret().with(field::SERVER, SERVER).with(field::CONFIG, config.clone());
        let verdicts = create(&secret, &policy);
        let secret = ClusterSecret::from(secret);
        let reads_proxy = version >= PROXY_SINCE;
        let (ours, is_denied_early) = if reads_proxy {
            (secret.config().map(expected), false)
        } else {
            expected_without_proxy(&secret)
        };
        let theirs = ask_argo_cd(hub.admin(), &config);
        let is_unparsable = verdicts.iter().any(|verdict| verdict == "deny config-syntax");
        let loses_proxy =
            !reads_proxy && secret.config().is_some_and(|it| !it.proxy_url.is_empty());
        let is_warned = verdicts.iter().any(|verdict| verdict == "warn field-unsupported");
        if ours != theirs
            || is_unparsable != (theirs.is_none() || is_denied_early)
            || (loses_proxy && !is_warned)
        {
            let config = String::from_utf8_lossy(&config);
            disagreements
                .push(format!("seed {seed}: {config:?}\n{verdicts:?}\n{ours:?}\n{theirs:?}"));
        }
        match verdicts.iter().any(|verdict| verdict.starts_with("deny")) {
            true if is_unparsable => unparsable += 1,
            true => denied += 1,
            false => admitted += 1,
        }
    }
    println!("{admitted} admitted, {denied} parsed but denied, {unparsable} unparsable");
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n\n"));
    assert!([admitted, denied, unparsable].iter().all(|&count| count >= cases / 20));
}
