//! Puts together the controllers that generate and remove Secrets.

use std::sync::Arc;

use kube::Client;

use super::discovery::Discovery;
use super::join::Invitations;
use super::probe::Connections;
use super::registration::Registrar;
use super::removal::{Budgets, Remover};
use super::revocation::Revoker;
use super::secrets::ClusterSecrets;
use super::triggers::Triggers;
use super::watches::Watches;
use crate::cluster::Requester;
use crate::index::Index;
use crate::k8s::Scope;
use crate::k8s::events::Events;
use crate::k8s::reload::Current;
use crate::policy::Policy;
use crate::source::{ProviderFile, SourceIndex};
use crate::telemetry::metrics::Metrics;
use crate::workload::Dial;

/// What the reconciler is given.
pub struct Handles {
    pub client: Client,
    /// Our own namespace.
    pub namespace: String,
    pub scope: Scope,
    /// Who the API server says we are.
    pub identity: Requester,
    pub policy: Current<Policy>,
    pub providers: Current<ProviderFile>,
    pub index: Arc<Index>,
    pub connections: Arc<Connections>,
    pub dial: Arc<dyn Dial>,
    pub events: Events,
    pub metrics: Arc<Metrics>,
}

pub(super) struct Reconciler {
    pub registrar: Arc<Registrar>,
    pub remover: Remover,
    pub watches: Watches,
    discovery: Discovery,
}

/// Runs for as long as we lead. Dropping it stops every write of a Secret.
pub async fn run(handles: Handles) {
    let Reconciler { registrar, remover, watches, discovery } = Reconciler::new(handles);
    tokio::join!(
        registrar.clone().run(),
        registrar.revoker.run(),
        registrar.invitations.sweep(),
        watches.run(),
        Arc::new(discovery).run(),
        remover.run(),
    );
}

impl Reconciler {
    pub fn new(handles: Handles) -> Self {
        let Handles {
            client,
            namespace,
            scope,
            policy,
            providers,
            index,
            connections,
            dial,
            events,
            metrics,
            ..
        } = &handles;
        let triggers = Arc::new(Triggers::new(scope));
        let sources = Arc::new(SourceIndex::new(client.clone(), metrics));
        let secrets = ClusterSecrets { client: client.clone(), index: index.clone() };
        let budgets = Arc::new(Budgets::new(client, namespace, index.clone()));
        let revoker = Arc::new(Revoker::new(
            secrets.clone(),
            namespace,
            dial.clone(),
            events.clone(),
            metrics.clone(),
        ));
        let registrar = Arc::new(Registrar {
            client: client.clone(),
            identity: handles.identity.clone(),
            policy: policy.clone(),
            providers: providers.clone(),
            index: index.clone(),
            sources: sources.clone(),
            connections: connections.clone(),
            triggers: triggers.clone(),
            secrets: secrets.clone(),
            budgets: budgets.clone(),
            revoker: revoker.clone(),
            invitations: Invitations {
                client: client.clone(),
                scope: scope.clone(),
                policy: policy.clone(),
                triggers: triggers.clone(),
                revoker: revoker.clone(),
            },
            workloads: dial.clone().into(),
            events: events.clone(),
            reasons: Arc::new(metrics.clone().into()),
            limits: Default::default(),
            locks: Default::default(),
        });
        Self {
            remover: Remover {
                client: client.clone(),
                scope: scope.clone(),
                policy: policy.clone(),
                index: index.clone(),
                sources: sources.clone(),
                triggers: triggers.clone(),
                secrets,
                budgets,
                revoker: revoker.clone(),
                events: events.clone(),
                metrics: metrics.clone(),
            },
            discovery: Discovery {
                client: client.clone(),
                policy: policy.clone(),
                sources: sources.clone(),
                triggers: triggers.clone(),
            },
            watches: Watches {
                client: client.clone(),
                scope: scope.clone(),
                policy: policy.clone(),
                providers: providers.clone(),
                index: index.clone(),
                connections: connections.clone(),
                reasons: registrar.reasons.clone(),
                events: events.clone(),
                metrics: metrics.clone(),
                sources,
                triggers,
                revoker,
            },
            registrar,
        }
    }
}
