//! Lays what is desired over a stored Secret. Pure.

use std::collections::BTreeSet;

use super::route::Route;
use super::template::{Names, Template};
use crate::cluster::config::{Config, UNSEEN};
use crate::cluster::grant::{AddedGrant, Grant};
use crate::cluster::record::Record;
use crate::cluster::{ClusterSecret, Metadata, RawSecret, address, field, keys};
use crate::k8s::StoredSecret;

/// The `config` of a Secret, and the grant to record with it.
#[derive(Debug, Clone)]
pub struct Credential {
    pub config: Config,
    pub grant: Option<Grant>,
}

impl Credential {
    pub fn copied(route: &Route) -> Self {
        Self { config: route.endpoint.config.clone(), grant: route.grant.clone() }
    }

    /// What a Secret has now, if that is this route's kind of token for this route's server.
    pub fn kept(route: &Route, stored: &StoredSecret) -> Option<Self> {
        let wanted =
            route.grant.as_ref().filter(|_| route.endpoint.is_at(&stored.secret.server()))?;
        let grant = stored.record().grant.filter(|it| it.id == wanted.id && it.is_well_formed())?;
        let config = stored.secret.config().filter(|config| !config.token.is_empty())?.clone();
        Some(Self { config, grant: Some(grant) })
    }
}

/// A Secret to lay a template over, for one that does not exist yet.
pub fn blank(instance: &str, names: &Names) -> RawSecret {
    let name = names.secret.clone();
    let mut secret = RawSecret { namespace: instance.into(), name, ..RawSecret::default() };
    secret.set(field::NAME, &*names.cluster);
    secret
}

/// A new Secret whose credential is not known yet.
pub fn with_unseen_config(
    instance: &str,
    template: &Template,
    server: &str,
    record: &Record,
) -> RawSecret {
    let base = blank(instance, &template.names).into();
    let none = Credential { config: Config::default(), grant: None };
    let mut secret = render(&base, false, template, server, &none, record.clone());
    secret.set(field::CONFIG, UNSEEN);
    secret
}

/// Sets our keys, drops those that we set before and no longer want, and leaves all others.
///
/// `record` comes with the keys that we set before.
pub fn render(
    base: &ClusterSecret,
    is_adopted: bool,
    template: &Template,
    server: &str,
    credential: &Credential,
    mut record: Record,
) -> RawSecret {
    let mut next = base.raw().clone();
    let before = std::mem::take(&mut record.owns);

    // Adopting must not change which Applications select the cluster. So a label that the Secret
    // lacks, or has otherwise, propagates only once the source changes it.
    let mut labels = template.labels.clone();
    let withheld = labels.extract_if(.., |key, value| {
        let stays_withheld =
            is_adopted || record.withheld_labels.contains(&format!("{key}={value}"));
        stays_withheld
            && !template.explicit_label_keys.contains(key)
            && next.labels.get(key) != Some(value)
    });
    record.withheld_labels = withheld.map(|(key, value)| format!("{key}={value}")).collect();
    record.owns.labels = replace_owned(&mut next.labels, &before.labels, labels);
    record.owns.annotations =
        replace_owned(&mut next.annotations, &before.annotations, template.annotations.clone());
    let always = [field::SERVER, field::NAME, field::CONFIG];
    record.owns.data = always.map(|path| field::leaf(path).to_owned()).into();
    next.labels.insert(keys::TYPE.into(), keys::TYPE_CLUSTER.into());
    next.annotations.retain(|key, _| ![keys::ADOPT, keys::RELEASE].contains(&&**key));
    let token_secret = credential.grant.as_ref().map(Grant::token_secret);
    next.annotations
        .retain(|key, value| key != keys::ROTATE || Some(&*value) == token_secret.as_ref());
    // Mutation puts a dropped protection back, so giving it up has to be said.
    if base.asks_for_protection() {
        next.annotations.entry(keys::PROTECTED.into()).or_insert_with(|| "false".into());
    }
    next.annotations.insert(keys::MANAGED_BY.into(), keys::MANAGED_BY_US.into());
    next.annotations.insert(keys::REGISTRATION.into(), template.registration.to_string());

    // Argo CD knows a cluster by its exact name and server, so an equivalent is left as written.
    if record.name.is_empty() {
        record.name = base.text(field::NAME).into_owned();
    }
    next.set(field::NAME, &*record.name);
    if !address::is_same_server(&base.server(), server) {
        next.set(field::SERVER, server.trim_end_matches('/'));
    }
    next.set_config(&credential.config);
    if AddedGrant::of(base)
        .is_some_and(|old| !old.grant.has_token(credential.config.token.expose()))
    {
        next.annotations.remove(keys::GRANT);
    }
    for (path, value) in [
        (field::PROJECT, &template.project),
        (field::NAMESPACES, &template.namespaces),
        (field::CLUSTER_RESOURCES, &template.cluster_resources),
        (field::SHARD, &template.shard),
    ] {
        let key = field::leaf(path);
        record.owns.data.extend(value.as_ref().map(|_| key.to_owned()));
        let mut wanted = RawSecret::default();
        wanted.set(path, value.clone().unwrap_or_default());
        let is_ours = value.is_some() || before.data.contains(key);
        let is_new = base.bytes(field::SERVER).is_empty();
        if is_ours && (is_new || !base.agrees_with(&wanted.clone().into(), path)) {
            next.set(path, wanted.bytes(path));
        }
    }
    next.set_record(&Record { grant: credential.grant.clone(), held: None, ..record });
    next
}

fn replace_owned(
    metadata: &mut Metadata,
    owned: &BTreeSet<String>,
    wanted: Metadata,
) -> BTreeSet<String> {
    metadata.retain(|key, _| !owned.contains(key));
    let keys = wanted.keys().cloned().collect();
    metadata.extend(wanted);
    keys
}
