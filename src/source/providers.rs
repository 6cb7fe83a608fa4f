//! The standard file that maps a ClusterProfile's access providers to exec plugins.

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::config::{BUILTIN_PLUGIN, Exec};
use crate::cluster::kubeconfig::Plugin;
use crate::cluster::{Redacted, text};

pub const EXEC_EXTENSION: &str = "client.authentication.k8s.io/exec";
const ARGS_EXTENSION: &str = "clusterprofiles.multicluster.x-k8s.io/exec/additional-args";
const ENV_EXTENSION: &str = "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs";

#[derive(Debug, Default, Deserialize)]
pub struct ProviderFile {
    /// In order of preference.
    pub providers: Vec<Provider>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    pub name: String,
    exec_config: Plugin,
    #[serde(rename = "profileSourcedCLIArgsPolicy")]
    args_policy: Option<ArgsPolicy>,
    #[serde(rename = "profileSourcedEnvVarsPolicy")]
    env_policy: Option<EnvPolicy>,
}

#[derive(Debug, PartialEq, Deserialize)]
enum ArgsPolicy {
    #[serde(alias = "")]
    Ignore,
    Append,
}

#[derive(Debug, PartialEq, Deserialize)]
enum EnvPolicy {
    #[serde(alias = "")]
    Ignore,
    AppendIfNotExists,
    Replace,
}

impl ProviderFile {
    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let text = text::decode(bytes)?;
        // The parser's message could quote an environment value.
        let file: Self = serde_saphyr::from_str(&text).map_err(|error| {
            let line = error.location().map_or(1, |place| place.line());
            anyhow!(r#"line {line}: expected {{"providers": [{{"name": ..., "execConfig": {{"command": ...}}}}]}}, with known policies"#)
        })?;
        for provider in &file.providers {
            ensure!(!provider.name.is_empty(), "a provider has no name");
            let command = Exec::from(provider.exec_config.clone()).command;
            let name = text::quoted(&provider.name);
            ensure!(!command.is_empty(), "provider {name} has no execConfig.command");
        }
        Ok(file)
    }
}

impl Provider {
    /// The plugin, with what the file lets a profile add through its `extension`s.
    pub fn plugin<'a>(
        &self,
        profile: &str,
        server: &str,
        extension: impl Fn(&str) -> &'a Value,
    ) -> Exec {
        let mut exec = Exec::from(self.exec_config.clone());
        for arg in exec.args.expose_mut() {
            // As the argoproj-labs controller expands them.
            *arg = arg
                .replace("{{ .ClusterProfileName }}", profile)
                .replace("{{ .ClusterProfileServer }}", server);
        }
        // Argo CD's cloud identity is steered by the operator alone.
        if exec.plugin_name() == BUILTIN_PLUGIN {
            return exec;
        }
        let config = extension(EXEC_EXTENSION);
        exec.config =
            (exec.provide_cluster_info && !config.is_null()).then(|| config.clone().into());
        if self.args_policy == Some(ArgsPolicy::Append) {
            exec.args
                .expose_mut()
                .extend(Vec::<String>::deserialize(extension(ARGS_EXTENSION)).unwrap_or_default());
        }
        let offered = BTreeMap::<String, Redacted<String>>::deserialize(extension(ENV_EXTENSION));
        for (name, value) in offered.unwrap_or_default() {
            match self.env_policy {
                Some(EnvPolicy::Replace) => drop(exec.env.insert(name, value)),
                Some(EnvPolicy::AppendIfNotExists) => drop(exec.env.entry(name).or_insert(value)),
                Some(EnvPolicy::Ignore) | None => {}
            }
        }
        exec
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_adds_arguments_only_where_the_file_lets_it() {
        let offered = serde_json::json!(["b"]);
        for (command, policy, expected) in [
            ("plugin", "Append", &["a", "b"][..]),
            ("plugin", "Ignore", &["a"]),
            ("/usr/local/bin/argocd-k8s-auth", "Append", &["a"]),
        ] {
            let provider: Provider = serde_json::from_value(serde_json::json!({
                "name": "n",
                "execConfig": {"command": command, "args": ["a"]},
                "profileSourcedCLIArgsPolicy": policy,
            }))
            .unwrap();
            let extension =
                |name: &str| if name == ARGS_EXTENSION { &offered } else { &Value::Null };
            assert_eq!(provider.plugin("p", "https://s", extension).args.expose(), expected);
        }
    }

    #[test]
    fn a_bad_file_is_explained_without_being_quoted() {
        for (provider, says) in [
            (r#""name": "", "execConfig": {"command": "c"}"#, "has no name"),
            (r#""name": "n", "execConfig": {}"#, "no execConfig.command"),
            (r#""name": "n", "execConfig": {"command": "c", "env": "hunter2"}"#, "line 1"),
        ] {
            let file = format!(r#"{{"providers": [{{{provider}}}]}}"#);
            let error = ProviderFile::parse(file.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(says) && !error.contains("hunter2"), "{error}");
        }
    }
}
