//! Each way of configuring the chart installs on a real API server, with the rights it should have.

use lab::{ControlPlane, kind, repository, run, tool, until, yaml};

const ACCOUNT: &str = "--as=system:serviceaccount:guard:clusterwarden";
const WEBHOOK_ACCOUNT: &str = "--as=system:serviceaccount:guard:clusterwarden-webhook";
const GKE_ACCOUNT: &str = "--as=system:serviceaccount:guard:clusterwarden-gke";

#[test]
fn the_chart_installs_upgrades_and_uninstalls() {
    let plane = ControlPlane::start();
    let admin = plane.admin();
    let helm = |args: &[&str]| {
        let mut helm = tool("helm");
        helm.current_dir(repository()).env("KUBECONFIG", admin.kubeconfig());
        helm.env("KUBECACHEDIR", admin.kubeconfig().with_file_name("cache"));
        helm.args(args).arg("--namespace=guard");
        run(helm, "")
    };
    let upgrade = |values: &str| {
        helm(&["upgrade", "--install", "clusterwarden", "manifests/chart", "--set", values])
    };
    // The authorizer learns of a role a moment after it is written.
    let expect_of = |account: &str, answer: &str, question: &str| {
        let args: Vec<_> =
            ["auth", "can-i", account].into_iter().chain(question.split(' ')).collect();
        until(&format!("can-i {account} {question} is {answer}"), || {
            admin.kubectl(&args, "").stdout.trim() == answer
        });
    };
    let expect = |answer: &str, question: &str| expect_of(ACCOUNT, answer, question);
    let webhook = || admin.get(kind::VALIDATING_WEBHOOK, "", "clusterwarden");
    admin.create_namespace("guard").ok();

    upgrade("networkPolicy.enabled=true,breakGlass.users={sam}").ok();
    assert_eq!(webhook().unwrap()["webhooks"][0]["failurePolicy"], "Fail");
    expect("yes", "delete secrets --all-namespaces");
    expect("yes", "patch validatingwebhookconfigurations/clusterwarden");
    expect("no", "patch validatingwebhookconfigurations/other");

    upgrade("split=true").ok();
    for (question, reconciler, webhook) in [
        ("patch validatingwebhookconfigurations/clusterwarden", "no", "yes"),
        ("update configmaps/clusterwarden-last-good-policy --namespace=guard", "yes", "yes"),
        ("update configmaps/clusterwarden --namespace=guard", "no", "no"),
        ("patch configmaps/clusterwarden-tokens --namespace=guard", "yes", "no"),
        ("update secrets --namespace=default", "yes", "no"),
        ("watch guardrails", "yes", "yes"),
        ("patch guardrails", "no", "no"),
        ("patch guardrails --subresource=status", "yes", "no"),
        ("create clusterregistrations --namespace=default", "yes", "no"),
        ("create roles --namespace=clusterwarden-join", "yes", "no"),
    ] {
        expect(reconciler, question);
        expect_of(WEBHOOK_ACCOUNT, webhook, question);
    }

    assert_eq!(admin.get(kind::CRD, "", "gkeclusters.clusterwarden.io"), None);
    upgrade("gke.enabled=true,networkPolicy.enabled=true").ok();
    for (question, answer) in [
        ("patch gkeclusters --all-namespaces", "yes"),
        ("update leases/clusterwarden-gke --namespace=guard", "yes"),
        ("update leases/clusterwarden --namespace=guard", "no"),
        ("delete secrets --namespace=default", "no"),
    ] {
        expect_of(GKE_ACCOUNT, answer, question);
    }
    expect("no", "get gcpproviders --namespace=default");

    upgrade("only=webhook,policy.mode=audit").ok();
    assert_eq!(webhook().unwrap()["webhooks"][0]["failurePolicy"], "Ignore");
    expect("no", "update secrets --namespace=default");

    upgrade("policy.mode=audit,policy.instances[0].mode=enforce").ok();
    assert_eq!(webhook().unwrap()["webhooks"][0]["failurePolicy"], "Fail");

    upgrade(
        "only=reconciler,watchNamespaces={default,guard},policy.instances[0].namespace=default",
    )
    .ok();
    assert_eq!(webhook(), None);
    expect("yes", "update secrets --namespace=default");
    expect("yes", "delete secrets --namespace=guard");
    expect("no", "list secrets --namespace=kube-system");

    for mistake in [
        "certificates.mode=files",
        "replica=3",
        "policy.spec.mode=audit",
        "policy.mdoe=audit",
        "policy.rules.tls-insecur=deny",
        "join=null",
    ] {
        assert!(upgrade(mistake).stderr.contains("schema"), "{mistake} was accepted");
    }

    assert!(upgrade("watchNamespaces={default}").stderr.contains("Argo CD's namespace, argocd"));
    assert!(upgrade("split=true,only=webhook").stderr.contains("leave only empty"));
    assert!(upgrade("hostNetwork=true").stderr.contains("port 10250 is the kubelet's"));

    let crds = admin.list(kind::CRD, "").len();
    helm(&["uninstall", "clusterwarden"]).ok();
    assert_eq!(admin.get(kind::CLUSTER_ROLE, "", "clusterwarden"), None);
    assert_eq!(admin.list(kind::CRD, "").len(), crds);
}

