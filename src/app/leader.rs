//! The work that only the leader does.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::task::JoinSet;

use super::{App, threads};
use crate::controllers::probe::Connections;
use crate::controllers::{self, audit, probe};
use crate::k8s::events::Events;
use crate::k8s::reload::Current;
use crate::source::ProviderFile;
use crate::telemetry::metrics::Metrics;
use crate::webhook::claims::{self, Claims};
use crate::webhook::self_test;
use crate::workload::Network;

struct Leading(Arc<Metrics>);

impl Drop for Leading {
    fn drop(&mut self) {
        self.0.leader.set(0);
        self.0.clear_leader_gauges();
    }
}

/// Ends only on a fault. `reconcile` is `None` where this process runs no reconciler.
pub async fn lead(
    mut app: App,
    runs_webhook: bool,
    reconcile: Option<Current<ProviderFile>>,
) -> anyhow::Result<()> {
    // A client's tasks run on the thread that made it, so these end with the term.
    let client = (app.connect)()?;
    let events = Events { client: client.clone(), ..app.events.clone() };
    let _leading = Leading(app.metrics.clone());
    // A webhook that leads beside a reconciler would hide that the reconciler is down.
    app.metrics.leader.set(app.reconciler_user.is_none().into());
    app.index.loaded().await;
    let _ = app.guardrails.wait_for(|guardrails| guardrails.is_loaded).await;
    let identity = app.identity.wait().await.clone();
    let mut tasks = JoinSet::new();
    let mut spawn = |name, task: BoxFuture<'static, ()>| {
        tasks.spawn(app.supervisor.clone().supervise(name, task));
    };
    // A reconciler in another process audits too, and one is enough.
    if app.reconciler_user.is_none() {
        let handles = audit::Handles {
            guardrails: app.guardrails.clone(),
            client: client.clone(),
            policy: app.policy.clone(),
            index: app.index.clone(),
            events: events.clone(),
            metrics: app.metrics.clone(),
        };
        spawn("audit", Box::pin(audit::run(handles)));
    }
    if runs_webhook {
        let claims = Claims::new(&client, &app.namespace, app.index.clone());
        spawn("claims", Box::pin(claims::sweep(claims)));
        let handles = self_test::Handles {
            client: client.clone(),
            namespace: app.namespace.clone(),
            policy: app.policy.clone(),
            metrics: app.metrics.clone(),
        };
        spawn("self-test", Box::pin(self_test::run(handles, reconcile.is_some())));
    }
    if let Some(providers) = reconcile {
        let connections = Arc::new(Connections::default());
        let handles = controllers::Handles {
            identity,
            client,
            namespace: app.namespace.clone(),
            scope: app.scope.clone(),
            policy: app.policy.clone(),
            providers,
            index: app.index.clone(),
            connections: connections.clone(),
            dial: Arc::new(Network),
            events,
            metrics: app.metrics.clone(),
        };
        // The reconciler starts first, so that it hears of every probe's result.
        spawn("reconciler", Box::pin(controllers::run(handles)));
        spawn("probe", Box::pin(probe_in_pool(app.clone(), connections)));
    }
    // Leading without one of them would look healthy, so another replica takes over.
    tasks.join_next().await;
    Ok(())
}

/// Probes write nothing, and are all that an idle fleet costs, so they get a pool of threads.
async fn probe_in_pool(app: App, connections: Arc<Connections>) {
    let App { connect, policy, index, metrics, supervisor, .. } = app;
    let probes = threads::in_pool("probe", async move {
        let handles = probe::Handles { client: connect()?, policy, index, connections, metrics };
        // Its heartbeat has to come from the pool.
        supervisor.supervise("probe", probe::run(handles)).await;
        Ok(())
    });
    if let Err(error) = probes.await {
        tracing::error!(%error, "cannot probe the clusters");
    }
}
