//! Limits how many clusters may lose their Secret, or their Applications, in one window.
//!
//! What has been spent is kept in a ConfigMap, so that a restart does not refill a budget.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::cluster::record::Hold;
use crate::config::Budget;
use crate::index::{Entry, Index};
use crate::policy::Policy;

const NAME: &str = "clusterwarden-removals";
const KEY: &str = "spent";

/// Which budget a cluster counts against.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BudgetId {
    pub instance: String,
    /// The override that has a budget of its own, or empty.
    #[serde(rename = "budget")]
    overridden_by: String,
    /// The registration's namespace if that is a tenant's, or empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    tenant: String,
}

impl BudgetId {
    pub fn new(policy: &Policy, instance: &str, overridden_by: &str, namespace: &str) -> Self {
        let is_tenant = !namespace.is_empty() && policy.tenant(namespace).is_some();
        Self {
            instance: instance.into(),
            overridden_by: policy.registration_under(overridden_by).budget_name.into(),
            tenant: if is_tenant { namespace.into() } else { String::new() },
        }
    }

    pub fn of(policy: &Policy, entry: &Entry) -> Self {
        let instance = &entry.key.namespace;
        match &entry.generated {
            Some(it) => Self::new(policy, instance, &it.overridden_by, &it.registration.namespace),
            None => Self::new(policy, instance, "", ""),
        }
    }

    fn size(&self, policy: &Policy) -> Budget {
        let has_own = !self.tenant.is_empty() && self.overridden_by.is_empty();
        let own = policy.tenant(&self.tenant).filter(|_| has_own).and_then(|tenant| tenant.budget);
        own.unwrap_or_else(|| policy.registration_under(&self.overridden_by).budget)
    }

