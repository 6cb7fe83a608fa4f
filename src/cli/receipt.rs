//! What `add` made in a cluster, noted on its Secret so that `rm` can revoke it.

use std::time::Duration;

use anyhow::{anyhow, bail};
use kube::Client;
use serde::{Deserialize, Serialize};

use super::gate::Gate;
use super::hub::HubArgs;
use super::output;
use super::workload::Workload;
use crate::cluster::record::Grant;
use crate::cluster::{ClusterSecret, RawSecret, keys};
use crate::remote::{self, access};

const DEADLINE: Duration = Duration::from_secs(10);

/// Stored JSON: add fields with defaults, and never rename one.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    #[serde(flatten)]
    pub grant: Grant,
    /// The kubeconfig context that it was made with.
    pub context: String,
}

impl Receipt {
    /// Whoever can write the Secret can write this, and the ID goes into URLs and a selector.
    pub fn of(secret: &RawSecret) -> Option<Self> {
        let receipt: Self = serde_json::from_str(secret.annotation(keys::GRANT)?).ok()?;
        let id = &receipt.grant.id;
        (!id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(receipt)
    }

    pub fn note_on(&self, secret: &mut RawSecret) -> serde_json::Result<()> {
        secret.annotations.insert(keys::GRANT.into(), serde_json::to_string(self)?);
        Ok(())
    }

    /// Revokes the access of a Secret that is gone or has new access. The cluster may well be gone
    /// too, so a failure is a warning.
    pub async fn revoke(&self, old: &ClusterSecret, gate: &Gate, hub: &HubArgs) {
        let heir = gate.fleet.iter().find(|other| {
            other.name != old.name && Self::of(other).is_some_and(|r| r.grant.id == self.grant.id)
        });
        if let Some(heir) = heir {
            return output::note(format_args!("the token stays: Secret {} uses it too", heir.name));
        }
        // The shared account can revoke its own token. One that is limited to namespaces cannot.
        if !self.grant.dedicated && !old.is_in_cluster() && self.by_itself(old).await.is_ok() {
            return;
        }
        if let Err(cause) = self.as_user(old, gate, hub).await {
            output::warning(format_args!("the token is not revoked: {cause:#}"));
            output::note(by_hand(&self.grant));
        }
    }

    async fn by_itself(&self, old: &ClusterSecret) -> anyhow::Result<()> {
        let config = old.config().ok_or_else(|| anyhow!("its config cannot be read"))?;
        let revocation = async {
            access::revoke(&remote::connect(&old.server(), config).await?, &self.grant).await
        };
        Ok(remote::within_deadline(DEADLINE, revocation).await?)
    }

    async fn as_user(&self, old: &ClusterSecret, gate: &Gate, hub: &HubArgs) -> anyhow::Result<()> {
        let client: Client = if old.is_in_cluster() {
            gate.instance.client.clone()
        } else {
            let workload = Workload::find(hub, &self.context).await?;
            if !workload.is_cluster_of(old) {
                bail!("context {} is for another cluster", self.context);
            }
            workload.client()?
        };
        Ok(remote::within_deadline(DEADLINE, access::revoke(&client, &self.grant)).await?)
    }
}

pub fn by_hand(grant: &Grant) -> String {
    format!(
        "to revoke it, run this against the cluster: kubectl delete -A -l {}={} \
         secret,serviceaccount,rolebinding,clusterrole",
        keys::GRANT,
        grant.id
    )
}
