//! Wires the parts of `serve` together, and takes them down in order.
//!
//! The main thread renews the Lease, and keeps the index, the policy and the certificate current.
//! The webhook has a thread of its own, and so has the leader's work, so neither queues behind the other.

pub mod gke;
mod identity;
mod leader;
mod settings;
mod supervisor;
mod threads;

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

use self::settings::Settings;
use self::supervisor::Supervisor;
use crate::cluster::{Requester, keys};
use crate::index::guardrails::{self, Guardrails};
use crate::index::{self, Index};
use crate::k8s::Scope;
use crate::k8s::events::Events;
use crate::k8s::lease::Election;
use crate::k8s::reload::Current;
use crate::policy::Policy;
use crate::telemetry::health;
use crate::telemetry::metrics::Metrics;
use crate::webhook::claims::Claims;
use crate::webhook::{self, pki};

pub struct Options {
    pub policy: Vec<PathBuf>,
    pub provider_file: Option<PathBuf>,
    /// Names the ConfigMap that keeps the last of those two files that loaded.
    pub last_good_policy: Option<String>,
    /// `None` runs no webhook.
    pub webhook: Option<(SocketAddr, pki::Mode)>,
    pub reconcile: bool,
    /// The user of a reconciler that runs in another process.
    pub reconciler_user: Option<String>,
    pub metrics_address: SocketAddr,
    pub namespace: String,
    pub scope: Scope,
    pub shutdown_delay: Duration,
}

/// The handles that outlive a term as leader. Each part is given those that it uses.
#[derive(Clone)]
struct App {
    /// The main thread's.
    client: Client,
    /// Makes a client for another thread.
    connect: Arc<dyn Fn() -> anyhow::Result<Client> + Send + Sync>,
    /// Our own namespace.
    namespace: String,
    scope: Scope,
    policy: Current<Policy>,
    guardrails: watch::Receiver<Guardrails>,
    index: Arc<Index>,
    metrics: Arc<Metrics>,
    events: Events,
    /// Who the API server says we are.
    identity: Arc<SetOnce<Requester>>,
    reconciler_user: Option<String>,
    supervisor: Supervisor,
}

