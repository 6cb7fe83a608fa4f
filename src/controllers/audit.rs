//! Judges the Secrets that are already stored, so that those which predate us, slipped past us
//! or have since expired show up in metrics and Events.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::events::v1::Event;
use kube::api::{ListParams, PartialObjectMeta};
use kube::runtime::events::EventType;
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, sleep, sleep_until};

use crate::cluster::{Fingerprint, RawSecret, keys};
use crate::index::{Index, SecretChange};
use crate::k8s::events::{self, Events, NewEvent};
use crate::k8s::reload::Current;
use crate::k8s::{Key, api_error, decode, list, reload};
use crate::policy::{self, Action, Identity, Policy, Write};
use crate::telemetry::metrics::{Metrics, Snapshot, tally};

/// Changes are gathered for this long, so that a burst is read once.
const DEBOUNCE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);
/// Bounds the one metric that has a series for each Secret.
const EXPIRIES_SHOWN: usize = 100;

/// What the audit is given.
#[derive(Clone)]
pub struct Handles {
    pub client: Client,
    pub policy: Current<Policy>,
    pub index: Arc<Index>,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

struct Audited {
    findings: Vec<(String, Action)>,
    /// The Event that tells of these findings.
    event: Option<String>,
    expiry: Option<Timestamp>,
    /// When time alone may next change the findings.
    due: Option<Timestamp>,
}

struct Auditor {
    handles: Handles,
    audited: HashMap<Key, Audited>,
    /// Events that an earlier leader wrote.
    announced: HashSet<String>,
    findings: Snapshot<3>,
    expiries: Snapshot<2>,
    secrets: Snapshot<2>,
}

pub async fn run(handles: Handles) {
    let mut changes = handles.index.subscribe();
    let mut policy = handles.policy.clone();
    let mut auditor = Auditor {
        audited: HashMap::new(),
        announced: HashSet::new(),
        findings: Snapshot::new(&handles.metrics.audit_findings),
        expiries: Snapshot::new(&handles.metrics.credential_expiry),
        secrets: Snapshot::new(&handles.metrics.cluster_secrets),
        handles,
    };
    let mut next_sweep = Instant::now();
    loop {
        let mut changed = auditor.due();
        while let Ok(change) = changes.try_recv() {
            changed.extend(auditor.concerned_by(&change));
        }
        // Past a point, one paged list is cheaper than a read for each.
        let sweeps =
            next_sweep <= Instant::now() || changed.len() > auditor.audited.len().max(500) / 4;
        let result = if sweeps { auditor.sweep().await } else { auditor.reread(changed).await };
        match result {
            Ok(()) if sweeps => {
                next_sweep = Instant::now() + auditor.handles.policy.borrow().audit_interval()
            }
            Ok(()) => {}
            Err(error) => {
                tracing::warn!(error = api_error::describe(&error), "cannot audit");
                next_sweep = Instant::now();
                sleep(RETRY).await;
            }
        }
        auditor.show();
        tokio::select! {
            () = reload::changed(&mut policy) => next_sweep = Instant::now(),
            () = auditor.idle(next_sweep, &changes) => {}
        }
    }
}

impl Auditor {
    async fn idle(
        &self,
        next_sweep: Instant,
        changes: &tokio::sync::mpsc::UnboundedReceiver<SecretChange>,
    ) {
        let due = self.audited.values().filter_map(|audited| audited.due).min();
        loop {
            sleep_until(next_sweep.min(Instant::now() + DEBOUNCE)).await;
            if !changes.is_empty()
                || next_sweep <= Instant::now()
                || due.is_some_and(|due| due < Timestamp::now())
            {
                return;
            }
        }
    }

    fn due(&self) -> BTreeSet<Key> {
        let now = Timestamp::now();
        let due =
            self.audited.iter().filter(|(_, audited)| audited.due.is_some_and(|due| due < now));
        due.map(|(key, _)| key.clone()).collect()
    }

    /// A Secret, and those that it duplicates or used to.
    fn concerned_by(&self, change: &SecretChange) -> Vec<Key> {
        let entries = change.entries().flat_map(|entry| {
            let holders = |key| self.handles.index.holders(&entry.key.namespace, Some(key));
            entry.identity.keys().flat_map(holders).chain([entry.clone()])
        });
        entries.map(|entry| entry.key.clone()).collect()
    }

