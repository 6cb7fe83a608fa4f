//! The forecast against the real ApplicationSet controller: what is foretold is what happens.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use lab::{Api, ArgoCd, ControlPlane, Crd, kind, until};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{RawSecret, field, keys};
use crate::forecast::{
    Application, ApplicationSet, ArgoApps, ControllerSettings, Effect, Impact, Resources,
    Uncertainty,
};

const NAMESPACE: &str = "argocd";
const SENTINEL: &str = "sentinel";
const REFRESH: &str = "argocd.argoproj.io/application-set-refresh";

/// Described at the top of `forecast.yaml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    #[serde(skip)]
    id: String,
    change: Option<Value>,
    generators: Vec<Value>,
    name: Option<String>,
    destination: Option<Value>,
    path: Option<String>,
    spec: Option<Value>,
    twin: Option<String>,
    says: String,
    overruled: Option<String>,
    older: Option<Older>,
}

/// What earlier versions of Argo CD do instead. docs/impact.md lists each difference.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Older {
    before: (u16, u16),
    /// With either, no Application is affected.
    selector: OlderSelector,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
enum OlderSelector {
    MatchesNothing,
    MatchesEverything,
}

#[test]
fn argo_cd_does_what_was_forecast() {
    compare(&[], &[], Some);
}

#[test]
fn a_policy_in_the_controllers_variable_overrules_a_set() {
    let variable = ("ARGOCD_APPLICATIONSET_CONTROLLER_POLICY", "sync");
    compare(&[], &[variable], |case| Some(Case { says: case.overruled.clone()?, ..case }));
}

#[test]
fn a_policy_in_the_controllers_flag_does_not() {
    compare(&["--policy=sync"], &[], |case| case.overruled.is_some().then_some(case));
}

