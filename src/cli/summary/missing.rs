//! The clusters that someone has asked for and Argo CD does not have, each with the reason.
//!
//! Scripts depend on the keys, so none may change.

use std::collections::HashSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;

use super::shown;
use crate::api::{ClusterRegistration, Reason};
use crate::cli::hub::live::{self, ReadError};
use crate::cli::reasons;
use crate::cli::terminal::output;
use crate::cluster::{ClusterSecret, RawSecret, address, field, keys, text};
use crate::config::SECRET;
use crate::k8s::{Key, list};
use crate::policy::{self, Facts, Policy};
use crate::source;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Missing {
    pub name: String,
    pub server: Option<String>,
    pub source: Option<String>,
    pub registration: Option<String>,
    /// The Secret that has lost the type label.
    pub secret: Option<String>,
    pub reason: String,
    /// The findings, or else what the reconciler says.
    pub message: String,
    pub next_step: Option<&'static str>,
    /// What else a person may call it.
    #[serde(skip)]
    aliases: Vec<String>,
}

impl Missing {
    fn new(name: &str, reason: &str, message: &str) -> Self {
        Self {
            name: shown(name),
            reason: shown(reason),
            message: text::printable(message).into(),
            next_step: reasons::next_step(reason),
            ..Self::default()
        }
    }

    pub fn is_called(&self, wanted: &str) -> bool {
        let names = [&self.server, &self.registration, &self.secret].into_iter().flatten();
        names.chain(&self.aliases).chain([&self.name]).any(|it| it == wanted.trim_end_matches('/'))
    }
}

/// `instance` is Argo CD's namespace, or `None` for all. `clusters` are its cluster Secrets.
pub async fn find(
    client: &Client,
    instance: Option<&str>,
    clusters: &[RawSecret],
    policy: &Policy,
) -> Vec<Missing> {
    // A mistyped namespace must not seem to be an Argo CD that waits for its clusters.
    if let Some(name) = instance.filter(|it| clusters.is_empty() && policy.instance(it).is_none())
        && let Ok(None) = Api::<Namespace>::all(client.clone()).get_metadata_opt(name).await
    {
        output::note(format_args!("there is no namespace {name}"));
        return Vec::new();
    }
    let stored: HashSet<_> = clusters.iter().map(RawSecret::id).collect();
    let mut missing = Vec::new();
    let mut named = HashSet::new();
    let registrations =
        list::paged(Api::<ClusterRegistration>::all(client.clone()), ListParams::default());
    let read = live::for_each(registrations, |it: ClusterRegistration| {
        let secret = it.source().filter(|source| source.is(SECRET));
        named.extend(secret.map(|source| Key::new(&source.namespace, &source.name)));
        missing.extend(of_registration(&it, instance, &stored, policy));
    });
    // Without the registrations, a Secret that one of them names would seem overlooked.
    let read = match read.await {
        Ok(()) => undiscovered(client, &named, policy).await,
        Err(error) if error.status() == Some(404) => Ok(Vec::new()),
        Err(error) => Err(error),
    };
    match read {
        Ok(found) => missing.extend(found),
        Err(error) => output::note(format_args!(
            "clusters that wait to be registered may be left out: {}",
            match error.status() {
                Some(403) => "that takes the right to list clusterregistrations and secrets in all namespaces".into(),
                _ => error.to_string(),
            }
        )),
    }
    let all = policy
        .instances()
        .iter()
        .map(|it| &*it.namespace)
        .chain(clusters.iter().map(|it| &*it.namespace));
    for namespace in instance.map_or_else(|| HashSet::<_>::from_iter(all), |it| [it].into()) {
        match unlabelled(client, namespace, policy).await {
            Ok(found) => missing.extend(found),
            Err(error) => {
                output::note(format_args!("Secrets that lost the type label are left out: {error}"))
            }
        }
    }
    missing.sort_by(|a, b| (&a.name, &a.registration).cmp(&(&b.name, &b.registration)));
    missing
}

