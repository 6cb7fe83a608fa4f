//! Whether the API server calls the webhooks, trusts them, and is told to deny.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use k8s_openapi::api::core::v1::{Namespace, Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use super::install::{Component, Install};
use super::verdict::{
    Status, Verdict, Verdicts, failed, ok, or_ok, unchecked, unchecked_because, warning,
};
use crate::cluster::selector::Selector;
use crate::cluster::validity::{self, Validity};
use crate::cluster::{Metadata, RawSecret, keys};
use crate::config::Mode;
use crate::k8s::{Key, api_error};
use crate::webhook::pki;
use crate::webhook::self_test::{self, Answer};

const DELETE_WEBHOOK: &str = "delete.clusterwarden.io";
const RENEW: &str = "clusterwarden renews its own while a replica runs, so repair the replicas. A certificate from cert-manager or from files is renewed there";

/// One of the two configurations.
struct Configuration {
    kind: &'static str,
    /// The first is the one that judges a write.
    webhooks: &'static [&'static str],
    without_it: &'static str,
}

const MUTATING: Configuration = Configuration {
    kind: "MutatingWebhookConfiguration",
    webhooks: &["mutate.clusterwarden.io"],
    without_it: "no Secret gets its default labels and annotations",
};
const VALIDATING: Configuration = Configuration {
    kind: "ValidatingWebhookConfiguration",
    webhooks: &[
        "validate.clusterwarden.io",
        DELETE_WEBHOOK,
        "policy.clusterwarden.io",
        "guardrail.clusterwarden.io",
    ],
    without_it: "no write is checked",
};

pub async fn mutating(install: &Install) -> Verdicts {
    MUTATING.check(install).await
}

pub async fn validating(install: &Install) -> Verdicts {
    VALIDATING.check(install).await
}

fn require_webhook(install: &Install) -> Result<(), Verdict> {
    if install.leaves_out("webhook") {
        Err(ok("not needed: the install runs only the reconciler"))
    } else {
        Ok(())
    }
}

impl Configuration {
    /// A mutating webhook has all the fields of a validating one.
    async fn read(&self, install: &Install) -> Result<Option<Vec<ValidatingWebhook>>, Verdict> {
        require_webhook(install)?;
        let [validating, mutating] = pki::webhook_configurations(&install.client);
        let api = if self.kind == MUTATING.kind { mutating } else { validating };
        let found = api.get_opt(keys::WEBHOOK_CONFIGURATION).await;
        let found = found.map_err(unchecked(&format!("get {}s", self.kind.to_lowercase())))?;
        Ok(found.map(|it| Vec::deserialize(&it.data["webhooks"]).unwrap_or_default()))
    }

    async fn check(&self, install: &Install) -> Verdicts {
        let Self { kind, without_it, .. } = self;
        let name = keys::WEBHOOK_CONFIGURATION;
        let Some(webhooks) = self.read(install).await? else {
            return Err(failed(
                format!("the {kind} {name} does not exist, so {without_it}"),
                install.reinstall(),
            ));
        };
        let find = |name: &str| webhooks.iter().find(|it| it.name == name);
        let main = find(self.webhooks[0]);
        let Some(main) = main.filter(|it| is_called_for_secrets(it, &["CREATE", "UPDATE"])) else {
            let message = format!(
                "{} is missing or does not match cluster Secrets, so {without_it}",
                self.webhooks[0]
            );
            return Err(failed(message, install.reinstall()));
        };
        let absent = self.webhooks.iter().filter(|name| find(name).is_none());
        let mut faults: Vec<_> = absent
            .map(|name| warning(format!("the webhook {name} is missing"), install.reinstall()))
            .collect();
        let mut breaks = service_faults(install, &webhooks).await;
        if find(DELETE_WEBHOOK).is_some_and(|it| !is_called_for_secrets(it, &["DELETE"])) {
            breaks.push(format!("{DELETE_WEBHOOK} does not match deletions of cluster Secrets"));
        }
        for webhook in find(DELETE_WEBHOOK).into_iter().chain([main]) {
            breaks.extend(namespace_faults(install, webhook).await);
        }
        faults.extend(breaks.into_iter().map(|message| failed(message, install.reinstall())));
        let policy = install.known_policy();
        let enforces =
            policy.is_some_and(|it| it.instances().iter().any(|it| it.mode == Mode::Enforce));
        if enforces && main.failure_policy.as_deref() == Some("Ignore") {
            faults.push(warning(
                "failurePolicy is Ignore, so an outage admits what the policy denies",
                install.reinstall(),
            ));
        }
        or_ok(faults, format!("{} is called for cluster Secrets", main.name))
    }
}

fn is_called_for_secrets(webhook: &ValidatingWebhook, operations: &[&str]) -> bool {
    let has = |list: &Option<Vec<String>>, item: &str| {
        list.iter().flatten().any(|it| it == item || it == "*")
    };
    let has_rule_for = |operation: &&str| {
        let mut rules = webhook.rules.iter().flatten();
        rules.any(|it| has(&it.resources, "secrets") && has(&it.operations, operation))
    };
    let type_label = [(keys::TYPE.into(), keys::TYPE_CLUSTER.into())].into();
    operations.iter().all(has_rule_for) && selects(webhook.object_selector.as_ref(), &type_label)
}

fn selects(selector: Option<&LabelSelector>, labels: &Metadata) -> bool {
    Selector::deserialize(json!(selector)).unwrap_or_default().matches(labels)
}

async fn namespace_faults(install: &Install, webhook: &ValidatingWebhook) -> Vec<String> {
    let mut faults = Vec::new();
    for name in &install.instances {
        let found = Api::<Namespace>::all(install.client.clone()).get_metadata(name).await;
        if found.is_ok_and(|it| !selects(webhook.namespace_selector.as_ref(), it.labels())) {
            faults.push(format!("the namespaceSelector of {} leaves out {name}", webhook.name));
        }
    }
    faults
}

