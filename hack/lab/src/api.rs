//! An API server as one identity sees it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::identity::{Credential, Identity};
use crate::kind::collection_of;
use crate::object::text;
use crate::{KeyPair, Kind, Output, Reply, Scratch, run, tool};

const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// Reads panic when they fail. Writes return a [`Reply`], since a refusal is often the point.
#[derive(Clone)]
pub struct Api {
    identity: Arc<Identity>,
    endpoint: Endpoint,
    kubeconfig: Arc<OnceLock<(Scratch, PathBuf)>>,
}

impl Api {
    pub(crate) fn new(identity: Identity) -> Self {
        Self { endpoint: identity.connect(), identity: identity.into(), kubeconfig: Arc::default() }
    }

    /// An API server that something else has started.
    pub fn connect(url: &str, ca_pem: String, client: KeyPair) -> Self {
        Self::new(Identity { url: url.into(), ca_pem, credential: Credential::Certificate(client) })
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Value> {
        let reply = self.request("GET", &kind.path(namespace, name), None);
        if reply.code == 404 { None } else { Some(reply.ok()) }
    }

    /// An empty namespace means all of them.
    #[track_caller]
    pub fn list(&self, kind: Kind, namespace: &str) -> Vec<Value> {
        let mut list = self.request("GET", &kind.collection(namespace), None).ok();
        let mut items: Vec<Value> =
            serde_json::from_value(list["items"].take()).unwrap_or_default();
        // Lists of built-in kinds leave these out, and an item needs them to be written back.
        for item in &mut items {
            item["apiVersion"] = kind.api_version.into();
            item["kind"] = kind.kind.into();
        }
        items
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Reply {
        self.request("POST", &collection_of(object), Some(object))
    }

    /// A create that is admitted but not stored.
    #[track_caller]
    pub fn dry_run(&self, object: &Value) -> Reply {
        self.request("POST", &format!("{}?dryRun=All", collection_of(object)), Some(object))
    }

    /// A forced server-side apply, of `status` too if the object has one.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Reply {
        let path = path_of(object);
        let apply_to = |subresource: &str, object: &Value| {
            let path = format!("{path}{subresource}?fieldManager=lab&force=true");
            self.endpoint.send("PATCH", &path, APPLY_PATCH, object.to_string().into())
        };
        let reply = apply_to("", object);
        if !reply.is_ok() || object.get("status").is_none() {
            return reply;
        }
        // Applied here too, a label would have a second owner and outlast its removal.
        let mut status = object.clone();
        status["metadata"] = serde_json::json!({"name": object["metadata"]["name"]});
        status.as_object_mut().map(|fields| fields.remove("spec"));
        match apply_to("/status", &status) {
            // The kind has no such subresource, so the first write included the status.
            Reply { code: 404, .. } => reply,
            status => Reply { warnings: [reply.warnings, status.warnings].concat(), ..status },
        }
    }

    #[track_caller]
    pub fn replace(&self, object: &Value) -> Reply {
        self.request("PUT", &path_of(object), Some(object))
    }

    /// A JSON merge patch.
    pub fn patch(&self, kind: Kind, namespace: &str, name: &str, patch: &Value) -> Reply {
        self.request("PATCH", &kind.path(namespace, name), Some(patch))
    }

    /// A JSON merge patch of the form `{"status": …}`.
    pub fn patch_status(&self, kind: Kind, namespace: &str, name: &str, patch: &Value) -> Reply {
        self.request("PATCH", &format!("{}/status", kind.path(namespace, name)), Some(patch))
    }

    pub fn delete(&self, kind: Kind, namespace: &str, name: &str) -> Reply {
        self.request("DELETE", &kind.path(namespace, name), None)
    }

    /// Deletes one namespace's collection in one request.
    pub fn delete_all(&self, kind: Kind, namespace: &str) -> Reply {
        self.request("DELETE", &kind.collection(namespace), None)
    }

    /// Succeeds if the namespace already exists.
    pub fn create_namespace(&self, name: &str) -> Reply {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
    }

    /// Any request. The body of a PATCH is a merge patch.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        match (method, body) {
            ("PATCH", Some(patch)) => {
                self.endpoint.send(method, path, MERGE_PATCH, patch.to_string().into())
            }
            _ => self.endpoint.json(method, path, body),
        }
    }

    /// A kubeconfig for this identity, with all data embedded. Its context is called `lab`.
    pub fn kubeconfig_text(&self) -> String {
        self.identity.kubeconfig()
    }

    /// The same as a file, which lasts as long as this `Api` or a clone of it.
    pub fn kubeconfig(&self) -> &Path {
        let (_, path) = self.kubeconfig.get_or_init(|| {
            let scratch = Scratch::new();
            let path = scratch.write("kubeconfig", self.kubeconfig_text());
            (scratch, path)
        });
        path
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str], stdin: &str) -> Output {
        let mut kubectl = tool("kubectl");
        kubectl.args(args).env("KUBECONFIG", self.kubeconfig());
        // The default cache is keyed by port, and a later run reuses ports for other servers.
        kubectl.env("KUBECACHEDIR", self.kubeconfig().with_file_name("cache"));
        run(kubectl, stdin)
    }
}

#[track_caller]
fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), text(object, "/metadata/name"))
}
