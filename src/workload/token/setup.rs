//! Access that a person sets up with `add` or `join`, and that is taken back whole if that fails.
//!
//! Revoking spares the shared account, which others may have come to rely on. One that was made a
//! moment ago, for this token alone, can go too.

use std::time::Duration;

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::ListParams;
use kube::{Api, Client};

use super::revoke::{revoke, token_secrets};
use super::{Issuer, Untried, secrets, with_new_name};
use crate::cluster::grant::{Grant, SHARED_ACCOUNT};
use crate::cluster::{Metadata, Redacted, keys};
use crate::workload::account::{self, Request, delete, exists, failed};
use crate::workload::rights::{SHARED_BINDING, SHARED_ROLE, SPARE_BINDING};
use crate::workload::{Failure, within_deadline};

const DEADLINE: Duration = Duration::from_secs(30);

pub struct Setup {
    admin: Client,
    request: Request,
    pub grant: Grant,
    /// `None` if an earlier run made the token, which the hub may hold by now.
    missing: Option<Missing>,
}

/// The shared objects that setting up will create.
#[derive(Default)]
struct Missing {
    account: bool,
    role: bool,
    bindings: Vec<&'static str>,
}

impl Setup {
    /// Looks at the cluster and changes nothing. It fails where minting is bound to.
    pub async fn plan(admin: Client, request: Request, holder: &str) -> Result<Self, Failure> {
        within_deadline(DEADLINE, async {
            account::check_namespaces(&admin, &request).await?;
            let grant = request.grant(holder);
            let missing = Missing::find(&admin, &grant).await?;
            let names = token_secrets(&admin, &grant).await?;
            let earlier =
                names.iter().find_map(|it| Grant::of_token_secret(holder, grant.namespace(), it));
            Ok(match earlier {
                Some(grant) => Self { admin, request, grant, missing: None },
                None => {
                    Self { admin, request, grant: with_new_name(&grant), missing: Some(missing) }
                }
            })
        })
        .await
    }

    pub async fn mint(&self, annotations: Metadata) -> Result<Untried, Failure> {
        let issuer = Issuer { admin: &self.admin, request: &self.request };
        within_deadline(DEADLINE, async {
            let account_uid = issuer.ensure_account(&self.grant).await?;
            match self.missing {
                Some(_) => issuer.mint(&self.grant, &account_uid, annotations).await,
                None => issuer.await_token(&self.grant).await,
            }
        })
        .await
    }

    pub async fn undo(&self) -> Result<(), Failure> {
        let Some(missing) = &self.missing else { return Ok(()) };
        within_deadline(DEADLINE, async {
            let revoked = revoke(&self.admin, &self.grant, &Redacted::default()).await?;
            revoked.account_stays.map_or(Ok(()), Err)?;
            missing.delete(&self.admin, &self.grant).await
        })
        .await
    }
}

impl Missing {
    async fn find(admin: &Client, grant: &Grant) -> Result<Self, Failure> {
        let mut missing = Self::default();
        if grant.dedicated {
            return Ok(missing);
        }
        missing.account = !exists(&accounts(admin, grant), SHARED_ACCOUNT).await?;
        missing.role = !exists(&Api::<ClusterRole>::all(admin.clone()), SHARED_ROLE).await?;
        for name in [SHARED_BINDING, SPARE_BINDING] {
            if !exists(&Api::<ClusterRoleBinding>::all(admin.clone()), name).await? {
                missing.bindings.push(name);
            }
        }
        Ok(missing)
    }

    async fn delete(&self, admin: &Client, grant: &Grant) -> Result<(), Failure> {
        if self.account && has_other_tokens(admin, grant).await? {
            return Ok(());
        }
        for name in &self.bindings {
            delete(&Api::<ClusterRoleBinding>::all(admin.clone()), name).await?;
        }
        if self.role {
            delete(&Api::<ClusterRole>::all(admin.clone()), SHARED_ROLE).await?;
        }
        if self.account {
            delete(&accounts(admin, grant), SHARED_ACCOUNT).await?;
        }
        Ok(())
    }
}

fn accounts(admin: &Client, grant: &Grant) -> Api<ServiceAccount> {
    Api::namespaced(admin.clone(), grant.namespace())
}

/// Whether another hub took up the shared account in the meantime.
async fn has_other_tokens(admin: &Client, grant: &Grant) -> Result<bool, Failure> {
    let api = secrets(admin, grant);
    let listed = api.list_metadata(&ListParams::default().labels(keys::GRANT)).await;
    let listed = listed.map_err(failed(&api, "list", ""))?;
    let mut annotations =
        listed.iter().flat_map(|token| token.metadata.annotations.iter().flatten());
    Ok(annotations.any(|(_, value)| value == SHARED_ACCOUNT))
}
