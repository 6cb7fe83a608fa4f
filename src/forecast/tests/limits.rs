use proptest::prelude::*;

use super::*;
use crate::forecast::Uncertainty;

#[test]
fn a_large_hub_gets_a_complete_forecast_and_a_short_message() {
    let mut argo_apps = ArgoApps::default();
    for index in 0..200 {
        let name = format!("addon-{index:03}");
        let template = format!("{name}-{{{{name}}}}");
        argo_apps = argo_apps.with_set(&name, &set(PROD, &template), &[&format!("{name}-alpha")]);
        for other in 1..100 {
            let generated =
                application(Some(&name), json!({"server": format!("https://c{other}")}));
            argo_apps = argo_apps.with_application(&format!("{name}-c{other}"), &generated);
        }
    }
    assert_eq!(
        argo_apps.after(&unlabelled(alpha(), "env")).to_string(),
        "removing label env deletes 200 Applications and their workloads \
         (ApplicationSets addon-000, addon-001, addon-002 and 197 more)"
    );
}

#[test]
fn a_huge_matrix_is_unknown_and_spares_the_other_sets() {
    let list = json!({"list": {"elements": vec![json!({"key": "value"}); 1000]}});
    let square = json!({"matrix": {"generators": [list, list]}});
    let huge = set(&format!("{{matrix: {{generators: [{PROD}, {square}]}}}}"), "{{name}}");
    let argo_apps =
        addons(&huge, &["alpha"]).with_set("small", &set(PROD, "{{name}}-dns"), &["alpha-dns"]);
    let impact = argo_apps.after(&unlabelled(alpha(), "env"));
    assert_eq!(impact.unknown["addons"], Uncertainty::TooLarge);
    assert_eq!(
        impact.to_string(),
        "removing label env deletes 1 Application and its workloads (ApplicationSet small); it has \
         an unknown effect on ApplicationSet addons (it generates too many combinations)"
    );
}

#[test]
fn a_digest_is_small_and_shows_no_password() {
    // Its two strings, the owner and the destination, come on top.
    assert!(size_of::<Application>() <= 96);
    let server = "https://me:hunter2@alpha.test";
    let listed = set(&format!("{{list: {{elements: [{{server: '{server}'}}]}}}}"), "{{name}}");
    let argo_apps =
        addons(&listed, &[]).with_application("a", &application(None, json!({"server": server})));
    assert!(!format!("{argo_apps:?}").contains("hunter2"));
}

proptest! {
    /// Whatever the template, a cluster that no generator selects keeps nothing for certain.
    #[test]
    fn no_template_hides_a_loss(
        name in r#"(\{\{|\}\}|-| |\||"|`|\\|\(|\$|\.|\.name|name|if|index|trunc|1|/\*|é|a){0,16}"#,
        go_template: bool,
    ) {
        let mut odd = set(PROD, &name);
        odd["spec"]["goTemplate"] = go_template.into();
        let impact = addons(&odd, &["alpha"]).after(&unlabelled(alpha(), "env"));
        prop_assert!(impact.deletes_applications() || !impact.unknown.is_empty());
    }
}
