//! Paths by which findings point into a Secret.

pub const SERVER: &str = "data.server";
pub const NAME: &str = "data.name";
pub const NAMESPACES: &str = "data.namespaces";
pub const CLUSTER_RESOURCES: &str = "data.clusterResources";
pub const PROJECT: &str = "data.project";
pub const SHARD: &str = "data.shard";

pub const CONFIG: &str = "data.config";
pub const USERNAME: &str = "data.config.username";
pub const PASSWORD: &str = "data.config.password";
pub const TOKEN: &str = "data.config.bearerToken";
pub const PROXY: &str = "data.config.proxyUrl";
pub const DISABLE_COMPRESSION: &str = "data.config.disableCompression";

pub const TLS: &str = "data.config.tlsClientConfig";
pub const INSECURE: &str = "data.config.tlsClientConfig.insecure";
pub const SERVER_NAME: &str = "data.config.tlsClientConfig.serverName";
pub const CA: &str = "data.config.tlsClientConfig.caData";
pub const CERT: &str = "data.config.tlsClientConfig.certData";
pub const KEY: &str = "data.config.tlsClientConfig.keyData";

pub const AWS: &str = "data.config.awsAuthConfig";
pub const AWS_CLUSTER: &str = "data.config.awsAuthConfig.clusterName";
pub const AWS_ROLE: &str = "data.config.awsAuthConfig.roleARN";
pub const AWS_PROFILE: &str = "data.config.awsAuthConfig.profile";

pub const EXEC: &str = "data.config.execProviderConfig";
pub const EXEC_COMMAND: &str = "data.config.execProviderConfig.command";
pub const EXEC_ARGS: &str = "data.config.execProviderConfig.args";
pub const EXEC_ENV: &str = "data.config.execProviderConfig.env";
pub const EXEC_API_VERSION: &str = "data.config.execProviderConfig.apiVersion";
pub const EXEC_INSTALL_HINT: &str = "data.config.execProviderConfig.installHint";
pub const EXEC_CLUSTER_INFO: &str = "data.config.execProviderConfig.provideClusterInfo";
pub const EXEC_CONFIG: &str = "data.config.execProviderConfig.config";

/// Every field that Argo CD reads.
pub const ALL: &[&str] = &[
    SERVER,
    NAME,
    NAMESPACES,
    CLUSTER_RESOURCES,
    PROJECT,
    SHARD,
    CONFIG,
    USERNAME,
    PASSWORD,
    TOKEN,
    PROXY,
    DISABLE_COMPRESSION,
    TLS,
    INSECURE,
    SERVER_NAME,
    CA,
    CERT,
    KEY,
    AWS,
    AWS_CLUSTER,
    AWS_ROLE,
    AWS_PROFILE,
    EXEC,
    EXEC_COMMAND,
    EXEC_ARGS,
    EXEC_ENV,
    EXEC_API_VERSION,
    EXEC_INSTALL_HINT,
    EXEC_CLUSTER_INFO,
    EXEC_CONFIG,
];

/// The keys of a Secret's `data` that Argo CD reads.
pub const DATA: [&str; 7] = [SERVER, NAME, NAMESPACES, CLUSTER_RESOURCES, PROJECT, SHARD, CONFIG];

pub fn label(key: &str) -> String {
    format!("metadata.labels[{key}]")
}

pub fn annotation(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

/// The last segment of a path: `caData` for [`CA`].
pub fn leaf(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(_, leaf)| leaf)
}

/// All but the last segment of a path.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(parent, _)| parent)
}

/// Whether `path` is `ancestor` or lies inside it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// The path of a key that the author chose. A misplaced quote can turn a credential into a key,
/// so only what reads like a field name is repeated.
pub fn child(parent: &str, key: &str) -> String {
    let wordlike = key.chars().all(|c| c.is_ascii_alphabetic() || "_-.".contains(c));
    if wordlike && (1..=32).contains(&key.len()) {
        format!("{parent}.{key}")
    } else {
        format!("{parent}.(name withheld)")
    }
}
