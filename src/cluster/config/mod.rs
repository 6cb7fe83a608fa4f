//! The `config` key: how Argo CD connects and authenticates.

mod diagnose;
mod json;
mod read;

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value, json};

use super::{Redacted, field, pem};

pub use read::{IgnoredKey, Reading, read};

/// Stands in for a value that a file does not hold in the clear, such as a vault placeholder.
pub const UNSEEN: &str = "\u{e000}";

/// Argo CD's own credential plugin, which authenticates with its pod's cloud identity.
pub const BUILTIN_PLUGIN: &str = "argocd-k8s-auth";
pub const EXEC_V1: &str = "client.authentication.k8s.io/v1";
pub const EXEC_V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

/// As in Go, an empty value and an absent one are the same.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config {
    pub username: Redacted<String>,
    pub password: Redacted<String>,
    pub token: Redacted<String>,
    pub proxy_url: Redacted<String>,
    pub disable_compression: bool,
    pub tls: Tls,
    pub aws: Option<Aws>,
    pub exec: Option<Exec>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tls {
    pub insecure: bool,
    pub server_name: String,
    // People paste keys into the wrong field, so all three are treated as credentials.
    pub ca: Redacted<Vec<u8>>,
    pub cert: Redacted<Vec<u8>>,
    pub key: Redacted<Vec<u8>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Aws {
    pub cluster_name: String,
    pub role_arn: String,
    pub profile: String,
}

#[derive(Clone, Default, PartialEq)]
pub struct Exec {
    pub command: String,
    pub args: Redacted<Vec<String>>,
    pub env: BTreeMap<String, Redacted<String>>,
    pub api_version: String,
    pub install_hint: String,
    pub provide_cluster_info: bool,
    pub config: Option<Redacted<Value>>,
}

/// The credential that Argo CD authenticates with. A client certificate accompanies any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Auth {
    Aws,
    Exec,
    Token,
    Basic,
    Certificate,
    None,
}

/// The name of the program at a path.
pub fn plugin_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default().trim_end_matches(".exe")
}

impl Exec {
    /// The command as it may be shown: people put arguments after it and `NAME=value` before it.
    pub fn program(&self) -> &str {
        before_value(self.command.split_whitespace().next().unwrap_or_default())
    }

    /// The plugin's name, wherever it is installed.
    pub fn plugin_name(&self) -> &str {
        plugin_name(&self.command)
    }

    /// The variables' names as they may be shown.
    pub fn env_names(&self) -> impl Iterator<Item = &str> {
        self.env.keys().map(|name| before_value(name))
    }
}

fn before_value(word: &str) -> &str {
    word.split_once('=').map_or(word, |(name, _)| name)
}

impl fmt::Debug for Exec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exec")
            .field("program", &self.program())
            .field("env", &self.env_names().collect::<Vec<_>>())
            .field("api_version", &self.api_version)
            .finish_non_exhaustive()
    }
}

impl Config {
    pub fn auth(&self) -> Auth {
        if self.aws.is_some() {
            Auth::Aws
        } else if self.exec.is_some() {
            Auth::Exec
        } else if !self.token.is_empty() {
            Auth::Token
        } else if !self.username.is_empty() {
            Auth::Basic
        } else if !self.tls.cert.is_empty() {
            Auth::Certificate
        } else {
            Auth::None
        }
    }

    /// How to reach the server, with nothing that authenticates to it.
    pub fn without_credentials(&self) -> Self {
        Self {
            proxy_url: self.proxy_url.clone(),
            disable_compression: self.disable_compression,
            tls: Tls { cert: Redacted::default(), key: Redacted::default(), ..self.tls.clone() },
            ..Self::default()
        }
    }

    /// The JSON that Argo CD reads back as this value. It holds the credentials.
    pub fn to_json(&self) -> Redacted<Value> {
        let bytes = |data: &Redacted<Vec<u8>>| pem::encode_base64(data.expose()).into();
        let mut tls = object([
            (field::SERVER_NAME, json!(self.tls.server_name)),
            (field::CA, bytes(&self.tls.ca)),
            (field::CERT, bytes(&self.tls.cert)),
            (field::KEY, bytes(&self.tls.key)),
        ]);
        // Argo CD writes this even when false; doing likewise keeps its rewrites from showing.
        tls["insecure"] = self.tls.insecure.into();
        let aws = self.aws.as_ref().map(|aws| {
            object([
                (field::AWS_CLUSTER, json!(aws.cluster_name)),
                (field::AWS_ROLE, json!(aws.role_arn)),
                (field::AWS_PROFILE, json!(aws.profile)),
            ])
        });
        let exec = self.exec.as_ref().map(|exec| {
            let env = exec.env.iter().map(|(name, value)| (name.clone(), json!(value.expose())));
            let env = Map::from_iter(env);
            object([
                (field::EXEC_COMMAND, json!(exec.command)),
                (field::EXEC_ARGS, json!(Some(exec.args.expose()).filter(|args| !args.is_empty()))),
                (field::EXEC_ENV, json!(Some(env).filter(|env| !env.is_empty()))),
                (field::EXEC_API_VERSION, json!(exec.api_version)),
                (field::EXEC_INSTALL_HINT, json!(exec.install_hint)),
                (field::EXEC_CLUSTER_INFO, json!(exec.provide_cluster_info)),
                (field::EXEC_CONFIG, json!(exec.config.as_ref().map(Redacted::expose))),
            ])
        });
        object([
            (field::USERNAME, json!(self.username.expose())),
            (field::PASSWORD, json!(self.password.expose())),
            (field::TOKEN, json!(self.token.expose())),
            (field::PROXY, json!(self.proxy_url.expose())),
            (field::DISABLE_COMPRESSION, json!(self.disable_compression)),
            (field::TLS, tls),
            (field::AWS, json!(aws)),
            (field::EXEC, json!(exec)),
        ])
        .into()
    }
}

/// Whether a value says no more than its absence would.
pub fn is_blank(value: &Value) -> bool {
    value.is_null() || *value == false || *value == ""
}

fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    let set = fields.into_iter().filter(|(_, value)| !is_blank(value));
    set.map(|(path, value)| (field::leaf(path), value)).collect()
}
