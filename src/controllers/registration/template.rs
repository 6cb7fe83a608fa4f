//! What a Secret should hold, apart from how to connect. Pure.

use kube::ResourceExt;

use super::{propagation, tenant};
use crate::api::{ClusterRegistration, Problem, Reason};
use crate::cluster::record::SourceRef;
use crate::cluster::{Metadata, RawSecret, keys, text};
use crate::config::{Tenant, pattern};
use crate::k8s::Key;
use crate::policy::{ComputedMap, ComputedMetadata, ComputedName, Policy, RegistrationSettings};
use crate::source::{Naming, SourceObject};

/// On a kubeconfig Secret, these stand in for a spec that discovery leaves empty.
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
pub struct Template {
    pub registration: Key,
    pub source: SourceRef,
    pub instances: Vec<String>,
    pub names: Names,
    /// Whether someone chose the name, as opposed to a default.
    pub is_named: bool,
    pub labels: Metadata,
    /// The labels that the spec or the tenant sets, which win even on a Secret taken over.
    pub explicit_label_keys: Vec<String>,
    pub annotations: Metadata,
    pub computed_labels: ComputedMap,
    pub computed_annotations: ComputedMap,
    /// A key that is `None` is not ours, and stays as others set it.
    pub project: Option<String>,
    pub namespaces: Option<String>,
    pub cluster_resources: Option<String>,
    pub shard: Option<String>,
    /// Worth telling the owner, but no reason to stop.
    pub notes: Vec<String>,
}

/// The names for a Secret that does not exist yet.
#[derive(Debug, Clone, PartialEq)]
pub struct Names {
    pub secret: String,
    pub cluster: String,
}

/// A field of the spec, or the annotation that stands in for it.
fn or_annotation(field: &Option<String>, key: &str, source: &SourceObject) -> Option<String> {
    let annotated =
        source.object.annotations().get(key).filter(|_| source.kind.is_credential_only());
    field.as_ref().or(annotated).filter(|value| !value.is_empty()).cloned()
}

impl Template {
    /// Of the values for one key, the spec's wins, then the computed one, then the source's.
    pub fn new(
        registration: &ClusterRegistration,
        source: &SourceObject,
        computed: ComputedMetadata,
        settings: &RegistrationSettings,
        policy: &Policy,
    ) -> Result<Self, Problem> {
        let key = Key::of(registration);
        let spec = &registration.spec;
        let object = &source.object;
        let tenant = tenant::of(&key.namespace, policy)?;

        let mut notes = computed.notes;
        let (own_labels, own_annotations) =
            source.kind.own_metadata(object, policy).unwrap_or_default();
        let mut labels = propagation::labels(object.labels(), settings.labels, &mut notes);
        let mut annotations =
            propagation::annotations(object.annotations(), object.labels(), settings.annotations);
        labels.extend(own_labels);
        computed.labels.lay_over(&mut labels);
        labels.extend(checked("labels", &spec.labels)?);
        annotations.extend(own_annotations);
        computed.annotations.lay_over(&mut annotations);
        annotations.extend(checked("annotations", &spec.annotations)?);

        let chosen = or_annotation(&spec.name, NAME_ANNOTATION, source);
        let is_named = chosen.is_some();
        let names = names(registration, source, chosen, computed.name, settings, tenant);
        // A tenant's own project takes the place of the policy's.
        let default_project =
            computed.project.filter(|_| tenant.is_none_or(|it| it.project.is_none()));
        let mut namespaces = settings.namespaces(&spec.namespaces);
        namespaces.sort();
        namespaces.dedup();
        let explicit = spec.labels.iter().chain(tenant.map(|tenant| &tenant.labels.forced));
        let mut template = Self {
            instances: instances(registration, settings, tenant, policy)?,
            registration: key,
            source: source.reference.clone(),
            names,
            is_named,
            labels,
            explicit_label_keys: explicit.flat_map(Metadata::keys).cloned().collect(),
            annotations,
            computed_labels: computed.labels,
            computed_annotations: computed.annotations,
            project: or_annotation(&spec.project, PROJECT_ANNOTATION, source).or(default_project),
            namespaces: (!namespaces.is_empty()).then(|| namespaces.join(",")),
            cluster_resources: spec.cluster_resources.map(|allowed| allowed.to_string()),
            shard: spec.shard.or(settings.shard.map(i32::from)).map(|shard| shard.to_string()),
            notes,
        };
        if let Some(tenant) = tenant {
            tenant::confine(&mut template, registration, tenant, policy)?;
        }
        Ok(template)
    }

    /// Adds the value that `stored` has for each computed key that failed, if we set that value and
    /// the tenant may still have it. The Secret may be one that is being taken over.
    pub fn with_last_values(&self, stored: &RawSecret, policy: &Policy) -> Self {
        let owns = stored.record().unwrap_or_default().owns;
        let tenant = policy.tenant(&self.registration.namespace);
        let mut next = self.clone();
        for (wanted, computed, last, owned, limits) in [
            (
                &mut next.labels,
                &self.computed_labels,
                &stored.labels,
                &owns.labels,
                tenant.map(|it| &it.labels),
            ),
            (
                &mut next.annotations,
                &self.computed_annotations,
                &stored.annotations,
                &owns.annotations,
                tenant.map(|it| &it.annotations),
            ),
        ] {
            let ours = computed.failed.iter().filter(|key| owned.contains(*key));
            let values = ours.filter_map(|key| last.get_key_value(key));
            for (key, value) in
                values.filter(|(key, value)| limits.is_none_or(|it| it.permits(key, value)))
            {
                wanted.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        next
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
        let key = text::quoted(key);
        return Err(Reason::SpecInvalid.because(format!("spec.{field}: {key} {problem}")));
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
    let asked = registration.spec.instances.as_deref().filter(|list| !list.is_empty());
    let mut chosen = asked.unwrap_or(usual).to_vec();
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

fn names(
    registration: &ClusterRegistration,
    source: &SourceObject,
    chosen: Option<String>,
    computed: Option<ComputedName>,
    settings: &RegistrationSettings,
    tenant: Option<&Tenant>,
) -> Names {
    let (chosen, computed) = match computed {
        Some(ComputedName::Kept(name)) => (chosen.or(Some(name.clone())), Some(name)),
        Some(ComputedName::New(name)) => (chosen, Some(name)),
        None => (chosen, None),
    };
    let naming = if computed.is_some() { Naming::AfterSource } else { source.kind.naming() };
    let namespace = &source.reference.namespace;
    let base = computed.unwrap_or_else(|| match naming {
        Naming::AfterRegistration if !registration.is_discovered() => registration.name_any(),
        _ => source.reference.name.to_string(),
    });
    let render = |template: &pattern::Template| template.render(namespace, &base);
    let prefix = tenant.map(|own| own.prefix(namespace)).unwrap_or_default();
    let templates = settings.names;
    let cluster =
        chosen.or_else(|| templates?.cluster.as_ref().map(render)).unwrap_or_else(
            || match naming {
                Naming::WithNamespace => format!("{namespace}.{base}"),
                _ => base.clone(),
            },
        );
    let prefixed =
        |name: String| if name.starts_with(&prefix) { name } else { format!("{prefix}{name}") };
    let cluster = prefixed(cluster);
    let secret = match templates.and_then(|templates| templates.secret.as_ref()) {
        Some(template) => prefixed(render(template)),
        None if naming == Naming::WithNamespace => cluster.clone(),
        None => format!("cluster-{cluster}"),
    };
    Names { secret: text::object_name(&secret), cluster }
}
