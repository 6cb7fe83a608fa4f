//! Puts the removals that are due to their budgets, and holds those that do not fit.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::{CONCURRENCY, decide, notice};
use crate::cluster::record::{Hold, Record};
use crate::fleet::{Entry, Key};
use crate::policy::Policy;
use crate::register::Context;
use crate::register::target::{self, Stored};
use crate::runtime::api_error;

/// Returns those of `due` that may go. `pending` are all that count against a budget, due or not.
pub async fn admit(
    context: &Context,
    policy: &Policy,
    due: Vec<Stored>,
    pending: &[&Arc<Entry>],
) -> Vec<Stored> {
    let budget_of = |overridden_by: &str| policy.registration_under(overridden_by).budget_name;
    let (counted, mut going): (Vec<_>, Vec<_>) = due
        .into_iter()
        .partition(|stored| decide::counts_against_budget(&stored.secret, &stored.record()));
    let mut by_budget: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for stored in counted {
        let budget = budget_of(&stored.record().overridden_by);
        by_budget.entry((stored.secret.namespace.clone(), budget)).or_default().push(stored);
    }
    for ((instance, budget), due) in by_budget {
        let sharing = pending.iter().filter(|entry| {
            entry.key.namespace == instance
                && entry.generated.iter().any(|made| budget_of(&made.overridden_by) == budget)
        });
        let sharing: Vec<_> = sharing.map(|entry| entry.key.name.to_string()).collect();
        let names: Vec<_> = due.iter().map(|stored| stored.secret.name.clone()).collect();
        let settings = policy.registration_under(budget);
        match context.ledger.admit(&instance, &names, &sharing, &settings, &context.shared).await {
            Ok(true) => going.extend(due),
            Ok(false) => {
                stream::iter(sharing)
                    .for_each_concurrent(CONCURRENCY, |name| {
                        hold(context, Key::new(&instance, &name))
                    })
                    .await;
            }
            Err(error) => {
                let error = api_error::describe(&error);
                tracing::warn!(error, "cannot read the removal budget");
            }
        }
    }
    going
}

async fn hold(context: &Context, key: Key) {
    let hold = async {
        let Some(stored) = target::read(context, &key).await? else { return Ok(()) };
        let record = stored.record();
        // A Secret that could not be examined is counted, but may not be going at all.
        if record.gone_since.is_some() && decide::counts_against_budget(&stored.secret, &record) {
            notice::note(context, &stored, &Record { held: Some(Hold::Budget), ..record }).await?;
        }
        kube::Result::Ok(())
    };
    if let Err(error) = hold.await {
        tracing::warn!(secret = %key, error = api_error::describe(&error), "cannot note a hold");
    }
}
