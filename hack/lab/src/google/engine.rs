//! The stand-in's clusters and operations. Enums are numbers, as the client asks for.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::{Authority, Reply};

const OPERATION_TAKES: Duration = Duration::from_millis(700);
const DEFAULT_VERSION: &str = "1.33.5-gke.100";

const PROVISIONING: u8 = 1;
const RUNNING: u8 = 2;
const RECONCILING: u8 = 3;
const STOPPING: u8 = 4;
const ERROR: u8 = 5;
const OPERATION_RUNNING: u8 = 2;
const OPERATION_DONE: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    Get,
    List,
    GetOperation,
    Create,
    Delete,
    Update,
    SetLabels,
    SetSize,
    SetAutoscaling,
}

impl Method {
    pub fn of(verb: &str, path: &str) -> Self {
        match (verb, path.rsplit([':', '/']).next().unwrap_or_default()) {
            ("GET", "clusters") => Self::List,
            ("GET", _) if path.contains("/operations/") => Self::GetOperation,
            ("GET", _) => Self::Get,
            ("POST", "clusters") => Self::Create,
            ("DELETE", _) => Self::Delete,
            ("PUT", _) => Self::Update,
            ("POST", "setResourceLabels") => Self::SetLabels,
            ("POST", "setSize") => Self::SetSize,
            ("POST", "setAutoscaling") => Self::SetAutoscaling,
            _ => panic!("the stand-in does not know {verb} {path}"),
        }
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::GetOperation)
    }
}

struct Operation {
    name: String,
    cluster: String,
    started: Instant,
    /// The cluster as it will be, or null for none. It is taken when the operation ends.
    result: Option<Value>,
    error: Option<&'static str>,
}

#[derive(Default)]
pub struct Engine {
    /// By name, which tests keep unique across locations.
    pub clusters: BTreeMap<String, Value>,
    pub created: usize,
    pub is_held: bool,
    operations: Vec<Operation>,
}

impl Engine {
    /// `path` is below the project's `locations/`. With `fails`, the operation ends with that error.
    pub fn call(
        &mut self,
        method: Method,
        path: &str,
        body: &Value,
        fails: Option<&'static str>,
    ) -> Reply {
        let parts: Vec<_> = path.split(['/', ':']).collect();
        let (location, name) = (parts[0], parts.get(2).copied().unwrap_or_default());
        let mut here = self.clusters.values().filter(|it| it["location"] == location);
        let missing = || error(404, "NOT_FOUND", &format!("Not found: locations/{path}."));
        match method {
            Method::List => ok(json!({"clusters": Vec::from_iter(here)})),
            Method::GetOperation => self
                .operations
                .iter()
                .find(|it| it.name == name)
                .map_or_else(missing, Operation::reply),
            Method::Create => self.create(location, &body["cluster"], fails),
            _ => match here.find(|it| it["name"] == name).cloned() {
                None => missing(),
                Some(cluster) if method == Method::Get => ok(cluster),
                Some(cluster) => self.alter(method, cluster, parts.get(4).copied(), body, fails),
            },
        }
    }

