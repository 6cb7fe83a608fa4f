//! Turns ClusterRegistrations into Secrets, and lets the Secrets go when their sources have.
//!
//! Watches only say when to look. Every decision rests on live reads, so no cache can make us
//! write from stale data, and no credential is kept.

pub mod adopt;
mod apply;
mod budget;
mod crd;
mod credentials;
mod discovery;
mod intent;
mod invitation;
mod metadata;
mod mint;
mod plan;
mod reason;
mod reconcile;
mod removal;
mod sources;
mod status;
mod target;
mod tenant;
mod triggers;

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::runtime::Controller;
use kube::runtime::controller::{Action, Config};
use kube::{Api, ResourceExt};
use tokio::sync::{Notify, OnceCell, Semaphore};

pub use crd::{ClusterRegistration, SourceSpec};
pub use crd::{JoinSource, Spec};
pub use intent::object_name;
pub use plan::{is_same_cluster, is_same_server};
pub use reason::{Problem, Reason};
pub use status::jitter;

use crate::fleet::Key;
use crate::runtime::reload::Current;
use crate::runtime::server::Shared;
use crate::source::ProviderFile;

/// Work on the hub is quick and work on a workload cluster can hang, so each has its own limit.
const HUB_CONCURRENCY: usize = 8;
const REMOTE_CONCURRENCY: usize = 256;
/// A pass holds credentials and runs against a deadline, also while it waits for its next turn.
const PASSES: u16 = (REMOTE_CONCURRENCY + HUB_CONCURRENCY) as u16;

struct Context {
    shared: Shared,
    providers: Current<ProviderFile>,
    triggers: triggers::Triggers,
    sources: sources::Sources,
    ledger: budget::Ledger,
    states: status::States,
    identities: apply::IdentityLocks,
    hub_turns: Semaphore,
    remote_turns: Semaphore,
    hub_id: OnceCell<String>,
    invitation_deleted: Notify,
}

impl Context {
    fn secrets(&self, namespace: &str) -> Api<Secret> {
        Api::namespaced(self.shared.client.clone(), namespace)
    }

    fn registrations(&self, namespace: &str) -> Api<ClusterRegistration> {
        Api::namespaced(self.shared.client.clone(), namespace)
    }

    /// Tells this hub from others that register the same cluster.
    async fn hub_id(&self) -> kube::Result<&String> {
        let api = Api::<Namespace>::all(self.shared.client.clone());
        let read = async || Ok(api.get_metadata("kube-system").await?.uid().unwrap_or_default());
        self.hub_id.get_or_try_init(read).await
    }
}

/// Runs for as long as we lead. Nothing here is spawned, so dropping it stops every write.
pub async fn run(shared: Shared, providers: Current<ProviderFile>) {
    let (triggers, store, requests) = triggers::Triggers::new();
    let context = Arc::new(Context {
        providers,
        triggers,
        sources: sources::Sources::default(),
        ledger: budget::Ledger::new(&shared),
        states: status::States::default(),
        identities: apply::IdentityLocks::default(),
        hub_turns: Semaphore::new(HUB_CONCURRENCY),
        remote_turns: Semaphore::new(REMOTE_CONCURRENCY),
        hub_id: OnceCell::new(),
        invitation_deleted: Notify::new(),
        shared,
    });
    let controller = Controller::for_stream(futures::stream::pending(), store)
        .reconcile_on(requests)
        .with_config(Config::default().concurrency(PASSES))
        .run(
            async |registration, context: Arc<Context>| {
                Ok::<_, std::convert::Infallible>(
                    reconcile::reconcile(&context, Key::of(&*registration)).await,
                )
            },
            |_, _, _| Action::await_change(),
            context.clone(),
        );
    tokio::join!(
        controller.for_each(async |_| ()),
        triggers::follow(&context),
        sources::follow(&context),
        discovery::run(&context),
        invitation::sweep(&context),
        removal::run(&context),
    );
}
