//! Each way of configuring the chart installs on a real API server, with the rights it should have.

use lab::{ControlPlane, kind, repository, run, tool, until};

const ACCOUNT: &str = "--as=system:serviceaccount:guard:clusterwarden";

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
    let expect = |answer: &str, question: &str| {
        let args: Vec<_> =
            ["auth", "can-i", ACCOUNT].into_iter().chain(question.split(' ')).collect();
        until(&format!("can-i {question} is {answer}"), || {
            admin.kubectl(&args, "").stdout.trim() == answer
        });
    };
    let webhook = || admin.get(kind::VALIDATING_WEBHOOK, "", "clusterwarden");
    admin.create_namespace("guard").ok();

    upgrade("networkPolicy.enabled=true,breakGlass.users={sam}").ok();
    assert_eq!(webhook().unwrap()["webhooks"][0]["failurePolicy"], "Fail");
    expect("yes", "delete secrets --all-namespaces");
    expect("yes", "patch validatingwebhookconfigurations/clusterwarden");
    expect("no", "patch validatingwebhookconfigurations/other");

    upgrade("only=webhook,policy.mode=audit").ok();
    assert_eq!(webhook().unwrap()["webhooks"][0]["failurePolicy"], "Ignore");
    expect("no", "update secrets --namespace=default");

    upgrade("only=reconciler,watchNamespaces={default,guard}").ok();
    assert_eq!(webhook(), None);
    expect("yes", "update secrets --namespace=default");
    expect("yes", "delete secrets --namespace=guard");
    expect("no", "list secrets --namespace=kube-system");

    for mistake in ["certificates.mode=files", "replica=3", "policy.spec.mode=audit"] {
        assert!(upgrade(mistake).stderr.contains("schema"), "{mistake} was accepted");
    }

    let crds = admin.list(kind::CRD, "").len();
    helm(&["uninstall", "clusterwarden"]).ok();
    assert_eq!(admin.get(kind::CLUSTER_ROLE, "", "clusterwarden"), None);
    assert_eq!(admin.list(kind::CRD, "").len(), crds);
}
