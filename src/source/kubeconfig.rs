//! A Secret that holds a kubeconfig, or the separate keys of a GKECluster or an early Crossplane
//! provider.

use super::Connection;
use super::cloud::Cloud;
use crate::api::{Problem, Reason};
use crate::cluster::config::{Config, Tls};
use crate::cluster::kubeconfig::{self, Context, KubeconfigError};
use crate::cluster::{RawSecret, Redacted, text};

/// Where Cluster API, Crossplane, vcluster, Kamaji and Flux put it. With Entra, AKS's admin
/// kubeconfig is the only one of its two that holds a credential.
const USUAL_KEYS: &[&str] = &[
    "value",
    "attribute.kube_admin_config_raw",
    "kubeconfig",
    "config",
    "Config",
    "admin.conf",
    "value.yaml",
    "kubeconfig.yaml",
];

/// Stands for all the separate keys.
const ENDPOINT: &str = "endpoint";

/// Reads again from the place that a connection gave in its `origin`.
pub fn connection_at(secret: &RawSecret, place: &str) -> Result<Connection, Problem> {
    let (key, context) =
        place.split_once('/').map_or((place, None), |(key, context)| (key, Some(context)));
    connection(secret, Some(key), context)
}

pub fn connection(
    secret: &RawSecret,
    key: Option<&str>,
    wanted: Option<&str>,
) -> Result<Connection, Problem> {
    let id = secret.id();
    let filled: Vec<&str> =
        secret.data.iter().filter(|(_, v)| !v.is_empty()).map(|(key, _)| &**key).collect();
    let usual = USUAL_KEYS.iter().copied().find(|key| filled.contains(key));
    let key = match (key, usual, &filled[..]) {
        (Some(key), ..) | (None, Some(key), _) if filled.contains(&key) => key,
        (Some(key), ..) => {
            return Err(Reason::SourceNotReady
                .because(format!("Secret {id} has nothing under {}", text::quoted(key))));
        }
        _ if filled.contains(&ENDPOINT) => ENDPOINT,
        (_, _, []) => return Err(Reason::SourceNotReady.because(format!("Secret {id} is empty"))),
        (_, _, [only]) => only,
        _ => {
            let message = format!(
                "Secret {id} has none of the usual keys; name one in spec.source.secret.key"
            );
            return Err(Reason::SourceInvalid.because(message));
        }
    };
    // No key has a slash in it.
    let place = wanted.map_or_else(|| key.to_owned(), |context| format!("{key}/{context}"));
    let origin = Some((secret.name.clone(), place));
    if key == ENDPOINT {
        return Ok(Connection { origin, ..from_separate_keys(secret) });
    }
    let bytes = secret.data.get(key).map_or(&[][..], |value| value.expose());
    let context = kubeconfig::resolve(bytes, wanted).map_err(|error| {
        let reason = match error {
            KubeconfigError::FilePath(_)
            | KubeconfigError::AuthProvider
            | KubeconfigError::Impersonation => Reason::SourceRefused,
            _ => Reason::SourceInvalid,
        };
        reason.because(format!("Secret {id}: {error}"))
    })?;
    let cloud = match &context.plugin {
        None => Cloud::of_context(&context),
        Some(plugin) => Some(Cloud::of_plugin(plugin, &context.cluster).ok_or_else(|| {
            Reason::SourceRefused.because(format!(
                "Secret {id}: the kubeconfig uses the exec plugin {}, and none is run; give it a token or a client certificate",
                text::quoted(plugin.program())
            ))
        })?),
    };
    let Context { server, config, .. } = context;
    Ok(Connection { server, config, cloud, origin, ..Connection::default() })
}

fn from_separate_keys(secret: &RawSecret) -> Connection {
    let bytes = |key: &str| secret.data.get(key).cloned().unwrap_or_default();
    let text =
        |key: &str| Redacted::from(String::from_utf8_lossy(bytes(key).expose()).trim().to_owned());
    let mut server = text(ENDPOINT);
    if !server.expose().contains("://") {
        server.expose_mut().insert_str(0, "https://");
    }
    let [ca, cert, key] = ["clusterCA", "clientCert", "clientKey"].map(bytes);
    let cloud = Cloud::of_server(server.expose(), "");
    // Google's own hosts have a public certificate, which the cluster's CA would not verify.
    let ca = if cloud == Some(Cloud::Gcp) { Redacted::default() } else { ca };
    let tls = Tls { ca, cert, key, ..Tls::default() };
    let [username, password] = ["username", "password"].map(text);
    let config = Config { username, password, tls, ..Config::default() };
    Connection { server, config, cloud, ..Connection::default() }
}
