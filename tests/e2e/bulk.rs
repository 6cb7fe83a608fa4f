//! Commands that take a selector review every cluster before they change any.

use lab::kind;
use serde_json::json;

use crate::support::applications::deploy;
use crate::support::desk::assert_fails;
use crate::support::removals::{add, await_hold, await_record, delete, secret_of, with_grace};
use crate::support::stage::{Stage, copying};

const PROTECTED: &str = "clusterwarden.io/protected";

#[test]
fn one_forecast_and_one_confirmation_cover_all_the_clusters() {
    let stage = Stage::new();
    let _warden = stage.serve(copying());
    for name in ["a", "b"] {
        let mut secret = stage.cluster_secret(name);
        secret["metadata"]["labels"]["env"] = "prod".into();
        stage.create(&secret).ok();
    }
    deploy(&stage, "addons", &["a", "b"]);
    let cli = |line: &str| stage.cli(&line.split(' ').collect::<Vec<_>>());
    let env = || ["a", "b"].map(|name| secret_of(&stage, name)["metadata"]["labels"]["env"].take());

    let unconfirmed = cli("set -l env=prod --label env=dev");
    assert_eq!(unconfirmed.stderr.matches("deletes").count(), 1, "{unconfirmed:?}");
    assert!(unconfirmed.stderr.contains("changing label env deletes 2 Applications"));
    assert_fails(unconfirmed, 1, "pass --yes");
    cli(&format!("set b --annotation {PROTECTED}=true")).ok();
    let refused = cli("set -l env=prod --label env=dev --yes");
    assert!(
        refused.stderr.contains("\n* ") && refused.stderr.contains("[protected]"),
        "{refused:?}"
    );
    assert_fails(refused, 1, "nothing was changed");
    assert!(
        cli("set -l env=prod --label ring=one --dry-run")
            .ok()
            .ends_with("2 clusters updated (dry run)\n")
    );
    assert_eq!(env(), ["prod"; 2]);

    cli("set a --label ring=one").ok();
    let done = cli("set -l env=prod --label ring=one").ok();
    assert!(
        done.starts_with("[1/1] cluster b") && done.ends_with("1 cluster updated, 1 unchanged\n"),
        "{done}"
    );
    assert_fails(cli("set -l env=none --label a=b"), 2, "matches the selector");
    assert_fails(cli("set --selector= --label a=b"), 2, "--selector is empty");
    assert_fails(cli("set -l env=prod --name same"), 2, "cannot be used with");
    assert_fails(cli("rotate -l env=prod"), 1, "none of the selected clusters can be rotated");

    add(&stage, &["c", "d"], &json!({"env": "prod"}));
    assert!(cli("pause -l env=prod").ok().ends_with("2 clusters paused, 2 skipped\n"));
    stage.await_reason("capi-d", "Paused");
    assert!(cli("resume -l env=prod").ok().ends_with("2 clusters resumed, 2 unchanged\n"));
    stage.await_reason("capi-d", "Registered");
}

#[test]
fn release_has_a_dry_run_and_rm_names_the_step_that_works() {
    let stage = Stage::new();
    let warden = stage.serve(with_grace("1h"));
    add(&stage, &["guarded"], &json!({}));
    let protect = json!({"metadata": {"annotations": {PROTECTED: "true"}}});
    stage.patch(kind::SECRET, &stage.argocd, "cluster-guarded", &protect).ok();
    delete(&stage, &["guarded"]);
    await_record(&stage, "guarded", |record| record["goneSince"].is_string());
    assert_fails(stage.cli(&["rm", "guarded"]), 1, "protected=false");

    stage.reload(&warden, with_grace("3s"));
    let names = ["a", "b", "c", "d"];
    add(&stage, &names, &json!({}));
    delete(&stage, &names);
    let held = names.map(|name| await_hold(&stage, name, "Budget"));
    assert_eq!(
        stage.cli(&["release", "--all", "--dry-run"]).ok().matches("released (dry run)").count(),
        4
    );
    assert_eq!(names.map(|name| secret_of(&stage, name)), held);
    stage.cli(&["release", "--all"]).ok();
    names.iter().for_each(|name| stage.await_removal(&format!("cluster-{name}")));
}
