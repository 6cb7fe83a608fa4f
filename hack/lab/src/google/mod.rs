//! A stand-in for Google's Kubernetes Engine API and its metadata server, since there is no emulator.
//!
//! Its replies have the shape of recorded ones. It checks credentials, takes time over each
//! operation, and fails in the ways that a test asks for.

mod account;
mod engine;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};

use self::account::Account;
use self::engine::{Engine, Method, error};
use crate::endpoint::Endpoint;
use crate::listener::Listener;
use crate::port::loopback;
use crate::tools::isolated;
use crate::{Call, Hub, NAME, Process, Reply, Scratch, free_port, http1};

pub use self::engine::Method as GoogleMethod;

/// How a method misbehaves.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Google's own error: the HTTP status, the `status` if it has one, and the message.
    Error(u16, &'static str, &'static str),
    /// A 404 page from something in between.
    ProxyNotFound,
    /// The request takes effect, and the connection closes without a reply.
    LoseReply,
    /// Someone else has just created a cluster of the same name, so this request gets a 409.
    NameTaken,
    /// The operation starts, and ends with this error.
    FailOperation(&'static str),
}

/// Called before each request takes effect, with `false`, and after, with `true`. If it returns
/// true, the connection is closed there.
type Interrupt = Arc<dyn Fn(Method, bool) -> bool + Send + Sync>;

#[derive(Default)]
struct State {
    engine: Engine,
    faults: HashMap<Method, Fault>,
    requests: Vec<(Method, Value)>,
    interrupt: Option<Interrupt>,
}

pub struct Google {
    listener: Listener,
    account: Arc<Account>,
    state: Arc<Mutex<State>>,
}

impl Google {
    /// The one project that its credentials may use.
    pub const PROJECT: &str = "lab-project";

    pub fn start() -> Self {
        let (account, state) = (Arc::new(Account::new()), Arc::<Mutex<State>>::default());
        let shared = (account.clone(), state.clone());
        let listener = Listener::start(move |socket| {
            let (account, state) = shared.clone();
            thread::spawn(move || http1::serve(socket, &|call| answer(&call, &account, &state)));
        });
        Self { listener, account, state }
    }

    /// A service account key that it accepts.
    pub fn key_file(&self) -> Value {
        self.account.key_file()
    }

    /// Until [`Self::heal`].
    pub fn fail(&self, method: Method, fault: Fault) {
        self.state().faults.insert(method, fault);
    }

    pub fn heal(&self) {
        self.state().faults.clear();
    }

    pub fn interrupt(&self, when: impl Fn(Method, bool) -> bool + Send + Sync + 'static) {
        self.state().interrupt = Some(Arc::new(when));
    }

    /// While this is set, no operation ends.
    pub fn hold_operations(&self, is_held: bool) {
        self.state().engine.is_held = is_held;
    }

    /// Starts an operation of Google's own on a cluster, as an automatic repair is.
    pub fn repair(&self, name: &str) {
        self.state().engine.repair(name);
    }

    pub fn clusters(&self) -> Vec<Value> {
        self.state().engine.clusters.values().cloned().collect()
    }

    /// Changes a cluster behind the controller's back, by a merge patch. Null deletes it.
    pub fn edit(&self, name: &str, patch: &Value) {
        self.state().engine.edit(name, patch);
    }

    /// A running cluster that someone else made.
    pub fn add_cluster(&self, location: &str, cluster: &Value) {
        self.state().engine.add(location, cluster);
    }

    /// How many clusters requests have ever made.
    pub fn created(&self) -> usize {
        self.state().engine.created
    }

    /// Each request with valid credentials so far, and its body.
    pub fn requests(&self) -> Vec<(Method, Value)> {
        self.state().requests.clone()
    }

    pub fn count(&self, method: Method) -> usize {
        self.state().requests.iter().filter(|(other, _)| *other == method).count()
    }

    /// Runs `serve --only gke` with its ServiceAccount's rights, and with this as its only Google.
    #[track_caller]
    pub fn controller(&self, hub: &Hub, binary: &Path, extra_args: &[&str]) -> GkeController {
        let (scratch, port, address) =
            (Scratch::new(), free_port(), loopback(self.listener.port()));
        let kubeconfig = hub.as_service_account(NAME, "clusterwarden-gke").kubeconfig_text();
        let mut command = isolated(binary);
        command
            .env("KUBECONFIG", scratch.write("kubeconfig", kubeconfig))
            .env("RUST_LOG", "trace")
            .env("GCE_METADATA_HOST", &address)
            .args(["serve", "--only=gke", &format!("--gke-endpoint=http://{address}")])
            .args(["--metrics-listen", &loopback(port)])
            .args(extra_args);
        let process = Process::spawn("clusterwarden-gke", &mut command);
        GkeController { process, health: Endpoint::plain(port), _scratch: scratch }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

/// Dropping it kills it.
pub struct GkeController {
    pub process: Process,
    health: Endpoint,
    _scratch: Scratch,
}

impl GkeController {
    #[track_caller]
    pub fn metrics(&self) -> String {
        self.health.json("GET", "/metrics", None).ok().as_str().unwrap_or_default().to_owned()
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    let mut state = state.lock().expect("no holder panics");
    state.engine.finish_operations();
    state
}

fn answer(call: &Call, account: &Account, state: &Mutex<State>) -> Option<Reply> {
    let path = call.path.split('?').next().unwrap_or_default();
    if let Some(path) = path.strip_prefix("/computeMetadata/v1/") {
        return Some(account.metadata(path));
    }
    if !account.accepts(&call.token) {
        return Some(error(
            401,
            "UNAUTHENTICATED",
            "Request had invalid authentication credentials.",
        ));
    }
    let Some(path) = path.strip_prefix(&format!("/v1/projects/{}/locations/", Google::PROJECT))
    else {
        return Some(error(403, "PERMISSION_DENIED", "Permission denied on resource project."));
    };
    let method = Method::of(&call.method, path);
    let body = call.body.clone().unwrap_or_default();
    let interrupt = lock(state).interrupt.clone();
    let is_interrupted = |is_after| interrupt.as_ref().is_some_and(|when| when(method, is_after));
    if is_interrupted(false) {
        return None;
    }
    let reply = {
        let mut state = lock(state);
        state.requests.push((method, body.clone()));
        match state.faults.get(&method).cloned() {
            Some(Fault::Error(code, status, message)) => {
                Some(error(code, status, &message.replace("{token}", &call.token)))
            }
            Some(Fault::ProxyNotFound) => {
                let page = format!("<html>404 NOT_FOUND for Bearer {}</html>", call.token);
                Some(Reply { code: 404, body: json!(page), warnings: Vec::new() })
            }
            Some(Fault::FailOperation(why)) => {
                Some(state.engine.call(method, path, &body, Some(why)))
            }
            Some(Fault::NameTaken) => {
                let location = path.split('/').next().unwrap_or_default();
                state.engine.add(location, &json!({"name": body["cluster"]["name"]}));
                Some(state.engine.call(method, path, &body, None))
            }
            Some(Fault::LoseReply) => {
                let _lost = state.engine.call(method, path, &body, None);
                None
            }
            None => Some(state.engine.call(method, path, &body, None)),
        }
    };
    reply.filter(|_| !is_interrupted(true))
}