/// Runs the cases that `choose` gives against a controller with these flags and variables.
fn compare(flags: &[&str], variables: &[(&str, &str)], choose: fn(Case) -> Option<Case>) {
    let plane = ControlPlane::start_with(Crd::ARGO_CD, &[]);
    let argocd = ArgoCd::start_with(&plane, NAMESPACE, flags, variables);
    for folder in ["prod/dns", "prod/logs", "dev/dns"] {
        argocd.commit(&format!("{folder}/empty.yaml"), "");
    }
    let hub = Hub { api: plane.admin(), server: plane.url(), repository: argocd.repo_url() };
    let cases: Vec<_> = hub.cases().into_iter().filter_map(choose).collect();
    assert!(!cases.is_empty());
    cases.iter().for_each(|case| hub.add_clusters(case));
    hub.add_cluster(SENTINEL, SENTINEL, json!({}));
    for case in &cases {
        hub.api.create(&hub.application_set(case)).ok();
    }
    hub.settle(&cases, "ready");

    let before = hub.snapshot();
    let mut argo_apps = before.argo_apps();
    let env: Value =
        variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    let deployment = json!({"template": {"spec": {"containers": [{"args": flags, "env": env}]}}});
    argo_apps.controller.version = ArgoCd::version();
    argo_apps.controller.from_deployment = Some(ControllerSettings::from_deployment(&deployment));
    argo_apps.controller.from_config_map = Some(ControllerSettings::default());
    let forecasts: Vec<_> =
        cases.iter().map(|case| hub.change(case, &before, &argo_apps)).collect();
    // Argo CD deletes after it creates. The second round proves that the first ran to its end.
    hub.settle(&cases, "changed");
    hub.settle(&cases, "done");
    let after = hub.snapshot();

    let mut wrong = Vec::new();
    for (case, forecast) in cases.iter().zip(forecasts) {
        let id = &case.id;
        let older = case.older.as_ref().filter(|older| ArgoCd::version() < older.before);
        let selector = older.map(|older| older.selector);
        let is_empty = selector == Some(OlderSelector::MatchesNothing);
        let generated = before.generated(id).count();
        if (generated == 0) != is_empty {
            wrong.push(format!("{id} generated {generated} Applications"));
        }
        let says = if selector.is_some() { "no Application is affected" } else { &case.says };
        if forecast.to_string() != says {
            wrong.push(format!("{id} says: {forecast}"));
        }
        let foretold: BTreeMap<_, _> =
            forecast.affected.iter().map(|one| (&*one.application, one.effect)).collect();
        let observed = effects(id, &before, &after);
        // Where it cannot tell, there must be something that it would have been wrong to rule out.
        let undecided = forecast.unknown.get(id) == Some(&Uncertainty::Undecided);
        let held = if undecided { !observed.is_empty() } else { foretold == observed };
        if !held {
            wrong.push(format!("{id} foretold {foretold:?} but saw {observed:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// What became of a set's Applications, leaving out those that nothing happened to.
fn effects<'a>(set: &'a str, before: &'a Snapshot, after: &Snapshot) -> BTreeMap<&'a str, Effect> {
    let replaced = after.generated(set).any(|(name, _)| !before.applications.contains_key(name));
    let deleted = if replaced { Effect::Recreated } else { Effect::Deleted };
    let effects = before.generated(set).filter_map(|(name, old)| {
        let effect = match after.applications.get(name) {
            None => deleted(Resources::Left),
            // Its finalizer waits for the controller that deletes workloads.
            Some(new) if new["metadata"]["deletionTimestamp"].is_string() => {
                deleted(Resources::Deleted)
            }
            Some(new) => {
                assert_eq!(new["metadata"]["uid"], old["metadata"]["uid"], "{name} came back");
                match after.server_of(new) {
                    None => Effect::Orphaned,
                    server if server != before.server_of(old) => Effect::Retargeted,
                    _ if new["spec"]["source"] != old["spec"]["source"] => Effect::LosesValue,
                    _ => return None,
                }
            }
        };
        Some((name.as_str(), effect))
    });
    effects.collect()
}

struct Hub<'a> {
    api: &'a Api,
    /// Every cluster is a path on the hub's own API server.
    server: String,
    repository: String,
}

impl Hub<'_> {
    fn cases(&self) -> Vec<Case> {
        let written: Vec<Value> = from_json(lab::yaml(include_str!("forecast.yaml")));
        let cases = written.into_iter().enumerate().map(|(index, mut case)| {
            let id = format!("case{:02}", index + 1);
            narrow_selectors(&mut case, &id);
            let text = case.to_string().replace("ID", &id);
            let text = text.replace("SERVER", &self.server).replace("REPO", &self.repository);
            Case { id, ..serde_json::from_str(&text).unwrap() }
        });
        cases.collect()
    }

    fn add_clusters(&self, Case { id, twin, .. }: &Case) {
        let labels = json!({"case": id, "env": "prod", "tier": "gold"});
        // Its Applications fit any pattern that starts with the name of the first.
        let bystander = format!("{id}-eu");
        self.add_cluster(id, id, labels.clone());
        self.add_cluster(&bystander, &bystander, labels.clone());
        twin.iter().for_each(|twin| self.add_cluster(twin, id, labels.clone()));
    }

    fn add_cluster(&self, name: &str, path: &str, mut labels: Value) {
        labels[keys::TYPE] = keys::TYPE_CLUSTER.into();
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": NAMESPACE, "name": name, "labels": labels},
            "stringData": {
                "name": name,
                "server": format!("{}/{path}", self.server),
                "config": r#"{"bearerToken": "unused"}"#,
            },
        });
        self.api.create(&secret).ok();
    }

    fn application_set(&self, case: &Case) -> Value {
        let mut spec = case.spec.clone().unwrap_or(json!({}));
        let dot = if spec["goTemplate"] == true { "." } else { "" };
        let tag = |parameter: &str| ["{{", dot, parameter, "}}"].concat();
        let mut destination = case.destination.clone().unwrap_or(json!({"server": tag("server")}));
        destination["namespace"] = "default".into();
        let key = if destination["server"].is_string() { "server" } else { "name" };
        let sentinel = json!({"clusters": {
            "selector": {"matchExpressions": [{"key": SENTINEL, "operator": "Exists"}]},
            "template": {
                "metadata": {"name": format!("{SENTINEL}-{}-{}", case.id, tag("name"))},
                "spec": {"project": "default", "destination": {key: tag(key)}},
            },
        }});
        spec["generators"] = case.generators.iter().cloned().chain([sentinel]).collect();
        spec["template"] = json!({
            "metadata": {
                "name": case.name.clone().unwrap_or(format!("{}-{}", case.id, tag("name"))),
                // So that nothing is deployed, and a finalizer stays to be seen.
                "annotations": {keys::SKIP_RECONCILE: "true"},
            },
            "spec": {
                "project": "default",
                "source": {"repoURL": self.repository, "path": case.path.as_deref().unwrap_or("app")},
                "destination": destination,
            },
        });
        json!({
            "apiVersion": kind::APPLICATION_SET.api_version,
            "kind": "ApplicationSet",
            "metadata": {"namespace": NAMESPACE, "name": case.id},
            "spec": spec,
        })
    }

    /// Adds a cluster that every set selects. Watches deliver in order, so a set that has an
    /// Application for it was reconciled with every earlier write to a Secret in view.
    fn settle(&self, cases: &[Case], round: &str) {
        self.add_cluster(round, round, json!({SENTINEL: round}));
        for Case { id, .. } in cases {
            let name = format!("{SENTINEL}-{id}-{round}");
            until(&format!("{name} is generated"), || {
                // Argo CD validates destinations against a second cache. If that lagged, it
                // would not try again for minutes.
                if self.reports(id, "ApplicationValidationError") {
                    let refresh = json!({"metadata": {"annotations": {REFRESH: "true"}}});
                    self.api.patch(kind::APPLICATION_SET, NAMESPACE, id, &refresh).ok();
                }
                // A set that cannot render gives up before it creates or deletes anything.
                self.reports(id, "RenderTemplateParamsError")
                    || self.api.get(kind::APPLICATION, NAMESPACE, &name).is_some()
            });
        }
    }

    fn reports(&self, set: &str, reason: &str) -> bool {
        let set = self.api.get(kind::APPLICATION_SET, NAMESPACE, set).unwrap();
        let mut conditions = set["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["reason"] == reason)
    }

    /// Makes the case's change, and forecasts it from how things stood before.
    fn change(&self, case: &Case, before: &Snapshot, argo_apps: &ArgoApps) -> Impact {
        let after = match &case.change {
            Some(patch) => Some(raw(self.api.patch(kind::SECRET, NAMESPACE, &case.id, patch).ok())),
            None => {
                self.api.delete(kind::SECRET, NAMESPACE, &case.id).ok();
                None
            }
        };
        let duplicates: Vec<_> =
            case.twin.iter().map(|name| before.clusters[name].clone()).collect();
        argo_apps.forecast(&before.clusters[&case.id], after.as_ref(), &duplicates)
    }

    fn snapshot(&self) -> Snapshot {
        let by_name = |kind| -> BTreeMap<String, Value> {
            let objects = self.api.list(kind, NAMESPACE).into_iter();
            objects.map(|object| (from_json(object["metadata"]["name"].clone()), object)).collect()
        };
        let secrets = by_name(kind::SECRET).into_iter().map(|(name, secret)| (name, raw(secret)));
        Snapshot {
            clusters: secrets.filter(|(_, secret)| secret.is_cluster()).collect(),
            applications: by_name(kind::APPLICATION),
            sets: by_name(kind::APPLICATION_SET),
        }
    }
}

struct Snapshot {
    clusters: BTreeMap<String, RawSecret>,
    applications: BTreeMap<String, Value>,
    sets: BTreeMap<String, Value>,
}

impl Snapshot {
    fn argo_apps(&self) -> ArgoApps {
        let mut argo_apps = ArgoApps::default();
        for (name, application) in &self.applications {
            argo_apps.put_application(name, Application::from_json(application));
        }
        for (name, set) in &self.sets {
            argo_apps.put_set(name, ApplicationSet::from_json(set));
        }
        argo_apps
    }

    fn generated<'a>(&'a self, set: &'a str) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.applications.iter().filter(move |(name, application)| {
            application["metadata"]["ownerReferences"][0]["name"] == set
                && !name.starts_with(SENTINEL)
        })
    }

    fn server_of(&self, application: &Value) -> Option<String> {
        let destination = &application["spec"]["destination"];
        let cluster = self.clusters.values().find(|cluster| {
            destination["server"] == cluster.server()
                || destination["name"] == *cluster.text(field::NAME)
        });
        cluster.map(RawSecret::server)
    }
}

fn narrow_selectors(value: &mut Value, id: &str) {
    if let Some(selector) = value.pointer_mut("/clusters/selector") {
        selector["matchLabels"]["case"] = id.into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| narrow_selectors(item, id)),
        Value::Object(map) => map.values_mut().for_each(|item| narrow_selectors(item, id)),
        _ => {}
    }
}

fn raw(secret: Value) -> RawSecret {
    from_json::<Secret>(secret).into()
}

fn from_json<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}
