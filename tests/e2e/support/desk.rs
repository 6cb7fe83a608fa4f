//! The command line, as run from a workstation.

use std::process::Command;

use lab::{ControlPlane, Output, Scratch, kind};
use serde_json::{Value, json};

use crate::support::stage::{Stage, binary};

/// A workstation whose kubeconfig has the contexts `hub`, `edge` and `guest`, and no current one.
pub struct Desk<'a> {
    stage: &'a Stage,
    pub scratch: Scratch,
}

impl<'a> Desk<'a> {
    pub fn new(stage: &'a Stage, edge: &ControlPlane) -> Self {
        let mut file = json!({"clusters": [], "users": [], "contexts": []});
        let guest = edge.as_user("guest", &[]);
        for (name, api) in [("hub", &**stage), ("edge", edge.admin()), ("guest", &guest)] {
            let mut own = lab::yaml(&api.kubeconfig_text());
            own["contexts"][0]["context"] = json!({"cluster": name, "user": name});
            for section in ["clusters", "users", "contexts"] {
                own[section][0]["name"] = name.into();
                file[section].as_array_mut().unwrap().push(own[section][0].take());
            }
        }
        let scratch = Scratch::new();
        scratch.write("kubeconfig", file.to_string());
        Self { stage, scratch }
    }

    /// Changes the kubeconfig, in which `edge` comes second in each list.
    pub fn edit(&self, change: impl FnOnce(&mut Value)) {
        let text = std::fs::read_to_string(self.scratch.path().join("kubeconfig")).unwrap();
        let mut file = lab::yaml(&text);
        change(&mut file);
        self.scratch.write("kubeconfig", file.to_string());
    }

    pub fn run(&self, line: &str) -> Output {
        lab::run(self.command(line), "")
    }

    pub fn command(&self, line: &str) -> Command {
        let hub = if line.starts_with("add") { "--hub-context" } else { "--context" };
        let mut command = Command::new(binary());
        command.args(line.split(' ')).args([hub, "hub", "-n", &self.stage.argocd]);
        command.env("KUBECONFIG", self.scratch.path().join("kubeconfig"));
        command
    }
}

#[track_caller]
pub fn assert_fails(output: Output, code: i32, cause: &str) {
    assert!(output.code == code && output.stderr.contains(cause), "{output:?}");
}

/// Everything in a cluster that is named after `argocd-manager`.
pub fn installed(cluster: &ControlPlane) -> Vec<String> {
    use kind::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE_BINDING, SECRET, SERVICE_ACCOUNT};
    let kinds = [SERVICE_ACCOUNT, SECRET, CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE_BINDING];
    let objects = kinds.into_iter().flat_map(|kind| cluster.admin().list(kind, ""));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let names = objects.map(|o| format!("{}/{}", text(&o["kind"]), text(&o["metadata"]["name"])));
    names.filter(|name| name.contains("/argocd-manager")).collect()
}
