//! A kubeconfig as data.
//!
//! Whoever can write a source Secret writes this file, so only listed fields are read. Those that
//! would make a client run a program, open a file or act as someone else are refused by name.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::config::{Config, Exec, Tls};
use super::{Redacted, pem, text};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KubeconfigError {
    #[error("the kubeconfig cannot be read at line {0}; it may be half written")]
    Syntax(usize),
    #[error("the kubeconfig is base64-encoded twice")]
    EncodedTwice,
    #[error("the kubeconfig has no contexts")]
    NoContext,
    #[error(
        "the kubeconfig has {0} contexts and none is current; set current-context, or name one"
    )]
    Ambiguous(usize),
    #[error("the kubeconfig has no {0} named {1}")]
    Missing(&'static str, String),
    #[error("the kubeconfig has more than one {0} named {1}")]
    Repeated(&'static str, String),
    #[error("the kubeconfig's cluster has no server")]
    NoServer,
    #[error("the kubeconfig's {0} is not base64")]
    NotBase64(&'static str),
    #[error(
        "the kubeconfig's {0} names a file, and none is read; embed it with `kubectl config view --flatten`"
    )]
    FilePath(&'static str),
    #[error(
        "the kubeconfig uses an auth-provider, and none is run; give it a token or a client certificate"
    )]
    AuthProvider,
    #[error(
        "the kubeconfig impersonates another user, which Argo CD cannot; give it that user's own credential"
    )]
    Impersonation,
}

/// One context, resolved.
#[derive(Debug, Clone, PartialEq)]
pub struct Context {
    /// The name of the cluster entry, which for EKS is the cluster's name in AWS.
    pub cluster: String,
    pub server: Redacted<String>,
    /// The static credentials and how to connect. Its `exec` is never set.
    pub config: Config,
    /// The user's exec plugin, as a description only.
    pub plugin: Option<Exec>,
}

/// Resolves `wanted`, or else the current context, or else the only one.
pub fn resolve(bytes: &[u8], wanted: Option<&str>) -> Result<Context, KubeconfigError> {
    if pem::decode_base64(bytes)
        .is_some_and(|inner| String::from_utf8_lossy(&inner).contains("clusters"))
    {
        return Err(KubeconfigError::EncodedTwice);
    }
    let text = text::decode(bytes).map_err(|error| KubeconfigError::Syntax(error.line))?;
    let file: Option<File> = serde_saphyr::from_str(&text).map_err(|error| {
        KubeconfigError::Syntax(error.location().map_or(1, |place| place.line() as usize))
    })?;
    let file = file.unwrap_or_default();
    let contexts = file.contexts.unwrap_or_default();
    let current = wanted.or(file.current_context.as_deref()).filter(|name| !name.is_empty());
    let name = match (current, &contexts[..]) {
        (_, []) => return Err(KubeconfigError::NoContext),
        (Some(name), _) => name.to_owned(),
        (None, [only]) => only.name.clone(),
        (None, several) => return Err(KubeconfigError::Ambiguous(several.len())),
    };
    let context = find("context", Some(contexts), &name)?;
    let cluster_name = context.cluster.unwrap_or_default();
    let cluster = find("cluster", file.clusters, &cluster_name)?;
    let user = match context.user.as_deref() {
        None | Some("") => User::default(),
        Some(name) => find("user", file.users, name)?,
    };
    refuse_unsafe_fields(&cluster, &user)?;
    let server = cluster.server.unwrap_or_default().expose().trim().to_owned();
    if server.is_empty() {
        return Err(KubeconfigError::NoServer);
    }
    Ok(Context {
        cluster: cluster_name,
        server: server.into(),
        config: Config {
            username: user.username.unwrap_or_default(),
            password: user.password.unwrap_or_default(),
            token: user.token.unwrap_or_default().expose().trim().to_owned().into(),
            proxy_url: cluster.proxy_url.unwrap_or_default(),
            disable_compression: cluster.disable_compression.unwrap_or_default(),
            tls: Tls {
                insecure: cluster.insecure_skip_tls_verify.unwrap_or_default(),
                server_name: cluster.tls_server_name.unwrap_or_default(),
                ca: decode("certificate-authority-data", cluster.certificate_authority_data)?,
                cert: decode("client-certificate-data", user.client_certificate_data)?,
                key: decode("client-key-data", user.client_key_data)?,
            },
            ..Config::default()
        },
        plugin: user.exec.map(Exec::from),
    })
}

