//! Judges the Secrets that are already stored, so that those which predate us, slipped past us
//! or have since expired show up in metrics, Events, reports and the status of Guardrails.

mod guardrail_status;
mod publish;
mod report;
mod results;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::events::v1::Event;
use kube::api::{ListParams, PartialObjectMeta};
use kube::runtime::events::EventType;
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use self::results::{Audited, Outcome, Results};
use crate::cluster::{Fingerprint, RawSecret, keys};
use crate::index::guardrails::Guardrails;
use crate::index::{Index, SecretChange};
use crate::k8s::events::{self, Events, NewEvent};
use crate::k8s::reload::Current;
use crate::k8s::{Key, api_error, decode, list, reload};
use crate::policy::{self, Finding, Identity, Judgement, Policy, Write};
use crate::telemetry::metrics::{Labels, Metrics, Snapshot, tally};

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
    pub guardrails: watch::Receiver<Guardrails>,
    pub index: Arc<Index>,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

struct Auditor {
    handles: Handles,
    /// Its readers are woken after a pass, not for each Secret.
    results: watch::Sender<Results>,
    has_changed: bool,
    /// Events that an earlier leader wrote.
    earlier_events: HashSet<String>,
    findings: Snapshot<3>,
    would_deny: Snapshot<3>,
    expiries: Snapshot<2>,
    secrets: Snapshot<2>,
}

pub async fn run(handles: Handles) {
    let results = watch::Sender::new(Results::default());
    let client = &handles.client;
    tokio::join!(
        guardrail_status::run(client.clone(), handles.guardrails.clone(), results.subscribe()),
        publish::run(client.clone(), results.subscribe()),
        audit(handles.clone(), results),
    );
}

