//! Whether clusterwarden's CRDs are served, and its Pods run and lead.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::{Api, CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use super::install::{Component, Install, Leader};
use super::verdict::{Verdict, Verdicts, failed, ok, or_ok, unchecked, warning};
use crate::api::{ClusterRegistration, gke, guardrail};
use crate::cli::hub::leader;
use crate::cluster::keys;
use crate::k8s::kinds;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn crds(install: &Install) -> Verdicts {
    let mut wanted = vec![guardrail::crd()];
    if !install.leaves_out("reconciler") {
        wanted.push(json!(ClusterRegistration::crd()));
    }
    if install.component("gke").is_some() {
        wanted.extend([json!(gke::GKECluster::crd()), json!(gke::GCPProvider::crd())]);
    }
    let text = |crd: &Value, pointer| {
        crd.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
    };
    let mut faults = Vec::new();
    for crd in &wanted {
        let [name, group, kind] =
            ["/metadata/name", "/spec/group", "/spec/names/kind"].map(|it| text(crd, it));
        let served = kinds::discover(&install.client, &group, &kind, &[]).await;
        if served.map_err(unchecked("discover the hub's API"))?.is_none() {
            faults.push(failed(format!("the CRD {name} is not installed"), install.reinstall()));
            continue;
        }
        // Few may read a CRD, and discovery has shown what matters most.
        let stored = Api::<CustomResourceDefinition>::all(install.client.clone()).get(&name).await;
        let Ok(stored) = stored.map(|it| json!(it)) else { continue };
        if !stored["metadata"]["deletionTimestamp"].is_null() {
            faults.push(failed(
                format!("the CRD {name} is being deleted"),
                format!("once it is gone, {}", install.reinstall()),
            ));
        } else if let Some(field) = spec_fields(crd).difference(&spec_fields(&stored)).next() {
            let message =
                format!("the CRD {name} is older than this command, and lacks spec.{field}");
            faults.push(warning(message, "upgrade the install, or use the command of its version"));
        }
    }
    let kinds: Vec<_> = wanted.iter().map(|crd| text(crd, "/spec/names/kind")).collect();
    or_ok(faults, format!("the hub serves {}", kinds.join(", ")))
}

fn spec_fields(crd: &Value) -> BTreeSet<&String> {
    let fields = crd.pointer("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
    fields.and_then(Value::as_object).into_iter().flat_map(|it| it.keys()).collect()
}

pub async fn replicas(install: &Install) -> Verdicts {
    let components = install.deployments.as_ref().map_err(Verdict::clone)?;
    let namespace = &install.namespace;
    // A process that runs elsewhere, as in development, does the Deployment's work.
    let has_leader = matches!(install.leader, Ok(Leader::Alive(_)));
    let runs_outside_pods = has_leader && components.iter().all(|it| Replicas::of(it).ready == 0);
    let fault = |message: String, fix: String| {
        if runs_outside_pods { warning(message, fix) } else { failed(message, fix) }
    };
    if components.is_empty() {
        let fix = format!(
            "if it is in another namespace, pass --install-namespace; otherwise {}",
            install.reinstall()
        );
        return Err(fault(
            format!("namespace {namespace} has no Deployment of clusterwarden"),
            fix,
        ));
    }
    let mut verdicts = Vec::new();
    for component in components {
        let name = component.0.name_any();
        let Replicas { wanted, ready, updated } = Replicas::of(component);
        let image = image(component).unwrap_or_default();
        let mut message = format!("{ready} of {wanted} replicas of {name} are ready, ");
        message += &if updated < wanted && ready > 0 {
            format!("but the rollout of image {image} is not finished")
        } else {
            format!("with image {image}")
        };
        let look =
            format!("see `kubectl -n {namespace} describe pods -l app.kubernetes.io/name={name}`");
        if ready < wanted || updated < wanted {
            message.extend(
                why_pods_wait(install, &name).await.map(|why| format!("; a Pod is in {why}")),
            );
        }
        verdicts.push(match (wanted, ready) {
            (0, _) => fault(
                message,
                format!("run `kubectl -n {namespace} scale deployment {name} --replicas=2`"),
            ),
            (_, 0) => fault(message, look),
            _ if ready < wanted || updated < wanted => warning(message, look),
            _ => ok(message),
        });
    }
    if BTreeSet::from_iter(components.iter().map(image)).len() > 1 {
        verdicts.push(warning("the Deployments run different images", install.reinstall()));
    }
    Ok(verdicts)
}

struct Replicas {
    wanted: i32,
    ready: i32,
    updated: i32,
}

impl Replicas {
    fn of(Component(deployment): &Component) -> Self {
        let status = deployment.status.clone().unwrap_or_default();
        Self {
            wanted: deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1),
            ready: status.ready_replicas.unwrap_or(0),
            updated: status.updated_replicas.unwrap_or(0),
        }
    }
}

fn image(component: &Component) -> Option<&str> {
    component.container()?.image.as_deref()
}

/// Such as `ImagePullBackOff`.
async fn why_pods_wait(install: &Install, deployment: &str) -> Option<String> {
    let own = ListParams::default().labels(&format!("app.kubernetes.io/name={deployment}"));
    let pods = Api::<Pod>::namespaced(install.client.clone(), &install.namespace).list(&own).await;
    let containers = pods.ok()?.into_iter().filter_map(|pod| pod.status?.container_statuses);
    containers.flatten().find_map(|container| container.state?.waiting?.reason)
}

pub async fn leader(install: &Install) -> Verdicts {
    let consequence =
        "nothing is reconciled or audited, and a registration's status, even Ready, is out of date";
    let fix = format!(
        "repair the replicas; if they run, see `kubectl -n {} logs deployment/clusterwarden`",
        install.namespace
    );
    let pod = |lease| leader::holder(lease).and_then(|it| it.split('_').next()).unwrap_or_default();
    Ok(vec![match install.leader.as_ref().map_err(Verdict::clone)? {
        Leader::None => failed(format!("no replica holds the Lease, so {consequence}"), fix),
        Leader::Silent(lease) => {
            failed(format!("{} has stopped renewing the Lease, so {consequence}", pod(lease)), fix)
        }
        Leader::Alive(lease) => match lease.annotations().get(keys::VERSION) {
            Some(version) if version != VERSION => warning(
                format!(
                    "{} leads with version {version}, and this command is {VERSION}",
                    pod(lease)
                ),
                "use the same version for both",
            ),
            Some(version) => ok(format!("{} leads, with version {version}", pod(lease))),
            None => ok(format!("{} leads", pod(lease))),
        },
    }])
}