fn refuse_unsafe_fields(cluster: &Cluster, user: &User) -> Result<(), KubeconfigError> {
    let is_set = |value: &Option<String>| value.as_ref().is_some_and(|text| !text.is_empty());
    for (name, path) in [
        ("certificate-authority", &cluster.certificate_authority),
        ("client-certificate", &user.client_certificate),
        ("client-key", &user.client_key),
        ("tokenFile", &user.token_file),
    ] {
        if is_set(path) {
            return Err(KubeconfigError::FilePath(name));
        }
    }
    if user.auth_provider.is_some() {
        return Err(KubeconfigError::AuthProvider);
    }
    if is_set(&user.r#as)
        || is_set(&user.as_uid)
        || user.as_groups.as_ref().is_some_and(|groups| !groups.is_empty())
        || user.as_user_extra.as_ref().is_some_and(|extra| !extra.is_empty())
    {
        return Err(KubeconfigError::Impersonation);
    }
    Ok(())
}

fn find<T: Default>(
    what: &'static str,
    entries: Option<Vec<Named<T>>>,
    name: &str,
) -> Result<T, KubeconfigError> {
    let mut found = entries.into_iter().flatten().filter(|entry| entry.name == name);
    match (found.next(), found.next()) {
        (Some(entry), None) => Ok(entry.value.unwrap_or_default()),
        (Some(_), Some(_)) => Err(KubeconfigError::Repeated(what, text::quoted(name))),
        (None, _) => Err(KubeconfigError::Missing(what, text::quoted(name))),
    }
}

fn decode(name: &'static str, data: Hidden) -> Result<Redacted<Vec<u8>>, KubeconfigError> {
    let bytes = pem::decode_base64(data.unwrap_or_default().expose().trim());
    bytes.map(Redacted::from).ok_or(KubeconfigError::NotBase64(name))
}

type Hidden = Option<Redacted<String>>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct File {
    current_context: Option<String>,
    contexts: Option<Vec<Named<ContextEntry>>>,
    clusters: Option<Vec<Named<Cluster>>>,
    users: Option<Vec<Named<User>>>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: String,
    #[serde(rename = "context", alias = "cluster", alias = "user")]
    value: Option<T>,
}

#[derive(Default, Deserialize)]
struct ContextEntry {
    cluster: Option<String>,
    user: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Hidden,
    certificate_authority: Option<String>,
    certificate_authority_data: Hidden,
    insecure_skip_tls_verify: Option<bool>,
    tls_server_name: Option<String>,
    proxy_url: Hidden,
    disable_compression: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct User {
    username: Hidden,
    password: Hidden,
    token: Hidden,
    #[serde(rename = "tokenFile")]
    token_file: Option<String>,
    client_certificate: Option<String>,
    client_certificate_data: Hidden,
    client_key: Option<String>,
    client_key_data: Hidden,
    exec: Option<Plugin>,
    auth_provider: Option<IgnoredAny>,
    r#as: Option<String>,
    as_uid: Option<String>,
    as_groups: Option<Vec<IgnoredAny>>,
    as_user_extra: Option<BTreeMap<String, IgnoredAny>>,
}

/// An exec plugin in kubeconfig spelling, which ClusterProfile provider files share.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    command: Hidden,
    args: Option<Redacted<Vec<String>>>,
    env: Option<Vec<Variable>>,
    api_version: Option<String>,
    install_hint: Option<String>,
    provide_cluster_info: Option<bool>,
}

#[derive(Debug, Clone, Deserialize)]
struct Variable {
    name: String,
    value: Hidden,
}

impl From<Plugin> for Exec {
    fn from(plugin: Plugin) -> Self {
        let env = plugin.env.into_iter().flatten();
        Self {
            command: plugin.command.unwrap_or_default().expose().clone(),
            args: plugin.args.unwrap_or_default(),
            env: env.map(|variable| (variable.name, variable.value.unwrap_or_default())).collect(),
            api_version: plugin.api_version.unwrap_or_default(),
            install_hint: plugin.install_hint.unwrap_or_default(),
            provide_cluster_info: plugin.provide_cluster_info.unwrap_or_default(),
            config: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kubeconfig(cluster: &str, user: &str) -> Vec<u8> {
        format!(
            "clusters: [{{name: c, cluster: {{server: 'https://c.example/k8s/c-1', {cluster}}}}}]\n\
             users: [{{name: u, user: {{{user}}}}}]\n\
             contexts: [{{name: only, context: {{cluster: c, user: u}}}}]\n"
        )
        .into()
    }

    const TWO: &str = "
clusters: [{name: a, cluster: {server: https://a.example}}, {name: b, cluster: {server: https://b.example}}]
users: null
contexts: [{name: one, context: {cluster: a}}, {name: two, context: {cluster: b}}]
";

    #[test]
    fn follows_the_current_context_by_name() {
        let current = format!("{TWO}current-context: two");
        assert_eq!(resolve(current.as_bytes(), None).unwrap().cluster, "b");
        assert_eq!(resolve(current.as_bytes(), Some("one")).unwrap().cluster, "a");
        assert_eq!(resolve(TWO.as_bytes(), None), Err(KubeconfigError::Ambiguous(2)));
        assert_eq!(
            resolve(TWO.as_bytes(), Some("three")),
            Err(KubeconfigError::Missing("context", "\"three\"".into()))
        );
    }

    #[test]
    fn carries_proxy_server_name_and_path() {
        let file = kubeconfig("proxy-url: 'socks5://p:1', tls-server-name: n", "token: \"t\\n\"");
        let context = resolve(&file, None).unwrap();
        assert_eq!(context.server.expose(), "https://c.example/k8s/c-1");
        assert_eq!(context.config.proxy_url.expose(), "socks5://p:1");
        assert_eq!(context.config.tls.server_name, "n");
        assert_eq!(context.config.token.expose(), "t");
    }

    #[test]
    fn refuses_files_providers_and_impersonation() {
        use KubeconfigError::*;
        for (cluster, user, error) in [
            ("certificate-authority: /ca", "", FilePath("certificate-authority")),
            ("", "client-certificate: /c", FilePath("client-certificate")),
            ("", "client-key: /k", FilePath("client-key")),
            ("", "token: t, tokenFile: /t", FilePath("tokenFile")),
            ("", "auth-provider: {name: gcp, config: {cmd-path: /x}}", AuthProvider),
            ("", "as: root", Impersonation),
            ("", "as-uid: '0'", Impersonation),
            ("", "as-groups: [g]", Impersonation),
            ("", "as-user-extra: {k: [v]}", Impersonation),
        ] {
            assert_eq!(resolve(&kubeconfig(cluster, user), None), Err(error));
        }
    }

    #[test]
    fn reads_a_file_saved_by_powershell() {
        let plain = kubeconfig("", "token: t");
        let saved =
            format!("\u{feff}# hub\n{}", String::from_utf8_lossy(&plain)).replace('\n', "\r\n");
        let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(resolve(&utf16, None).unwrap(), resolve(&plain, None).unwrap());
    }

    #[test]
    fn an_empty_or_torn_file_says_so() {
        assert_eq!(resolve(b"", None), Err(KubeconfigError::NoContext));
        assert_eq!(
            resolve(pem::encode_base64(TWO).as_bytes(), None),
            Err(KubeconfigError::EncodedTwice)
        );
        let torn = resolve(b"users:\n- name: u\n  user: {token: \"abc", None);
        assert_eq!(torn, Err(KubeconfigError::Syntax(3)));
    }
}