    async fn sweep(&mut self) -> kube::Result<()> {
        let mut unlisted: HashSet<Key> = self.audited.keys().cloned().collect();
        let policy = self.handles.policy.borrow().clone();
        let client = self.handles.client.clone();
        for instance in policy.instances() {
            let events =
                Api::<PartialObjectMeta<Event>>::namespaced(client.clone(), &instance.namespace);
            let ours =
                ListParams::default().fields("reportingController=clusterwarden,reason=Findings");
            let names = list::decodable(events, ours).map_ok(|event| event.name_any());
            self.announced = names.try_collect().await.unwrap_or_default();
            let secrets =
                list::cluster_secrets(Api::namespaced(client.clone(), &instance.namespace));
            let mut secrets = std::pin::pin!(secrets);
            while let Some(secret) = secrets.try_next().await? {
                // The index's watch reports one that cannot be decoded.
                let Ok(secret) = secret else { continue };
                unlisted.remove(&Key::of(&secret));
                self.judge(secret).await;
            }
        }
        self.announced = HashSet::new();
        self.audited.retain(|key, _| !unlisted.contains(key));
        Ok(())
    }

    async fn reread(&mut self, keys: BTreeSet<Key>) -> kube::Result<()> {
        for key in keys {
            let api = Api::<Secret>::namespaced(self.handles.client.clone(), &key.namespace);
            let indexed = self.handles.index.entry(&key).is_some();
            match if indexed { decode::get(api, &key.name).await? } else { None } {
                Some(Ok(secret)) => self.judge(secret).await,
                Some(Err(_)) | None => drop(self.audited.remove(&key)),
            }
        }
        Ok(())
    }

    async fn judge(&mut self, secret: Secret) {
        let key = Key::of(&secret);
        let uid = secret.uid().unwrap_or_default();
        let raw = RawSecret::from(secret);
        let facts =
            self.handles.index.facts(&raw.namespace, &Write::creating(&raw, &Identity::of(&raw)));
        let (secret, findings) =
            policy::evaluate_stored(raw, &self.handles.policy.borrow().clone(), &facts);

        let note = findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        let event = (!findings.is_empty())
            .then(|| format!("{}.{}", keys::CONTROLLER, Fingerprint::of([&uid, &note]).hex(12)));
        let told = self.audited.get(&key).and_then(|audited| audited.event.as_ref());
        if let Some(name) =
            event.as_ref().filter(|&name| told != Some(name) && !self.announced.contains(name))
        {
            let about = events::about_secret(&key.namespace, &key.name, &uid);
            let event =
                NewEvent { about, kind: EventType::Warning, reason: "Findings", note: &note };
            self.handles.events.publish_as(name.clone(), event).await;
        }

        let credentials = secret.credentials().into_iter().filter_map(|(_, validity)| validity);
        let validities = credentials.chain(secret.authorities().iter().copied());
        let deadlines = validities.flat_map(|validity| [validity.notice(), validity.end]);
        let rules: BTreeSet<_> =
            findings.into_iter().map(|found| (found.rule, found.action)).collect();
        let due = deadlines.filter(|deadline| *deadline >= facts.now).min();
        self.audited.insert(
            key,
            Audited { findings: Vec::from_iter(rules), event, expiry: secret.expiry(), due },
        );
    }

    fn show(&mut self) {
        self.findings.show(tally(self.audited.iter().flat_map(|(key, audited)| {
            audited.findings.iter().map(|(rule, action)| {
                [
                    ("argocd", key.namespace.to_string()),
                    ("rule", rule.clone()),
                    ("action", action.as_str().into()),
                ]
            })
        })));
        let mut expiries: Vec<_> =
            self.audited.iter().filter_map(|(key, audited)| Some((audited.expiry?, key))).collect();
        expiries.sort_unstable();
        let soonest = expiries.into_iter().take(EXPIRIES_SHOWN).map(|(expiry, key)| {
            (
                [("argocd", key.namespace.to_string()), ("secret", key.name.to_string())],
                expiry.as_second(),
            )
        });
        self.expiries.show(soonest.collect());
        self.secrets.show(tally(self.handles.index.entries().iter().map(|entry| {
            let state = match &entry.generated {
                None => "handwritten",
                Some(generated) if generated.leaving => "leaving",
                Some(_) if entry.paused => "paused",
                Some(_) => "generated",
            };
            [("argocd", entry.key.namespace.to_string()), ("state", state.to_owned())]
        })));
    }
}
