//! Limits how many clusters may lose their Secret, or their Applications, in one window.
//!
//! What has been spent is kept in a ConfigMap, so that a restart does not refill the budget.

use std::collections::HashSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::cluster::record::Hold;
use crate::fleet::Key;
use crate::policy::RegistrationSettings;
use crate::policy::file::Budget;
use crate::runtime::server::Shared;

const NAME: &str = "clusterwarden-removals";
const KEY: &str = "spent";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spent {
    instance: String,
    /// The override whose budget it is, or empty.
    budget: String,
    secret: String,
    until: Timestamp,
}

pub struct Ledger {
    /// The lock makes reading and spending one step.
    api: Mutex<Api<ConfigMap>>,
}

impl Ledger {
    pub fn new(shared: &Shared) -> Self {
        Self { api: Mutex::new(Api::namespaced(shared.client.clone(), &shared.namespace)) }
    }

    /// A change counts against the budget that the Secret is under now, so that new labels cannot
    /// choose a looser one for themselves. `settings` are for a Secret that is not yet ours.
    pub async fn admit_change(
        &self,
        secret: &Key,
        settings: &RegistrationSettings<'_>,
        shared: &Shared,
    ) -> kube::Result<bool> {
        let (policy, entry) = (shared.policy(), shared.fleet.entry(secret));
        let made = entry.as_ref().and_then(|entry| entry.generated.as_ref());
        let current = made.map(|made| policy.registration_under(&made.overridden_by));
        let settings = current.as_ref().unwrap_or(settings);
        self.admit(&secret.namespace, &[secret.name.to_string()], &[], settings, shared).await
    }

    /// Spends the budget on the Secrets that are `due`, unless that, with those `waiting` out
    /// their grace period and those already held, would exceed it.
    pub async fn admit(
        &self,
        instance: &str,
        due: &[String],
        waiting: &[String],
        settings: &RegistrationSettings<'_>,
        shared: &Shared,
    ) -> kube::Result<bool> {
        let (budget, name) = (settings.budget, settings.budget_name);
        if budget.percent >= 100 {
            return Ok(true);
        }
        let api = self.api.lock().await;
        let stored = api.get_opt(NAME).await?;
        let text = stored.as_ref().and_then(|map| map.data.as_ref()?.get(KEY));
        let mut spent: Vec<Spent> =
            text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let now = Timestamp::now();
        spent.retain(|entry| entry.until > now);

        let recent =
            spent.iter().filter(|entry| entry.instance == instance && entry.budget == name);
        let mut going: HashSet<&str> = recent.map(|entry| &*entry.secret).collect();
        going.extend(due.iter().chain(waiting).map(String::as_str));
        let (policy, entries) = (shared.policy(), shared.fleet.entries());
        let mut clusters = going.clone();
        for entry in entries.iter().filter(|entry| entry.key.namespace == instance) {
            let generated = entry.generated.as_ref();
            if generated
                .map_or("", |made| policy.registration_under(&made.overridden_by).budget_name)
                == name
            {
                clusters.insert(&entry.key.name);
                going.extend(
                    generated
                        .filter(|made| made.held == Some(Hold::Budget))
                        .map(|_| &*entry.key.name),
                );
            }
        }
        if going.len() > allowance(budget, clusters.len()) {
            return Ok(false);
        }

        spent.retain(|entry| entry.instance != instance || !due.contains(&entry.secret));
        let until = now.checked_add(budget.window.0).unwrap_or(Timestamp::MAX);
        spent.extend(due.iter().map(|secret| Spent {
            instance: instance.into(),
            budget: name.into(),
            secret: secret.clone(),
            until,
        }));
        let mut map = stored.clone().unwrap_or_default();
        map.metadata.name = Some(NAME.into());
        map.data = Some(
            [(KEY.to_owned(), serde_json::to_string(&spent).map_err(kube::Error::SerdeError)?)]
                .into(),
        );
        match stored {
            Some(_) => api.replace(NAME, &PostParams::default(), &map).await?,
            None => api.create(&PostParams::default(), &map).await?,
        };
        Ok(true)
    }
}

fn allowance(budget: Budget, clusters: usize) -> usize {
    budget.count.max(clusters * budget.percent / 100)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_the_greater_of_three_and_a_fifth() {
        let allowed = [1, 19, 20, 50].map(|clusters| allowance(Budget::default(), clusters));
        assert_eq!(allowed, [3, 3, 4, 10]);
    }
}