    fn shares_general_budget_with(&self, own: &Self) -> bool {
        !self.tenant.is_empty()
            && self.instance == own.instance
            && self.overridden_by == own.overridden_by
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Spent {
    #[serde(flatten)]
    budget: BudgetId,
    secret: String,
    until: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Stays,
    /// Removed in this window, due, or in its grace period.
    Goes,
    Held,
}

pub struct Budgets {
    /// The lock makes reading and spending one step.
    api: Mutex<Api<ConfigMap>>,
    index: Arc<Index>,
}

impl Budgets {
    pub fn new(client: &Client, namespace: &str, index: Arc<Index>) -> Self {
        Self { api: Mutex::new(Api::namespaced(client.clone(), namespace)), index }
    }

    /// Spends a budget on the Secrets that are `due`, unless that, with the removals that are
    /// `pending` or held, would exceed it.
    pub async fn spend(
        &self,
        policy: &Policy,
        id: &BudgetId,
        due: &[String],
        pending: &[Arc<Entry>],
    ) -> kube::Result<bool> {
        let size = id.size(policy);
        if size.percent >= 100 {
            return Ok(true);
        }
        let api = self.api.lock().await;
        let stored = api.get_opt(NAME).await?;
        let text = stored.as_ref().and_then(|map| map.data.as_ref()?.get(KEY));
        let mut spent: Vec<Spent> =
            text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let now = Timestamp::now();
        spent.retain(|entry| entry.until > now);
        spent.retain(|entry| entry.budget.instance != id.instance || !due.contains(&entry.secret));
        let until = now.checked_add(size.window.0).unwrap_or(Timestamp::MAX);
        spent.extend(due.iter().map(|secret| Spent {
            budget: id.clone(),
            secret: secret.clone(),
            until,
        }));

        let entries = self.index.entries();
        let stored_clusters = entries.iter().map(|entry| {
            let is_held = entry.generated.as_ref().is_some_and(|it| it.held == Some(Hold::Budget));
            (entry, if is_held { State::Held } else { State::Stays })
        });
        let clusters: Vec<_> = stored_clusters
            .chain(pending.iter().map(|entry| (entry, State::Goes)))
            .map(|(entry, state)| (BudgetId::of(policy, entry), &*entry.key.name, state))
            .chain(spent.iter().map(|it| (it.budget.clone(), &*it.secret, State::Goes)))
            .collect();
        if !fits(policy, id, &clusters) {
            return Ok(false);
        }

        let mut map = stored.clone().unwrap_or_default();
        map.metadata.name = Some(NAME.into());
        let text = serde_json::to_string(&spent).map_err(kube::Error::SerdeError)?;
        map.data = Some([(KEY.to_owned(), text)].into());
        match stored {
            Some(_) => api.replace(NAME, &PostParams::default(), &map).await?,
            None => api.create(&PostParams::default(), &map).await?,
        };
        Ok(true)
    }
}

/// A Secret can be listed more than once.
fn fits(policy: &Policy, id: &BudgetId, clusters: &[(BudgetId, &str, State)]) -> bool {
    let own = |counts: fn(State) -> bool| {
        let counted = clusters.iter().filter(|(budget, _, state)| budget == id && counts(*state));
        counted.map(|(_, secret, _)| secret).collect::<HashSet<_>>().len()
    };
    if own(|state| state != State::Stays) > allowance(id.size(policy), own(|_| true)) {
        return false;
    }
    // One mistake can empty many namespaces, each within its own budget. So the general budget
    // limits how many of them lose clusters at once. One tenant can never exceed that alone.
    let tenants = |counts: fn(State) -> bool| {
        let counted = clusters
            .iter()
            .filter(|(budget, _, state)| budget.shares_general_budget_with(id) && counts(*state));
        counted.map(|(budget, ..)| &budget.tenant).collect::<HashSet<_>>().len()
    };
    let general = policy.registration_under(&id.overridden_by).budget;
    let limit = allowance(general, tenants(|_| true)).max(Budget::default().count);
    id.tenant.is_empty() || tenants(|state| state == State::Goes) <= limit
}

fn allowance(budget: Budget, clusters: usize) -> usize {
    budget.count.max(clusters * budget.percent / 100)
}

#[cfg(test)]
mod tests {
    use super::State::{Goes, Held, Stays};
    use super::*;
    use crate::tests::support::policy;

    #[test]
    fn the_default_is_the_greater_of_three_and_a_fifth() {
        let allowed = [1, 19, 20, 50].map(|clusters| allowance(Budget::default(), clusters));
        assert_eq!(allowed, [3, 3, 4, 10]);
    }

    #[test]
    fn a_removal_in_namespace_a_fits_by_what_its_own_budget_holds() {
        const TENANTS: &str = "tenants: [{namespaces: ['*']}]";
        const STRICT: &str = "tenants: [{namespaces: [a], budget: {count: 1, percent: 0}}]";
        for (spec, others, expected) in [
            ("", &[("b", 2, Goes)][..], true),
            ("", &[("b", 3, Goes)], false),
            ("", &[("b", 3, Held)], false),
            ("", &[("b", 3, Goes), ("c", 16, Stays)], true),
            (TENANTS, &[("b", 3, Goes), ("c", 9, Held)], true),
            (TENANTS, &[("a", 3, Goes), ("c", 99, Stays)], false),
            (TENANTS, &[("b", 1, Goes), ("c", 1, Goes), ("d", 1, Goes)], false),
            (STRICT, &[("b", 9, Goes)], true),
            (STRICT, &[("a", 1, Held)], false),
        ] {
            let policy = policy(spec);
            let id = |namespace| BudgetId::new(&policy, "argocd", "", namespace);
            let mut clusters = vec![(id("a"), "due", Goes)];
            for &(namespace, count, state) in others {
                clusters.extend(
                    (0..count).map(|n| (id(namespace), &*format!("{namespace}{n}").leak(), state)),
                );
            }
            assert_eq!(fits(&policy, &id("a"), &clusters), expected, "{spec} {others:?}");
        }
    }

    #[test]
    fn what_format_version_1_spent_is_read_and_written_as_it_was() {
        let stored =
            r#"{"instance":"argocd","budget":"ci","secret":"a","until":"2026-01-01T00:00:00Z"}"#;
        let spent: Spent = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&spent).unwrap(), stored);
    }
}