#[test]
fn every_option_renders_the_same_bytes_each_time() {
    let everything = "certificates.mode=cert-manager,networkPolicy.enabled=true,\
        serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true,\
        gke.enabled=true";
    let render = || {
        let mut helm = tool("helm");
        helm.current_dir(repository()).args(["template", "manifests/chart", "--set", everything]);
        run(helm, "").ok()
    };
    let manifests = render();
    assert_eq!(manifests, render());
    let objects: Vec<_> =
        manifests.split("---\n# Source").skip(1).map(|it| yaml(&format!("#{it}"))).collect();
    let find = |kind: &str, name: &str| {
        objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()
    };
    let file = |name: &str| {
        std::fs::read_to_string(repository().join("manifests/chart/files").join(name)).unwrap()
    };
    assert_eq!(find("PrometheusRule", "clusterwarden")["spec"], yaml(&file("alerts.yaml")));
    assert_eq!(find("PrometheusRule", "clusterwarden-gke")["spec"], yaml(&file("gke-alerts.yaml")));
    let dashboard = &find("ConfigMap", "clusterwarden-dashboard")["data"]["clusterwarden.json"];
    assert_eq!(dashboard.as_str().unwrap().trim(), file("dashboard.json").trim());

    // The lab routes without the Service, so nothing else would notice these parting ways.
    let pod = &find("Deployment", "clusterwarden")["spec"]["template"];
    let service = &find("Service", "clusterwarden")["spec"];
    assert_eq!(service["selector"], pod["metadata"]["labels"]);
    let container = &pod["spec"]["containers"][0];
    for (index, flag) in ["--listen", "--metrics-listen"].into_iter().enumerate() {
        let port = &container["ports"][index];
        assert_eq!(service["ports"][index]["targetPort"], port["name"]);
        let argument = format!("{flag}=:{}", port["containerPort"]);
        assert!(container["args"].as_array().unwrap().contains(&argument.into()));
    }
    let webhook = &find("ValidatingWebhookConfiguration", "clusterwarden")["webhooks"][0];
    assert_eq!(webhook["clientConfig"]["service"]["port"], service["ports"][0]["port"]);
    let monitor = &find("ServiceMonitor", "clusterwarden")["spec"];
    assert_eq!(monitor["endpoints"][0]["port"], service["ports"][1]["name"]);
    assert_eq!(
        find("Certificate", "clusterwarden")["spec"]["secretName"],
        pod["spec"]["volumes"][1]["secret"]["secretName"]
    );
}

#[test]
fn helm_template_renders_the_hook_only_on_request() {
    let has_hook = |values: &str| {
        let mut helm = tool("helm");
        helm.current_dir(repository()).args(["template", "manifests/chart", "--set", values]);
        run(helm, "").ok().contains("helm.sh/hook")
    };
    assert!(!has_hook("preflight=auto"));
    assert!(has_hook("preflight=always"));
}

#[test]
fn every_example_policy_is_a_valid_value() {
    let scratch = lab::Scratch::new();
    let examples = std::fs::read_dir(repository().join("manifests/examples/policies")).unwrap();
    for example in examples.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        let spec = yaml(&std::fs::read_to_string(example).unwrap())["spec"].take();
        let values = scratch.write("values", serde_json::json!({"policy": spec}).to_string());
        let mut helm = tool("helm");
        helm.current_dir(repository())
            .args(["template", "manifests/chart", "--values"])
            .arg(values);
        assert!(run(helm, "").ok().contains("kind: Policy"));
    }
}

#[test]
fn a_rule_can_be_turned_off_as_people_type_it() {
    let values = "policy:\n  rules: {name-unportable: off}\n  custom: [{id: a, expression: 'true', action: off}]\n";
    let mut helm = tool("helm");
    helm.current_dir(repository()).args(["template", "manifests/chart", "--values", "-"]);
    assert!(run(helm, values).ok().contains("name-unportable: false"));
}

#[test]
fn the_cert_manager_overlay_mounts_what_its_certificate_issues() {
    let mut kustomize = tool("kustomize");
    kustomize.current_dir(repository()).args(["build", "certs"]);
    let manifests = run(kustomize, "").ok();
    assert_eq!(manifests.matches("secretName: clusterwarden-serving").count(), 2);
    assert_eq!(manifests.matches("inject-ca-from: clusterwarden/clusterwarden").count(), 2);
    assert!(manifests.contains("--tls-cert=/etc/clusterwarden/tls/tls.crt"));
}
