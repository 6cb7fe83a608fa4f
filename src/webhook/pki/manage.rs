//! Keeps the certificate Secret, the `caBundle` and the served certificate in step.
//!
//! Every replica runs this, and resource versions settle their races. The order never varies:
//! store, publish the CA, give the API servers time to learn of it, and only then present it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{ListParams, PostParams};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::issue::{Certificates, Lifetimes};
use super::{Handles, ServedCertificate, trust};
use crate::cluster::keys;
use crate::k8s::api_error;
use crate::k8s::watch::{self, Event};

const SECRET: &str = keys::CERTIFICATE_SECRET;
const RETRY: Duration = Duration::from_millis(500);
const STEP_DEADLINE: Duration = Duration::from_secs(15);
/// A replica with nothing else to present waits only for the API server's own watch.
const FIRST_SETTLE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{}", api_error::describe(.0))]
    Api(#[from] kube::Error),
    #[error("cannot issue: {0}")]
    Issue(#[from] rcgen::Error),
    #[error(transparent)]
    Load(#[from] anyhow::Error),
}

struct Manager {
    handles: Handles,
    secrets: Api<Secret>,
    lifetimes: Lifetimes,
    served: Arc<ServedCertificate>,
    serving: Option<Certificates>,
    /// The newest CA, and when we first knew it to be published.
    published: Option<(String, Instant)>,
}

pub async fn run(handles: Handles, lifetimes: Lifetimes, served: Arc<ServedCertificate>) {
    let secrets = Api::<Secret>::namespaced(handles.client.clone(), &handles.namespace);
    let [validating, mutating] = trust::apis(&handles.client);
    let mut manager = Manager {
        handles,
        secrets: secrets.clone(),
        lifetimes,
        served,
        serving: None,
        published: None,
    };
    let changed = Notify::new();
    let named = |name| ListParams::default().fields(&format!("metadata.name={name}"));
    let steps = async {
        loop {
            let pause = match timeout(STEP_DEADLINE, manager.step()).await {
                Ok(Ok(pause)) => pause,
                // Another replica got there first.
                Ok(Err(Error::Api(error))) if api_error::is_conflict(&error) => RETRY,
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot issue or load the webhook's certificate");
                    RETRY * 4
                }
                Err(_) => RETRY,
            };
            let _ = timeout(pause, changed.notified()).await;
        }
    };
    tokio::join!(
        steps,
        watch::run(secrets, named(SECRET), notify_of_changes(&changed)),
        watch::run(validating, named(keys::WEBHOOK_CONFIGURATION), notify_of_changes(&changed)),
        watch::run(mutating, named(keys::WEBHOOK_CONFIGURATION), notify_of_changes(&changed)),
    );
}

fn notify_of_changes<K>(changed: &Notify) -> impl FnMut(Event<K>) {
    |event| {
        if !matches!(event, Event::Alive) {
            changed.notify_one();
        }
    }
}

impl Manager {
    /// Returns how long to wait before the next.
    async fn step(&mut self) -> Result<Duration, Error> {
        // Read first: if the Secret then turns out newer, patching a stale bundle conflicts.
        let configurations = trust::read(&self.handles.client).await?;
        let stored = self.store(&configurations).await?;
        for configuration in &configurations {
            if configuration.publish(&stored.bundle()).await? {
                tracing::info!("published the CA bundle");
            }
        }
        self.published.take_if(|(ca, _)| *ca != stored.ca);
        let (_, since) = self.published.get_or_insert_with(|| (stored.ca.clone(), Instant::now()));
        let settle = match &self.serving {
            Some(serving) if serving.ca == stored.ca => Duration::ZERO,
            Some(serving) if stored.bundle().contains(&serving.ca) => self.lifetimes.settle(),
            _ => FIRST_SETTLE,
        };
        if let Some(remaining) = settle.checked_sub(since.elapsed()) {
            return Ok(remaining);
        }
        if self.serving.as_ref().is_none_or(|serving| serving.cert != stored.cert) {
            let pair = super::load(stored.cert.as_bytes(), stored.key.as_bytes())?;
            self.served.set(Arc::new(pair), &self.handles.metrics);
            tracing::info!("serving a new certificate");
            self.serving = Some(stored);
        }
        Ok((self.lifetimes.leaf / 20).min(Duration::from_mins(1)))
    }

    async fn store(&self, configurations: &[trust::Configuration]) -> Result<Certificates, Error> {
        let usual = super::service_host(&self.handles.namespace);
        let names: BTreeSet<_> =
            configurations.iter().flat_map(|c| c.hosts()).chain([usual]).collect();
        let published = configurations.iter().find_map(|c| c.bundle()).unwrap_or_default();
        let existing = self.secrets.get_opt(SECRET).await?;
        let data = existing.as_ref().and_then(|secret| secret.data.as_ref());
        let stored = data.map(Certificates::from_data).unwrap_or_default();
        // A restored copy knows nothing of the CA in use, so it is no better than a lost Secret.
        let is_outdated = self.serving.as_ref().is_some_and(|serving| {
            published.contains(&serving.ca) && !stored.bundle().contains(&serving.ca)
        });
        let basis = if is_outdated { &Certificates::default() } else { &stored };
        let renewed = basis.renewed(&names, &published, self.lifetimes, Timestamp::now())?;
        if renewed != stored {
            let params = PostParams::default();
            let data = Some(renewed.to_data());
            match existing {
                Some(secret) => {
                    self.secrets.replace(SECRET, &params, &Secret { data, ..secret }).await?
                }
                None => {
                    let mut secret = Secret {
                        data,
                        type_: Some("kubernetes.io/tls".into()),
                        ..Secret::default()
                    };
                    secret.metadata.name = Some(SECRET.into());
                    self.secrets.create(&params, &secret).await?
                }
            };
        }
        Ok(renewed)
    }
}
