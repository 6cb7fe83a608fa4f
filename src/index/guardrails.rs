//! The Guardrails on the hub: watched by every replica, compiled once, and added to the Policy.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use tokio::sync::watch;

use super::StaleGauge;
use crate::api::guardrail::{GROUP, KIND, Reason, Status, VERSION};
use crate::config::read::Invalid;
use crate::k8s::kinds::{self, Served};
use crate::k8s::mirror::Change;
use crate::k8s::reload::{self, Current};
use crate::policy::{Guardrail, MAX_GUARDRAILS, Policy};
use crate::telemetry::metrics::{Metrics, Snapshot};

pub fn api(client: &Client) -> Api<DynamicObject> {
    let kind = GroupVersionKind::gvk(GROUP, VERSION, KIND);
    Api::all_with(client.clone(), &ApiResource::from_gvk(&kind))
}

#[derive(Clone)]
pub struct Observed {
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub status: Status,
    created: Option<Timestamp>,
    compiled: Result<Arc<Guardrail>, String>,
}

/// Why a Guardrail is not in force.
#[derive(Debug, PartialEq)]
pub struct NotReady {
    pub reason: Reason,
    pub message: String,
}

pub type State<'a> = Result<&'a Arc<Guardrail>, NotReady>;

#[derive(Clone, Default)]
pub struct Guardrails {
    /// They have all been read, or their CRD is not installed. Once true it stays so.
    pub is_loaded: bool,
    objects: BTreeMap<String, Observed>,
}

impl Guardrails {
    /// Each by name. Past the limit, the oldest stay in force, so a newcomer displaces none.
    pub fn all(&self) -> Vec<(&str, &Observed, State<'_>)> {
        let valid = self.objects.iter().filter(|(_, it)| it.compiled.is_ok());
        let mut by_age: Vec<_> = valid.map(|(name, it)| (it.created, name)).collect();
        by_age.sort();
        let first_left_out = by_age.get(MAX_GUARDRAILS);
        let all = self.objects.iter().map(|(name, observed)| {
            let state = match &observed.compiled {
                Err(message) => {
                    Err(NotReady { reason: Reason::SpecInvalid, message: message.clone() })
                }
                Ok(_) if first_left_out.is_some_and(|first| (observed.created, name) >= *first) => {
                    Err(NotReady { reason: Reason::LimitExceeded, message: over_the_limit() })
                }
                Ok(guardrail) => Ok(guardrail),
            };
            (&**name, observed, state)
        });
        all.collect()
    }

    pub fn in_force(&self) -> Vec<Arc<Guardrail>> {
        self.all().into_iter().filter_map(|(_, _, state)| state.ok().cloned()).collect()
    }

    /// Whether one of this name can be in force without displacing another.
    pub fn has_room_for(&self, name: &str) -> bool {
        self.in_force().iter().filter(|other| other.name != name).count() < MAX_GUARDRAILS
    }

    pub fn apply(&mut self, change: Change<DynamicObject>) {
        match change {
            Change::Put(object) => {
                let name = object.name_any();
                let version = (object.uid(), object.metadata.generation);
                let known = self.objects.remove(&name);
                let known = known.filter(|it| (it.uid.clone(), it.generation) == version);
                let compile = || {
                    let compiled = Guardrail::from_json(&name, &object.data["spec"].to_string());
                    compiled.map(Arc::new).map_err(|error| describe(&error))
                };
                let observed = Observed {
                    compiled: known.map_or_else(compile, |known| known.compiled),
                    status: Status::deserialize(&object.data["status"]).unwrap_or_default(),
                    created: object.creation_timestamp().map(|time| time.0),
                    uid: version.0,
                    generation: version.1,
                };
                self.objects.insert(name, observed);
            }
            Change::Undecodable(object) => {
                let name = object.key.name.to_string();
                let observed = Observed {
                    compiled: Err(object.to_string()),
                    // The object's status cannot be read, so the last one known stands in for it.
                    status: self.objects.remove(&name).map(|it| it.status).unwrap_or_default(),
                    created: None,
                    uid: object.uid,
                    generation: object.generation,
                };
                self.objects.insert(name, observed);
            }
            Change::Gone(key, _) => drop(self.objects.remove(&*key.name)),
            Change::Current => self.is_loaded = true,
            Change::Behind | Change::Unavailable => {}
        }
    }
}

