//! Changes that leave an Application in place, and take its access or a value away.

use super::*;
use crate::forecast::{ControllerSettings, Project};

const UNAFFECTED: &str = "no Application is affected";

fn shop(namespace: &str, project: Option<Value>) -> ArgoApps {
    let mut shop = application(None, json!({"server": SERVER, "namespace": namespace}));
    shop["spec"]["project"] = json!("shop");
    let elsewhere = application(None, json!({"server": "https://other", "namespace": "x"}));
    let mut all =
        ArgoApps::default().with_application("shop", &shop).with_application("other", &elsewhere);
    all.set_project("shop", project.map(|spec| Project::from_json(&json!({"spec": spec}))));
    all
}

#[test]
fn clearing_project_cuts_off_what_only_the_scope_permitted() {
    let to = |destinations: Value| Some(json!({"destinations": destinations}));
    let anywhere = json!({"server": "*", "namespace": "*"});
    let cut_off = "changing project cuts off 1 Application";
    for (project, expected) in [
        (to(json!([])), cut_off),
        (to(json!([anywhere])), UNAFFECTED),
        (to(json!([{"name": "al*", "namespace": "web"}])), UNAFFECTED),
        (to(json!([{"server": SERVER, "namespace": "other"}])), cut_off),
        (to(json!([anywhere, {"server": format!("!{SERVER}"), "namespace": "*"}])), cut_off),
        (
            Some(json!({"destinations": [anywhere], "permitOnlyProjectScopedClusters": true})),
            cut_off,
        ),
        (None, "changing project may cut off 1 Application"),
    ] {
        let (all, scoped) = (shop("web", project.clone()), with(alpha(), field::PROJECT, "shop"));
        for after in [alpha(), with(alpha(), field::PROJECT, "other")] {
            assert_eq!(
                all.forecast(&scoped, Some(&after), &[]).to_string(),
                expected,
                "{project:?}"
            );
        }
        assert_eq!(all.after(&scoped).to_string(), UNAFFECTED);
    }
    let by_name = shop("web", to(json!([{"name": "alpha", "namespace": "*"}])));
    let renamed = by_name.after(&with(alpha(), field::NAME, "beta"));
    assert_eq!(renamed.to_string(), "changing name cuts off 1 Application");
}

#[test]
fn narrowing_namespaces_cuts_off_what_deploys_elsewhere() {
    let limited = |(namespaces, cluster_resources)| {
        with(
            with(alpha(), field::NAMESPACES, namespaces),
            field::CLUSTER_RESOURCES,
            cluster_resources,
        )
    };
    for (namespace, before, after, expected) in [
        ("web", ("", ""), ("db", ""), "changing namespaces cuts off 1 Application"),
        ("web", ("web,db", ""), ("db", ""), "changing namespaces cuts off 1 Application"),
        ("web", ("web,db", ""), ("web", ""), UNAFFECTED),
        ("web", ("db", "true"), ("", ""), UNAFFECTED),
        ("web", ("db,x", ""), ("db", ""), UNAFFECTED),
        ("", ("web,db", ""), ("db", ""), "changing namespaces may cut off 1 Application"),
        ("", ("web", ""), ("db, web", ""), UNAFFECTED),
        (
            "web",
            ("web", "true"),
            ("web", "false"),
            "changing clusterResources may cut off 1 Application",
        ),
    ] {
        let impact = shop(namespace, None).forecast(&limited(before), Some(&limited(after)), &[]);
        assert_eq!(impact.to_string(), expected, "{namespace} {before:?} {after:?}");
    }
}

#[test]
fn removing_what_a_template_reads_is_reported_and_changing_it_is_not() {
    let before = annotated(annotated(alpha(), "repo", "a"), "note", "a");
    let without = |key| {
        let mut after = before.clone();
        after.annotations.remove(key);
        after
    };
    let loses = "takes a value from the template of 1 Application (ApplicationSet addons)";
    for (name, path, reads) in [
        ("{{name}}", "/template/spec/source", "{{metadata.annotations.repo}}"),
        ("{{name}}", "/generators/0/clusters/values", "{{ metadata.annotations.repo }}"),
        ("{{.name}}", "/template/spec/source", "{{.metadata.annotations.repo | quote}}"),
        ("{{.name}}", "/template/spec/source", r#"{{ index . "metadata" "annotations" "repo" }}"#),
        ("{{.name}}", "/template/spec/source", r#"{{ dig "repo" "none" .metadata.annotations }}"#),
        (
            "{{.name}}",
            "/templatePatch",
            "{{ range .x }}{{ . }}{{ $.metadata.annotations.repo }}{{ end }}",
        ),
    ] {
        let mut set = set("{clusters: {values: null}}", name);
        json_patch::merge(
            &mut set["spec"],
            &json!({"template": {"spec": {"source": ""}}, "templatePatch": ""}),
        );
        *set["spec"].pointer_mut(path).unwrap() = json!(reads);
        let on_hub =
            application(Some("addons"), json!({"server": "https://kubernetes.default.svc"}));
        let all = addons(&set, &["alpha"]).with_application("in-cluster", &on_hub);
        let says = |after: RawSecret| all.forecast(&before, Some(&after), &[]).to_string();
        assert_eq!(says(without("repo")), format!("removing annotation repo {loses}"), "{reads}");
        assert_eq!(
            says(annotated(before.clone(), "repo", "")),
            format!("emptying annotation repo {loses}")
        );
        assert_eq!(says(annotated(before.clone(), "repo", "b")), UNAFFECTED, "{reads}");
        assert_eq!(says(without("note")), UNAFFECTED, "{reads}");
    }
}

#[test]
fn a_sets_own_sync_policy_is_trusted_only_if_the_controller_is_known_to_follow_it() {
    let mut set = set(PROD, "{{name}}");
    set["spec"]["syncPolicy"] = json!({"applicationsSync": "create-update"});
    let stating = |policy| {
        Some(ControllerSettings::from_config_map(
            &json!({"applicationsetcontroller.policy": policy}),
        ))
    };
    for (stated, expected, lingering) in [
        (stating(""), UNAFFECTED, 0),
        (stating("sync"), "deletes 1 Application and its workloads", 1),
        (None, "the controller may ignore its applicationsSync", 1),
    ] {
        let mut all = addons(&set, &["alpha"]);
        all.controller.stated = stated;
        let after = unlabelled(alpha(), "env");
        assert!(all.after(&after).to_string().contains(expected), "{}", all.after(&after));
        assert_eq!(all.lingering(&after), lingering);
        assert_eq!(all.after(&labelled(alpha(), "other", "x")).to_string(), UNAFFECTED);
    }
}
