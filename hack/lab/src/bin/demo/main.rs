//! Shows clusterwarden at work on real servers. It prints only what it observes, and fails if
//! that is not what it promised.

mod objects;

use std::io::IsTerminal;
use std::path::Path;

use lab::{ArgoCd, Hub, eventually, kind, secret_text, workload};
use serde_json::{Value, json};

use objects::{ARGOCD, FLEET};

/// Every server here is on loopback, which anywhere else would earn a warning.
const POLICY: &str = "\
spec:
  labels:
    required: {env: [dev, prod]}
    defaults: {tier: standard}
  rules: {server-loopback: off}
";

fn main() {
    let binary = std::env::current_exe().expect("our own path").with_file_name("clusterwarden");
    heading("Starting a hub with manifests/install.yaml, a workload cluster and Argo CD");
    std::thread::spawn(workload);
    let hub = Hub::fresh();
    let argocd = ArgoCd::start(&hub, ARGOCD);
    let _warden = hub.serve(&binary, POLICY, &[]);
    hub.admin().create_namespace(FLEET).ok();
    show(&format!("hub       {}\nworkload  {}", hub.url(), workload().url()));

    refuse_a_broken_secret(&hub);
    stamp_a_good_secret(&hub);
    generate_secrets(&hub);
    deploy(&hub, &argocd);

    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        stay(&hub, &binary);
    }
}

fn refuse_a_broken_secret(hub: &Hub) {
    heading("A broken Secret is refused, with every reason");
    let broken = objects::cluster_secret(
        "staging",
        "staging.example.com:6443",
        r#"{"bearerToken": "...",}"#,
    );
    let output = hub.admin().kubectl(&["apply", "-f", "-"], &broken.to_string());
    show(&format!("$ kubectl apply -f staging.yaml\n{}", output.stderr));
    assert!(output.code != 0 && output.stderr.contains("[config-syntax]"), "it was not refused");
}

fn stamp_a_good_secret(hub: &Hub) {
    heading("A good Secret gains the default label, and a note of who manages it");
    let config = json!({
        "bearerToken": objects::token(hub, "by-hand"),
        "tlsClientConfig": {"caData": objects::base64(&hub.ca_pem())},
    });
    let good = objects::cluster_secret(
        "by-hand",
        &hub.url().replace("127.0.0.1", "localhost"),
        &config.to_string(),
    );
    let stored = hub.as_user("terraform", &["system:masters"]).create(&good).ok();
    let metadata = &stored["metadata"];
    show(&format!(
        "labels       {}\nannotations  {}",
        pairs(&metadata["labels"]),
        pairs(&metadata["annotations"])
    ));
    assert_eq!(metadata["annotations"]["clusterwarden.io/managed-by"], "terraform");
}

fn generate_secrets(hub: &Hub) {
    heading("A Cluster API Cluster and a ClusterProfile become Secrets");
    let admin = hub.admin();
    for object in
        objects::capi_cluster("alpha", workload()).into_iter().chain(objects::profile("beta", hub))
    {
        admin.apply(&object).ok();
    }
    let table = eventually("both are registered", || {
        let table = admin.kubectl(&["get", "clusterregistrations", "-A"], "").ok();
        (table.matches("Registered").count() == 2).then_some(table)
    });
    show(&format!("$ kubectl get clusterregistrations -A\n{table}"));
}

fn deploy(hub: &Hub, argocd: &ArgoCd) {
    heading("Argo CD deploys to the clusters labelled env=prod, with the token that was minted");
    let secret = hub.admin().get(kind::SECRET, ARGOCD, "cluster-alpha").expect("it is registered");
    let config: Value =
        serde_json::from_str(&secret_text(&secret, "config")).expect("config is JSON");
    let minted = workload().with_token(config["bearerToken"].as_str().expect("it has a token"));
    let user =
        minted.kubectl(&["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"], "").ok();
    show(&format!("The token in Secret cluster-alpha is that of {user}."));

    hub.admin().apply(&objects::application_set(&argocd.repo_url())).ok();
    eventually("Argo CD has synced", || {
        let application = hub.admin().get(kind::APPLICATION, ARGOCD, "hello-alpha")?;
        (application["status"]["operationState"]["phase"] == "Succeeded").then_some(())
    });
    let found = workload().admin().kubectl(&["get", "configmap", "hello"], "").ok();
    show(&format!(
        "Application hello-alpha has synced. In the workload cluster:\n$ kubectl get configmap hello\n{found}"
    ));
}

fn stay(hub: &Hub, binary: &Path) {
    heading("Your turn, in another terminal");
    let kubectl = lab::tool("kubectl");
    let folders = [binary, Path::new(kubectl.get_program())]
        .map(|path| path.parent().expect("it is in a folder").display());
    show(&format!(
        "export KUBECONFIG={}\nexport PATH={}:{}:$PATH\n\n\
         clusterwarden list\n\
         kubectl -n {FLEET} label cluster alpha ring=two\n\
         kubectl -n {ARGOCD} delete secret cluster-alpha --dry-run=server\n\n\
         The workload cluster's kubeconfig is {}.\nPress Enter to stop everything.",
        hub.admin().kubeconfig().display(),
        folders[0],
        folders[1],
        workload().admin().kubeconfig().display(),
    ));
    std::io::stdin().lines().next();
}

fn heading(text: &str) {
    println!("\n==> {text}");
}

fn show(text: &str) {
    text.lines().for_each(|line| println!("    {line}"));
}

fn pairs(map: &Value) -> String {
    let pairs = map.as_object().into_iter().flatten();
    pairs
        .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
        .collect::<Vec<_>>()
        .join(", ")
}