pub fn over_the_limit() -> String {
    format!("a hub has at most {MAX_GUARDRAILS} Guardrails; delete one, or merge some")
}

/// An object has no lines, so its field is named.
pub fn describe(error: &Invalid) -> String {
    format!("{}: {}", field_of(error), error.problem)
}

pub fn field_of(error: &Invalid) -> &str {
    if error.path.starts_with("spec") { &error.path } else { "spec" }
}

pub struct Handles {
    pub client: Client,
    /// The policy as its files have it.
    pub files: Current<Policy>,
    /// That policy, with the hub's Guardrails.
    pub policy: watch::Sender<Arc<Policy>>,
    pub guardrails: watch::Sender<Guardrails>,
    pub metrics: Arc<Metrics>,
}

/// Runs for ever.
pub async fn run(Handles { client, mut files, policy, guardrails, metrics }: Handles) {
    let latest_files = files.clone();
    let publish = |all: &Guardrails| {
        let next = Policy::clone(&latest_files.borrow()).with_guardrails(all.in_force());
        // A write of a status is no change, and must not have everything reconciled again.
        policy.send_if_modified(|current| {
            let is_changed = !current.is_same_as(&next);
            if is_changed {
                *current = next.into();
            }
            is_changed
        });
    };
    let mut ready = Snapshot::new(&metrics.guardrail_ready);
    let stale = StaleGauge::new(&metrics, KIND, "");
    let apply = |served: Option<&Served>, change| {
        // Without the CRD there are none, so all have been read. A refusal does not say that.
        let change = match stale.note(served, change) {
            Change::Unavailable if served.is_none() => Change::Current,
            other => other,
        };
        guardrails.send_modify(|all| {
            all.apply(change);
            if all.is_loaded {
                publish(all);
                let states = all.all().into_iter();
                let states =
                    states.map(|(name, _, it)| ([("guardrail", name.into())], it.is_ok().into()));
                ready.show(states.collect());
            }
        });
    };
    let reloads = async {
        loop {
            reload::changed(&mut files).await;
            publish(&guardrails.borrow());
            // The end-to-end tests wait for this line.
            tracing::debug!("the new policy is in force");
        }
    };
    tokio::join!(
        kinds::watch_when_served(
            &client,
            None,
            (GROUP, KIND, &[VERSION]),
            Default::default(),
            apply
        ),
        reloads
    );
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::Key;

    fn put(all: &mut Guardrails, name: &str, second: usize, spec: Value) {
        let created = Timestamp::from_second(second as i64).unwrap();
        let metadata =
            json!({"name": name, "uid": name, "generation": 1, "creationTimestamp": created});
        let object = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        all.apply(Change::Put(object));
    }

    fn not_ready(all: &Guardrails) -> Vec<(&str, Reason)> {
        all.all().into_iter().filter_map(|(name, _, it)| Some((name, it.err()?.reason))).collect()
    }

    #[test]
    fn neither_a_broken_guardrail_nor_one_too_many_displaces_another() {
        let mut all = Guardrails::default();
        put(&mut all, "broken", 0, json!({"mode": "enforced"}));
        (1..=MAX_GUARDRAILS).for_each(|n| put(&mut all, &format!("g{n}"), n, json!({})));
        assert!(all.has_room_for("g1") && !all.has_room_for("another"));
        put(&mut all, "another", 1000, json!({}));
        let broken = ("broken", Reason::SpecInvalid);
        assert_eq!(not_ready(&all), [("another", Reason::LimitExceeded), broken]);
        all.apply(Change::Gone(Key::new("", "g7"), None));
        assert_eq!((not_ready(&all), all.in_force().len()), (vec![broken], MAX_GUARDRAILS));
    }
}
