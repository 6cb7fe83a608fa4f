//! Takes back a setup that came to nothing.
//!
//! Revoking a grant spares the shared account, which others may have come to rely on. One that
//! was made a moment ago, for that grant alone, can go too.

use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::ListParams;
use kube::{Api, Client};

use super::Failure;
use super::access::{self, GRANT_LABEL, NAMESPACE, Object, Request, SHARED_ACCOUNT, delete};
use super::rights::{SHARED_BINDING, SHARED_ROLE, SPARE_BINDING};
use crate::cluster::record::Grant;

/// The shared objects that setting up a grant would create.
#[derive(Default)]
pub struct Footprint {
    account: bool,
    role: bool,
    bindings: Vec<&'static str>,
}

impl Footprint {
    /// Fails where the setup is bound to, before anything is made.
    pub async fn survey(
        client: &Client,
        grant: &Grant,
        request: &Request,
    ) -> Result<Self, Failure> {
        for name in &request.namespaces {
            if is_absent(Api::<Namespace>::all(client.clone()), name).await == Ok(true) {
                return Err(Failure::NoNamespace(name.clone()));
            }
        }
        let mut footprint = Self::default();
        if grant.dedicated {
            return Ok(footprint);
        }
        footprint.account = is_absent(accounts(client), SHARED_ACCOUNT).await?;
        footprint.role = is_absent(Api::<ClusterRole>::all(client.clone()), SHARED_ROLE).await?;
        for name in [SHARED_BINDING, SPARE_BINDING] {
            if is_absent(Api::<ClusterRoleBinding>::all(client.clone()), name).await? {
                footprint.bindings.push(name);
            }
        }
        Ok(footprint)
    }

    pub async fn erase(&self, client: &Client, grant: &Grant) -> Result<(), Failure> {
        access::revoke(client, grant).await?;
        if self.account && has_other_tokens(client).await? {
            return Ok(());
        }
        for name in &self.bindings {
            delete(&Api::<ClusterRoleBinding>::all(client.clone()), name).await?;
        }
        if self.role {
            delete(&Api::<ClusterRole>::all(client.clone()), SHARED_ROLE).await?;
        }
        if self.account {
            delete(&accounts(client), SHARED_ACCOUNT).await?;
        }
        Ok(())
    }
}

fn accounts(client: &Client) -> Api<ServiceAccount> {
    Api::namespaced(client.clone(), NAMESPACE)
}

async fn is_absent<K: Object>(api: Api<K>, name: &str) -> Result<bool, Failure> {
    let found = api.get_metadata_opt(name).await;
    found
        .map(|found| found.is_none())
        .map_err(|error| Failure::of(&error, &format!("read {} {name}", K::kind(&()))))
}

/// Whether another hub took up the shared account in the meantime.
async fn has_other_tokens(client: &Client) -> Result<bool, Failure> {
    let api = Api::<Secret>::namespaced(client.clone(), NAMESPACE);
    let listed = api.list_metadata(&ListParams::default().labels(GRANT_LABEL)).await;
    let listed = listed.map_err(|error| Failure::of(&error, "list token Secrets"))?;
    let mut annotations =
        listed.iter().flat_map(|token| token.metadata.annotations.iter().flatten());
    Ok(annotations.any(|(_, value)| value == SHARED_ACCOUNT))
}
