//! Wires the parts of `serve` together, and takes them down in order.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::OptionFuture;
use kube::{Api, Client};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{SetOnce, watch};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::identity;
use super::reload::{Current, Files};
use crate::index::{self, Index};
use crate::k8s::Scope;
use crate::k8s::events::Events;
use crate::k8s::lease::Election;
use crate::policy::{Policy, Requester};
use crate::source::ProviderFile;
use crate::telemetry::health;
use crate::telemetry::metrics::Metrics;
use crate::workload::Network;
use crate::{controllers, pki, webhook};

pub struct Options {
    pub policy: Option<PathBuf>,
    pub provider_file: Option<PathBuf>,
    /// `None` runs no webhook.
    pub webhook: Option<(SocketAddr, pki::Mode)>,
    pub reconcile: bool,
    pub metrics_address: SocketAddr,
    pub namespace: String,
    pub scope: Scope,
    pub shutdown_delay: Duration,
}

/// What every part of the server shares.
#[derive(Clone)]
pub struct Shared {
    pub client: Client,
    /// Our own namespace.
    pub namespace: String,
    pub scope: Scope,
    pub policy: Current<Policy>,
    pub index: Arc<Index>,
    pub connections: Arc<controllers::probe::Connections>,
    pub metrics: Arc<Metrics>,
    pub events: Events,
    /// Who the API server says we are.
    pub identity: Arc<SetOnce<Requester>>,
}

impl Shared {
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    pub fn us(&self) -> Requester {
        self.identity.get().cloned().unwrap_or_default()
    }
}

pub async fn run(
    connect: impl Fn() -> anyhow::Result<Client>,
    options: Options,
) -> anyhow::Result<()> {
    let client = connect()?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let metrics = Arc::new(Metrics::default());
    let policy = follow("policy", options.policy, &metrics, |files| Ok(Policy::parse(&files[0])?))?;
    let providers = follow("providers", options.provider_file, &metrics, |files| {
        ProviderFile::parse(&files[0])
    })?;
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "local".into());
    let replica = format!("{host}_{:08x}", fastrand::u32(..));
    let shared = Shared {
        events: Events { client: client.clone(), instance: replica.clone() },
        client,
        namespace: options.namespace,
        scope: options.scope,
        policy,
        index: Arc::default(),
        connections: Arc::default(),
        identity: Arc::default(),
        metrics,
    };
    let (leaving, closing) = (CancellationToken::new(), CancellationToken::new());

    let (mut certificate, mut serving, mut thread) = (None, None, Handle::current());
    if let Some((address, mode)) = options.webhook {
        let served = certificate.insert(pki::start(mode, &shared)?);
        thread = own_thread("webhook")?;
        let listener = bind(address, &thread).await?;
        let _on_that_thread = thread.enter();
        let reviewer = webhook::Admission::new(Shared { client: connect()?, ..shared.clone() });
        let server = webhook::Server::new(served.clone(), reviewer, leaving.clone())?;
        serving = Some(thread.spawn(server.run(listener, closing.clone())));
    }
    tokio::spawn(index::watch::follow(shared.clone()));
    tokio::spawn(identity::learn(shared.clone()));
    let admits = serving.is_some();
    let (fleet, us, unready) = (shared.index.clone(), shared.identity.clone(), leaving.clone());
    let waiting_for = move || {
        let waits = [
            (unready.is_cancelled(), "shutting down"),
            (!fleet.is_loaded(), "the index of cluster Secrets is not loaded"),
            (
                certificate.as_ref().is_some_and(|served| !served.is_set()),
                "the certificate is not trusted yet",
            ),
            (!us.initialized(), "our own identity is not known yet"),
        ];
        waits.into_iter().find(|&(waiting, _)| waiting).map(|(_, cause)| cause)
    };
    // On the webhook's thread, since that is what readiness speaks for.
    let listener = bind(options.metrics_address, &thread).await?;
    thread.spawn(health::serve(listener, shared.metrics.clone(), waiting_for));
    info!(version = env!("CARGO_PKG_VERSION"), "started");

    let leases = Api::namespaced(shared.client.clone(), &shared.namespace);
    let work = move || lead(shared.clone(), admits, options.reconcile.then(|| providers.clone()));
    let election = tokio::spawn(Election::new(leases, replica).run(leaving.clone(), work));

    // A person at a terminal has no Service to wait for.
    let delay = tokio::select! {
        _ = terminate.recv() => if admits { options.shutdown_delay } else { Duration::ZERO },
        _ = interrupt.recv() => Duration::ZERO,
        Some(_) = OptionFuture::from(serving.as_mut()) => bail!("the webhook stopped listening"),
    };
    info!(?delay, "shutting down");
    leaving.cancel();
    tokio::time::sleep(delay).await;
    closing.cancel();
    OptionFuture::from(serving).await.transpose()?;
    Ok(election.await?)
}

/// The leader's work. Dropping it stops every write.
async fn lead(shared: Shared, admits: bool, reconcile: Option<Current<ProviderFile>>) {
    struct Leading(Arc<Metrics>);
    impl Drop for Leading {
        fn drop(&mut self) {
            self.0.leader.set(0);
            self.0.clear_leaders();
        }
    }
    let _leading = Leading(shared.metrics.clone());
    shared.metrics.leader.set(1);
    shared.index.loaded().await;
    shared.identity.wait().await;
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(controllers::audit::run(shared.clone()));
    tasks.spawn(controllers::probe::run(shared.clone()));
    if admits {
        tasks.spawn(webhook::claims::sweep(shared.clone()));
        tasks.spawn(webhook::self_test::run(shared.clone(), reconcile.is_some()));
    }
    if let Some(providers) = reconcile {
        tasks.spawn(controllers::run(controllers::Handles {
            identity: shared.us(),
            client: shared.client,
            namespace: shared.namespace,
            scope: shared.scope,
            policy: shared.policy,
            providers,
            index: shared.index,
            connections: shared.connections,
            dial: Arc::new(Network),
            events: shared.events,
            metrics: shared.metrics,
        }));
    }
    // None of them returns, and carrying on without one would look healthy while doing nothing.
    tasks.join_next().await;
    tracing::error!("a task of the leader ended; exiting so that another replica takes over");
    std::process::exit(2);
}

/// With a thread and connections of its own, admission never queues behind the reconciler. It is
/// also cheaper than a pool, whose threads would wake each other for every review.
fn own_thread(name: &str) -> std::io::Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let drive = move || runtime.block_on(std::future::pending::<()>());
    std::thread::Builder::new().name(name.into()).spawn(drive)?;
    Ok(handle)
}

fn follow<T: Default + Send + Sync + 'static>(
    what: &'static str,
    path: Option<PathBuf>,
    metrics: &Metrics,
    parse: fn(&[Vec<u8>]) -> anyhow::Result<T>,
) -> anyhow::Result<Current<T>> {
    match path {
        Some(path) => Files { what, paths: vec![path], parse }.follow(metrics),
        None => Ok(watch::channel(Arc::default()).1),
    }
}

async fn bind(address: SocketAddr, thread: &Handle) -> anyhow::Result<TcpListener> {
    let mut bound = TcpListener::bind(address).await;
    // `[::]` serves both families, but not on a node that has IPv6 turned off.
    if bound.is_err() && address.is_ipv6() && address.ip().is_unspecified() {
        bound = TcpListener::bind((std::net::Ipv4Addr::UNSPECIFIED, address.port())).await;
    }
    let bound = bound.with_context(|| format!("cannot listen on {address}"))?.into_std()?;
    let _on_that_thread = thread.enter();
    Ok(TcpListener::from_std(bound)?)
}
