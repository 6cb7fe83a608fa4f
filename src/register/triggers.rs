//! Decides when a registration is looked at again.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::runtime::reflector::{self, ObjectRef, Store, store::Writer};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;

use super::removal::Farewell;
use super::{ClusterRegistration, Context};
use crate::cluster::Fingerprint;
use crate::cluster::record::SourceRef;
use crate::fleet::Key;
use crate::fleet::watch::{self, Change, Mirror};
use crate::runtime::reload;
use crate::source::join;

/// The controller needs only to know that a registration exists.
pub type Stub = PartialObjectMeta<ClusterRegistration>;

pub struct Triggers {
    requests: UnboundedSender<ObjectRef<Stub>>,
    state: Mutex<State>,
}

struct State {
    store: Writer<Stub>,
    registrations: HashMap<Key, Known>,
    by_source: Links<SourceRef>,
    by_secret: Links<Key>,
    /// How many of the watches on registrations have listed them all.
    listed: HashSet<usize>,
}

struct Known {
    source: Option<SourceRef>,
    /// Of what a person can change. Our own status writes leave it as it is.
    version: Fingerprint,
    secrets: Vec<Key>,
}

struct Links<K>(HashMap<K, Vec<Key>>);

impl<K: std::hash::Hash + Eq> Links<K> {
    fn add(&mut self, from: K, registration: &Key) {
        self.0.entry(from).or_insert_with(|| Vec::with_capacity(1)).push(registration.clone());
    }

    fn remove(&mut self, from: &K, registration: &Key) {
        if self.0.get_mut(from).is_some_and(|list| {
            list.retain(|other| other != registration);
            list.is_empty()
        }) {
            self.0.remove(from);
        }
    }

    fn get(&self, from: &K) -> &[Key] {
        self.0.get(from).map_or(&[], Vec::as_slice)
    }
}

impl Triggers {
    pub fn new() -> (Self, Store<Stub>, UnboundedReceiver<ObjectRef<Stub>>) {
        let (reader, mut store) = reflector::store();
        // Several watches may feed the store, so it starts out ready and empty.
        store.apply_watcher_event(&Event::InitDone);
        let (requests, receiver) = unbounded();
        let state = State {
            store,
            registrations: HashMap::new(),
            by_source: Links(HashMap::new()),
            by_secret: Links(HashMap::new()),
            listed: HashSet::new(),
        };
        (Self { requests, state: Mutex::new(state) }, reader, receiver)
    }

    pub fn request(&self, registration: &Key) {
        // The receiver lives as long as we do.
        let _ = self
            .requests
            .unbounded_send(ObjectRef::new(&registration.name).within(&registration.namespace));
    }

    pub fn source_changed(&self, source: &SourceRef) {
        self.state.lock().by_source.get(source).iter().for_each(|key| self.request(key));
    }

    /// Has a registration looked at whenever that Secret changes.
    pub fn depend(&self, registration: &Key, secret: Key) {
        let state = &mut *self.state.lock();
        if let Some(known) = state
            .registrations
            .get_mut(registration)
            .filter(|known| !known.secrets.contains(&secret))
        {
            known.secrets.push(secret.clone());
            state.by_secret.add(secret, registration);
        }
    }

    pub fn exists(&self, registration: &Key) -> bool {
        self.state.lock().registrations.contains_key(registration)
    }

    pub fn is_named(&self, source: &SourceRef) -> bool {
        !self.state.lock().by_source.get(source).is_empty()
    }

    pub fn is_listed(&self, context: &Context) -> bool {
        self.state.lock().listed.len() == context.shared.scope.parts().len()
    }

    fn request_all(&self) {
        self.state.lock().registrations.keys().for_each(|key| self.request(key));
    }

    fn forget(&self, key: &Key) -> Option<Known> {
        let state = &mut *self.state.lock();
        let known = state.registrations.remove(key)?;
        known.source.iter().for_each(|source| state.by_source.remove(source, key));
        known.secrets.iter().for_each(|secret| state.by_secret.remove(secret, key));
        Some(known)
    }
}

pub async fn follow(context: &Context) {
    let (client, scope) = (&context.shared.client, &context.shared.scope);
    let registrations = scope.apis(client).into_iter().enumerate().map(|(part, api)| {
        Mirror::run(api, watch::config(), move |change| registration_changed(context, part, change))
    });
    let secrets = scope.apis(client).into_iter().map(|api| source_secrets(context, api));
    tokio::join!(
        join_all(registrations),
        join_all(secrets),
        cluster_secrets(context),
        connections(context),
        settings(context)
    );
}

