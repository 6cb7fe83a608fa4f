//! The example policies do what they say.

use super::support::*;
use crate::cluster::{RawSecret, field};
use crate::policy::{Facts, Policy, defaults};

fn example(name: &str) -> Policy {
    let path = in_repository(&format!("manifests/examples/policies/{name}.yaml"));
    Policy::parse(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn rollout() {
    let policy = example("rollout");
    let staged = secret().named("argocd-staging", "a");
    assert_eq!(create(&secret(), &policy), ["warn label-required"]);
    assert_eq!(create(&staged, &policy), ["deny label-required"]);
    assert_eq!(create(&staged.labelled("env", "dev"), &policy), NOTHING);
}

#[test]
fn production() {
    let (policy, facts) = (example("production"), Facts::at("2027-01-01T00:00Z".parse().unwrap()));
    let judge = |secret: &RawSecret| verdicts(&admit(secret, None, &policy, &facts));
    let labelled = secret().labelled("env", "prod").labelled("team", "shop");
    assert_eq!(judge(&labelled), ["deny server-not-allowed"]);
    let good = labelled.with(field::SERVER, "https://alpha.k8s.example.com:6443");
    assert_eq!(judge(&good), NOTHING);
    assert_eq!(judge(&good.clone().labelled("env", "qa")), ["deny label-required"]);
    let insecure = good.with(field::CONFIG, INSECURE);
    assert_eq!(judge(&insecure), ["deny tls-insecure"]);
    assert_eq!(judge(&insecure.named("argocd", "lab-1")), NOTHING);
}

#[test]
fn cloud_identity() {
    let policy = example("cloud-identity");
    let judge = |config: &str| {
        create(&configured(config).with(field::SERVER, "https://a.eu.eks.amazonaws.com"), &policy)
    };
    let plugin = |cloud: &str, login: &str| {
        judge(&format!(
            r#"{{"execProviderConfig": {{"command": "argocd-k8s-auth", "args": ["{cloud}"],
                "env": {{"AAD_LOGIN_METHOD": "{login}"}},
                "apiVersion": "client.authentication.k8s.io/v1beta1"}}}}"#
        ))
    };
    assert_eq!(judge(r#"{"awsAuthConfig": {"clusterName": "a"}}"#), NOTHING);
    assert_eq!(judge(r#"{"bearerToken": "t"}"#), ["deny custom/no-stored-credential"]);
    assert_eq!(plugin("azure", "workloadidentity"), NOTHING);
    assert_eq!(plugin("azure", "spn"), ["deny exec-not-allowed"]);
}

#[test]
fn terraform() {
    let (policy, secret) = (example("terraform"), secret().labelled("env", "dev"));
    let terraform = by("system:serviceaccount:ci:terraform", &[]);
    assert_eq!(admit(&secret, None, &policy, &terraform), []);
    assert_eq!(admit(&secret, Some(&secret), &policy, &terraform), []);
    assert_eq!(verdicts(&admit(&secret, None, &policy, &by("alice", &[]))), ["deny managed-by"]);
    let mut stored = secret.clone();
    defaults::apply(&mut stored, None, &policy, terraform.requester.as_ref());
    assert_eq!(stored, secret);
}

#[test]
fn custom_rules() {
    let policy = example("custom-rules");
    let (dev, prod) = (secret().labelled("env", "dev"), secret().labelled("env", "prod"));
    assert_eq!(create(&prod, &policy), ["deny custom/prod-has-project"]);
    let scoped = secret().with(field::NAMESPACES, "shop,kube-system");
    assert_eq!(create(&scoped, &policy), ["warn custom/no-system-namespaces"]);
    let prod = prod.with(field::PROJECT, "shop");
    let after = |old, groups| verdicts(&admit(&prod, old, &policy, &by("alice", groups)));
    assert_eq!(after(None, &[]), NOTHING);
    assert_eq!(after(Some(&prod), &[]), NOTHING);
    assert_eq!(after(Some(&dev), &["platform"]), NOTHING);
    assert_eq!(after(Some(&dev), &[]), ["deny custom/platform-changes-env"]);
}

#[test]
fn each_example_points_editors_at_the_schema() {
    let examples = files("manifests/examples/policies", "yaml");
    assert!(examples.len() >= 5);
    for (path, text) in examples {
        let schema = text.lines().find_map(|l| l.strip_prefix("# yaml-language-server: $schema="));
        assert!(path.with_file_name(schema.unwrap()).exists(), "{}", path.display());
    }
}
