//! Running the program, and manifests to run it on.

use std::process::Command;

use lab::Scratch;
use serde_json::{Value, json};

/// The credential in every manifest. No run may print it.
pub const CANARY: &str = "canary-7f3a9c1e5b";
pub const FORMATS: [&str; 4] = ["text", "json", "github", "sarif"];

/// A cluster Secret with no findings: `server` is on line 9 and the token on line 12.
pub fn cluster(name: &str) -> String {
    format!(
        r#"apiVersion: v1
kind: Secret
metadata:
  name: {name}
  labels:
    argocd.argoproj.io/secret-type: cluster
stringData:
  name: {name}
  server: https://{name}.example.com
  config: |
    {{
      "bearerToken": "{CANARY}",
      "tlsClientConfig": {{
        "insecure": false
      }}
    }}
"#
    )
}

/// Denied by `server-plaintext`.
pub fn plaintext(name: &str) -> String {
    cluster(name).replace("https://", "http://")
}

/// Warned of by `tls-insecure`, on line 14.
pub fn insecure(name: &str) -> String {
    cluster(name).replace("false", "true")
}

pub fn stream(documents: &[String]) -> String {
    documents.join("---\n")
}

pub fn policy(spec: Value) -> String {
    json!({"apiVersion": "clusterwarden.io/v1alpha1", "kind": "Policy", "spec": spec}).to_string()
}

/// A working folder.
pub struct Folder(pub Scratch);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let scratch = Scratch::new();
        for (name, text) in files {
            scratch.write(name, text);
        }
        Self(scratch)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = program(args);
        command.current_dir(self.0.path());
        command
    }

    #[track_caller]
    pub fn check(&self, args: &[&str]) -> Run {
        run(self.command(&[&["check", "-o", "json"], args].concat()), "")
    }
}

pub fn program(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_clusterwarden"));
    command.args(args).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    // No test may reach the developer's own cluster.
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

#[track_caller]
pub fn check(manifest: &str) -> Run {
    run(program(&["check", "-o", "json", "-"]), manifest)
}

#[track_caller]
pub fn run(command: Command, stdin: &str) -> Run {
    let output = lab::run(command, stdin);
    let run = Run { code: output.code, stdout: output.stdout, stderr: output.stderr };
    assert!(!run.stdout.contains(CANARY) && !run.stderr.contains(CANARY), "leaked: {run:?}");
    run
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }

    /// These keys of each finding, joined by spaces.
    #[track_caller]
    pub fn findings(&self, keys: &[&str]) -> Vec<String> {
        let show = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let row = |finding: &Value| keys.iter().map(|&key| show(&finding[key])).collect::<Vec<_>>();
        self.json()["findings"].as_array().unwrap().iter().map(|f| row(f).join(" ")).collect()
    }

    #[track_caller]
    pub fn rules(&self) -> Vec<String> {
        self.findings(&["rule"])
    }

    #[track_caller]
    pub fn passes(self) {
        let report = self.exits(0).json();
        assert_eq!([&report["findings"], &report["errors"]], [&json!([]), &Value::Null]);
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "expected {words:?} in {self:#?}");
        self
    }
}
