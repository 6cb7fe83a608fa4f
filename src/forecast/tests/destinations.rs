use super::*;
use crate::cluster::address::IN_CLUSTER;

fn plain() -> ArgoApps {
    ArgoApps::default()
        .with_application("by-name", &application(None, json!({"name": "alpha"})))
        .with_application("by-server", &application(None, json!({"server": format!("{SERVER}/")})))
        .with_application("elsewhere", &application(None, json!({"name": "beta"})))
}

#[test]
fn plain_applications_follow_their_destination() {
    let moved = plain().after(&with(alpha(), field::SERVER, "https://me:hunter2@beta.test"));
    assert_eq!(moved.to_string(), "changing server orphans 1 Application, retargets 1 Application");
    assert!(!moved.deletes_applications());

    let renamed = plain().after(&with(alpha(), field::NAME, "omega"));
    assert_eq!(renamed.to_string(), "changing name orphans 1 Application");
    let deleted = plain().forecast(&alpha(), None, &[]);
    assert_eq!(deleted.to_string(), "deleting the Secret orphans 2 Applications");
    assert!(plain().after(&with(alpha(), field::SERVER, &format!("{SERVER}/"))).is_empty());
}

#[test]
fn a_twin_takes_over_what_it_still_provides() {
    let mut argo_apps = plain().with_set("addons", &set(PROD, "{{name}}"), &["alpha"]);
    let duplicate = RawSecret { name: "alpha-2".into(), ..alpha() };
    assert!(argo_apps.forecast(&alpha(), None, std::slice::from_ref(&duplicate)).is_empty());

    let duplicates = [unlabelled(duplicate, "env")];
    assert_eq!(
        argo_apps.forecast(&alpha(), None, &duplicates).to_string(),
        "deleting the Secret deletes 1 Application and its workloads (ApplicationSet addons)"
    );
    argo_apps.remove_application("alpha");
    assert!(argo_apps.forecast(&alpha(), None, &duplicates).is_empty());
}

#[test]
fn the_built_in_cluster_returns_when_its_secret_goes() {
    let local = |name| with(with(alpha(), field::SERVER, IN_CLUSTER), field::NAME, name);
    let deletion = |generator, name| {
        let generated = application(Some("addons"), json!({"server": IN_CLUSTER}));
        let argo_apps = addons(&set(generator, "{{name}}"), &[]).with_application(name, &generated);
        argo_apps.forecast(&local(name), None, &[]).to_string()
    };
    assert_eq!(deletion("{clusters: {}}", "in-cluster"), "no Application is affected");
    assert!(
        deletion("{clusters: {}}", "hub").contains("recreates 1 Application and its workloads")
    );
    assert!(deletion(PROD, "in-cluster").contains("deletes 1 Application and its workloads"));
}

#[test]
fn names_only_the_edits_that_matter() {
    let argo_apps = addons(&set(PROD, "{{name}}-dns"), &["alpha-dns"]).with_set(
        "monitoring",
        &set(PROD, "{{name}}-logs"),
        &["alpha-logs"],
    );
    let impact = argo_apps.after(&labelled(unlabelled(alpha(), "env"), "colour", "red"));
    assert_eq!(
        impact.to_string(),
        "removing label env deletes 2 Applications and their workloads \
         (ApplicationSets addons, monitoring)"
    );
    assert!(impact.deletes_applications());
}

#[test]
fn applications_linger_until_they_are_gone() {
    let mut keeper = set(PROD, "{{name}}-kept");
    keeper["spec"]["syncPolicy"] = json!({"applicationsSync": "create-only"});
    let mut argo_apps = plain()
        .with_set("addons", &set(PROD, "{{name}}-dns"), &["alpha-dns"])
        .with_set("everywhere", &set("{clusters: {}}", "{{name}}-all"), &["alpha-all"])
        .with_set("keeper", &keeper, &["alpha-kept"]);
    argo_apps.controller.stated = Some(Default::default());
    let drained = unlabelled(alpha(), "env");
    assert_eq!((argo_apps.lingering(&alpha()), argo_apps.lingering(&drained)), (0, 1));

    let mut terminating = application(Some("addons"), json!({"server": SERVER}));
    terminating["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let mut argo_apps = argo_apps.with_application("alpha-dns", &terminating);
    assert_eq!(argo_apps.lingering(&drained), 1);
    assert!(argo_apps.after(&drained).is_empty());
    argo_apps.remove_application("alpha-dns");
    assert_eq!(argo_apps.lingering(&drained), 0);
}

#[test]
fn a_drain_keeps_a_label_that_opts_out() {
    let opt_out =
        "{clusters: {selector: {matchExpressions: [{key: zone, operator: NotIn, values: [pci]}]}}}";
    let argo_apps = addons(&set(PROD, "{{name}}"), &["alpha"]);
    let (secret, ours) =
        (labelled(alpha(), "zone", "pci"), ["env", "zone"].map(String::from).into());
    let kept = |all: &ArgoApps| Vec::from_iter(all.drained(&secret, &ours).labels.into_keys());
    assert_eq!(kept(&argo_apps), [keys::TYPE]);
    let argo_apps = argo_apps.with_set("open", &set(opt_out, "open-{{name}}"), &[]);
    assert_eq!(kept(&argo_apps), [keys::TYPE, "zone"]);
}
