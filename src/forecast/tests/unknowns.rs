use super::*;
use crate::forecast::Uncertainty;

const GIT: &str = "{git: {repoURL: 'https://git.example.test', files: [{path: '*.json'}]}}";

fn matrix(first: &str, second: &str) -> String {
    format!("{{matrix: {{generators: [{first}, {second}]}}}}")
}

/// The reason, of a forecast that claims nothing else.
fn uncertainty(impact: Impact) -> Option<Uncertainty> {
    assert_eq!(impact.affected, []);
    impact.unknown.get("addons").copied()
}

#[test]
fn a_template_that_is_not_understood_matters_only_if_its_inputs_change() {
    let name = r#"{{.name}}{{ if eq (index .metadata.labels "env") "prod" }}-live{{ end }}"#;
    let argo_apps = addons(&set("{clusters: {}}", name), &["alpha-live"]);
    assert_eq!(
        uncertainty(argo_apps.after(&labelled(alpha(), "env", "dev"))),
        Some(Uncertainty::Undecided)
    );
    assert_eq!(uncertainty(argo_apps.after(&labelled(alpha(), "tier", "gold"))), None);
}

#[test]
fn rotating_and_lifting_protection_are_invisible_even_to_a_template_that_reads_everything() {
    let argo_apps = addons(&set(PROD, "{{.name}}-{{ toJson . | sha1sum }}"), &["alpha-3f"]);
    let rotated = with(alpha(), field::CONFIG, r#"{"bearerToken": "second"}"#);
    let rotated = annotated(annotated(rotated, keys::LAST_APPLIED, "{}"), keys::PROTECTED, "false");
    assert_eq!(uncertainty(argo_apps.after(&rotated)), None);

    let noted = argo_apps.after(&annotated(alpha(), "note", "hunter2"));
    assert!(noted.to_string().starts_with("adding annotation note has an unknown effect"));
    assert!(!format!("{noted} {noted:?}").contains("hunter2"));
}

#[test]
fn a_selector_that_comes_from_git_is_undecided() {
    let selected = "{clusters: {selector: {matchLabels: {env: '{{stage}}'}}}}";
    let argo_apps = addons(&set(&matrix(GIT, selected), "{{name}}-{{app}}"), &["alpha-dns"]);
    assert_eq!(
        uncertainty(argo_apps.after(&labelled(alpha(), "env", "dev"))),
        Some(Uncertainty::Undecided)
    );
    // No value matches a label that is absent.
    assert!(argo_apps.after(&unlabelled(alpha(), "env")).deletes_applications());
}

#[test]
fn one_of_two_patterns_cannot_be_told_from_the_other() {
    let generators = format!("{}, {}", matrix(GIT, PROD), matrix("{plugin: {}}", "{clusters: {}}"));
    let argo_apps = addons(&set(&generators, "{{name}}-{{app}}"), &["alpha-dns"]);
    assert_eq!(
        uncertainty(argo_apps.after(&unlabelled(alpha(), "env"))),
        Some(Uncertainty::Undecided)
    );
}

#[test]
fn a_pattern_does_not_claim_applications_that_deploy_elsewhere() {
    let mut to_hub = set(&matrix(GIT, PROD), "{{name}}-{{app}}");
    to_hub["spec"]["template"]["spec"]["destination"] = json!({"name": "hub"});
    let generated = application(Some("addons"), json!({"name": "hub"}));
    let argo_apps = addons(&to_hub, &[]).with_application("alpha-eu-dns", &generated);
    assert_eq!(
        uncertainty(argo_apps.after(&unlabelled(alpha(), "env"))),
        Some(Uncertainty::Undecided)
    );
}

#[test]
fn git_can_override_values_but_cannot_keep_a_cluster_selected() {
    let base = "{clusters: {selector: {matchLabels: {env: prod}}, values: {size: small}}}";
    let merge = format!("{{merge: {{mergeKeys: [server], generators: [{base}, {GIT}]}}}}");
    let argo_apps = addons(&set(&merge, "{{name}}-{{values.size}}"), &["alpha-large"]);
    assert!(argo_apps.after(&unlabelled(alpha(), "env")).deletes_applications());
    let moved = with(alpha(), field::SERVER, "https://beta.example.test");
    assert_eq!(uncertainty(argo_apps.after(&moved)), Some(Uncertainty::Undecided));
}

#[test]
fn a_placement_decision_loses_a_cluster_that_is_deleted() {
    let argo_apps = addons(&set("{clusterDecisionResource: {}}", "{{name}}"), &["alpha"]);
    assert!(argo_apps.forecast(&alpha(), None, &[]).deletes_applications());
    assert_eq!(uncertainty(argo_apps.after(&unlabelled(alpha(), "env"))), None);
}

#[test]
fn a_patch_counts_only_if_it_can_rename_or_redirect() {
    let relabelled = |patch: &str| {
        let mut patched = set(PROD, "{{.name}}");
        patched["spec"]["templatePatch"] = patch.into();
        uncertainty(addons(&patched, &["alpha"]).after(&labelled(alpha(), "tier", "gold")))
    };
    assert_eq!(
        relabelled("metadata:\n  name: {{.metadata.labels.tier}}"),
        Some(Uncertainty::Undecided)
    );
    assert_eq!(relabelled("spec:\n  project: {{.metadata.labels.tier}}"), None);
}

#[test]
fn says_why_a_set_cannot_be_followed() {
    let unselected = unlabelled(alpha(), "env");
    let reason = |generators: &str, application| {
        uncertainty(addons(&set(generators, "{{name}}"), &[application]).after(&unselected))
    };
    assert_eq!(reason(PROD, "named-by-hand"), Some(Uncertainty::Unexplained));
    assert_eq!(reason("{clusters: {}, list: {}}", "alpha"), Some(Uncertainty::NotUnderstood));
    let dev = PROD.replace("prod", "dev");
    assert_eq!(reason(&matrix(&dev, PROD), "alpha"), Some(Uncertainty::PairsClusters));
    assert_eq!(reason(&matrix(&dev, &dev), "alpha"), None);

    let mut argo_apps = addons(&set(PROD, "{{name}}"), &["alpha"]);
    argo_apps.remove_set("addons");
    assert_eq!(uncertainty(argo_apps.forecast(&alpha(), None, &[])), Some(Uncertainty::Unseen));
}

#[test]
fn a_set_that_ignores_its_destination_may_not_follow_a_new_server() {
    let mut ignoring = set(PROD, "{{name}}");
    ignoring["spec"]["ignoreApplicationDifferences"] =
        json!([{"jsonPointers": ["/spec/destination"]}]);
    let moved = with(alpha(), field::SERVER, "https://beta.example.test");
    assert_eq!(
        uncertainty(addons(&ignoring, &["alpha"]).after(&moved)),
        Some(Uncertainty::Undecided)
    );
}

#[test]
fn a_name_that_another_cluster_holds_is_neither_deleted_nor_recreated() {
    let elsewhere = application(Some("addons"), json!({"server": "https://beta.example.test"}));
    let fixed = addons(&set(PROD, "single"), &[]).with_application("single", &elsewhere);
    assert_eq!(uncertainty(fixed.after(&unlabelled(alpha(), "env"))), Some(Uncertainty::Undecided));

    let by_label = addons(&set("{clusters: {}}", "a-{{metadata.labels.env}}"), &["a-prod"]);
    let impact =
        by_label.with_application("a-dev", &elsewhere).after(&labelled(alpha(), "env", "dev"));
    assert!(
        impact.to_string().starts_with("changing label env deletes 1 Application and"),
        "{impact}"
    );
}
