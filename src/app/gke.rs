//! `serve --only gke`: the GKE controller, with a Lease of its own and nothing else.

use std::net::SocketAddr;
use std::sync::Arc;

use kube::{Api, Client};
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::supervisor::Supervisor;
use crate::cluster::keys;
use crate::controllers::gke;
use crate::k8s::events::Events;
use crate::k8s::lease::Election;
use crate::k8s::{Scope, tls};
use crate::telemetry::health;
use crate::telemetry::metrics::Metrics;

pub struct Options {
    pub settings: gke::Settings,
    pub metrics_address: SocketAddr,
    pub namespace: String,
    pub scope: Scope,
}

pub async fn run(
    connect: impl Fn() -> anyhow::Result<Client> + Clone + Send + 'static,
    options: Options,
) -> anyhow::Result<()> {
    let client = connect()?;
    // Google's crates panic without a default. An error only says that there already is one.
    let _ = tls::crypto().install_default();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let metrics = Arc::new(Metrics::default());
    let supervisor = Supervisor::default();
    let replica = super::replica_name();
    metrics.gke_leader.get_or_create(&[]).set(0);
    let listener = super::bind(options.metrics_address, &Handle::current()).await?;
    let supervised = supervisor.clone();
    tokio::spawn(health::serve(listener, metrics.clone(), move || supervised.fault(), || None));
    info!(version = env!("CARGO_PKG_VERSION"), "started the GKE controller");

    let stop = CancellationToken::new();
    let leases = Api::namespaced(client, &options.namespace);
    let (Options { scope, settings, .. }, instance) = (options, replica.clone());
    let supervised = supervisor.clone();
    let work = move || {
        supervised.supervise("gke", async move {
            // A client's tasks run on the thread that made it, so these end with the term.
            let client = match connect() {
                Ok(client) => client,
                Err(error) => return tracing::error!(%error, "cannot do the leader's work"),
            };
            let events = Events { client: client.clone(), instance };
            lead(gke::Handles { client, events, scope, settings, metrics }).await;
        })
    };
    let election = Election::new(leases, keys::GKE_LEASE, replica).run(stop.clone(), work);
    let has_handed_over = supervisor.spawn_until("election", stop.clone(), election);
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    info!("shutting the GKE controller down");
    stop.cancel();
    Ok(has_handed_over.await?)
}

/// The gauge `leader` stays 0, or this process would hide that the reconciler is down.
async fn lead(handles: gke::Handles) {
    struct Leading(Arc<Metrics>);
    impl Drop for Leading {
        fn drop(&mut self) {
            self.0.gke_leader.get_or_create(&[]).set(0);
            self.0.gke_cluster.clear();
        }
    }
    let _leading = Leading(handles.metrics.clone());
    handles.metrics.gke_leader.get_or_create(&[]).set(1);
    gke::run(handles).await;
}
