//! Whether the Policy and the Guardrails are in force, for the Argo CD that the hub really has.

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use strum::VariantArray;

use super::install::Install;
use super::verdict::{Verdict, Verdicts, failed, ok, or_ok, unchecked, unchecked_because, warning};
use crate::api::{ClusterRegistration, Reason};
use crate::cli::hub::installed::{self, Installed, NoPolicy};
use crate::cluster::{keys, text};
use crate::index::argo::ARGO_GROUP;
use crate::k8s::{Key, kinds, list};

/// Every Argo CD has it.
const ARGO_CD_CONFIG_MAP: &str = "argocd-cm";

pub fn policy(install: &Install) -> Verdicts {
    let namespace = &install.namespace;
    let correct = "correct the chart's `policy` value; `clusterwarden serve --dry-run --policy FILE` tries one";
    match &install.policy {
        Err(NoPolicy::Unreadable(error)) => {
            Err(unchecked_because(&format!("get configmaps in {namespace}"), error))
        }
        Err(NoPolicy::Invalid(cause)) => {
            Err(failed(format!("the Policy does not load: {cause}"), correct))
        }
        Ok(None) => Err(failed(
            format!("the ConfigMap {namespace}/{} does not exist", keys::POLICY_CONFIG_MAP),
            install.reinstall(),
        )),
        Ok(Some(Installed { rejection: Some(cause), .. })) => Err(failed(
            format!("the Policy does not load, so the last good one is in force: {cause}"),
            correct,
        )),
        Ok(Some(Installed { policy, config_map, .. })) => {
            let instances = policy.instances().iter().map(|it| {
                format!("{:?} with the {:?} profile in {}", it.mode, it.profile, it.namespace)
            });
            let instances = Vec::from_iter(instances).join(", ").to_lowercase();
            let warnings = policy.warnings.iter().map(|it| warning(it.to_string(), correct));
            Ok([ok(format!("ConfigMap {config_map} sets mode {instances}"))]
                .into_iter()
                .chain(warnings)
                .collect())
        }
    }
}

pub async fn guardrails(install: &Install) -> Verdicts {
    let guardrails = installed::read_guardrails(&install.client).await;
    let guardrails = guardrails.map_err(unchecked("list guardrails.clusterwarden.io"))?;
    let faults = guardrails.all().into_iter().filter_map(|(name, _, state)| {
        let message = format!("Guardrail {name} is not in force: {}", state.err()?.message);
        Some(failed(message, format!("correct it, or run `kubectl delete guardrail {name}`")))
    });
    let names: Vec<_> = guardrails.in_force().iter().map(|it| it.name.clone()).collect();
    let in_force = if names.is_empty() {
        "there are none".into()
    } else {
        format!("in force: {}", text::shorten(&names.join(", "), 200))
    };
    or_ok(faults.collect(), in_force)
}

pub async fn argo_cd(install: &Install) -> Verdicts {
    let mut verdicts = Vec::new();
    for namespace in &install.instances {
        verdicts.push(instance(install, namespace).await.unwrap_or_else(|verdict| verdict));
    }
    if let Ok(None) = kinds::discover(&install.client, ARGO_GROUP, "ApplicationSet", &[]).await {
        let message = "Argo CD's CRDs are not installed, so no change is forecast";
        verdicts.push(warning(message, "install Argo CD, or name its cluster with --context"));
    }
    Ok(verdicts)
}

async fn instance(install: &Install, namespace: &str) -> Result<Verdict, Verdict> {
    let client = || install.client.clone();
    let settings = Api::<ConfigMap>::namespaced(client(), namespace)
        .get_metadata_opt(ARGO_CD_CONFIG_MAP)
        .await;
    let exists =
        Api::<Namespace>::all(client()).get_metadata_opt(namespace).await.map(|it| it.is_some());
    let is_listed =
        install.known_policy().is_none_or(|policy| policy.instance(namespace).is_some());
    let set_instances = "set `policy.instances: [{namespace: NAME}]` in the chart's values";
    if !matches!(exists, Ok(false))
        && settings.map_err(unchecked(&format!("get configmaps in {namespace}")))?.is_some()
    {
        let unlisted = format!(
            "Argo CD is in {namespace}, which the policy does not list, so duplicates and Applications there are not seen"
        );
        return Ok(if is_listed {
            ok(format!("Argo CD is in {namespace}"))
        } else {
            warning(unlisted, set_instances)
        });
    }
    let by_name = ListParams::default().fields(&format!("metadata.name={ARGO_CD_CONFIG_MAP}"));
    let all = Api::<ConfigMap>::all(client()).list_metadata(&by_name).await;
    let elsewhere = all
        .into_iter()
        .flatten()
        .filter_map(|it| it.namespace())
        .find(|it| !install.instances.contains(it));
    let fix = match &elsewhere {
        Some(other) => format!("Argo CD is in {other}; {}", set_instances.replace("NAME", other)),
        None => format!("install Argo CD there, or {set_instances}"),
    };
    Ok(match exists {
        Ok(false) => failed(format!("Argo CD's namespace {namespace} does not exist"), fix),
        _ => warning(
            format!(
                "namespace {namespace} has no ConfigMap {ARGO_CD_CONFIG_MAP}, so Argo CD is not there"
            ),
            fix,
        ),
    })
}

/// One team's mistake is no fault of the install, so this only warns.
pub async fn registrations(install: &Install) -> Verdicts {
    let (mut total, mut stuck) = (0, Vec::new());
    let all = list::decodable(
        Api::<ClusterRegistration>::all(install.client.clone()),
        ListParams::default(),
    );
    let read = all.try_for_each(|registration| {
        total += 1;
        let reason = registration.ready().map_or("not reconciled", |ready| &ready.reason);
        if !Reason::VARIANTS.iter().any(|it| it.is_normal() && it.as_str() == reason) {
            stuck.push(format!("{} is {reason}", Key::of(&registration)));
        }
        std::future::ready(Ok(()))
    });
    kinds::optional(read.await).map_err(unchecked("list clusterregistrations.clusterwarden.io"))?;
    let total = text::count(total, "registration");
    Ok(vec![match stuck.first() {
        None => ok(format!("{total}, and none reports a problem")),
        Some(first) => warning(
            format!("{total}, with a problem in {}: {first}", stuck.len()),
            "run `clusterwarden list`, then `clusterwarden get NAME`",
        ),
    }])
}