async fn service_faults(install: &Install, webhooks: &[ValidatingWebhook]) -> Vec<String> {
    let services = webhooks.iter().filter_map(|it| it.client_config.service.as_ref());
    let services = BTreeSet::from_iter(services.map(|it| Key::new(&it.namespace, &it.name)));
    let pod_labels = install.component("webhook").and_then(Component::pod_labels);
    let mut faults = Vec::new();
    for key in services {
        let api = Api::<Service>::namespaced(install.client.clone(), &key.namespace);
        match api.get_opt(&key.name).await {
            Ok(None) => faults.push(format!("a webhook's Service, {key}, does not exist")),
            Ok(Some(service)) => {
                let match_labels = service.spec.and_then(|it| it.selector).unwrap_or_default();
                let selector = Selector { match_labels, ..Selector::default() };
                if pod_labels.is_some_and(|labels| !selector.matches(labels)) {
                    faults.push(format!("the Service {key} does not select the webhook's Pods"));
                }
            }
            Err(_) => {}
        }
    }
    faults
}

pub async fn certificates(install: &Install) -> Verdicts {
    let now = Timestamp::now();
    let mut webhooks = VALIDATING.read(install).await?.unwrap_or_default();
    webhooks.extend(MUTATING.read(install).await?.unwrap_or_default());
    let mut authority = None;
    for webhook in &webhooks {
        let bundle = webhook.client_config.ca_bundle.as_ref().map_or(&[][..], |it| &it.0);
        let Some(latest) = validity::of_bundle(bundle).into_iter().max_by_key(|it| it.end) else {
            return Err(failed(
                format!("the webhook {} has no CA in caBundle", webhook.name),
                RENEW,
            ));
        };
        authority = Some(authority.filter(|it: &Validity| it.end < latest.end).unwrap_or(latest));
    }
    // The dry run shows what the API server makes of the certificate that is really served.
    for instance in install.instances.iter().take(1) {
        if let Answer::Failed(error) = self_test::offer(&install.client, instance).await
            && let Some(cause) = self_test::call_failure(&api_error::describe(&error))
                .filter(|it| it.contains("x509"))
        {
            return Err(failed(
                format!("the API server does not trust the webhook: {cause}"),
                format!("caBundle must hold the CA of the served certificate. {RENEW}"),
            ));
        }
    }
    let found =
        [("the CA", authority), ("the serving certificate", serving_certificate(install).await)];
    let verdicts = found.into_iter().filter_map(|(what, validity)| {
        let validity = validity?;
        Some(match validity.why_unusable(now) {
            Some(why) => failed(format!("{what} {why}"), RENEW),
            None if now > validity.notice() => {
                warning(format!("{what} expires at {}", validity.end), RENEW)
            }
            None => ok(format!("{what} is valid until {}", validity.end)),
        })
    });
    let verdicts: Vec<_> = verdicts.collect();
    if verdicts.is_empty() {
        Err(warning("there is no webhook whose CA could be checked", install.reinstall()))
    } else {
        Ok(verdicts)
    }
}

/// Its Secret holds the key too, so few may read it.
async fn serving_certificate(install: &Install) -> Option<Validity> {
    let volumes = install.component("webhook").and_then(|it| it.pod()?.volumes.as_ref());
    let mounted =
        volumes.into_iter().flatten().find_map(|it| it.secret.as_ref()?.secret_name.as_deref());
    let secrets = Api::<Secret>::namespaced(install.client.clone(), &install.namespace);
    let secret =
        RawSecret::from(secrets.get(mounted.unwrap_or(keys::CERTIFICATE_SECRET)).await.ok()?);
    validity::of_bundle(secret.data.get("tls.crt")?.expose()).first().copied()
}

pub async fn denial(install: &Install) -> Verdicts {
    require_webhook(install)?;
    let mut verdicts = Vec::new();
    for instance in &install.instances {
        let mode = install.known_policy().map(|policy| policy.settings(instance).mode);
        verdicts.push(match self_test::offer(&install.client, instance).await {
            Answer::Denied => ok(format!("a dry run of a broken Secret in {instance} is denied")),
            Answer::Reached if mode == Some(Mode::Enforce) => warning(
                format!("the webhook is called in {instance}, but denies nothing although the policy enforces"),
                "wait a minute for the replicas to load the policy; otherwise look for a rule that is off, or an exemption",
            ),
            Answer::Reached => ok(format!("the webhook is called in {instance}, in a mode that denies nothing")),
            Answer::Admitted => failed(
                format!("a dry run of a broken Secret in {instance} is admitted, so the webhook is not called"),
                format!("repair the parts above. If they are fine, list {instance} in the chart's watchNamespaces, or run this as a user who does not break glass"),
            ),
            Answer::Failed(error) if let Some(cause) = self_test::call_failure(&api_error::describe(&error)) => failed(
                format!("the API server cannot call the webhook, so no cluster Secret in {instance} can be written: {cause}"),
                format!(
                    "repair the parts above. If they are fine, open the webhook's port to the control plane. Until then, the group {} can write",
                    keys::BREAK_GLASS_GROUP
                ),
            ),
            Answer::Failed(error) if api_error::status(&error) == Some(404) => Verdict {
                status: Status::Unchecked,
                ..warning(format!("there is no namespace {instance} to try a Secret in"), "see the part argocd")
            },
            Answer::Failed(error) => unchecked_because(&format!("create secrets in {instance}, as a dry run does"), &error),
        });
    }
    Ok(verdicts)
}