    fn create(&mut self, location: &str, wanted: &Value, fails: Option<&'static str>) -> Reply {
        let name = wanted["name"].as_str().unwrap_or_default();
        if name.len() > 40 || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
            return error(
                400,
                "",
                "Cluster.name must start with a letter, and have 40 characters at most.",
            );
        }
        if self.clusters.contains_key(name) {
            return error(
                409,
                "",
                &format!("Already exists: locations/{location}/clusters/{name}."),
            );
        }
        self.created += 1;
        let mut result = self.add(location, wanted);
        if fails.is_some() {
            result["status"] = json!(ERROR);
        }
        self.edit(
            name,
            &json!({"endpoint": null, "masterAuth": null, "controlPlaneEndpointsConfig": null}),
        );
        self.start(name, PROVISIONING, result, fails)
    }

    pub fn add(&mut self, location: &str, wanted: &Value) -> Value {
        static CA: LazyLock<String> = LazyLock::new(|| STANDARD.encode(Authority::new().pem()));
        let number = self.clusters.len() + self.operations.len() + 1;
        let version =
            wanted["initialClusterVersion"].as_str().map_or(DEFAULT_VERSION.into(), resolve);
        // Nothing may dial these, but the addresses are on loopback all the same.
        let (public, private) = (format!("127.0.1.{number}"), format!("127.0.2.{number}"));
        let mut cluster = json!({
            "location": location,
            "status": RUNNING,
            "endpoint": public,
            "currentMasterVersion": version,
            "labelFingerprint": "0",
            "masterAuth": {"clusterCaCertificate": *CA, "password": "cluster-password", "clientCertificateConfig": {}},
            "controlPlaneEndpointsConfig": {
                "dnsEndpointConfig": {"endpoint": format!("gke-{number}-123.{location}.gke.goog"), "allowExternalTraffic": false},
                "ipEndpointsConfig": {"enabled": true, "enablePublicEndpoint": true, "publicEndpoint": public, "privateEndpoint": private},
            },
        });
        json_patch::merge(&mut cluster, wanted);
        pools(&mut cluster).for_each(|pool| pool["version"] = json!(version));
        self.clusters.insert(wanted["name"].as_str().expect("a name").into(), cluster.clone());
        cluster
    }

    fn alter(
        &mut self,
        method: Method,
        before: Value,
        pool: Option<&str>,
        body: &Value,
        fails: Option<&'static str>,
    ) -> Reply {
        let name = before["name"].as_str().expect("a name");
        if let Some(other) =
            self.operations.iter().find(|it| it.cluster == name && it.result.is_some())
        {
            let message = format!("Cluster is running incompatible operation {}.", other.name);
            return error(400, "FAILED_PRECONDITION", &message);
        }
        let (mut after, update) = (before.clone(), &body["update"]);
        let pool = pool.or(update["desiredNodePoolId"].as_str());
        let mut set_on_pool = |field: &str, value: &Value| {
            let mut named = pools(&mut after).filter(|it| it["name"].as_str() == pool);
            named.next().expect("the pool exists")[field] = value.clone();
        };
        match (method, update["desiredMasterVersion"].as_str()) {
            (Method::SetSize, _) => {
                set_on_pool("labSize", &json!(body["nodeCount"].as_i64().unwrap_or(0)))
            }
            (Method::SetAutoscaling, _) => set_on_pool("autoscaling", &body["autoscaling"]),
            (Method::Update, None) => set_on_pool("version", &update["desiredNodeVersion"]),
            (Method::Update, Some(version)) => {
                after["currentMasterVersion"] = json!(resolve(version))
            }
            (Method::SetLabels, _) if body["labelFingerprint"] != before["labelFingerprint"] => {
                return error(
                    400,
                    "FAILED_PRECONDITION",
                    "Labels could not be set due to fingerprint mismatch.",
                );
            }
            (Method::SetLabels, _) => {
                after["resourceLabels"] = body["resourceLabels"].clone();
                after["labelFingerprint"] = json!(self.operations.len().to_string());
            }
            _ => after = Value::Null,
        }
        let state = if method == Method::Delete { STOPPING } else { RECONCILING };
        self.start(name, state, if fails.is_some() { before.clone() } else { after }, fails)
    }

    pub fn repair(&mut self, name: &str) {
        let _ = self.start(name, RECONCILING, self.clusters[name].clone(), None);
    }

    fn start(
        &mut self,
        cluster: &str,
        state: u8,
        result: Value,
        error: Option<&'static str>,
    ) -> Reply {
        self.edit(cluster, &json!({"status": state}));
        let name = format!("operation-1767225600000-{:08x}", self.operations.len());
        let (cluster, started) = (cluster.into(), Instant::now());
        let operation = Operation { name, cluster, started, result: Some(result), error };
        let reply = operation.reply();
        self.operations.push(operation);
        reply
    }

    pub fn finish_operations(&mut self) {
        let is_due = |it: &&mut Operation| !self.is_held && it.started.elapsed() > OPERATION_TAKES;
        for operation in self.operations.iter_mut().filter(is_due) {
            match operation.result.take() {
                Some(Value::Null) => self.clusters.remove(&operation.cluster),
                Some(cluster) => self.clusters.insert(operation.cluster.clone(), cluster),
                None => None,
            };
        }
    }

    pub fn edit(&mut self, name: &str, patch: &Value) {
        json_patch::merge(self.clusters.get_mut(name).expect("the cluster exists"), patch);
        self.clusters.retain(|_, cluster| !cluster.is_null());
    }
}

impl Operation {
    /// The name is bare, and a failure is an operation that is done.
    fn reply(&self) -> Reply {
        let mut body = json!({"name": self.name, "status": OPERATION_RUNNING, "startTime": "2026-01-01T00:00:00Z"});
        if self.result.is_none() {
            body["status"] = json!(OPERATION_DONE);
            body["error"] =
                json!(self.error.map(|message| json!({"code": 13, "message": message})));
        }
        ok(body)
    }
}

fn pools(cluster: &mut Value) -> impl Iterator<Item = &mut Value> {
    cluster.get_mut("nodePools").and_then(Value::as_array_mut).into_iter().flatten()
}

/// `1.34` stands for its newest patch.
fn resolve(version: &str) -> String {
    if version.contains("-gke.") { version.into() } else { format!("{version}.5-gke.100") }
}

pub fn ok(body: Value) -> Reply {
    Reply { code: 200, body, warnings: Vec::new() }
}

/// Some of Google's errors have no `status`; give an empty one for those.
pub fn error(code: u16, status: &str, message: &str) -> Reply {
    let mut error = json!({"code": code, "message": message, "errors": [{"domain": "global", "message": message}]});
    if !status.is_empty() {
        error["status"] = json!(status);
    }
    Reply { code, ..ok(json!({"error": error})) }
}
