//! What a registration, its source and the policy together say the Secret should be, apart from
//! how to connect. Pure.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::{ClusterRegistration, Problem, Reason, metadata, tenant};
use crate::cluster::record::{ReclaimPolicy, Record, SourceRef};
use crate::cluster::{Fingerprint, Metadata, keys, text};
use crate::fleet::Key;
use crate::policy::file::Tenant;
use crate::policy::pattern::Template;
use crate::policy::{Policy, RegistrationSettings};
use crate::source::Kind;

/// On a kubeconfig Secret, these stand in for a spec that discovery leaves empty.
const SERVER_ANNOTATION: &str = "clusterwarden.io/server";
const NAME_ANNOTATION: &str = "clusterwarden.io/name";
const PROJECT_ANNOTATION: &str = "clusterwarden.io/project";

/// Ours to set, or a person's to set on the Secret itself.
const NOT_FOR_A_SPEC: &[&str] = &[
    keys::TYPE,
    keys::MANAGED_BY,
    keys::REGISTRATION,
    keys::RECORD,
    keys::REPLACES,
    keys::PAUSED,
    keys::RELEASE,
    keys::ADOPT,
];

#[derive(Debug, Clone)]
pub struct Intent {
    pub registration: Key,
    pub source: SourceRef,
    pub instances: Vec<String>,
    /// Both names are for a Secret that does not exist yet.
    pub secret_name: String,
    pub cluster_name: String,
    /// Whether someone chose the name, as opposed to a default.
    pub is_named: bool,
    pub server: Option<String>,
    pub labels: Metadata,
    /// The labels that the spec or the tenant sets, which win even on a Secret taken over.
    pub insisted: Vec<String>,
    pub annotations: Metadata,
    /// A key that is `None` is not ours, and stays as others set it.
    pub project: Option<String>,
    pub namespaces: Option<String>,
    pub cluster_resources: Option<String>,
    pub shard: Option<String>,
    /// Worth telling the owner, but no reason to stop.
    pub notes: Vec<String>,
}

/// What we note on a Secret whenever its source has been seen, usable or not.
#[derive(Debug, Clone)]
pub struct Sighting(Record);

impl Sighting {
    pub fn new(
        registration: &ClusterRegistration,
        source: &SourceRef,
        object: &DynamicObject,
        settings: &RegistrationSettings,
    ) -> Self {
        let traits = Kind::of(&source.group).traits(object);
        let reclaim = registration.spec.reclaim_policy.unwrap_or(settings.reclaim);
        Self(Record {
            source: source.clone(),
            discovered: registration.is_discovered(),
            reclaim: if traits.ignored { ReclaimPolicy::Retain } else { reclaim },
            reclaim_in_spec: registration.spec.reclaim_policy.is_some(),
            ignored: traits.ignored,
            paused: traits.paused || registration.is_suspended(),
            source_created: object.creation_timestamp().map(|time| time.0),
            registration_created: registration.creation_timestamp().map(|time| time.0),
            member: traits.member,
            overridden_by: settings.overridden_by.to_owned(),
            ..Record::default()
        })
    }

    pub fn member(&self) -> &str {
        &self.0.member
    }

    /// The record of a Secret whose source is there: any removal is called off.
    pub fn update(&self, record: Record, secret_uid: &str) -> Record {
        let held = record.held.filter(|_| record.gone_since.is_none());
        Record {
            uid: secret_uid.to_owned(),
            name: record.name,
            owns: record.owns,
            yields: record.yields,
            grant: record.grant,
            held,
            ..self.0.clone()
        }
    }
}

/// The labels by which a policy override selects a registration. One that a tenant may not set
/// selects nothing.
pub fn selecting_labels(
    registration: &ClusterRegistration,
    object: &DynamicObject,
    policy: &Policy,
) -> Metadata {
    let mut labels = object.labels().clone();
    labels.extend(registration.spec.labels.clone().unwrap_or_default());
    if let Some(tenant) = policy.tenant(&registration.namespace().unwrap_or_default()) {
        labels.retain(|key, value| tenant.labels.permits(key, value));
        labels.extend(tenant.labels.forced.clone());
    }
    labels
}

