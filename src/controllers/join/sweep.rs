//! Removes the objects of invitations that were deleted.
//!
//! The garbage collector does the same, and covers for us while we are down. But it can lag by
//! half a minute, `--cascade=orphan` tells it not to, and it would not revoke a submitted token.

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, ResourceExt};

use super::Invitations;
use super::objects::{Object, api};
use crate::api::ClusterRegistration;
use crate::k8s::{api_error, objects};
use crate::source::join::{INVITATION_LABEL, Invitation, NAMESPACE};

const RETRY: Duration = Duration::from_secs(5);

impl Invitations {
    pub async fn sweep(&self) {
        while self.scope.contains(NAMESPACE) {
            let swept = [
                self.sweep_kind::<RoleBinding>().await,
                self.sweep_kind::<Role>().await,
                self.sweep_kind::<ServiceAccount>().await,
                self.sweep_inboxes().await,
            ];
            // Without the rights, joining is turned off, and trying again would change nothing.
            let mut errors = swept.into_iter().filter_map(Result::err);
            match errors.find(|error| api_error::status(error) != Some(403)) {
                None => self.triggers.invitation_deleted.notified().await,
                Some(error) => {
                    let error = api_error::describe(&error);
                    tracing::warn!(error, "cannot clean up the objects of deleted invitations");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    async fn sweep_kind<K: Object>(&self) -> kube::Result<()> {
        for object in self.orphans::<K>().await? {
            objects::delete(&api::<K>(&self.client), &object.name_any(), object.uid()).await?;
        }
        Ok(())
    }

    async fn sweep_inboxes(&self) -> kube::Result<()> {
        let api = api::<Secret>(&self.client);
        for orphan in self.orphans::<Secret>().await? {
            let name = orphan.name_any();
            let inbox = api.get_opt(&name).await?.filter(|inbox| inbox.uid() == orphan.uid());
            let Some(inbox) = inbox else { continue };
            let uid = inbox.labels().get(INVITATION_LABEL).map_or("", String::as_str);
            let invitation = Invitation { name: name.strip_prefix("join-").unwrap_or(&name), uid };
            self.record_token(invitation, &inbox).await?;
            objects::delete(&api, &name, inbox.uid()).await?;
        }
        Ok(())
    }

    async fn orphans<K: Object>(&self) -> kube::Result<Vec<PartialObjectMeta<K>>> {
        let all = ListParams::default();
        let labelled = all.clone().labels(INVITATION_LABEL);
        let mut objects = api::<K>(&self.client).list_metadata(&labelled).await?.items;
        if !objects.is_empty() {
            // Listed second, so that whatever made one of the objects is in it unless it has gone.
            let registrations =
                Api::<ClusterRegistration>::namespaced(self.client.clone(), NAMESPACE);
            let registrations = registrations.list_metadata(&all).await?;
            let staying =
                registrations.iter().filter(|found| found.metadata.deletion_timestamp.is_none());
            let live: HashSet<_> = staying.filter_map(ResourceExt::uid).collect();
            objects.retain(|object| {
                object.labels().get(INVITATION_LABEL).is_some_and(|uid| !live.contains(uid))
            });
        }
        Ok(objects)
    }
}