async fn audit(handles: Handles, results: watch::Sender<Results>) {
    let mut changes = handles.index.subscribe();
    let mut policy = handles.policy.clone();
    let mut auditor = Auditor {
        results,
        has_changed: false,
        would_deny: Snapshot::new(&handles.metrics.audit_would_deny),
        earlier_events: HashSet::new(),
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
        let audited = auditor.results.borrow().secrets.len();
        let sweeps = next_sweep <= Instant::now() || changed.len() > audited.max(500) / 4;
        let result = if sweeps { auditor.sweep().await } else { auditor.reread(changed).await };
        match result {
            Ok(()) if sweeps => {
                next_sweep = Instant::now() + auditor.handles.policy.borrow().audit_interval()
            }
            Ok(()) => {}
            Err(error) => {
                tracing::warn!(
                    error = api_error::describe(&error),
                    "cannot audit the stored cluster Secrets"
                );
                next_sweep = Instant::now();
                sleep(RETRY).await;
            }
        }
        auditor.update_metrics();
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
        let due = self.results.borrow().secrets.values().filter_map(|audited| audited.due).min();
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
        let results = self.results.borrow();
        let due =
            results.secrets.iter().filter(|(_, audited)| audited.due.is_some_and(|due| due < now));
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
        let mut unlisted: HashSet<Key> = self.results.borrow().secrets.keys().cloned().collect();
        let policy = self.handles.policy.borrow().clone();
        self.edit_results(|results| results.policy.take_if(|used| !Arc::ptr_eq(used, &policy)));
        let client = self.handles.client.clone();
        for instance in policy.instances() {
            // One instance that we may not read must not keep the others from being audited.
            if self.handles.index.is_refused(&instance.namespace) {
                continue;
            }
            let events =
                Api::<PartialObjectMeta<Event>>::namespaced(client.clone(), &instance.namespace);
            let ours =
                ListParams::default().fields("reportingController=clusterwarden,reason=Findings");
            let names = list::decodable(events, ours).map_ok(|event| event.name_any());
            self.earlier_events = names.try_collect().await.unwrap_or_default();
            let secrets =
                list::cluster_secrets(Api::namespaced(client.clone(), &instance.namespace));
            let mut secrets = std::pin::pin!(secrets);
            while let Some(secret) = secrets.try_next().await? {
                // The index's watch reports one that cannot be decoded.
                let Ok(secret) = secret else { continue };
                unlisted.remove(&Key::of(&secret));
                self.judge(secret, &policy).await;
                // A page of costly rules must not hold up the reconciler, which shares this thread.
                tokio::task::yield_now().await;
            }
        }
        self.earlier_events = HashSet::new();
        self.edit_results(|results| {
            results.secrets.retain(|key, _| !unlisted.contains(key));
            results.policy = Some(policy);
        });
        self.has_changed = true;
        Ok(())
    }

    async fn reread(&mut self, keys: BTreeSet<Key>) -> kube::Result<()> {
        // A newer policy gets a sweep of its own.
        let Some(policy) = self.results.borrow().policy.clone() else { return Ok(()) };
        for key in keys {
            let api = Api::<Secret>::namespaced(self.handles.client.clone(), &key.namespace);
            let indexed = self.handles.index.entry(&key).is_some();
            match if indexed { decode::get(api, &key.name).await? } else { None } {
                Some(Ok(secret)) => self.judge(secret, &policy).await,
                Some(Err(_)) | None => {
                    self.has_changed |=
                        self.edit_results(|results| results.secrets.remove(&key)).is_some();
                }
            }
        }
        Ok(())
    }

    /// Changes the results without waking their readers.
    fn edit_results<T: Default>(&self, change: impl FnOnce(&mut Results) -> T) -> T {
        let mut value = T::default();
        self.results.send_if_modified(|results| {
            value = change(results);
            false
        });
        value
    }

    async fn judge(&mut self, secret: Secret, policy: &Policy) {
        let key = Key::of(&secret);
        let uid = secret.uid().unwrap_or_default();
        let raw = RawSecret::from(secret);
        let facts =
            self.handles.index.facts(&raw.namespace, &Write::creating(&raw, &Identity::of(&raw)));
        let (secret, Judgement { findings, exempted }) =
            policy::evaluate_stored(raw, policy, &facts);

        let note = findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ");
        let event = (!findings.is_empty())
            .then(|| format!("{}.{}", keys::CONTROLLER, Fingerprint::of([&uid, &note]).hex(12)));
        let last_event = self.results.borrow().secrets.get(&key).and_then(|it| it.event.clone());
        if let Some(name) = event
            .as_ref()
            .filter(|&name| event != last_event && !self.earlier_events.contains(name))
        {
            let about = events::about_secret(&key.namespace, &key.name, &uid);
            let event =
                NewEvent { about, kind: EventType::Warning, reason: "Findings", note: &note };
            self.handles.events.publish_as(name.clone(), event).await;
        }

        let credentials = secret.credentials().into_iter().filter_map(|(_, validity)| validity);
        let validities = credentials.chain(secret.authorities().iter().copied());
        let deadlines = validities.flat_map(|validity| [validity.notice(), validity.end]);
        let due = deadlines.filter(|deadline| *deadline >= facts.now).min();
        let guardrails = policy.guardrails_of(&secret).map(|it| it.name.clone()).collect();
        self.has_changed |= self.edit_results(|results| {
            let outcome = results.share(Outcome { guardrails, findings, exempted });
            let before = results.secrets.get(&key);
            let is_changed = before.is_none_or(|it| it.outcome != outcome || it.uid != uid);
            results
                .secrets
                .insert(key, Audited { uid, outcome, event, expiry: secret.expiry(), due });
            is_changed
        });
    }

    fn update_metrics(&mut self) {
        if std::mem::take(&mut self.has_changed) {
            self.results.send_modify(Results::forget_unused_outcomes);
        }
        let results = self.results.borrow();
        // A Secret counts once in a series, however many findings it has there.
        let count = |labels: fn(&Finding) -> Option<Labels<2>>| {
            tally(results.secrets.iter().flat_map(|(key, audited)| {
                let series =
                    BTreeSet::from_iter(audited.outcome.findings.iter().filter_map(labels));
                series.into_iter().map(|[a, b]| [("argocd", key.namespace.to_string()), a, b])
            }))
        };
        self.findings.show(count(|it| {
            Some([("rule", it.rule.clone()), ("action", it.action.as_str().into())])
        }));
        self.would_deny.show(count(|it| {
            let guardrail = it.guardrail.clone().unwrap_or_default();
            it.would_deny.then(|| [("guardrail", guardrail), ("rule", it.rule.clone())])
        }));
        let mut expiries: Vec<_> = results
            .secrets
            .iter()
            .filter_map(|(key, audited)| Some((audited.expiry?, key)))
            .collect();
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
