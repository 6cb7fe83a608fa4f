//! Keeps the audit's results in reports, in each Argo CD namespace, where a report CRD is served.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{DeleteParams, DynamicObject, ListParams, PartialObjectMeta, Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::report;
use super::results::Results;
use crate::cluster::{Fingerprint, keys};
use crate::k8s::kinds::{self, Served};
use crate::k8s::{api_error, list, reload};

/// In order of preference.
const KINDS: [(&str, &str, &str); 2] =
    [("openreports.io", "Report", "v1alpha1"), ("wgpolicyk8s.io", "PolicyReport", "v1alpha2")];
const OWNER_LABEL: &str = "app.kubernetes.io/managed-by";
/// A hash of a report's body, so that an unchanged one is neither read nor written.
const DIGEST: &str = "clusterwarden.io/digest";
/// Changes are gathered for this long.
const DEBOUNCE: Duration = Duration::from_secs(2);
/// How long to wait before publishing again after a failure.
const RETRY: Duration = Duration::from_secs(10);
/// A report that someone deleted is back within this time, and a new CRD is noticed.
const RECHECK: Duration = Duration::from_mins(1);

pub async fn run(client: Client, mut results: watch::Receiver<Results>) {
    // Those that the policy has had, so that a dropped instance loses its reports.
    let mut namespaces = BTreeSet::new();
    let mut logged = None;
    loop {
        let _ = results.wait_for(|results| results.policy.is_some()).await;
        let pause = match publish(&client, &results, &mut namespaces).await {
            Ok(()) => {
                logged = None;
                RECHECK
            }
            Err(error) => {
                let error = api_error::describe(&error);
                if logged.replace(error.clone()).as_ref() != Some(&error) {
                    tracing::warn!(error, "cannot write the policy reports");
                }
                RETRY
            }
        };
        sleep(DEBOUNCE).await;
        let _ = timeout(pause - DEBOUNCE, reload::changed(&mut results)).await;
    }
}

/// One namespace's failure stops no other.
async fn publish(
    client: &Client,
    results: &watch::Receiver<Results>,
    namespaces: &mut BTreeSet<String>,
) -> kube::Result<()> {
    let Some(policy) = results.borrow().policy.clone() else { return Ok(()) };
    namespaces.extend(policy.instances().iter().map(|instance| instance.namespace.clone()));
    let mut is_served = false;
    let mut outcome = Ok(());
    for (group, kind, version) in KINDS {
        let Some(served) = kinds::discover(client, group, kind, &[version]).await? else {
            continue;
        };
        let is_kept = !is_served && policy.spec.audit.reports != Some(false);
        is_served = true;
        for namespace in &*namespaces {
            let is_wanted = is_kept && policy.instance(namespace).is_some();
            let results = Some(results).filter(|_| is_wanted);
            outcome = outcome.and(publish_in(client, &served, namespace, results).await);
        }
    }
    outcome?;
    namespaces.retain(|namespace| policy.instance(namespace).is_some());
    Ok(())
}

/// Without `results`, our reports are deleted.
async fn publish_in(
    client: &Client,
    served: &Served,
    namespace: &str,
    results: Option<&watch::Receiver<Results>>,
) -> kube::Result<()> {
    let api = served.api::<PartialObjectMeta<DynamicObject>>(client, Some(namespace));
    let ours = ListParams::default().labels(&format!("{OWNER_LABEL}={}", keys::CONTROLLER));
    let digests = list::decodable(api.clone(), ours)
        .map_ok(|report| (report.name_any(), report.annotations().get(DIGEST).cloned()));
    let mut stored: HashMap<_, _> = digests.try_collect().await?;
    if let Some(results) = results {
        let reports = report::divide(&results.borrow(), namespace);
        for (number, secrets) in reports.iter().enumerate() {
            let mut report = report::body(&results.borrow(), secrets);
            let name = format!("{}-{number}", keys::CONTROLLER);
            let digest = Fingerprint::of([report.to_string()]).hex(16);
            if stored.remove(&name).flatten().as_ref() == Some(&digest) {
                // Building the next one must not keep the thread from other work.
                tokio::task::yield_now().await;
                continue;
            }
            report["apiVersion"] = served.resource.api_version.clone().into();
            report["kind"] = served.resource.kind.clone().into();
            report["metadata"] = json!({
                "name": name,
                "labels": { OWNER_LABEL: keys::CONTROLLER },
                "annotations": { DIGEST: digest },
            });
            let params = PatchParams::apply(keys::FIELD_MANAGER).force();
            // An instance's namespace may not exist yet.
            kinds::optional(api.patch(&name, &params, &Patch::Apply(report)).await)?;
        }
    }
    for name in stored.keys() {
        kinds::optional(api.delete(name, &DeleteParams::default()).await)?;
    }
    Ok(())
}