fn registration_changed(context: &Context, part: usize, change: Change<ClusterRegistration>) {
    let triggers = &context.triggers;
    let stub = |key: &Key| {
        let (name, namespace) = (Some(key.name.to_string()), Some(key.namespace.to_string()));
        Stub {
            metadata: ObjectMeta { name, namespace, ..Default::default() },
            types: None,
            _phantom: std::marker::PhantomData,
        }
    };
    match change {
        Change::Put(registration) => {
            let (key, meta) = (Key::of(&registration), &registration.metadata);
            let version = serde_json::json!([
                meta.uid,
                meta.generation,
                meta.annotations,
                meta.owner_references
            ]);
            let version = Fingerprint::of([version.to_string()]);
            if triggers
                .state
                .lock()
                .registrations
                .get(&key)
                .is_some_and(|known| known.version == version)
            {
                return;
            }
            let before = triggers.forget(&key);
            let source = registration.source();
            let state = &mut *triggers.state.lock();
            source.iter().for_each(|source| state.by_source.add(source.clone(), &key));
            state.store.apply_watcher_event(&Event::Apply(stub(&key)));
            if let Some(former) = before
                .and_then(|before| before.source)
                .filter(|former| Some(former) != source.as_ref())
            {
                context.sources.reconsider(former);
            }
            state.registrations.insert(key.clone(), Known { source, version, secrets: Vec::new() });
            triggers.request(&key);
        }
        Change::Gone(key, last) => {
            if key.namespace == join::NAMESPACE {
                context.invitation_deleted.notify_one();
            }
            if let Some(last) = last {
                context
                    .sources
                    .farewells
                    .of_registration(key.clone(), Farewell::of_registration(&last));
            }
            triggers.state.lock().store.apply_watcher_event(&Event::Delete(stub(&key)));
            triggers
                .forget(&key)
                .and_then(|known| known.source)
                .into_iter()
                .for_each(|source| context.sources.reconsider(source));
            context.states.forget(&key, &context.shared.metrics);
            context.sources.wake_removal.notify_one();
        }
        Change::Current => drop(triggers.state.lock().listed.insert(part)),
        Change::Behind | Change::Unavailable => {}
    }
}

/// Kubeconfig Secrets need carry no label, so this sees the metadata of every Secret go by. It
/// keeps none of it.
async fn source_secrets(context: &Context, api: Api<PartialObjectMeta<Secret>>) {
    let mut events = watcher::watcher(api, watch::config()).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(secret) | Event::InitApply(secret) | Event::Delete(secret)) => {
                let key = Key::new(&secret.namespace().unwrap_or_default(), &secret.name_any());
                let triggers = &context.triggers;
                triggers
                    .state
                    .lock()
                    .by_secret
                    .get(&key)
                    .iter()
                    .for_each(|key| triggers.request(key));
            }
            Ok(Event::Init | Event::InitDone) => {}
            Err(error) => {
                tracing::debug!(error = watch::describe(&error).1, "cannot watch Secrets");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn cluster_secrets(context: &Context) {
    let mut changes = context.shared.fleet.subscribe();
    while let Some(change) = changes.recv().await {
        change
            .entries()
            .flat_map(|entry| entry.registrations())
            .for_each(|key| context.triggers.request(key));
        let leaving = change
            .after
            .as_ref()
            .and_then(|entry| entry.generated.as_ref())
            .is_some_and(|made| made.leaving);
        if leaving || change.frees_identity() {
            context.states.blocked().iter().for_each(|key| context.triggers.request(key));
        }
        context.sources.wake_removal.notify_one();
    }
}

/// The status follows the probe, and a token that the cluster has stopped accepting is replaced.
async fn connections(context: &Context) {
    let mut changes = context.shared.connections.subscribe();
    while let Some(secret) = changes.recv().await {
        if let Some(entry) = context.shared.fleet.entry(&secret) {
            entry.generated.iter().for_each(|made| context.triggers.request(&made.registration));
        }
    }
}

async fn settings(context: &Context) {
    let (mut policy, mut providers) = (context.shared.policy.clone(), context.providers.clone());
    loop {
        tokio::select! {
            () = reload::changed(&mut policy) => {}
            () = reload::changed(&mut providers) => {}
        }
        context.triggers.request_all();
        context.sources.policy_changed();
    }
}
