//! Whether the reconciler may read each kind of source, and write to each Argo CD.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::Api;
use kube::api::PostParams;

use super::install::Install;
use super::verdict::{Verdict, Verdicts, failed, ok, or_ok, unchecked, warning};
use crate::cluster::keys;
use crate::index::argo::ARGO_GROUP;
use crate::k8s::kinds;
use crate::source::registry;

const READ: &[&str] = &["get", "list", "watch"];

struct Need {
    verbs: &'static [&'static str],
    group: String,
    resource: String,
    /// `None` for all.
    namespace: Option<String>,
    fix: String,
}

impl Need {
    fn resource_and_subresource(&self) -> (&str, Option<&str>) {
        self.resource.split_once('/').map_or((&self.resource, None), |(it, sub)| (it, Some(sub)))
    }
}

pub async fn check(install: &Install) -> Verdicts {
    if install.leaves_out("reconciler") {
        return Err(ok("not needed: the install runs only the webhook"));
    }
    let reconciler = install.component("reconciler");
    let account = reconciler.and_then(|it| it.pod()?.service_account_name.as_deref());
    let account = account.unwrap_or(keys::PROGRAM);
    let watched: Vec<_> = match reconciler.and_then(|it| it.flag("--watch-namespaces")) {
        Some(names) => names.split(',').map(|it| Some(it.to_owned())).collect(),
        None => vec![None],
    };
    let (needs, mut faults) = needs(install, &watched).await?;
    for need in &needs {
        if let Some(verb) = first_denied(install, account, need).await? {
            let (resource, subresource) = need.resource_and_subresource();
            let resource = format!("{resource}.{}", need.group);
            let of = subresource.map(|it| format!("the {it} of ")).unwrap_or_default();
            let place = need
                .namespace
                .as_ref()
                .map_or("all namespaces".into(), |it| format!("namespace {it}"));
            let message = format!(
                "ServiceAccount {account} may not {verb} {of}{} in {place}",
                resource.trim_end_matches('.')
            );
            faults.push(failed(message, &need.fix));
        }
    }
    let mut resources: Vec<_> =
        needs.iter().map(|need| need.resource_and_subresource().0).collect();
    resources.sort_unstable();
    resources.dedup();
    or_ok(faults, format!("ServiceAccount {account} may use {}", resources.join(", ")))
}

/// With a warning for each kind that the policy defines and the hub does not serve.
async fn needs(
    install: &Install,
    watched: &[Option<String>],
) -> Result<(Vec<Need>, Vec<Verdict>), Verdict> {
    let need = |verbs, group: &str, resource: &str, namespace, fix: &str| Need {
        verbs,
        group: group.into(),
        resource: resource.into(),
        namespace,
        fix: fix.into(),
    };
    let reinstall = &install.reinstall();
    let (mut needs, mut warnings) = (Vec::new(), Vec::new());
    for instance in &install.instances {
        let writes = &["get", "list", "watch", "create", "update", "delete"];
        let fix = if watched.iter().any(|it| it.as_ref().is_none_or(|it| it == instance)) {
            reinstall
        } else {
            "list the namespace in the chart's watchNamespaces, and upgrade the release"
        };
        needs.push(need(writes, "", "secrets", Some(instance.clone()), fix));
        for resource in ["applications", "applicationsets"] {
            needs.push(need(&["list", "watch"], ARGO_GROUP, resource, Some(instance.clone()), fix));
        }
    }
    for namespace in watched {
        needs.push(need(READ, "", "secrets", namespace.clone(), reinstall));
        for (verbs, resource) in [
            (&["get", "list", "watch", "create"][..], "clusterregistrations"),
            (&["patch"], "clusterregistrations/status"),
        ] {
            needs.push(need(verbs, "clusterwarden.io", resource, namespace.clone(), reinstall));
        }
    }
    let policy = install.policy_or_default();
    for source in registry::all(policy) {
        for (group, kind) in
            source.discovered_kinds(policy).into_iter().filter(|(group, _)| !group.is_empty())
        {
            let served = kinds::discover(&install.client, group, kind, &[]).await;
            let Some(served) = served.map_err(unchecked("discover the hub's API"))? else {
                let message = format!(
                    "the policy defines the source {}, but the hub does not serve {kind}.{group}",
                    source.name()
                );
                warnings.extend(
                    source
                        .definition()
                        .map(|_| warning(message, "install its CRD, or correct the definition")),
                );
                continue;
            };
            let fix = match source.name() {
                "crossplane" => {
                    "list the kind under the chart's `crossplane` value, and upgrade the release"
                }
                _ if source.definition().is_some() => {
                    "unless it is a preset, list the kind under the chart's `customSources` value; then upgrade the release"
                }
                _ => reinstall,
            };
            let places = if served.namespaced { watched } else { &[None] };
            needs.extend(
                places.iter().map(|it| need(READ, group, &served.resource.plural, it.clone(), fix)),
            );
        }
    }
    Ok((needs, warnings))
}

async fn first_denied(
    install: &Install,
    account: &str,
    need: &Need,
) -> Result<Option<&'static str>, Verdict> {
    let namespace = &install.namespace;
    let groups = [
        "system:authenticated".into(),
        "system:serviceaccounts".into(),
        format!("system:serviceaccounts:{namespace}"),
    ];
    let (resource, subresource) = need.resource_and_subresource();
    for &verb in need.verbs {
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{namespace}:{account}")),
            groups: Some(groups.to_vec()),
            resource_attributes: Some(ResourceAttributes {
                verb: Some(verb.into()),
                group: Some(need.group.clone()),
                resource: Some(resource.into()),
                subresource: subresource.map(String::from),
                namespace: need.namespace.clone(),
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer = Api::all(install.client.clone()).create(&PostParams::default(), &review).await;
        if !answer
            .map_err(unchecked("create subjectaccessreviews"))?
            .status
            .is_some_and(|it| it.allowed)
        {
            return Ok(Some(verb));
        }
    }
    Ok(None)
}