/// `None` if it has a Secret, or is for another Argo CD.
fn of_registration(
    registration: &ClusterRegistration,
    instance: Option<&str>,
    stored: &HashSet<String>,
    policy: &Policy,
) -> Option<Missing> {
    let (key, spec) = (Key::of(registration), &registration.spec);
    let status = registration.status.clone().unwrap_or_default();
    let secrets = status.secrets.unwrap_or_default();
    let by_default = policy.registration(&key.namespace, spec.labels.clone().unwrap_or_default());
    let is_for = |instance: &str| match &spec.instances {
        Some(listed) if !listed.is_empty() => listed.iter().any(|it| it == instance),
        _ if !secrets.is_empty() => {
            secrets.iter().any(|it| Key::parse(it).is_some_and(|it| it.namespace == instance))
        }
        // A policy that does not know the instance is not the one that the reconciler has.
        _ => {
            policy.instance(instance).is_none()
                || by_default.instances.iter().any(|it| it == instance)
        }
    };
    let ready = registration.ready();
    let has_reason = |reason: Reason| ready.is_some_and(|it| it.reason == reason.as_str());
    if !instance.is_none_or(is_for)
        || secrets.iter().any(|it| stored.contains(it))
        || has_reason(Reason::Superseded)
    {
        return None;
    }
    let source = registration.source().filter(|_| spec.source.join.is_none());
    let source_name = source.as_ref().map(|it| it.name.to_string());
    let discovered = source_name.clone().filter(|_| registration.is_discovered());
    let name = status.name.or(spec.name.clone()).or(discovered).unwrap_or(key.name.to_string());
    let (reason, message) = match ready.filter(|_| !has_reason(Reason::Registered)) {
        Some(ready) => (&*ready.reason, &*ready.message),
        None => (reasons::NOT_RECONCILED, "the reconciler has not written the Secret"),
    };
    let secret_names = secrets.iter().filter_map(|it| Some(Key::parse(it)?.name.to_string()));
    Some(Missing {
        server: status.server.as_deref().map(shown),
        source: source.map(|it| shown(&it.to_string())),
        registration: Some(key.to_string()),
        aliases: secret_names
            .chain(source_name)
            .chain([key.name.to_string(), format!("cluster-{name}")])
            .collect(),
        ..Missing::new(&name, reason, message)
    })
}

async fn undiscovered(
    client: &Client,
    named: &HashSet<Key>,
    policy: &Policy,
) -> Result<Vec<Missing>, ReadError> {
    let mut missing = Vec::new();
    let labelled = list::paged(
        Api::<PartialObjectMeta<Secret>>::all(client.clone()),
        ListParams::default().labels(keys::REGISTER),
    );
    live::for_each(labelled, |secret: PartialObjectMeta<Secret>| {
        let key = Key::of(&secret);
        let why = source::why_not_discovered(&key.namespace, secret.labels(), policy);
        missing.extend(why.filter(|_| !named.contains(&key)).map(|why| Missing {
            source: Some(format!("Secret {key}")),
            aliases: vec![key.to_string()],
            ..Missing::new(&key.name, reasons::NOT_DISCOVERED, &why)
        }));
    })
    .await?;
    Ok(missing)
}

async fn unlabelled(
    client: &Client,
    namespace: &str,
    policy: &Policy,
) -> Result<Vec<Missing>, ReadError> {
    let mut missing = Vec::new();
    let facts = Facts::at(Timestamp::now());
    live::for_each(
        list::unlabelled_secrets(Api::namespaced(client.clone(), namespace)),
        |secret: RawSecret| {
            let secret = ClusterSecret::from(secret);
            for finding in policy::report_unlabelled(&secret, policy, &facts) {
                missing.push(Missing {
                    server: Some(text::printable(&address::redact(&secret.server())).into()),
                    secret: Some(secret.id()),
                    aliases: vec![secret.name.clone(), secret.text(field::NAME).into()],
                    ..Missing::new(
                        &super::name(&secret),
                        reasons::TYPE_LABEL_MISSING,
                        &finding.to_string(),
                    )
                });
            }
        },
    )
    .await?;
    Ok(missing)
}

/// Cuts a status message before each of its findings, which read `field: [rule] ...`.
pub fn parts(message: &str) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for piece in message.split("; ") {
        match parts.last_mut().filter(|_| rule_of(piece).is_none()) {
            Some(last) => last.extend(["; ", piece]),
            None => parts.push(piece.into()),
        }
    }
    parts
}

pub fn rule_of(finding: &str) -> Option<&str> {
    let (field, rest) = finding.trim_start_matches("warning: ").split_once(": [")?;
    rest.split_once(']').filter(|_| !field.contains(' ')).map(|(rule, _)| rule)
}
