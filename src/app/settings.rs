//! The policy and the provider file: loaded at start, followed on disk, and kept in a ConfigMap
//! for a new Pod whose own do not load.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference};
use kube::api::ObjectMeta;
use kube::runtime::events::EventType;
use kube::{Api, Resource};
use tokio::sync::watch;

use super::supervisor::Supervisor;
use crate::cluster::{Fingerprint, keys};
use crate::config::read::InputFile;
use crate::k8s::api_error;
use crate::k8s::backoff::Backoff;
use crate::k8s::events::{Events, NewEvent};
use crate::k8s::objects::{self, Repair};
use crate::k8s::reload::{self, Current, Files, Loaded};
use crate::policy::Policy;
use crate::source::ProviderFile;
use crate::telemetry::metrics::Metrics;

const BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(30) };

pub trait Setting: Default + Send + Sync + 'static {
    /// Names it in logs and metrics, and is its key in the ConfigMap.
    const NAME: &'static str;

    /// `None` if the files hold no document.
    fn from_files(files: &[InputFile]) -> anyhow::Result<Option<Self>>;

    fn as_one_file(files: &[InputFile]) -> Vec<u8>;
}

impl Setting for Policy {
    const NAME: &'static str = "policy";

    fn from_files(files: &[InputFile]) -> anyhow::Result<Option<Self>> {
        let policy = Self::from_files(files)?;
        for warning in policy.iter().flat_map(|policy| &policy.warnings) {
            tracing::warn!(file = Self::NAME, "{warning}");
        }
        Ok(policy)
    }

    fn as_one_file(files: &[InputFile]) -> Vec<u8> {
        Self::as_one_file(files)
    }
}

impl Setting for ProviderFile {
    const NAME: &'static str = "providers";

    fn from_files(files: &[InputFile]) -> anyhow::Result<Option<Self>> {
        let [InputFile { name, bytes, .. }] = files else { bail!("name one provider file") };
        Self::parse(bytes).map(Some).with_context(|| format!("providers {name}"))
    }

    fn as_one_file(files: &[InputFile]) -> Vec<u8> {
        files.iter().flat_map(|file| file.bytes.clone()).collect()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the file is empty")]
struct Blank;

fn parse<T: Setting>(files: &[InputFile]) -> anyhow::Result<T> {
    Ok(T::from_files(files)?.ok_or(Blank)?)
}

#[derive(Clone)]
pub struct Settings {
    /// Our own namespace.
    pub namespace: String,
    /// Names the ConfigMap there that keeps the last good files.
    pub last_good: Option<String>,
    pub events: Events,
    pub metrics: Arc<Metrics>,
    pub supervisor: Supervisor,
}

impl Settings {
    /// Loads a file, or else the last good one, or fails. After that it follows the file.
    pub async fn start<T: Setting>(&self, paths: Vec<PathBuf>) -> anyhow::Result<Current<T>> {
        if paths.is_empty() {
            return Ok(watch::channel(Arc::default()).1);
        }
        let files = Files { what: T::NAME, paths, parse: parse::<T> };
        let valid = self.metrics.file_valid(T::NAME);
        valid.set(1);
        let (good_bytes, to_save) = watch::channel(None);
        let (rejection, to_report) = watch::channel(None);
        let mut seen = reload::read_all(&files.paths).unwrap_or_default();
        let first = match files.load() {
            Ok(Loaded { value, contents }) => {
                good_bytes.send_replace(Some(T::as_one_file(&contents)));
                seen = contents;
                value
            }
            Err(cause) => match self.read_last_good().await {
                Ok(Some(last_good)) => {
                    let error = format!("{cause:#}");
                    tracing::error!(
                        file = T::NAME,
                        error,
                        "the {0} file does not load; using the last good {0}",
                        T::NAME
                    );
                    valid.set(0);
                    rejection.send_replace(Some(error));
                    last_good
                }
                Ok(None) if cause.is::<Blank>() => T::default(),
                Ok(None) => return Err(cause),
                Err(also) => bail!("{cause:#}; and {also:#}"),
            },
        };
        let (current, receiver) = watch::channel(Arc::new(first));
        let reloads = files.watch(seen, valid, move |loaded| match loaded {
            Ok(Loaded { value, contents }) => {
                current.send_replace(Arc::new(value));
                good_bytes.send_replace(Some(T::as_one_file(&contents)));
                rejection.send_replace(None);
            }
            Err(cause) => drop(rejection.send_replace(Some(format!("{cause:#}")))),
        });
        let settings = self.clone();
        self.supervisor.spawn(T::NAME, async move {
            tokio::join!(
                reloads,
                until_done(to_save, |bytes| settings.save_last_good(T::NAME, bytes)),
                until_done(to_report, |cause| settings.report_rejection(cause)),
            );
        });
        Ok(receiver)
    }

    fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.events.client.clone(), &self.namespace)
    }