impl Intent {
    pub fn new(
        registration: &ClusterRegistration,
        source: &SourceRef,
        object: &DynamicObject,
        settings: &RegistrationSettings,
        policy: &Policy,
    ) -> Result<Self, Problem> {
        let (key, spec, kind) =
            (Key::of(registration), &registration.spec, Kind::of(&source.group));
        let tenant = tenant::of(&key.namespace, policy)?;
        let or_annotated = |field: &Option<String>, annotation: &str| {
            let annotated = object.annotations().get(annotation).filter(|_| kind == Kind::Secret);
            field.as_ref().or(annotated).filter(|value| !value.is_empty()).cloned()
        };

        let mut notes = Vec::new();
        let (own_labels, own_annotations) = kind.own_metadata(object, policy);
        let mut labels = metadata::labels(object.labels(), settings.labels, &mut notes);
        let mut annotations =
            metadata::annotations(object.annotations(), object.labels(), settings.annotations);
        labels.extend(own_labels.into_iter().chain(checked("labels", &spec.labels)?));
        annotations
            .extend(own_annotations.into_iter().chain(checked("annotations", &spec.annotations)?));

        let chosen = or_annotated(&spec.name, NAME_ANNOTATION);
        let is_named = chosen.is_some();
        let (cluster_name, secret_name) = names(registration, source, chosen, settings, tenant);
        let mut namespaces = spec.namespaces.clone().unwrap_or_default();
        namespaces.sort();
        namespaces.dedup();
        let mut intent = Self {
            instances: instances(registration, settings, tenant, policy)?,
            registration: key,
            source: source.clone(),
            secret_name,
            cluster_name,
            is_named,
            server: or_annotated(&spec.server, SERVER_ANNOTATION),
            labels,
            insisted: spec
                .labels
                .iter()
                .chain(tenant.map(|t| &t.labels.forced))
                .flat_map(|labels| labels.keys().cloned())
                .collect(),
            annotations,
            project: or_annotated(&spec.project, PROJECT_ANNOTATION),
            namespaces: (!namespaces.is_empty()).then(|| namespaces.join(",")),
            cluster_resources: spec.cluster_resources.map(|allowed| allowed.to_string()),
            shard: spec.shard.map(|shard| shard.to_string()),
            notes,
        };
        if let Some(tenant) = tenant {
            tenant::confine(&mut intent, registration, tenant, policy)?;
        }
        Ok(intent)
    }
}

fn checked(field: &str, asked: &Option<Metadata>) -> Result<Metadata, Problem> {
    for (key, value) in asked.iter().flatten() {
        let problem = if NOT_FOR_A_SPEC.contains(&&**key) {
            "is not for a registration to set"
        } else if !text::is_metadata_key(key) || field == "labels" && !text::is_label_value(value) {
            "is a key or has a value that Kubernetes refuses"
        } else {
            continue;
        };
        return Err(
            Reason::SpecInvalid.because(format!("spec.{field}: {} {problem}", text::quoted(key)))
        );
    }
    Ok(asked.clone().unwrap_or_default())
}

fn instances(
    registration: &ClusterRegistration,
    settings: &RegistrationSettings,
    tenant: Option<&Tenant>,
    policy: &Policy,
) -> Result<Vec<String>, Problem> {
    let usual = tenant.and_then(|tenant| tenant.instances.as_deref()).unwrap_or(settings.instances);
    let mut chosen = registration
        .spec
        .instances
        .clone()
        .filter(|list| !list.is_empty())
        .unwrap_or_else(|| usual.to_vec());
    for name in &chosen {
        let quoted = text::quoted(name);
        if tenant.is_some() && !usual.contains(name) {
            return Err(Reason::TenantRefused
                .because(format!("this namespace may not register with instance {quoted}")));
        }
        if policy.instance(name).is_none() {
            return Err(Reason::SpecInvalid
                .because(format!("spec.instances: the policy lists no instance {quoted}")));
        }
    }
    chosen.sort();
    chosen.dedup();
    Ok(chosen)
}

/// The cluster's name and the Secret's.
fn names(
    registration: &ClusterRegistration,
    source: &SourceRef,
    chosen: Option<String>,
    settings: &RegistrationSettings,
    tenant: Option<&Tenant>,
) -> (String, String) {
    let (kind, namespace) = (Kind::of(&source.group), &source.namespace);
    let base = match kind {
        Kind::Secret | Kind::Crossplane if !registration.is_discovered() => registration.name_any(),
        _ => source.name.to_string(),
    };
    let render = |template: &Template| template.render(namespace, &base);
    let prefix = tenant.map(|own| tenant::prefix(own, namespace)).unwrap_or_default();
    let templates = settings.names;
    let cluster =
        chosen.or_else(|| templates?.cluster.as_ref().map(render)).unwrap_or_else(|| match kind {
            Kind::Profile => format!("{namespace}.{base}"),
            _ => base.clone(),
        });
    let prefixed =
        |name: String| if name.starts_with(&prefix) { name } else { format!("{prefix}{name}") };
    let cluster = prefixed(cluster);
    let secret = match templates.and_then(|templates| templates.secret.as_ref()) {
        Some(template) => prefixed(render(template)),
        None if kind == Kind::Profile => cluster.clone(),
        None => format!("cluster-{cluster}"),
    };
    (cluster, object_name(&secret))
}

/// `wanted` if Kubernetes takes it; otherwise a likeness of it that no other name shares.
pub fn object_name(wanted: &str) -> String {
    if text::is_dns_subdomain(wanted) {
        return wanted.to_owned();
    }
    let likeness = wanted.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let likeness: String = likeness.trim_start_matches('-').chars().take(200).collect();
    format!("{likeness}-{}", Fingerprint::of([wanted]).hex(5)).trim_start_matches('-').to_owned()
}
