//! The Secret that `add` writes. Pure.

use serde_json::{Value, json};

use super::Args;
use crate::cli::summary::{REDACTED, shown, shown_metadata};
use crate::cli::workload::Workload;
use crate::cluster::address::is_same_server;
use crate::cluster::config::Config;
use crate::cluster::{ClusterSecret, Fingerprint, RawSecret, Redacted, field, keys, text};

/// Leaves room for a prefix and a suffix within the 253 characters of a Secret's name.
const LONGEST_STEM: usize = 200;

/// What the arguments ask for, over `old` and with its token. The name changes only if one is
/// given, because a new one recreates workloads.
pub fn secret(
    args: &Args,
    workload: &Workload,
    namespace: &str,
    old: Option<&ClusterSecret>,
) -> RawSecret {
    let mut next = old.map_or_else(
        || RawSecret {
            namespace: namespace.to_owned(),
            name: secret_name(args.name()),
            labels: [(keys::TYPE.to_owned(), keys::TYPE_CLUSTER.to_owned())].into(),
            ..RawSecret::default()
        },
        |old| old.raw().clone(),
    );
    if old.is_none() || args.name.is_some() {
        next.set(field::NAME, args.name());
    }
    // To Argo CD, another spelling is another cluster.
    if !is_same_server(&next.server(), args.server(workload)) {
        next.set(field::SERVER, args.server(workload));
    }
    next.set(field::PROJECT, args.project.clone().unwrap_or_default());
    next.set(field::SHARD, args.shard.map(|shard| shard.to_string()).unwrap_or_default());
    next.set(field::NAMESPACES, args.namespaces.join(","));
    args.metadata.apply(&mut next);
    // At the in-cluster address, Argo CD uses its pod's CA.
    let route = if args.in_cluster { Config::default() } else { workload.endpoint.config.clone() };
    let token = old.and_then(ClusterSecret::config).map(|config| config.token.clone());
    with_config(&next, Config { token: token.unwrap_or_default(), ..route })
}

pub fn with_token(secret: &ClusterSecret, token: Redacted<String>) -> ClusterSecret {
    with_config(secret, Config { token, ..secret.reading.config.clone() }).into()
}

fn with_config(secret: &RawSecret, config: Config) -> RawSecret {
    let mut next = secret.clone();
    next.set(field::CONFIG, config.to_json().expose().to_string());
    next
}

/// A name such as `admin@Kind_a` is made fit, and a hash keeps it apart from its look-alikes.
fn secret_name(cluster: &str) -> String {
    let plain = format!("cluster-{cluster}");
    if text::is_dns_subdomain(&plain) {
        return plain;
    }
    let words = cluster.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = ["cluster"].into_iter().chain(words).collect::<Vec<_>>().join("-");
    stem.truncate(LONGEST_STEM);
    format!("{}-{}", stem.to_ascii_lowercase(), Fingerprint::of([cluster]).hex(4))
}

/// Only known keys are shown, and of the config only what `add` itself puts there.
pub fn redacted_manifest(secret: &ClusterSecret) -> Value {
    let route = secret.reading.config.without_credentials();
    let proxy_url = crate::cluster::address::redact(route.proxy_url.expose()).into();
    let config = Config { token: REDACTED.to_owned().into(), proxy_url, ..route }.to_json();
    let present = field::DATA.into_iter().filter(|path| !secret.bytes(path).is_empty());
    let data = present.map(|path| match path {
        field::CONFIG => (field::leaf(path), config.expose().to_string()),
        _ => (field::leaf(path), shown(&secret.text(path))),
    });
    let mut annotations = shown_metadata(&secret.annotations, secret);
    annotations.remove(keys::GRANT);
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": secret.name,
            "namespace": secret.namespace,
            "labels": secret.labels,
            "annotations": annotations,
        },
        "stringData": data.collect::<Value>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_context_gives_a_valid_name_of_its_own() {
        assert_eq!(secret_name("edge-1"), "cluster-edge-1");
        assert!(secret_name("admin@Kind_a").starts_with("cluster-admin-kind-a-"));
        assert_ne!(secret_name("admin@Kind_a"), secret_name("admin@kind_a"));
        for odd in ["arn:aws:eks:eu-west-1:1:cluster/a", "東京", "", &"a_".repeat(300)] {
            assert!(text::is_dns_subdomain(&secret_name(odd)), "{odd}");
        }
    }
}
