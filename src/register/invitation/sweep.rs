//! Removes the objects of invitations that were deleted.
//!
//! The garbage collector does the same, and covers for us while we are down. But it can lag by
//! half a minute, and `--cascade=orphan` tells it not to.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::ResourceExt;
use kube::api::ListParams;

use super::objects::{Object, api, delete};
use crate::register::Context;
use crate::runtime::api_error;
use crate::source::join::{INVITATION_LABEL, NAMESPACE};

const RETRY: Duration = Duration::from_secs(5);

pub async fn sweep(context: &Context) {
    while context.shared.scope.contains(NAMESPACE) {
        let swept = [
            sweep_kind::<RoleBinding>(context).await,
            sweep_kind::<Role>(context).await,
            sweep_kind::<ServiceAccount>(context).await,
            sweep_kind::<Secret>(context).await,
        ];
        // Without the rights, joining is turned off, and trying again would change nothing.
        let mut errors = swept.into_iter().filter_map(Result::err);
        match errors.find(|error| api_error::status(error) != Some(403)) {
            None => context.invitation_deleted.notified().await,
            Some(error) => {
                tracing::warn!(error = api_error::describe(&error), "cannot sweep up invitations");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn sweep_kind<K: Object>(context: &Context) -> kube::Result<()> {
    let (client, all) = (&context.shared.client, ListParams::default());
    let objects = api::<K>(client).list_metadata(&all.clone().labels(INVITATION_LABEL)).await?;
    if objects.items.is_empty() {
        return Ok(());
    }
    // Listed second, so that whatever made one of the objects is in it unless it has gone.
    let registrations = context.registrations(NAMESPACE).list_metadata(&all).await?;
    let staying = registrations.iter().filter(|found| found.metadata.deletion_timestamp.is_none());
    let live: HashSet<_> = staying.filter_map(ResourceExt::uid).collect();
    for object in objects {
        if object.labels().get(INVITATION_LABEL).is_some_and(|uid| !live.contains(uid)) {
            delete::<K>(client, &object.metadata).await?;
        }
    }
    Ok(())
}
