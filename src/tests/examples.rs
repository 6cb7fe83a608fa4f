//! The example policies do what they say, and every policy in the manual loads.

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

#[test]
fn every_policy_in_the_manual_loads() {
    let mut pages = files("docs", "md");
    if in_repository("README.md").exists() {
        pages.extend(files("README.md", "md"));
    }
    let mut loaded = 0;
    for (path, page) in pages {
        let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
        for document in blocks.flat_map(|block| block.split("\n---\n")) {
            let mut lines = document.lines().map(str::trim).filter(|line| !line.starts_with('#'));
            if lines.clone().any(|line| line == "kind: Policy")
                && document.contains("clusterwarden.io/")
                || lines.next().is_some_and(|line| line.starts_with("spec:"))
            {
                let error = Policy::parse(document.as_bytes()).err();
                assert!(error.is_none(), "{}: {error:?}\n{document}", path.display());
                loaded += 1;
            }
        }
    }
    assert!(loaded > 3);
}

#[test]
fn the_manual_lists_every_field_that_a_custom_rule_sees() {
    let page = std::fs::read_to_string(in_repository("docs/policy.md")).unwrap();
    let view = crate::policy::custom::view::sample();
    for (name, value) in view["cluster"].as_object().unwrap() {
        let row = page
            .lines()
            .find(|line| line.starts_with('|') && line.contains(&format!("`cluster.{name}`")));
        let row = row.unwrap_or_else(|| panic!("cluster.{name} is missing"));
        for inner in value.as_object().into_iter().flat_map(|fields| fields.keys()) {
            assert!(row.contains(&format!("`{inner}`")), "cluster.{name}.{inner} is missing");
        }
    }
}
