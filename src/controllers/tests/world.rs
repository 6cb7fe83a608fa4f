//! A hub, its workload clusters, and one process of ours whose calls can fail.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::api_server::{ApiServer, Call, Path, Reply, path};
use super::workload::Workload;
use crate::api::ClusterRegistration;
use crate::cluster::{Endpoint, Requester};
use crate::controllers::reconciler::{Handles, Reconciler};
use crate::index::{Index, SecretChange};
use crate::k8s::events::Events;
use crate::k8s::mirror::Change;
use crate::k8s::{Key, Scope};
use crate::policy::Policy;
use crate::workload::{Dial, Failure};

pub const ARGOCD: &str = "argocd";
pub const TEAM: &str = "team";
pub const REGISTRATIONS: &str = "clusterregistrations";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The call has no effect.
    Refused,
    /// The call has its effect, and the caller gets an error.
    ReplyLost,
    /// Neither this call nor any later one of the process is made.
    Crash,
    /// The next task to dial a workload cluster panics.
    Panic,
}

pub struct World {
    pub hub: ApiServer,
    pub clusters: Vec<Workload>,
    /// A fault, and how many calls succeed before it.
    pub fault: Option<(Fault, usize)>,
    pub has_crashed: bool,
    /// The running process's, which each write of a cluster Secret reaches as by a watch.
    index: Arc<Index>,
}

impl World {
    pub fn new(clusters: &[&str]) -> Self {
        let mut hub = ApiServer::default();
        hub.put(path("namespaces", "", "kube-system"), json!({}));
        let crd = format!("{REGISTRATIONS}.clusterwarden.io");
        hub.put(path("customresourcedefinitions", "", &crd), json!({}));
        let clusters = clusters.iter().map(|name| Workload::new(name)).collect();
        Self { hub, clusters, fault: None, has_crashed: false, index: Arc::default() }
    }

    /// Changes the hub, and tells the index.
    pub fn on_hub<T>(&mut self, change: impl FnOnce(&mut ApiServer) -> T) -> T {
        let before = self.cluster_secrets();
        let result = change(&mut self.hub);
        let after = self.cluster_secrets();
        for secret in before {
            if after.iter().all(|it| it.metadata.name != secret.metadata.name) {
                self.index.apply(ARGOCD, Change::Gone(Key::of(&secret), Some(secret)));
            }
        }
        for secret in after {
            self.index.apply(ARGOCD, Change::Put(secret));
        }
        result
    }

    pub fn cluster_secrets(&self) -> Vec<Secret> {
        self.hub.list("secrets", ARGOCD).map(typed).collect()
    }

    pub fn edit(&mut self, path: Path, patch: &Value) {
        self.on_hub(|hub| {
            let mut object = hub.objects.get(&path).cloned().unwrap_or_default();
            json_patch::merge(&mut object, patch);
            hub.put(path, object);
        });
    }

    fn with_faults(&mut self, serve: impl FnOnce(&mut Self) -> Reply) -> Reply {
        let fault = self.fault.take_if(|(_, calls)| *calls == 0).map(|(fault, _)| fault);
        if let Some((_, calls)) = &mut self.fault {
            *calls -= 1;
        }
        self.has_crashed |= fault == Some(Fault::Crash);
        if self.has_crashed || fault == Some(Fault::Refused) {
            return Err(500);
        }
        let reply = serve(self);
        if fault == Some(Fault::ReplyLost) { Err(504) } else { reply }
    }
}

fn typed<K: serde::de::DeserializeOwned>(object: &Value) -> K {
    serde_json::from_value(object.clone()).unwrap()
}

#[derive(Clone)]
pub struct Network(pub Arc<Mutex<World>>);

