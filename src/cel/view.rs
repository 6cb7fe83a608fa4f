//! What a custom rule sees. It holds no credential, and its fields are a promise to users.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::address::{self, Url};
use crate::cluster::{ClusterSecret, RawSecret, Requester, field, keys};

pub const CLUSTER: &str = "cluster";
pub const PREVIOUS: &str = "previous";
pub const REQUESTER: &str = "requester";
pub const OPERATION: &str = "operation";
pub const NOW: &str = "now";

/// Maps whose keys are the author's, and so cannot be checked when the policy loads.
pub const OPEN_MAPS: [&str; 2] = ["labels", "annotations"];

/// A write, as rules see it.
pub struct Request<'a> {
    pub secret: &'a ClusterSecret,
    pub previous: Option<&'a ClusterSecret>,
    pub requester: Option<&'a Requester>,
    pub operation: &'a str,
    pub now: Timestamp,
    /// Names the tenant that a namespace of registrations belongs to.
    pub tenant_of: &'a dyn Fn(&str) -> String,
}

pub fn of(request: &Request) -> Value {
    json!({
        CLUSTER: cluster(request.secret, request.tenant_of),
        PREVIOUS: request.previous.map(|previous| cluster(previous, request.tenant_of)),
        REQUESTER: request.requester.map(|who| {
            json!({ "username": who.username, "groups": who.groups, "isReconciler": who.is_us })
        }),
        OPERATION: request.operation,
        NOW: request.now,
    })
}

/// A view with every field present.
pub fn sample() -> Value {
    let mut raw = RawSecret::default();
    raw.set(field::SERVER, "https://sample.example");
    raw.set(field::NAME, "sample");
    raw.set(field::SHARD, "1");
    let secret = ClusterSecret::from(raw);
    let mut view = of(&Request {
        secret: &secret,
        previous: Some(&secret),
        requester: Some(&Requester::default()),
        operation: "UPDATE",
        now: Timestamp::UNIX_EPOCH,
        tenant_of: &|_| String::new(),
    });
    for variable in [CLUSTER, PREVIOUS] {
        view[variable]["lifetimeSeconds"] = 3600.into();
    }
    view
}

pub fn cluster(secret: &ClusterSecret, tenant_of: &dyn Fn(&str) -> String) -> Value {
    let source = secret.record().map(|record| record.source);
    let tenant = source.as_ref().map(|source| tenant_of(&source.namespace));
    let config = &secret.reading.config;
    let (aws, exec) = (config.aws.clone().unwrap_or_default(), config.exec.as_ref());
    let mut annotations = secret.annotations.clone();
    annotations.retain(|key, _| !keys::OBJECT_COPIES.contains(&key.as_str()));
    let lifetimes = secret.credentials().into_iter().map(|(_, validity)| validity?.lifetime());
    let lifetime = lifetimes.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
    json!({
        "secret": { "namespace": secret.namespace, "name": secret.name },
        "labels": secret.labels,
        "annotations": annotations,
        "managedBy": secret.annotation(keys::MANAGED_BY).unwrap_or_default(),
        "generated": source.is_some(),
        "source": source.unwrap_or_default(),
        "tenant": tenant.unwrap_or_default(),
        "name": secret.text(field::NAME),
        "server": address::redact(&secret.server()),
        "url": url(secret.url()),
        "inCluster": secret.is_in_cluster(),
        "project": secret.text(field::PROJECT),
        "namespaces": secret.namespaces(),
        "clusterResources": secret.cluster_resources(),
        "shard": secret.shard(),
        "auth": <&str>::from(config.auth()),
        "lifetimeSeconds": lifetime.map(|lifetime| lifetime.as_secs()),
        "proxy": url(Url::parse(config.proxy_url.expose()).ok().as_ref()),
        "tls": {
            "insecure": config.tls.insecure,
            "serverName": config.tls.server_name,
            "hasCA": !config.tls.ca.is_empty(),
            "hasClientCertificate": !config.tls.cert.is_empty(),
        },
        "aws": { "clusterName": aws.cluster_name, "roleARN": aws.role_arn, "profile": aws.profile },
        "exec": {
            "command": exec.map_or("", |exec| exec.program()),
            "apiVersion": exec.map_or("", |exec| &exec.api_version),
            "envNames": exec.map(|exec| exec.env_names().collect::<Vec<_>>()).unwrap_or_default(),
        },
    })
}

fn url(url: Option<&Url>) -> Value {
    json!({
        "scheme": url.map_or("", |url| &url.scheme),
        "host": url.map_or("", |url| &url.host),
        "port": url.map_or(0, Url::effective_port),
        "path": url.map(Url::shown_path).unwrap_or_default(),
    })
}

/// What Argo CD and the webhook write to a Secret of their own accord.
const BOOKKEEPING: [&str; 4] = [
    "managed-by",
    "argocd.argoproj.io/refresh",
    "argocd.argoproj.io/kubernetes-version",
    keys::MANAGED_BY,
];

/// The value at `path`. Bookkeeping is left out of a whole map, or a rule that loops over the
/// annotations would see Argo CD's own rewrite as a new mistake.
pub fn authored(view: &Value, path: &[String]) -> Value {
    let mut value = path.iter().fold(view, |value, key| &value[key]).clone();
    if let Some(map) = value.as_object_mut() {
        map.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
    }
    value
}

/// Where in the Secret a path under `cluster` comes from.
pub fn secret_field(path: &[String]) -> String {
    let path: Vec<&str> = path.iter().skip(1).map(String::as_str).collect();
    match path[..] {
        ["labels", key, ..] => field::label(key),
        ["annotations", key, ..] => field::annotation(key),
        ["managedBy"] => field::annotation(keys::MANAGED_BY),
        ["generated" | "source" | "tenant", ..] => field::annotation(keys::RECORD),
        [map @ ("labels" | "annotations")] => format!("metadata.{map}"),
        ["secret", ..] => "metadata.name".into(),
        ["server" | "url" | "inCluster", ..] => field::SERVER.into(),
        [key @ ("name" | "project" | "namespaces" | "clusterResources" | "shard"), ..] => {
            format!("data.{key}")
        }
        ["proxy", ..] => field::PROXY.into(),
        ["tls", "insecure"] => field::INSECURE.into(),
        ["tls", ..] => field::TLS.into(),
        ["aws", ..] => field::AWS.into(),
        ["exec", ..] => field::EXEC.into(),
        [] => "data".into(),
        _ => field::CONFIG.into(),
    }
}
