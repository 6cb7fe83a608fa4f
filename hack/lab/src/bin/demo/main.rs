//! Shows clusterwarden at work on real servers. It prints only what it observes, and fails if
//! that is not what it promised.

mod objects;
mod observe;

use std::io::IsTerminal;
use std::path::Path;

use lab::{ArgoCd, Hub, eventually, kind, until, workload};
use serde_json::{Value, json};

use objects::{ARGOCD, FLEET};

/// Every server here is on loopback, which anywhere else would earn a warning. The probe is what
/// notices a revoked token, so it runs often.
const POLICY: &str = "\
spec:
  labels:
    required: {env: [dev, prod]}
    defaults: {tier: standard}
  rules: {server-loopback: off}
  probe: {interval: 2s}
";

const ALPHA_REGISTRATION: &str = "capi-alpha";
const ALPHA_SECRET: &str = "cluster-alpha";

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
    let revoked = revoke_a_token(&hub);
    deploy_again(&hub, &argocd, &revoked);
    roll_out_a_guardrail(&hub);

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
    heading(
        "Argo CD deploys through both: to alpha with a minted token, to beta with a copied one",
    );
    hub.admin().apply(&objects::application_set(&argocd.repo_url())).ok();
    let profile_secret = format!("{FLEET}.beta");
    for (secret, cluster) in [(ALPHA_SECRET, workload()), (&profile_secret, hub)] {
        let user = observe::user(cluster, &observe::token(hub, secret));
        let application = format!("hello-{}", observe::data(hub, secret, "name"));
        let revision = eventually("Argo CD has synced", || observe::synced(hub, &application));
        assert_eq!(observe::greeting(cluster), "hello");
        show(&format!(
            "The token in Secret {secret} is that of {user}.\n\
             Application {application} has synced {revision:.7}, and ConfigMap hello is in {}.",
            cluster.url()
        ));
    }
}

/// Returns the revoked token.
fn revoke_a_token(hub: &Hub) -> String {
    heading("alpha's token is revoked, and clusterwarden mints another");
    let old = observe::token(hub, ALPHA_SECRET);
    // RSA is deterministic, so a token Secret made again under its name would revive the token.
    assert_eq!(observe::algorithm(&old), "RS256");
    let old_secret = eventually("the status names the token's Secret", || {
        observe::token_secret(hub, ALPHA_REGISTRATION)
    });
    let (namespace, name) = old_secret.split_once('/').expect("it is namespace/name");
    let deleted = workload().admin().kubectl(&["-n", namespace, "delete", "secret", name], "").ok();
    show(&format!(
        "The token is signed with RSA, as in a kubeadm cluster. In the workload cluster:\n\
         $ kubectl -n {namespace} delete secret {name}\n{deleted}"
    ));

    // The API server remembers for 10 s that it accepted a token.
    until("the old token is refused", || observe::answer(workload(), &old) == 401);
    until("the Secret has another token", || observe::token(hub, ALPHA_SECRET) != old);
    let new_secret = eventually("the status names another Secret", || {
        observe::token_secret(hub, ALPHA_REGISTRATION).filter(|secret| *secret != old_secret)
    });
    show(&format!("Secret {ALPHA_SECRET} now has the token of {new_secret}."));
    old
}

fn deploy_again(hub: &Hub, argocd: &ArgoCd, revoked: &str) {
    heading("Argo CD goes on with the new token, and the old one stays dead");
    let (application, greeting) = ("hello-alpha", "hello again");
    let before = observe::synced(hub, application).expect("it has synced once");
    argocd.commit("app/hello.yaml", &objects::hello(greeting).to_string());
    // Otherwise Argo CD takes minutes to see the commit.
    let refresh = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
    hub.admin().patch(kind::APPLICATION, ARGOCD, application, &refresh).ok();
    let revision = eventually("Argo CD has synced the new commit", || {
        observe::synced(hub, application).filter(|revision| *revision != before)
    });
    assert_eq!(observe::greeting(workload()), greeting);
    show(&format!(
        "Application {application} has synced a new commit, {revision:.7}. \
         ConfigMap hello now says \"{greeting}\"."
    ));

    let current = observe::token(hub, ALPHA_SECRET);
    let [new, old] = [&current, revoked].map(|token| observe::answer(workload(), token));
    show(&format!(
        "The workload cluster answers the new token with {new}, and the old with {old}."
    ));
    assert_eq!((new, old), (200, 401), "only the new token should be accepted");
}

fn roll_out_a_guardrail(hub: &Hub) {
    heading("A team tries out a Guardrail of its own, and then enforces it");
    let admin = hub.admin();
    let apply = |mode: &str| {
        let guardrail = admin.apply(&objects::guardrail("ownership", mode)).ok();
        until("the Guardrail has judged the stored Secrets", || {
            let status = &admin.get(kind::GUARDRAIL, "", "ownership").unwrap_or_default()["status"];
            status["observedGeneration"] == guardrail["metadata"]["generation"]
                && status["violating"].is_number()
        });
    };
    let try_secret = || {
        let secret =
            objects::cluster_secret("new", "https://new.example.com", r#"{"bearerToken": "..."}"#);
        let output = admin.kubectl(&["create", "--dry-run=server", "-f", "-"], &secret.to_string());
        show(&format!(
            "$ kubectl create --dry-run=server -f new.yaml\n{}{}",
            output.stderr, output.stdout
        ));
        output
    };
    apply("warn");
    show(&format!("$ kubectl get guardrails\n{}", admin.kubectl(&["get", "guardrails"], "").ok()));
    let warned = try_secret();
    assert!(warned.code == 0 && warned.stderr.contains("would be denied"), "it did not warn");

    apply("enforce");
    show("\nWith mode: enforce:");
    let denied = try_secret();
    assert!(denied.code != 0 && denied.stderr.contains("Guardrail ownership"), "it did not deny");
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
         kubectl -n {ARGOCD} delete secret {ALPHA_SECRET} --dry-run=server\n\n\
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