impl Network {
    fn client(&self, serve: impl Fn(&mut World, Call) -> Reply + Clone + Send + 'static) -> Client {
        let world = self.0.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let (world, serve) = (world.clone(), serve.clone());
            async move {
                let (head, body) = request.into_parts();
                let call = Call::new(&head, &body.collect_bytes().await.unwrap());
                let (code, body) = match world.lock().with_faults(|world| serve(world, call)) {
                    Ok(object) => (200, object),
                    Err(code) => (code, status(code, &head.method)),
                };
                let body = Body::from(body.to_string().into_bytes());
                Ok::<_, Infallible>(http::Response::builder().status(code).body(body).unwrap())
            }
        });
        Client::new(service, "default")
    }
}

fn status(code: u16, method: &http::Method) -> Value {
    let reason = match code {
        401 => "Unauthorized",
        404 => "NotFound",
        409 if method == http::Method::POST => "AlreadyExists",
        409 => "Conflict",
        _ => "InternalError",
    };
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})
}

impl Dial for Network {
    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, Result<Client, Failure>> {
        let index =
            self.0.lock().clusters.iter().position(|it| endpoint.is_at(&it.server)).unwrap();
        let panics = self.0.lock().fault.take_if(|(fault, _)| *fault == Fault::Panic).is_some();
        assert!(!panics, "as the test asked");
        let token = endpoint.config.token.expose().clone();
        let client = self.client(move |world, call| world.clusters[index].serve(&token, call));
        Box::pin(async { Ok(client) })
    }
}

/// The real reconciler. The test stands in for its watches and timers.
pub struct Process {
    network: Network,
    reconciler: Reconciler,
    changes: mpsc::UnboundedReceiver<SecretChange>,
    pub policy: watch::Sender<Arc<Policy>>,
}

impl Process {
    pub fn start(network: &Network, policy: watch::Sender<Arc<Policy>>) -> Self {
        let index = Arc::new(Index::default());
        index.set_instances(&[ARGOCD.to_owned()].into());
        {
            let mut world = network.0.lock();
            world.has_crashed = false;
            world.index = index.clone();
            world.on_hub(|_| ());
        }
        index.apply(ARGOCD, Change::Current);
        let client = network.client(|world, call| {
            let writes_secret = call.method != http::Method::GET && call.path.0 == "secrets";
            if writes_secret {
                world.on_hub(|hub| hub.serve(&call))
            } else {
                world.hub.serve(&call)
            }
        });
        let reconciler = Reconciler::new(Handles {
            client: client.clone(),
            namespace: "clusterwarden".into(),
            scope: Scope::new(Vec::new()),
            identity: Requester {
                username: "clusterwarden".into(),
                is_us: true,
                ..Requester::default()
            },
            policy: policy.subscribe(),
            providers: watch::channel(Arc::default()).1,
            index: index.clone(),
            connections: Arc::default(),
            dial: Arc::new(network.clone()),
            events: Events { client, instance: "model".into() },
            metrics: Arc::default(),
        });
        reconciler.registrar.triggers.mark_synced(0);
        Self { network: network.clone(), reconciler, changes: index.subscribe(), policy }
    }

    /// Runs each controller once. `names` are all the registrations that there may ever be.
    pub async fn pass(&mut self, names: &[&str]) {
        let Reconciler { registrar, remover, watches, .. } = &self.reconciler;
        let mut see_changes = || {
            while let Ok(change) = self.changes.try_recv() {
                watches.on_cluster_secret(&change);
            }
        };
        see_changes();
        for name in names {
            let key = Key::new(TEAM, name);
            let path = path(REGISTRATIONS, TEAM, name);
            let stored =
                self.network.0.lock().hub.objects.get(&path).map(typed::<ClusterRegistration>);
            match stored {
                Some(registration) => registrar.triggers.put(&registration),
                None => registrar.triggers.remove(&key),
            }
            registrar.handle(&key).await;
        }
        let policy = self.policy.borrow().clone();
        remover.pass(&policy, HashMap::new()).await;
        see_changes();
        if registrar.revoker.load().await.is_ok() {
            registrar.revoker.sweep().await;
        }
    }
}