    async fn read_last_good<T: Setting>(&self) -> anyhow::Result<Option<T>> {
        let Some(name) = &self.last_good else { return Ok(None) };
        let context = || format!("the last good {} in ConfigMap {name} cannot be used", T::NAME);
        let stored = self.config_maps().get_opt(name).await;
        let stored = stored.map_err(|error| anyhow::anyhow!(api_error::describe(&error)));
        let stored = stored.with_context(context)?;
        let bytes = stored.and_then(|stored| stored.binary_data?.remove(T::NAME));
        bytes
            .map(|bytes| {
                parse(&[InputFile { name: name.clone(), bytes: bytes.0, is_in_folder: false }])
            })
            .transpose()
            .with_context(context)
    }

    /// As binary data, since a file need not be UTF-8.
    async fn save_last_good(&self, key: &str, bytes: Vec<u8>) -> bool {
        let Some(name) = &self.last_good else { return true };
        let bytes = ByteString(bytes);
        let store = |stored: &mut ConfigMap| {
            let data = stored.binary_data.get_or_insert_default();
            Repair::update_if(data.insert(key.into(), bytes.clone()).as_ref() != Some(&bytes))
        };
        let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
        let mut wanted = ConfigMap { metadata, ..ConfigMap::default() };
        store(&mut wanted);
        let saved = objects::ensure(&self.config_maps(), &wanted, store).await;
        let error = saved.err().as_ref().map(api_error::describe);
        error
            .inspect(|error| tracing::warn!(file = key, error, "cannot save the last good {key}"))
            .is_none()
    }

    async fn report_rejection(&self, cause: String) -> bool {
        let about = ObjectReference {
            namespace: Some(self.namespace.clone()),
            name: Some(keys::POLICY_CONFIG_MAP.into()),
            ..ConfigMap::default().object_ref(&())
        };
        let note =
            format!("The file does not load, so the last good version stays in force: {cause}");
        // Named, so that a retry after a lost reply writes no second one.
        let id = Fingerprint::of([&self.events.instance, &cause]);
        let event =
            NewEvent { about, kind: EventType::Warning, reason: "PolicyRejected", note: &note };
        self.events.publish_as(format!("{}.{}", keys::CONTROLLER, id.hex(8)), event).await
    }
}

/// Runs for ever, and repeats `attempt` on the latest value until it succeeds.
async fn until_done<T: Clone, F: Future<Output = bool>>(
    mut latest: watch::Receiver<Option<T>>,
    attempt: impl Fn(T) -> F,
) {
    let mut failures = 0;
    loop {
        let value = latest.borrow_and_update().clone();
        if let Some(value) = value
            && !attempt(value).await
        {
            let _ = tokio::time::timeout(BACKOFF.delay(failures), latest.changed()).await;
            failures = failures.saturating_add(1);
        } else {
            failures = 0;
            reload::changed(&mut latest).await;
        }
    }
}