pub async fn run(
    connect: impl Fn() -> anyhow::Result<Client> + Send + Sync + 'static,
    options: Options,
) -> anyhow::Result<()> {
    let client = connect()?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let metrics = Arc::new(Metrics::default());
    let supervisor = Supervisor::default();
    let replica = replica_name();
    let events = Events { client: client.clone(), instance: replica.clone() };
    let settings = Settings {
        namespace: options.namespace.clone(),
        last_good: options.last_good_policy,
        events: events.clone(),
        metrics: metrics.clone(),
        supervisor: supervisor.clone(),
    };
    let files: Current<Policy> = settings.start(options.policy).await?;
    let providers = settings.start(Vec::from_iter(options.provider_file)).await?;
    let handles = guardrails::Handles {
        client: client.clone(),
        policy: watch::Sender::new(files.borrow().clone()),
        files: files.clone(),
        guardrails: watch::Sender::default(),
        metrics: metrics.clone(),
    };
    let policy = handles.policy.subscribe();
    let guardrails = handles.guardrails.subscribe();
    supervisor.spawn("guardrails", guardrails::run(handles));
    let app = App {
        events,
        supervisor: supervisor.clone(),
        reconciler_user: options.reconciler_user,
        client,
        connect: Arc::new(connect),
        namespace: options.namespace,
        scope: options.scope,
        policy,
        guardrails,
        index: Arc::default(),
        identity: Arc::default(),
        metrics,
    };
    let shutdown_started = CancellationToken::new();
    let stop_listening = CancellationToken::new();

    let mut certificate = None;
    let mut serving = None;
    let mut thread = Handle::current();
    if let Some((address, mode)) = options.webhook {
        let served = certificate.insert(Arc::new(pki::ServedCertificate::default()));
        let handles = pki::Handles {
            client: app.client.clone(),
            namespace: app.namespace.clone(),
            metrics: app.metrics.clone(),
        };
        supervisor.spawn("certificate", pki::start(mode, handles, served.clone())?);
        thread = threads::single("webhook")?;
        let listener = bind(address, &thread).await?;
        let _on_that_thread = thread.enter();
        let reviewer = app.admission((app.connect)()?);
        let server = webhook::Server::new(served.clone(), reviewer, shutdown_started.clone())?;
        serving = Some(thread.spawn(server.run(listener, stop_listening.clone())));
    }
    app.start_watches();
    let runs_webhook = serving.is_some();
    let App { index, identity, guardrails, .. } = app.clone();
    let unready = shutdown_started.clone();
    let waiting_for = move || {
        let waits = [
            (unready.is_cancelled(), "shutting down"),
            (!guardrails.borrow().is_loaded, "the Guardrails have not been read"),
            (!index.is_loaded(), "the index of cluster Secrets is not loaded"),
            (
                certificate.as_ref().is_some_and(|served| !served.is_set()),
                "the certificate is not trusted yet",
            ),
            (!identity.initialized(), "our own identity is not known yet"),
        ];
        waits.into_iter().find(|&(waiting, _)| waiting).map(|(_, cause)| cause)
    };
    // On the webhook's thread, since that is what readiness speaks for.
    let listener = bind(options.metrics_address, &thread).await?;
    let fault = move || supervisor.fault();
    thread.spawn(health::serve(listener, app.metrics.clone(), fault, waiting_for));
    info!(version = env!("CARGO_PKG_VERSION"), "started clusterwarden");

    let leases = Api::namespaced(app.client.clone(), &app.namespace);
    let lease =
        if app.reconciler_user.is_some() { keys::WEBHOOK_LEASE } else { keys::LEADER_LEASE };
    let supervisor = app.supervisor.clone();
    let work = async move || {
        let reconcile = options.reconcile.then_some(providers);
        if let Err(error) = leader::lead(app, runs_webhook, reconcile).await {
            tracing::error!(%error, "cannot do the leader's work");
        }
    };
    let election = Election::new(leases, lease, replica).run(shutdown_started.clone(), work);
    let has_handed_over = supervisor.spawn_until("election", shutdown_started.clone(), election);

    // A person at a terminal has no Service to wait for.
    let delay = tokio::select! {
        _ = terminate.recv() => if runs_webhook { options.shutdown_delay } else { Duration::ZERO },
        _ = interrupt.recv() => Duration::ZERO,
        Some(_) = OptionFuture::from(serving.as_mut()) => bail!("the webhook stopped listening"),
    };
    info!(?delay, "shutting clusterwarden down");
    shutdown_started.cancel();
    tokio::time::sleep(delay).await;
    stop_listening.cancel();
    OptionFuture::from(serving).await.transpose()?;
    Ok(has_handed_over.await?)
}

impl App {
    fn admission(&self, client: Client) -> webhook::Admission {
        webhook::Admission {
            policy: self.policy.clone(),
            identity: self.identity.clone(),
            guardrails: self.guardrails.clone(),
            recorder: webhook::Recorder::new(self.events.clone(), self.metrics.clone()),
            reconciler_user: self.reconciler_user.clone(),
            index: self.index.clone(),
            hub: webhook::LiveHub {
                claims: Claims::new(&client, &self.namespace, self.index.clone()),
                client,
            },
            metrics: self.metrics.clone(),
        }
    }

    fn start_watches(&self) {
        let handles = index::watch::Handles {
            events: self.events.clone(),
            client: self.client.clone(),
            policy: self.policy.clone(),
            index: self.index.clone(),
            metrics: self.metrics.clone(),
        };
        self.supervisor.spawn("index", index::watch::run(handles));
        let Self { client, namespace, identity, .. } = self.clone();
        self.supervisor.spawn("identity", async move {
            let _ = identity.set(identity::learn(client, &namespace).await);
            std::future::pending().await
        });
    }
}

/// Unique even where a Pod's container restarts.
fn replica_name() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "local".into());
    format!("{host}_{:08x}", fastrand::u32(..))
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
